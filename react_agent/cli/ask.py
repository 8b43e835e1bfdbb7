"""The `ask` command, which answers one question."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from react_agent.cli.exits import STOPPED_EARLY, plain_errors
from react_agent.cli.options import AgentOptions, with_agent_options
from react_agent.errors import SetupError
from react_agent.redaction import redact_result
from react_agent.serialising import dump, jsonable

_JSON_FIELDS = ("reason", "details", "answer_source", "iterations", "elapsed", "id")


@with_agent_options
def ask(
    agent: AgentOptions,
    question: Annotated[str, typer.Argument(help="What to ask.")],
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object only.")] = False,
) -> None:
    """Answer one question. Exits with 0 for a final answer, 3 for an early stop, 1 for an error."""
    from react_agent.cli.live import Terminal
    from react_agent.execution.text import answer_text

    with plain_errors():
        if not question.strip():
            raise SetupError("The question is empty.")
        if json:
            with redirect_stdout(sys.stderr):  # Keep a tool's prints out of the JSON.
                result = agent.build().invoke({"input": question})
            record = result.record
            fields = jsonable({name: getattr(record, name) for name in _JSON_FIELDS})
            usage = record.usage.as_numbers()
            print(dump({"output": answer_text(result), **fields, "usage": usage}, redact_result))
        else:
            terminal = Terminal()
            executor = agent.build(approver=terminal.approve if sys.stdin.isatty() else None)
            record = terminal.follow(executor.events({"input": question}, answer_deltas=False))
    if not record.finished:
        raise typer.Exit(STOPPED_EARLY)
