"""Creates the tables for batches, and for the cost and result of each batch row."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "react_agent_batches",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("process", sa.Text),
    )
    op.create_table(
        "react_agent_batch_rows",
        sa.Column("batch", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("charged", sa.Text, nullable=False),
        sa.Column("result", sa.Text),
    )
