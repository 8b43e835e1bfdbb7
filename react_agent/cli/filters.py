"""The options by which commands select runs."""

from typing import Annotated, Any

import typer

from react_agent.monitoring.selection import Filters


def option(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="Filters")


Since = Annotated[str | None, option("A date, a time, or an age such as 7d.")]
Until = Annotated[str | None, option("Takes the same forms as --since.")]
Id = Annotated[list[str] | None, option("Only the run with this whole id. Repeatable.")]
Name = Annotated[list[str] | None, option("Only the agent with this name. Repeatable.")]
Model = Annotated[list[str] | None, option("Only this model. Repeatable.")]
Tag = Annotated[list[str] | None, option("Only this tag. Repeatable.")]
Preset = Annotated[list[str] | None, option("Only this preset. Repeatable.")]
Reason = Annotated[list[str] | None, option("Only this reason. Repeatable.")]
Text = Annotated[str | None, option("Search questions, answers and observations.")]
Tool = Annotated[list[str] | None, option("Only runs that call this tool. Repeatable.")]
FailedTool = Annotated[list[str] | None, option("Like --tool, but it failed.")]


def filters_in(context: typer.Context) -> Any:
    """The filters that the command was given, as keywords for the monitor."""
    given = {name: context.params.get(name) for name in Filters.__annotations__}
    return {name: value for name, value in given.items() if value not in (None, (), [])}
