"""Formats a command's help as plain text, with its options in groups."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand


class GroupedHelpCommand(TyperCommand):
    """Lists each option under its `rich_help_panel`, which Typer's plain help would ignore."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups = defaultdict(list)
        for parameter in self.get_params(ctx):
            if row := parameter.get_help_record(ctx):
                default = "Arguments" if parameter.param_type_name == "argument" else "Options"
                groups[getattr(parameter, "rich_help_panel", None) or default].append(row)
        for heading, rows in groups.items():
            with formatter.section(heading):
                formatter.write_dl(rows)
