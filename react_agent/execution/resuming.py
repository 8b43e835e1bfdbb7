"""Turns a record's steps back into LangChain's, so that a run can go on from them."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

from langchain_classic.agents.output_parsers.tools import ToolAgentAction
from langchain_core.agents import AgentAction
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage

from react_agent.execution.events import Pair
from react_agent.parsing import ReActOutputParser
from react_agent.records import Action, RunRecord, Step


def steps_to_resume(record: RunRecord | None) -> list[Step]:
    """The steps of an earlier run that have a result."""
    if record is None:
        return []
    if not record.has_text:
        raise ValueError(
            f"Run {record.id} cannot be resumed: its monitor has store_text=False, "
            "so its steps were not kept."
        )
    return [step for step in record.steps if step.observation is not None]


def pairs_from(steps: Sequence[Step]) -> list[Pair]:
    pairs: list[Pair] = []
    for _, group in groupby(steps, lambda step: step.iteration):
        together = list(group)
        calls = [_tool_call(s.action) for s in together if s.action and s.action.call_id]
        message = AIMessage(together[0].reply, tool_calls=calls)
        pairs += [(_action(step, message), step.observation) for step in together]
    return pairs


def _tool_call(action: Action) -> dict[str, object]:
    given = action.tool_input
    arguments = given if isinstance(given, dict) else {"__arg1": given}
    return {"name": action.tool, "args": arguments, "id": action.call_id}


def _action(step: Step, message: AIMessage) -> AgentAction:
    action, log = step.action, step.reply
    if action is None:
        return AgentAction("_Exception", step.observation or "", log)
    if action.call_id:
        return ToolAgentAction(
            tool=action.tool,
            tool_input=action.tool_input,
            log=log,
            message_log=[message],
            tool_call_id=action.call_id,
        )
    with suppress(OutputParserException):  # Leave out what the model invented after its action.
        log = ReActOutputParser().parse(log).log
    return AgentAction(action.tool, action.tool_input, log)
