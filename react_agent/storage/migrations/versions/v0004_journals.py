"""Moves durable runs and batches into journals, and adds the tables for live runs and alerts."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _add_journals()
    _add_live_runs()


def _add_live_runs() -> None:
    op.create_table(
        "react_agent_processes",
        sa.Column("holder", sa.Text, primary_key=True),
        sa.Column("pid", sa.BigInteger, nullable=False),
        sa.Column("seen", sa.Double, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
    )
    op.create_table(
        "react_agent_live_runs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("holder", sa.Text),
        sa.Column("cancelled", sa.SmallInteger, nullable=False),
        sa.Column("microseconds", sa.BigInteger, nullable=False),
        sa.Column("written", sa.Double, nullable=False),
        sa.Column("progress", sa.Text, nullable=False),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_table(
        "react_agent_live_steps",
        sa.Column("run", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_table("react_agent_checkpoint_files", sa.Column("path", sa.Text, primary_key=True))
    op.create_table(
        "react_agent_budget_alerts",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("per", sa.Text, primary_key=True),
        sa.Column("period", sa.Text, primary_key=True),
        sa.Column("share", sa.Text, primary_key=True),
    )
    op.create_index("react_agent_by_holder", "react_agent_live_runs", ["holder"])
    is_nested = sa.text("parent_id IS NOT NULL")
    op.create_index(
        "react_agent_by_parent",
        "react_agent_runs",
        ["parent_id"],
        sqlite_where=is_nested,
        postgresql_where=is_nested,
    )


def _add_journals() -> None:
    op.create_table(
        "react_agent_journals",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("identity", sa.Text, nullable=False),
        sa.Column("header", sa.Text, nullable=False),
        sa.Column("progress", sa.Text, nullable=False),
    )
    op.create_table(
        "react_agent_journal_entries",
        sa.Column("journal", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_table(
        "react_agent_journal_requests",
        sa.Column("journal", sa.Text, primary_key=True),
        sa.Column("request", sa.Text, primary_key=True),
    )
    op.execute(
        "INSERT INTO react_agent_journals "
        "SELECT 'run ' || id, status, identity, header, progress FROM react_agent_durable_runs"
    )
    op.execute(
        "INSERT INTO react_agent_journal_entries "
        "SELECT 'run ' || run, position, document FROM react_agent_durable_entries"
    )
    op.execute(
        "INSERT INTO react_agent_journals "
        "SELECT DISTINCT 'batch ' || batch, 'running', '', '{}', '{}' FROM react_agent_batch_rows"
    )
    # A row's key is hexadecimal, its charge a decimal and its result JSON, so none needs escaping.
    op.execute(
        "INSERT INTO react_agent_journal_entries "
        "SELECT 'batch ' || batch, row_number() OVER (PARTITION BY batch ORDER BY key) - 1, "
        """'{"key": "' || key || '", "charged": "' || charged || '", "answer": ' """
        "|| coalesce(result, 'null') || '}' FROM react_agent_batch_rows"
    )
    for table in ("durable_runs", "durable_entries", "batch_rows", "batches"):
        op.drop_table(f"react_agent_{table}")
    op.add_column("react_agent_runs", sa.Column("estimated", sa.SmallInteger))
    op.execute(
        "UPDATE react_agent_runs SET estimated = 1 WHERE number IN "
        """(SELECT run FROM react_agent_documents WHERE document LIKE '%"estimated": true%')"""
    )
    # The summary reads the new column too, and this index must go on covering it.
    op.drop_index("react_agent_by_cost", "react_agent_runs")
    covered = ["reason", "cost", "kind", "model", "preset", "microseconds", "estimated"]
    op.create_index("react_agent_by_cost", "react_agent_runs", covered)
