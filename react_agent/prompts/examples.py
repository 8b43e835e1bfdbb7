"""Chooses the few-shot examples for an agent, so that none calls a tool that it lacks."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.tools import BaseTool

from react_agent.prompts.signatures import parameters
from react_agent.prompts.wording import Wording

_LOOKUP = "{tool}"
_READING_VERB = re.compile(r"(look|search|find|get|fetch|retrieve)(s|es|up)?\b|查|搜索|获取", re.I)


class FewShotPrompt(NamedTuple):
    """The system template of the text protocol, and the example turns that follow it."""

    system: str
    examples: list[BaseMessage]
    chat_examples: list[BaseMessage]
    """More example turns, which are added only when the run has a chat history."""


def few_shot_prompt(
    wording: Wording, tools: Sequence[BaseTool], *, lookup_examples: bool
) -> FewShotPrompt:
    """Choose the examples for an agent with these tools.

    The longer set, which shows look-ups, is used if `lookup_examples` is true and the agent has
    exactly one look-up tool. With several, an example might use one for another's purpose.
    """
    lookups = [tool.name for tool in tools if lookup_examples and _is_lookup_tool(tool)]
    overrides = wording.lookup_prompt if len(lookups) == 1 else {}
    available = {None, *(tool.name for tool in tools)}
    turns = [
        turn.replace(_LOOKUP, "".join(lookups))
        for example in overrides.get("examples", wording.examples)
        if example.get("needs") in available
        for turn in example["turns"]
    ]
    system = overrides.get("system", wording.texts["system"])
    return FewShotPrompt(system, _dialogue(turns), _dialogue(overrides.get("chat", ())))


def _dialogue(turns: Iterable[str]) -> list[BaseMessage]:
    return [(AIMessage if n % 2 else HumanMessage)(turn) for n, turn in enumerate(turns)]


def _is_lookup_tool(tool: BaseTool) -> bool:
    """Whether the tool requires one string and its description starts with a verb like "search".

    The test is strict, because the examples must never call a tool that has side effects.
    """
    schema = parameters(tool)
    required = [schema["properties"][name].get("type") for name in schema.get("required", ())]
    return required == ["string"] and bool(_READING_VERB.match(tool.description.strip()))
