"""Extracts the thought from a reply, for display."""

from react_agent.parsing.json_actions import MAX_JSON_SECTIONS, find_json_action
from react_agent.parsing.labels import Kind
from react_agent.parsing.sections import split_sections
from react_agent.parsing.wrapping import unwrap


def thought_of(text: str) -> str:
    """What a reply says before its step, without labels or `<think>` block. May be empty."""
    thoughts = []
    for index, section in enumerate(split_sections(unwrap(text))):
        if section.kind in (Kind.ACTION, Kind.INPUT):
            break
        if section.kind is Kind.THOUGHT:
            json_action = find_json_action(section.text) if index < MAX_JSON_SECTIONS else None
            thoughts.append(section.text[: json_action.start if json_action else None].strip())
            if json_action:
                break
    return "\n".join(filter(None, thoughts))
