"""The current tables. The scripts in `migrations/` create them and their indexes."""

import sqlalchemy as sa

VERSION = "0004"
VERSION_TABLE = "react_agent_version"

metadata = sa.MetaData()

# Summaries read this table. It holds no long text, so that scanning it is quick. `elapsed` and
# `cost` are rounded for histograms, and the `own_` columns exclude nested runs.
runs = sa.Table(
    "react_agent_runs",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("parent_id", sa.Text),
    sa.Column("microseconds", sa.BigInteger, nullable=False),  # Since 1970, UTC.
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
    sa.Column("name", sa.Text),
    sa.Column("needed_time", sa.Double),  # Rounded too, and NULL if the record has no `needs`.
    sa.Column("needed_cost", sa.Double),
    sa.Column("estimated", sa.SmallInteger),
)

# Each record as JSON, except for its steps, which have their own table.
documents = sa.Table(
    "react_agent_documents",
    metadata,
    sa.Column("run", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("document", sa.Text, nullable=False),
)

steps = sa.Table(
    "react_agent_steps",
    metadata,
    sa.Column("run", sa.Integer, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("tool", sa.Text),
    sa.Column("document", sa.Text, nullable=False),
)

tags = sa.Table(
    "react_agent_tags",
    metadata,
    sa.Column("run", sa.Integer, primary_key=True),
    sa.Column("tag", sa.Text, primary_key=True),
)

leases = sa.Table(
    "react_agent_leases",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("holder", sa.Text, nullable=False),  # A random id, new each time the lease is taken.
    sa.Column("pid", sa.BigInteger, nullable=False),  # Only for error messages.
    sa.Column("expires", sa.Double, nullable=False),  # Seconds since 1970, by the database's clock.
)

# `header` and `progress` are JSON. A name, such as `batch x`, is also that of the journal's lease.
journals = sa.Table(
    "react_agent_journals",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("identity", sa.Text, nullable=False),
    sa.Column("header", sa.Text, nullable=False),
    sa.Column("progress", sa.Text, nullable=False),
)

journal_entries = sa.Table(
    "react_agent_journal_entries",
    metadata,
    sa.Column("journal", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("document", sa.Text, nullable=False),
)

journal_requests = sa.Table(
    "react_agent_journal_requests",
    metadata,
    sa.Column("journal", sa.Text, primary_key=True),
    sa.Column("request", sa.Text, primary_key=True),
)

# Dollars are decimal text. `per` and `period` are empty for a budget that never starts again.
budgets = sa.Table(
    "react_agent_budgets",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("per", sa.Text, primary_key=True),
    sa.Column("period", sa.Text, primary_key=True),
    sa.Column("max_cost", sa.Text, nullable=False),  # The latest that a run gave, for reports.
    sa.Column("spent", sa.Text, nullable=False),
)

# What each process has reserved in a budget.
holdings = sa.Table(
    "react_agent_budget_holdings",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("per", sa.Text, primary_key=True),
    sa.Column("holder", sa.Text, primary_key=True),
    sa.Column("period", sa.Text, nullable=False),
    sa.Column("reserved", sa.Text, nullable=False),
    sa.Column("for_calls", sa.Text, nullable=False),
    sa.Column("for_closing", sa.Text, nullable=False),
    sa.Column("expires", sa.Double, nullable=False),  # Its process counts as dead after this.
)

# The processes that have runs in progress. Times are seconds since 1970, by the database's clock.
processes = sa.Table(
    "react_agent_processes",
    metadata,
    sa.Column("holder", sa.Text, primary_key=True),
    sa.Column("pid", sa.BigInteger, nullable=False),
    sa.Column("seen", sa.Double, nullable=False),
    sa.Column("expires", sa.Double, nullable=False),
)

# A run's record so far is `document`, with the fields of `progress` and the steps of `live_steps`.
live_runs = sa.Table(
    "react_agent_live_runs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("holder", sa.Text),  # NULL while it waits to be resumed.
    sa.Column("cancelled", sa.SmallInteger, nullable=False),
    sa.Column("microseconds", sa.BigInteger, nullable=False),  # By its own process's clock.
    sa.Column("written", sa.Double, nullable=False),
    sa.Column("progress", sa.Text, nullable=False),
    sa.Column("document", sa.Text, nullable=False),
)

live_steps = sa.Table(
    "react_agent_live_steps",
    metadata,
    sa.Column("run", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("document", sa.Text, nullable=False),
)

# The other SQLite files in which workflows keep their checkpoints, which deleting must reach too.
checkpoint_files = sa.Table(
    "react_agent_checkpoint_files", metadata, sa.Column("path", sa.Text, primary_key=True)
)

# The shares of a budget whose alerts have been given.
alerts = sa.Table(
    "react_agent_budget_alerts",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("per", sa.Text, primary_key=True),
    sa.Column("period", sa.Text, primary_key=True),
    sa.Column("share", sa.Text, primary_key=True),
)
