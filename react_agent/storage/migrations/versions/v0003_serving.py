"""Adds the agent's name to runs, and creates the tables for leases, durable runs and budgets."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    # Workflow checkpoints in the same PostgreSQL database may have created this table already.
    op.create_table(
        "react_agent_leases",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("pid", sa.BigInteger, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
        if_not_exists=True,
    )
    op.add_column("react_agent_runs", sa.Column("name", sa.Text))
    op.add_column("react_agent_runs", sa.Column("needed_time", sa.Double))
    op.add_column("react_agent_runs", sa.Column("needed_cost", sa.Double))
    op.create_table(
        "react_agent_durable_runs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("identity", sa.Text, nullable=False),
        sa.Column("header", sa.Text, nullable=False),
        sa.Column("progress", sa.Text, nullable=False),
    )
    op.create_table(
        "react_agent_durable_entries",
        sa.Column("run", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_table(
        "react_agent_budgets",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("per", sa.Text, primary_key=True),
        sa.Column("period", sa.Text, primary_key=True),
        sa.Column("max_cost", sa.Text, nullable=False),
        sa.Column("spent", sa.Text, nullable=False),
    )
    op.create_table(
        "react_agent_budget_holdings",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("per", sa.Text, primary_key=True),
        sa.Column("holder", sa.Text, primary_key=True),
        sa.Column("period", sa.Text, nullable=False),
        sa.Column("reserved", sa.Text, nullable=False),
        sa.Column("for_calls", sa.Text, nullable=False),
        sa.Column("for_closing", sa.Text, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
    )
