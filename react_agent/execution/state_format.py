"""A run's state as JSON, one document for each entry."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from langchain_classic.agents.output_parsers.tools import ToolAgentAction
from langchain_core.agents import AgentAction, AgentFinish
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import BaseMessage, message_to_dict, messages_from_dict
from pydantic import TypeAdapter

from react_agent.documents import check_format, from_artifact_document, to_artifact_document
from react_agent.execution.images import media_blocks
from react_agent.execution.previews import as_plain, shown_in
from react_agent.execution.state import (
    Advice,
    AwaitingApproval,
    CallEnded,
    CallsStarted,
    Entry,
    NoReply,
    Outcome,
    Reply,
    RunState,
    StepTaken,
    Stopped,
    Summary,
    with_state,
)
from react_agent.records import Approval, RunRecord, Step, StepStatus, Stop
from react_agent.serialising import jsonable

FORMAT = 1


def saved_steps(record: RunRecord) -> list[dict[str, Any]] | None:
    """What is needed to resume a stopped run with its real text, if its record still has that."""
    state: RunState | None = getattr(record, "_state", None)
    if state is None or record.finished:
        return None
    return [to_document(entry) for entry in state.entries if isinstance(entry, StepTaken)]


def with_saved_steps(record: RunRecord, steps: list[dict[str, Any]] | None) -> RunRecord:
    """A record that was read back, made to resume from what `saved_steps` gave for it."""
    return record if steps is None else with_state(record, RunState(from_documents(steps)))


def to_document(entry: Entry | CallEnded) -> dict[str, Any]:
    """An entry in JSON's types. It is not masked, and a tool's result is kept as its text."""
    fields: dict[str, Any]
    match entry:
        case Reply():
            error = entry.error
            fields = {
                "type": "reply",
                "text": entry.text,
                "actions": [_action_fields(action) for action in entry.actions],
                "finish": entry.finish and [entry.finish.return_values, entry.finish.log],
                "error": error and [str(error), error.observation, error.llm_output],
                "confidence": entry.confidence,
                "truncated": entry.truncated,
            }
        case StepTaken(step, action, value, artifacts):
            fields = {
                "type": "step",
                "step": step,
                "action": action and _action_fields(action),
                "value": value if step.observation is None else media_blocks(value),
                "artifacts": _storable(artifacts),
            }
        case Advice(text):
            fields = {"type": "advice", "text": text}
        case NoReply():
            fields = {"type": "no_reply"}
        case AwaitingApproval(positions):
            fields = {"type": "awaiting_approval", "positions": positions}
        case CallsStarted(decisions):
            fields = {"type": "calls_started", "decisions": decisions}
        case CallEnded(index, outcome):
            made = _storable(outcome.artifacts)
            kept = replace(outcome, value=media_blocks(outcome.value), artifacts=made)
            fields = {"type": "call_ended", "step": index, "outcome": kept}
        case Stopped(stop):
            fields = {"type": "stopped", "reason": stop.reason, "details": stop.details}
        case Summary(of, count, text):
            fields = {"type": "summary", "of": of, "count": count, "text": text}
    document: dict[str, Any] = jsonable({"format": FORMAT, **fields}, mask=str)
    return document


def from_documents(documents: Iterable[dict[str, Any]]) -> Iterator[Entry | CallEnded]:
    actions = _ActionReader()
    for document in documents:
        check_format(document.get("format"), FORMAT)
        match document["type"]:
            case "reply":
                yield _reply(document, actions)
            case "step":
                step, action = _step_adapter().validate_python(document["step"]), document["action"]
                value = document["value"] or step.observation
                artifacts = [*map(from_artifact_document, document.get("artifacts", ()))]
                yield StepTaken(step, action and actions.read(action), value, artifacts)
            case "advice":
                yield Advice(document["text"])
            case "no_reply":
                yield NoReply()
            case "awaiting_approval":
                yield AwaitingApproval(tuple(document["positions"]))
            case "calls_started":
                yield CallsStarted(tuple(map(_approval, document["decisions"])))
            case "call_ended":
                outcome = _outcome(document["outcome"])
                artifacts = [*map(from_artifact_document, outcome.artifacts)]
                yield CallEnded(document["step"], replace(outcome, artifacts=artifacts))
            case "stopped":
                yield Stopped(Stop(document["reason"], document["details"]))
            case "summary":
                yield Summary(document["of"], document["count"], document["text"])


def _storable(artifacts: Iterable[Any]) -> list[Any]:
    """A data frame or a figure is kept as a `Table` or a `Picture`."""

    def storable(artifact: Any) -> Any:
        plain = next(map(as_plain, shown_in([artifact], depth=0)), None)
        return to_artifact_document(plain) if plain else artifact

    return [*map(storable, artifacts)]


def _reply(document: dict[str, Any], actions: "_ActionReader") -> Reply:
    finish, error = document["finish"], document["error"]
    if error:
        message, observation, output = error
        can_send = observation is not None and output is not None
        error = OutputParserException(message, observation, output, send_to_llm=can_send)
    return Reply(
        document["text"],
        [actions.read(action) for action in document["actions"]],
        finish and AgentFinish(*finish),
        error,
        document["confidence"],
        document["truncated"],
    )


def _outcome(fields: dict[str, Any]) -> Outcome:
    value = fields["value"] or fields["observation"]
    return replace(Outcome(**fields), status=StepStatus(fields["status"]), value=value)


def _approval(fields: dict[str, Any]) -> Approval:
    """Release 0.2 took any true value for an approval, and stored it as it was."""
    return Approval(
        bool(fields["allowed"]), fields["tool_input"], fields["reason"], fields.get("by", "")
    )


def _action_fields(action: AgentAction) -> dict[str, Any]:
    """The whole message is kept, since some providers want their signatures in it sent back."""
    messages = vars(action).get("message_log", ())
    return {
        "tool": action.tool,
        "tool_input": action.tool_input,
        "log": action.log,
        "call_id": vars(action).get("tool_call_id"),
        "messages": [message_to_dict(message) for message in messages],
    }


class _ActionReader:
    """Gives the calls of one native reply one message object, as they had when it was made."""

    def __init__(self) -> None:
        self._documents: list[dict[str, Any]] = []
        self._messages: list[BaseMessage] = []

    def read(self, fields: dict[str, Any]) -> AgentAction:
        if not fields["call_id"]:
            return AgentAction(fields["tool"], fields["tool_input"], fields["log"])
        if fields["messages"] != self._documents:
            self._documents = fields["messages"]
            self._messages = messages_from_dict(self._documents)
        return ToolAgentAction(
            tool=fields["tool"],
            tool_input=fields["tool_input"],
            log=fields["log"],
            message_log=self._messages,
            tool_call_id=fields["call_id"],
        )


@cache
def _step_adapter() -> TypeAdapter[Step]:
    return TypeAdapter(Step)
