"""Finds the state that `resume=record` goes on from."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from langchain_classic.agents.output_parsers.tools import ToolAgentAction
from langchain_core.agents import AgentAction
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage

from react_agent.execution.state import Entry, RunState, StepTaken, Summary, unusable_action
from react_agent.parsing import ReActOutputParser
from react_agent.prompts.wording import Wording
from react_agent.records import Action, RunRecord, Step, StepStatus
from react_agent.redaction import unmasked


def state_to_resume(record: RunRecord, words: Wording) -> RunState:
    """The earlier run's calls that have a result or that may have taken effect.

    A record that was stored and read back has no state, so its steps have to serve.
    """
    state: RunState | None = getattr(record, "_state", None)
    entries = state.entries if state else _entries_of(unmasked(record), words)
    return RunState(filter(None, map(_carried_over, entries)))


def _carried_over(entry: Entry) -> Entry | None:
    """Advice is left behind, since it may speak of limits that now start afresh."""
    if isinstance(entry, Summary) and entry.of == "steps":
        return entry
    if not isinstance(entry, StepTaken) or entry.action is None:
        return None
    step = replace(entry.step, replied_at=None, returned_at=None)  # They are from another clock.
    if step.observation is not None:
        return replace(entry, step=step)
    if step.note is None:  # The call never started.
        return None
    return StepTaken(replace(step, observation=step.note, note=None), entry.action, step.note)


def _entries_of(record: RunRecord, words: Wording) -> Iterator[Entry]:
    if not record.has_text:
        raise ValueError(
            f"Run {record.id} cannot be resumed: its monitor has store_text=False, "
            "so its steps were not kept."
        )
    steps = [_noting_abandonment(step, record, words) for step in record.steps]
    kept = [step for step in steps if step.observation is not None or step.note]
    for _, group in groupby(kept, lambda step: step.iteration):
        yield from _one_reply(list(group))


def _noting_abandonment(step: Step, record: RunRecord, words: Wording) -> Step:
    """Records from release 0.1 have no notes, but they name the calls that were under way."""
    abandoned = step.action is not None and step.action.tool in record.abandoned
    if step.status is StepStatus.UNFINISHED and abandoned and not step.note:
        return replace(step, note=words.say("outcome_unknown"))
    return step


def reply_message(steps: Sequence[Step]) -> AIMessage:
    """The model's reply that the steps of one iteration came from."""
    calls = [_tool_call(step.action) for step in steps if step.action and step.action.call_id]
    return AIMessage(steps[0].reply, tool_calls=calls)


def _one_reply(steps: Sequence[Step]) -> Iterator[Entry]:
    message = reply_message(steps)
    return (StepTaken(step, _action(step, message), step.observation) for step in steps)


def _tool_call(action: Action) -> dict[str, object]:
    given = action.tool_input
    arguments = given if isinstance(given, dict) else {"__arg1": given}
    return {"name": action.tool, "args": arguments, "id": action.call_id}


def _action(step: Step, message: AIMessage) -> AgentAction:
    action, log = step.action, step.reply
    if action is None:
        return unusable_action(step.observation or "", log)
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
