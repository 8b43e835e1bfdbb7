"""Shows one run, live or as JSON, and exits with the status that its ending calls for."""

import shlex
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

import typer

from react_agent.artifacts import Picture
from react_agent.cli.exits import STOPPED_EARLY, WAITING
from react_agent.cli.options import AgentOptions
from react_agent.records import RunRecord
from react_agent.serialising import dump, jsonable
from react_agent.views.text import pending_call_text, plain

if TYPE_CHECKING:
    from react_agent.execution.events import Event
    from react_agent.execution.executor import ReActExecutor

Start = Callable[["ReActExecutor"], Iterable["Event"]]

_JSON_FIELDS = ("reason", "details", "answer_source", "iterations", "elapsed", "id")


def run_and_exit(agent: AgentOptions, start: Start, *, json: bool) -> None:
    """`start` gets the executor, and returns the run's events."""
    record = _print_json(agent, start) if json else _follow(agent, start)
    if not record.finished:
        raise typer.Exit(WAITING if record.pending else STOPPED_EARLY)


def _print_json(agent: AgentOptions, start: Start) -> RunRecord:
    from react_agent.execution.events import EndEvent
    from react_agent.execution.text import answer_text
    from react_agent.views.terminal import save_picture

    with redirect_stdout(sys.stderr):  # Keep a tool's prints out of the JSON.
        *_, end = start(agent.build())
    assert isinstance(end, EndEvent)
    record = end.result.record
    names = (*_JSON_FIELDS, "review", "pending") if record.pending else _JSON_FIELDS
    fields = {name: getattr(record, name) for name in names} | {"details": jsonable(record.details)}
    if previews := record.previews:
        fields["artifacts"] = [
            {"file": save_picture(one)} if isinstance(one, Picture) else one for one in previews
        ]
    usage = record.usage.as_numbers()
    print(dump({"output": answer_text(end.result), **fields, "usage": usage}, str))
    return record


def _follow(agent: AgentOptions, start: Start) -> RunRecord:
    from react_agent.cli.live import Terminal

    terminal = Terminal()
    executor = agent.build(approver=terminal.approve if sys.stdin.isatty() else None)
    record = terminal.follow(start(executor))
    for number, call in enumerate(record.pending, start=1):
        print(f"Pending {number}: {pending_call_text(call.tool, call.tool_input)}")
    if record.pending:
        tools = agent.tool_flags()
        words = ["react-agent", "approve", record.id, *tools, "--review", str(record.review)]
        command = plain(shlex.join(words))
        print(f"To go on, run this or `deny`{' with the same --db' if agent.db else ''}: {command}")
    return record
