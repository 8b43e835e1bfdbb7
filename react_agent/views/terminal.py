"""Prints a live or stored run to a terminal."""

from collections.abc import Sequence
from tempfile import NamedTemporaryFile
from typing import Any

from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from react_agent.artifacts import Picture
from react_agent.artifacts import Table as TablePreview
from react_agent.records import RunRecord
from react_agent.views.running import running_table
from react_agent.views.text import call_text, decision_text, facts, plain

_STYLES = {"Thought": "cyan", "Action": "magenta", "Observation": "blue", "Answer": "green"}
_MAX_OBSERVATION_LENGTH = 1000


def print_line(console: Console, label: str, value: Any, *, whole: bool = False) -> None:
    """Print `Label: value`. An empty value is skipped, unless it is an observation.

    A long observation is shortened, unless `whole` is set.
    """
    text = plain(value)
    if label == "Observation" and not whole and len(text) > _MAX_OBSERVATION_LENGTH:
        text = f"{text[:_MAX_OBSERVATION_LENGTH]} ... ({len(text):,} characters)"
    if text or label == "Observation":
        style = f"bold {_STYLES.get(label, '')}"
        console.print(Text.assemble((f"{label}: ", style), text), soft_wrap=True)


def print_ending(console: Console, record: RunRecord) -> None:
    """Print the answer, the stop reason, and the time and tokens used."""
    print_line(console, "Answer" if record.finished else "Output", record.output or "")
    for preview in record.previews:
        if isinstance(preview, TablePreview):
            _print_table(console, preview)
        else:
            print_line(console, "Picture", save_picture(preview) or "It was too large to keep.")
    heading, colour = ("Reason", "green") if record.finished else ("Stopped early", "yellow")
    reason = Text(f"{heading}: {plain(record.reason)}", f"bold {colour}")
    console.print(reason + Text(f" ({', '.join(facts(record))})", "not bold dim"), soft_wrap=True)
    if not record.finished and record.details:
        console.print(Text(plain(record.details), "dim"), soft_wrap=True)


def save_picture(picture: Picture) -> str | None:
    """Write the picture to a new temporary file, and return its path."""
    if not picture.base64:
        return None
    suffix = f".{picture.mime_type.removeprefix('image/')}"
    with NamedTemporaryFile(prefix="react-agent-", suffix=suffix, delete=False) as file:
        file.write(picture.data)
    return file.name


def _print_table(console: Console, preview: TablePreview) -> None:
    """A table that is too wide for the terminal is printed as CSV, so that no cell is cut."""
    grid = Table(box=box.SIMPLE_HEAD)
    for name in preview.columns:
        grid.add_column(Text(plain(name)), justify="right")
    for row in preview.rows:
        grid.add_row(*(Text(plain(cell)) for cell in row))
    if console.measure(grid, options=console.options.update_width(10**6)).maximum > console.width:
        console.print(Text(plain(str(preview))), soft_wrap=True)
    else:
        console.print(grid)
        print_line(console, "Not shown", preview.omitted)


def print_run(console: Console, record: RunRecord) -> None:
    """Print a stored run, step by step."""
    print_line(console, "Run", f"{record.id}, {record.timestamp:%Y-%m-%d %H:%M %Z}")
    print_line(console, "Question", record.input or "")
    if not record.has_text:
        console.print("Its text was not stored.")
    for step in record.steps:
        print_line(console, f"Reply {step.iteration}", step.reply)
        if step.action:
            print_line(console, "Action", call_text(step.action.tool, step.action.tool_input))
        if step.decision:
            print_line(console, "Decision", decision_text(step.decision))
        if step.observation is not None:
            print_line(console, "Observation", step.observation, whole=True)
    for note in record.decisions:
        print_line(console, "Decision", decision_text(note))
    print_ending(console, record)


def running_view(records: Sequence[RunRecord], width: int, height: int | None = None) -> Group:
    """A line for each run in progress, or for as many of them as fit in `height` lines."""
    caption, headings, rows = running_table(records)
    if height and len(rows) > (room := max(height - 2, 1)):
        caption, rows = f"{caption} The first {room} are shown.", rows[:room]
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), expand=True)
    for heading in headings:
        is_number = heading in ("Time", "Steps", "Cost")
        table.add_column(
            heading,
            justify="right" if is_number else "left",
            no_wrap=True,
            max_width=width // 8 if heading in ("Agent", "Calling") else None,
            ratio=1 if heading == "Question" else None,
        )
    for row in rows:
        table.add_row(*map(Text, row))
    return Group(Text(caption, "bold"), *([table] if rows else []))
