"""Few-shot examples: the user's own, or a packaged set that an embedded model asks for."""

import json
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    MessageLikeRepresentation,
    convert_to_messages,
)

from react_agent.errors import SetupError
from react_agent.prompts.wording import Wording, read_packaged

Examples = Sequence[MessageLikeRepresentation]
"""Chat messages in any form that LangChain takes. Plain strings alternate: user, then model."""

_LABELS = ("Question:", "Thought:", "Action:", "Observation:", "Final Answer:")
_SPEAKERS = {"human": "User", "ai": "Assistant"}
_MEDIA = ("image", "audio", "video", "file")


def as_examples(given: Examples) -> list[BaseMessage]:
    """Convert an `examples=` argument to messages, and check that they form whole exchanges."""
    if isinstance(given, str) or not isinstance(given, Sequence):
        raise SetupError(f"examples must be a list of messages, not {type(given).__name__}.")
    turns = [
        ("ai" if number % 2 else "human", turn) if isinstance(turn, str) else turn
        for number, turn in enumerate(given)
    ]
    try:
        messages = convert_to_messages(turns)
    except (ValueError, NotImplementedError) as error:
        cause = str(error).partition("\n")[0]
        raise SetupError(f"examples must be strings or chat messages. {cause}") from None
    if messages and (messages[0].type, messages[-1].type) != ("human", "ai"):
        raise SetupError("examples must start with a user's turn and end with the model's reply.")
    blocks = (block for message in messages for block in message.content_blocks)
    if any(block["type"] in _MEDIA for block in blocks):
        raise SetupError(
            "examples must be text, since they are quoted in the system message. "
            "To show images or files, put them in a ChatPromptTemplate and pass that as prompt=."
        )
    return messages


def quote_examples(examples: Sequence[Sequence[BaseMessage]], words: Wording) -> str | None:
    """The examples as system text. Sent as messages, they would pass for the conversation's."""
    quoted = ["\n".join(["<example>", *map(_quote, one), "</example>"]) for one in examples if one]
    return words.say("examples", examples="\n".join(quoted)) if quoted else None


def _quote(message: BaseMessage) -> str:
    """A turn, with who says it unless one of the text protocol's labels shows that."""
    text = str(message.text)
    if text and not text.startswith(_LABELS):
        text = f"{_SPEAKERS.get(message.type, message.type.title())}: {text}"
    lines = [text] if text else []
    for call in message.tool_calls if isinstance(message, AIMessage) else ():
        arguments = json.dumps(call["args"], ensure_ascii=False, default=str)
        lines.append(f"(The assistant calls the tool {call['name']} with {arguments}.)")
    return "\n".join(lines)


def packaged_examples(
    name: str, language: str, tool_names: Collection[str]
) -> list[list[BaseMessage]]:
    """A set from `examples.toml`, without the examples that need a tool that the agent lacks."""
    examples = _example_sets()[name][language]
    usable = [one for one in examples if "needs" not in one or one["needs"] in tool_names]
    return [as_examples(example["turns"]) for example in usable]


@cache
def _example_sets() -> dict[str, Any]:
    return read_packaged("examples")
