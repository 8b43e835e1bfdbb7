"""Creates the tables for runs, their steps and their tags."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "react_agent_runs",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("parent_id", sa.Text),
        sa.Column("microseconds", sa.BigInteger, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("model", sa.Text),
        sa.Column("preset", sa.Text),
        sa.Column("iterations", sa.Integer, nullable=False),
        sa.Column("elapsed", sa.Double, nullable=False),
        sa.Column("cost", sa.Double),
        sa.Column("own_cost", sa.Double, nullable=False),
        sa.Column("own_input_tokens", sa.BigInteger, nullable=False),
        sa.Column("own_output_tokens", sa.BigInteger, nullable=False),
        sa.Column("unanswered", sa.SmallInteger, nullable=False),
        sa.Column("confidence", sa.Double),
        sa.Column("correct", sa.SmallInteger),
    )
    op.create_table(
        "react_agent_documents",
        sa.Column("run", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_table(
        "react_agent_steps",
        sa.Column("run", sa.Integer, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("tool", sa.Text),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_table(
        "react_agent_tags",
        sa.Column("run", sa.Integer, primary_key=True),
        sa.Column("tag", sa.Text, primary_key=True),
    )
    op.create_index("react_agent_by_id", "react_agent_runs", ["id"], unique=True)
    op.create_index("react_agent_by_time", "react_agent_runs", ["microseconds"])
    op.create_index("react_agent_by_tag", "react_agent_tags", ["tag"])
    op.create_index("react_agent_by_status", "react_agent_steps", ["status", "run", "tool"])
    # These are covering indexes: a summary, even a filtered one, never has to read the table.
    filters = ["kind", "model", "preset", "microseconds"]
    sums = ["own_cost", "own_input_tokens", "own_output_tokens", "correct"]
    for name, columns in {
        "iterations": ["iterations", "unanswered", *sums],
        "elapsed": ["elapsed"],
        "cost": ["cost"],
    }.items():
        op.create_index(
            f"react_agent_by_{name}", "react_agent_runs", ["reason", *columns, *filters]
        )
