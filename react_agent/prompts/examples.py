"""Fits the worked examples to an agent's own tools, so that none shows a tool that it lacks."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.tools import BaseTool

from react_agent.prompts.signatures import parameters
from react_agent.prompts.wording import Wording

_LOOKUP = "{tool}"
_READING_VERB = re.compile(r"(look|search|find|get|fetch|retrieve)(s|es|up)?\b|查|搜索|获取", re.I)


class Lesson(NamedTuple):
    """How the text protocol is taught: a system template, and the turns that follow it."""

    system: str
    examples: list[BaseMessage]
    chat: list[BaseMessage]
    """Further turns, for a conversation."""


def lesson_for(words: Wording, tools: Sequence[BaseTool], *, coach: bool) -> Lesson:
    """The short lesson or, if `coach` and the tools allow, the long one with worked look-ups."""
    lookups = [tool.name for tool in tools if coach and _looks_things_up(tool)]
    # Among several, an example would show one being used for what another is for.
    coaching = words.coaching if len(lookups) == 1 else {}
    met = {None, *(tool.name for tool in tools)}
    turns = [
        turn.replace(_LOOKUP, "".join(lookups))
        for example in coaching.get("examples", words.examples)
        if example.get("needs") in met
        for turn in example["turns"]
    ]
    system = coaching.get("system", words.texts["system"])
    return Lesson(system, _dialogue(turns), _dialogue(coaching.get("chat", ())))


def _dialogue(turns: Iterable[str]) -> list[BaseMessage]:
    return [(AIMessage if n % 2 else HumanMessage)(turn) for n, turn in enumerate(turns)]


def _looks_things_up(tool: BaseTool) -> bool:
    """Cautious on purpose: an example must never teach a model to look things up by deleting."""
    schema = parameters(tool)
    required = [schema["properties"][name].get("type") for name in schema.get("required", ())]
    return required == ["string"] and bool(_READING_VERB.match(tool.description.strip()))
