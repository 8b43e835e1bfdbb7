"""Rewrites a prompt's messages for a provider that cannot take them as they are."""

import json
from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from react_agent.metering.sizing import is_image
from react_agent.serialising import well_formed

_IMAGE_NOTE = "[An image was left out here, because this model does not take images.]"
_SENT_FIELDS = ("content", "tool_calls", "invalid_tool_calls", "additional_kwargs")


def has_images(messages: Sequence[BaseMessage]) -> bool:
    return any(map(_has_image, messages))


def without_images(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The messages, with a short note in place of each image."""
    return [_with_notes(message) if _has_image(message) else message for message in messages]


def tool_calls_as_text(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The messages, with each tool call and each result written as an ordinary turn."""
    return [_as_ordinary_turn(message) for message in messages]


def well_formed_messages(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The messages without lone surrogates, which no HTTP client will encode."""
    return [_well_formed(message) for message in messages]


def _well_formed(message: BaseMessage) -> BaseMessage:
    if not isinstance(message, BaseMessage):  # A stock agent may write a message as a tuple.
        return message
    fields = {name: value for name, value in vars(message).items() if name in _SENT_FIELDS}
    mended = well_formed(fields)
    return message if mended == fields else message.model_copy(update=mended)


def _has_image(message: BaseMessage) -> bool:
    content = getattr(message, "content", None)  # An agent may write a message as a tuple.
    return isinstance(content, list) and any(map(is_image, content))


def _with_notes(message: BaseMessage) -> BaseMessage:
    note = {"type": "text", "text": _IMAGE_NOTE}
    blocks = [note if is_image(block) else block for block in message.content]
    return message.model_copy(update={"content": blocks})


def _as_ordinary_turn(message: BaseMessage) -> BaseMessage:
    if isinstance(message, ToolMessage):
        images = list(filter(is_image, message.content)) if _has_image(message) else []
        text = f"The tool returned: {message.text}"
        return HumanMessage([{"type": "text", "text": text}, *images] if images else text)
    if isinstance(message, AIMessage) and message.tool_calls:
        calls = (
            f"I called {call['name']} with {json.dumps(call['args'], ensure_ascii=False)}."
            for call in message.tool_calls
        )
        return AIMessage("\n".join(filter(None, [message.text, *calls])))
    return message
