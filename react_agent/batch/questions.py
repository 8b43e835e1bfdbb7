"""Finds the text to ask in a row's question, which data sets often give as chat messages."""

import json
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages

from react_agent.errors import SetupError
from react_agent.execution.images import is_text_block
from react_agent.execution.text import as_text


def question_text(value: Any, row: int) -> str:
    """Raises `SetupError` for a conversation, or for messages that hold more than text."""
    messages = _as_messages(value)
    if not messages:
        return as_text(value).strip()
    *before, last = messages
    if last.type != "human" or any(message.type != "system" for message in before):
        raise SetupError(
            f"Row {row} holds a conversation ({', '.join(one.type for one in messages[:6])}), and "
            "a batch asks single questions. Give it one user message, after any system messages."
        )
    blocks = [block for one in messages if isinstance(one.content, list) for block in one.content]
    if not (last.text.strip() and all(isinstance(b, str) or is_text_block(b) for b in blocks)):
        raise SetupError(f"Row {row} has a message that is empty or is not all text.")
    return "\n\n".join(as_text(message).strip() for message in messages)


def _as_messages(value: Any) -> list[BaseMessage]:
    """Nothing if the value is not made of messages. A CSV cell holds them as JSON."""
    with suppress(ValueError, TypeError, KeyError, NotImplementedError, RecursionError):
        if isinstance(value, str):
            value = json.loads(value)
        value = value.tolist() if hasattr(value, "tolist") else value  # As Parquet's lists load.
        items = value if isinstance(value, list | tuple) else [value]
        if not any(isinstance(item, str) for item in items):
            return convert_to_messages(map(_with_role, items))
    return []


def _with_role(item: Any) -> Any:
    """ShareGPT's form has other names for the role, the content and the assistant."""
    if isinstance(item, dict) and {"from", "value"} <= item.keys():
        return "ai" if item["from"] == "gpt" else item["from"], item["value"]
    return item
