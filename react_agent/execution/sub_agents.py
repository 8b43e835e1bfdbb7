"""An agent as a tool of another, and what is left of the limits around some code."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import Field, create_model

from react_agent.errors import SetupError
from react_agent.execution.result import RunResult
from react_agent.execution.scope import Remaining, open_scope
from react_agent.prompts.wording import Wording
from react_agent.records import StopReason
from react_agent.redaction import unmasked
from react_agent.termination.caps import Cap
from react_agent.termination.enforcement import current_scope
from react_agent.termination.limits import NO_LIMITS, Limits


def remaining() -> Remaining:
    """What is left under the tightest limits around this code, such as in a tool or a node.

    It has `.seconds`, `.cost`, `.tokens` and `.calls`. Each is `None` if nothing limits it.
    """
    return open_scope().remaining()


def sub_agent_tool(
    agent: Runnable[Any, Any],
    keys: Sequence[str],
    words: Wording,
    name: str | None,
    description: str | None,
    share: float | None,
    as_input: Callable[[dict[str, str]], Any] = dict,
) -> BaseTool:
    """A tool with a text argument for each of the `keys`. `as_input` converts them."""
    if not (name and description):
        raise SetupError("as_tool needs a name and a description, for the calling model to read.")
    if share is not None and not (isinstance(share, int | float) and 0 < share <= 1):
        raise SetupError(f"share must be above 0 and at most 1, not {share!r}.")

    def run(**inputs: str) -> str:
        return _report(agent.invoke(as_input(inputs), termination=_share_of(share)), words)

    async def arun(**inputs: str) -> str:
        return _report(await agent.ainvoke(as_input(inputs), termination=_share_of(share)), words)

    # The text mentions JSON, so arguments that the caller makes up become the task as they are.
    task = Field(description=words.say("sub_agent_input"))
    fields: Any = {key: (str, task if key == "input" else ...) for key in keys}
    schema = create_model(f"{name}_input", **fields)
    return StructuredTool.from_function(run, arun, name, description, args_schema=schema)


def _share_of(share: float | None) -> Cap:
    """That part of the caller's whole limits. Its scope already holds the call to what is left."""
    caller = current_scope.get()
    if share is None or caller is None:
        return Cap(NO_LIMITS)
    whole = Limits(max_execution_time=max(caller.clock.limit, 0))
    for budget in caller.budget.lineage:
        whole &= replace(NO_LIMITS, **budget.limits.caps)
    return Cap(whole.times(share))


def _report(result: RunResult, words: Wording) -> str:
    record = unmasked(result.record)
    answer = record.output or ""
    if record.reason == StopReason.FINAL_ANSWER:
        return answer
    return words.say("cut_short", reason=record.reason, answer=answer)
