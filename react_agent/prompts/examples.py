"""Few-shot examples: the user's own, or a packaged set that an embedded model asks for."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

from langchain_core.messages import (
    BaseMessage,
    MessageLikeRepresentation,
    convert_to_messages,
)

from react_agent.errors import SetupError
from react_agent.prompts.wording import read_packaged

Examples = Sequence[MessageLikeRepresentation]
"""Chat messages in any form that LangChain takes. Plain strings alternate: user, then model."""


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
    return messages


def packaged_examples(name: str, language: str, tool_names: Collection[str]) -> list[BaseMessage]:
    """A set from `examples.toml`, without the examples that need a tool that the agent lacks."""
    examples = _example_sets()[name][language]
    usable = [one for one in examples if "needs" not in one or one["needs"] in tool_names]
    turns = [turn for example in usable for turn in example["turns"]]
    return as_examples([turn.replace("{tool_names}", ", ".join(tool_names)) for turn in turns])


@cache
def _example_sets() -> dict[str, Any]:
    return read_packaged("examples")
