"""Fits the worked examples to an agent's own tools, so that none shows a tool that it lacks."""

import re
from collections.abc import Iterator, Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.tools import BaseTool

from react_agent.prompts.signatures import parameters
from react_agent.prompts.wording import Wording

_LOOKUP = "{tool}"
_READING_VERB = re.compile(r"(look|search|find|get|fetch|retrieve)(s|es|up)?\b|查|搜索|获取", re.I)


def example_turns(
    words: Wording, tools: Sequence[BaseTool], *, coach: bool
) -> Iterator[BaseMessage]:
    """The turns of each example whose `needs` is met, with the look-up tool for `{tool}`.

    The look-ups are long, and only a small model needs them. They are left out unless `coach`.
    """
    names = [tool.name for tool in tools]
    lookups = [tool.name for tool in tools if _looks_things_up(tool)]
    # Among several, an example would show one being used for what another is for.
    lookup = lookups[0] if coach and len(lookups) == 1 else ""
    for example in words.examples:
        turns = example["turns"]
        lacks_lookup = not lookup and any(_LOOKUP in turn for turn in turns)
        if lacks_lookup or example.get("needs") not in (None, *names):
            continue
        for number, turn in enumerate(turns):
            yield (AIMessage if number % 2 else HumanMessage)(turn.replace(_LOOKUP, lookup))


def _looks_things_up(tool: BaseTool) -> bool:
    """Cautious on purpose: an example must never teach a model to look things up by deleting."""
    schema = parameters(tool)
    required = [schema["properties"][name].get("type") for name in schema.get("required", ())]
    return required == ["string"] and bool(_READING_VERB.match(tool.description.strip()))
