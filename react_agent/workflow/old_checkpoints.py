"""Reads the workflow runs that releases before 0.3 kept in LangGraph's own tables."""

import json
from typing import Any

import sqlalchemy as sa
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from react_agent.errors import require
from react_agent.workflow.state import reviews_in

_STATUS = sa.text("SELECT value FROM store WHERE prefix = 'react_agent.logbooks' AND key = :id")


def read_old_run(
    connection: sa.Connection, run_id: str
) -> tuple[dict[str, Any], CheckpointTuple | None] | None:
    """A run's encoded status and its latest checkpoint, if those tables have it."""
    has_tables = sa.inspect(connection).has_table("store_migrations")
    if not has_tables or (status := connection.scalar(_STATUS, {"id": run_id})) is None:
        return None
    driver: Any = connection.connection.driver_connection
    saver: Any
    if connection.dialect.name == "sqlite":
        from langgraph.checkpoint.sqlite import SqliteSaver

        saver, status = SqliteSaver(driver), json.loads(status)
        saver.is_setup = True
    else:
        saver = require("langgraph.checkpoint.postgres", extra="postgres").PostgresSaver(driver)
    thread: RunnableConfig = {"configurable": {"thread_id": run_id}}
    checkpoint = saver.get_tuple(thread)
    state = checkpoint.checkpoint["channel_values"] if checkpoint else {}
    if "values" in state and "reviews" not in state:  # Release 0.1 did not list them.
        history = [one.checkpoint["channel_values"] for one in saver.list(thread)]
        state["reviews"] = reviews_in(history[::-1])
    return status, checkpoint
