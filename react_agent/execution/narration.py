"""Puts the chunks of a stream into labelled lines, for whoever is watching."""

from collections.abc import Iterator, Mapping
from typing import Any

from react_agent.execution.text import as_text
from react_agent.parsing import thought_of
from react_agent.views.text import call_text


def narrate(chunk: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for action in chunk.get("actions", ()):
        said = getattr(action, "message_log", None)
        if thought := said[0].text if said else thought_of(action.log):
            yield "Thought", thought
        yield "Action", call_text(action.tool, action.tool_input)
    for step in chunk.get("steps", ()):
        if step.action.tool == "_Exception":
            yield "Unusable reply", step.action.log
        yield "Observation", as_text(step.observation)
