"""Creates the table of leases."""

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
