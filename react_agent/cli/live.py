"""Prints a run's steps as they arrive."""

from collections.abc import Iterable
from typing import Any

from rich.console import Console

from react_agent.parsing import thought_of
from react_agent.records import RunRecord, StepStatus
from react_agent.views.terminal import print_action, print_ending, print_line


def follow(console: Console, chunks: Iterable[Any]) -> RunRecord:
    """Show a stream to its end, and return its record."""
    for chunk in chunks:
        for action in chunk.get("actions", ()):
            said = getattr(action, "message_log", None)
            thought = said[0].text if said else thought_of(action.log)
            print_action(console, thought, action.tool, action.tool_input)
        for step in chunk.get("steps", ()):
            if step.action.tool == "_Exception":
                print_line(console, "Unusable reply", step.action.log)
            print_line(console, "Observation", step.observation)
    record: RunRecord = chunk.record
    last = record.steps[-1] if record.steps else None
    if last and last.status is StepStatus.ANSWER and last.reply.strip() != record.output:
        print_line(console, "Thought", thought_of(last.reply))
    print_ending(console, record)
    return record
