"""The `pending`, `approve` and `deny` commands, for durable runs that await approval."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

import typer

from react_agent.cli.exits import plain_errors
from react_agent.cli.options import AgentOptions, Json, with_agent_options
from react_agent.cli.running import run_and_exit
from react_agent.cli.store import Db, login_name, open_existing
from react_agent.errors import SetupError
from react_agent.records import Approval, RunRecord, StopReason
from react_agent.serialising import dump
from react_agent.views.text import counted, pending_call_text

RunId = Annotated[str, typer.Argument(help="The id that `ask --id` was given.")]
Review = Annotated[
    int | None, typer.Option(help="The review that you read. Needed after a run's first.")
]


def pending(
    db: Db = None,
    json: Annotated[bool, typer.Option("--json", help="Print a JSON list of the runs.")] = False,
) -> None:
    """List the tool calls that await approval, oldest first."""
    from rich.console import Console

    from react_agent.views.terminal import print_line

    with plain_errors(), open_existing(db) as monitor:
        records = list(monitor.runs(reason=StopReason.AWAITING_APPROVAL))
    if json:
        fields = ("id", "name", "timestamp", "input", "review", "pending")
        print(dump([{name: getattr(record, name) for name in fields} for record in records], str))
        return
    console = Console()
    for record in records:
        print_line(console, "Run", f"{record.id}, since {record.timestamp:%Y-%m-%d %H:%M %Z}")
        print_line(console, "  Agent", record.name or "")
        print_line(console, "  Question", record.input or "")
        print_line(console, "  Review", str(record.review or ""))
        for number, call in enumerate(record.pending, start=1):
            print_line(
                console, f"  Pending {number}", pending_call_text(call.tool, call.tool_input)
            )
    if not records:
        console.print("No calls await approval.")


@with_agent_options
def approve(
    agent: AgentOptions,
    run_id: RunId,
    review: Review = None,
    only: Annotated[
        list[int] | None,
        typer.Option(help="Allow the call with this number, and deny the rest. Repeatable."),
    ] = None,
    edit: Annotated[
        str | None, typer.Option(help="The input to run the call with instead.")
    ] = None,
    json: Json = False,
) -> None:
    """Allow a run's pending calls, and go on with it. It keeps its flags, except for --tools."""

    def decide(record: RunRecord) -> list[Approval]:
        from react_agent.execution.acting.approval import edited

        calls = dict(enumerate(record.pending, start=1))
        chosen = set(only or calls)
        if unknown := chosen - calls.keys():
            raise SetupError(f"The run has {counted(len(calls), 'call')}, so no {min(unknown)}.")
        if edit is not None and len(chosen) > 1:
            raise SetupError("--edit is for one call. Choose it with --only.")
        decisions = (
            edited(call, edit) if edit is not None and at in chosen else Approval(at in chosen)
            for at, call in calls.items()
        )
        return [replace(decision, by=login_name()) for decision in decisions]

    _resume(agent, run_id, review, decide, json=json)


@with_agent_options
def deny(
    agent: AgentOptions,
    run_id: RunId,
    review: Review = None,
    reason: Annotated[str, typer.Option(help="What to tell the model.")] = "",
    json: Json = False,
) -> None:
    """Refuse a run's pending calls, and go on with it. It keeps its flags, except for --tools."""
    _resume(
        agent,
        run_id,
        review,
        lambda record: Approval(False, reason=reason, by=login_name()),
        json=json,
    )


def _resume(
    agent: AgentOptions,
    run_id: str,
    review: int | None,
    decide: Callable[[RunRecord], Any],
    *,
    json: bool,
) -> None:
    from react_agent.runtime.drivers import drive

    with plain_errors():
        record, saved_flags = _waiting_run(agent.db, run_id)
        decision, call = decide(record), {"run_id": run_id, "has_consumer": True}
        run_and_exit(
            agent.on_top_of(saved_flags),
            lambda built: drive(
                built._invocation(None, call, is_async=False).decide(decision, review)
            ),
            json=json,
        )


def _waiting_run(db: str | None, run_id: str) -> tuple[RunRecord, dict[str, Any]]:
    """The record of a run that has pending calls, and the flags that it was started with."""
    with open_existing(db) as monitor:
        store = monitor._sql_store
        if not store or (stored := store.storage.journal("run", run_id).read()) is None:
            raise SetupError(f"No run has the id {run_id!r}. `react-agent pending` lists them.")
        record = next((found for found in store.find(run_id) if found.id == run_id), None)
    if record is None or not record.pending:
        state = f"it ended with {record.reason}" if record else "it has not stopped"
        raise SetupError(f"The run {run_id!r} has no pending calls: {state}.")
    if record.name:
        raise SetupError(
            f"The run {run_id!r} belongs to the agent {record.name!r} of a program. "
            "Decide it there, with resume()."
        )
    return record, stored.header["caller_data"] or {}
