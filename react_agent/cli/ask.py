"""The `ask` command, which answers one question."""

from typing import Annotated, Any

import typer

from react_agent.cli.exits import plain_errors
from react_agent.cli.options import AgentOptions, Json, with_agent_options
from react_agent.cli.running import run_and_exit
from react_agent.errors import SetupError


@with_agent_options
def ask(
    agent: AgentOptions,
    question: Annotated[str, typer.Argument(help="What to ask.")],
    id: Annotated[
        str | None,
        typer.Option(help="Name the run, so it survives a crash and can await approval."),
    ] = None,
    json: Json = False,
) -> None:
    """Answer one question. Exits with 0 for a final answer, 3 for an early stop, 1 for an error.

    With --id, it exits with 4 if a call awaits approval, and repeating it goes on after a crash.
    """
    options: dict[str, Any] = {"answer_deltas": False}
    if id is not None:
        options |= {"run_id": id, "caller_data": agent.to_document()}
    with plain_errors():
        if not question.strip():
            raise SetupError("The question is empty.")
        run_and_exit(agent, lambda built: built.events({"input": question}, **options), json=json)
