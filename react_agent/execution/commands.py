"""Reads the LangGraph `Command` that a tool written for a graph may return."""

import sys
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, convert_to_messages


class Commands(NamedTuple):
    messages: list[BaseMessage]
    effects: list[str]
    """What else they ask for, which takes a graph."""


def as_commands(value: Any) -> Commands | None:
    """`None` unless the value is a `Command`, or a list of commands and messages."""
    # If LangGraph has not been imported, nothing can be one of its commands.
    command = getattr(sys.modules.get("langgraph.types"), "Command", ())
    items: list[Any] = value if isinstance(value, list) else [value]
    commands = [item for item in items if isinstance(item, command)]
    if not commands or not all(isinstance(item, (command, BaseMessage)) for item in items):
        return None
    found = Commands([], [])
    for item in items:
        if isinstance(item, BaseMessage):
            found.messages.append(item)
            continue
        update: Any = item.update or {}
        update = dict(update) if isinstance(update, dict) else {"the state": update}
        said: Any = update.pop("messages", None) or []
        found.messages.extend(convert_to_messages(said if isinstance(said, list) else [said]))
        found.effects.extend(f"update {key}" for key in update)
        found.effects.extend(name for name in ("goto", "resume") if getattr(item, name))
    return found
