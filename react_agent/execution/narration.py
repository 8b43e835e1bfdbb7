"""Puts a run's events into labelled lines, for a person who is watching."""

from collections.abc import Iterator

from react_agent.execution.events import ActionEvent, Event, ObservationEvent
from react_agent.views.text import call_text


def narrate(event: Event) -> Iterator[tuple[str, str]]:
    if isinstance(event, ActionEvent):
        if event.thought:
            yield "Thought", event.thought
        yield "Action", call_text(event.tool, event.tool_input)
    elif isinstance(event, ObservationEvent):
        if event.step.action is None:
            yield "Unusable reply", event.action.log
        yield "Observation", event.observation
