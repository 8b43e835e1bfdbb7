"""Decides what a step means: what a reply asks for, and what a tool's outcome becomes.

The judge does no I/O and keeps no state. Every way in feeds it, and carries out what it says.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.agents import AgentFinish
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import Generation
from langchain_core.tools import ToolException
from pydantic import ValidationError
from pydantic_core import to_json

from react_agent.errors import FatalToolError, SetupError, explain_invalid
from react_agent.execution.answer_format import AnswerFormat, TypedAnswer
from react_agent.execution.commands import Commands, as_commands
from react_agent.execution.images import with_text
from react_agent.execution.previews import artifacts_in
from react_agent.execution.reading import Decision, read_native_reply, read_text_reply
from react_agent.execution.state import Outcome, Reply
from react_agent.execution.text import RECORDED_CHARACTERS, as_text
from react_agent.parsing import (
    ReActOutputParser,
    asks_for_action,
    closing_answer,
    split_confidence,
)
from react_agent.parsing.arguments import check_size
from react_agent.parsing.faults import Fault, UnusableReplyError, feedback_for
from react_agent.parsing.wrapping import without_reasoning
from react_agent.prompts.wording import Wording
from react_agent.providers.failures import is_interruption
from react_agent.providers.replies import has_broken_arguments, is_truncated, mean_probability
from react_agent.records import StepStatus, Stop, StopReason, details_of
from react_agent.redaction import describe_error, describe_traceback, redact, redact_error
from react_agent.runtime.effects import Call
from react_agent.schemas import InvalidValue
from react_agent.termination.confidence import ConfidenceSource
from react_agent.termination.halt import Halt, NotStarted

Parsed = Decision | OutputParserException
"""What a parser made of a reply."""

_LONGEST_TRACEBACK = 20_000


class NoClosingAnswer(Exception):
    """The closing call could not be made, or gave nothing that can be handed out."""


class EmptyAnswer(OutputParserException):
    """A parser took the reply for an answer, but there is nothing in it."""


@dataclass(frozen=True, kw_only=True)
class Judge:
    """In the methods, `report` is the reply as the provider reported it, if the meter saw it."""

    words: Wording
    parser: ReActOutputParser | None = None
    """Knows the tools. There is none for an agent that parses its own replies."""
    native: bool = True
    """Whether tools are called natively, and not in the text protocol."""
    answer_format: AnswerFormat | None = None
    confidence_source: ConfidenceSource | None = None
    output_key: str = "output"
    observation_limit: int | None = None
    """The most characters of a tool's result that the model is shown."""
    handled_errors: tuple[type[BaseException], ...] = ()
    """The exceptions of a tool that go to the model. Others are raised."""

    def reply(
        self, message: AIMessage | str, report: Generation | None, structured_response: Any = None
    ) -> Reply:
        """What the model's message asks for. A graph may have found a `structured_response`."""
        assert self.parser is not None
        text = text_of(message)
        if structured_response is not None:
            output = to_json(structured_response, fallback=str).decode()
            reply = self._typed(TypedAnswer(structured_response, output), text)
            return self._with_report(reply, report)
        body = self._without_confidence(text)
        read = read_native_reply if self.native else read_text_reply
        try:
            reply = self.parsed_reply(text, read(message, body, self.parser), report)
        except OutputParserException as error:
            reply = self.parsed_reply(text, error, report)
        if self.answer_format:
            reply = self._in_format(reply, None if _calls_tools(message) else body)
        if reply.actions and not self.native:
            action = reply.actions[0]
            # A model that rambled on past a complete action lost nothing of it to the limit.
            if reply.truncated and action.log in body:
                reply.truncated = body.rstrip().endswith(action.log)
            if reply.confidence is not None and self.confidence_source == "stated":
                # Its earlier turns are the form that the model keeps to.
                action.log = f"Confidence: {reply.confidence:g}\n{action.log}"
        return reply

    def parsed_reply(self, text: str, parsed: Parsed, report: Generation | None) -> Reply:
        """The rules for every reply, whoever's parser has read it."""
        has_model = report is not None or self.parser is not None
        if isinstance(parsed, OutputParserException):
            reply = Reply(text, error=parsed)
        elif has_broken_arguments(report):
            reply = self.unreadable(text)
        elif not isinstance(parsed, AgentFinish):
            try:
                check_size([action.tool_input for action in parsed])
                reply = Reply(text, actions=parsed)
            except UnusableReplyError as error:
                reply = self.unreadable(text, error.fault)
        elif has_model and _is_empty(parsed):
            reply = self._sent_back(text, self._note_on(Fault.UNREADABLE_CALL), EmptyAnswer)
        else:
            reply = Reply(text, finish=parsed)
        return self._with_report(reply, report)

    def unreadable(self, text: str, fault: Fault = Fault.UNREADABLE_CALL) -> Reply:
        return self._sent_back(text, self._note_on(fault))

    def failed_reply(self, error: BaseException, report: Generation | None) -> Reply | None:
        """The reply behind an exception, if LangChain raised it over a tool call's arguments."""
        if isinstance(error, ValidationError) and error.title == "AIMessage":
            is_about_calls = all(fault["loc"][:1] == ("tool_calls",) for fault in error.errors())
            return self.unreadable("") if is_about_calls else None
        calls = getattr(getattr(report, "message", None), "tool_calls", ())
        try:
            check_size([call["args"] for call in calls if isinstance(error, RecursionError)])
        except UnusableReplyError as unusable:
            return self.unreadable("", unusable.fault)
        return None

    def closing_reply(
        self,
        message: AIMessage | str,
        report: Generation | None,
        structured_response: Any = None,
        parsed: Parsed | None = None,
    ) -> Reply:
        """The answer in the reply to a closing call, where plain prose counts as one.

        Raises `NoClosingAnswer`. `parsed` is what an agent's own parser made of it.
        """
        text = text_of(message)
        body = self._without_confidence(text)
        if is_truncated(report):
            raise NoClosingAnswer("The reply was cut off by its token limit.")
        if has_broken_arguments(report):
            raise NoClosingAnswer("The reply held a malformed tool call.")
        if structured_response is not None:
            return self.reply(message, report, structured_response)
        if not (_calls_tools(message) or isinstance(parsed, list) or asks_for_action(body)):
            if isinstance(parsed, AgentFinish) and not _is_empty(parsed):
                return Reply(text, finish=parsed)
            answer = closing_answer(self.parser.relabelled(body) if self.parser else body)
            if self.answer_format:
                try:
                    return self._typed(self.answer_format.parse(answer or body), text)
                except InvalidValue as error:
                    raise NoClosingAnswer(describe_error(error)) from None
            if answer:
                return self.answer(answer, text)
        raise NoClosingAnswer("The reply asked for a tool again, or held no answer.")

    def answer(self, output: Any, log: str = "") -> Reply:
        return Reply(log, finish=AgentFinish({self.output_key: output}, log))

    def direct_answer(self, value: Any) -> Reply | None:
        """A `return_direct` tool's result. If it is not in the format, the model gets it."""
        if not (form := self.answer_format):
            return self.answer(value)
        with suppress(InvalidValue):
            return self._typed(form.parse(value) if isinstance(value, str) else form.convert(value))
        return None

    def fallback_answer(self, value: Any) -> Reply:
        if not self.answer_format:
            return self.answer(value, as_text(value))
        try:
            typed = self.answer_format.convert(value)
        except InvalidValue as error:
            raise SetupError(f"The fallback does not match response_format: {error}") from None
        return self._typed(typed, typed.json)

    def outcome(self, call: Call, stop: Stop | None, *, whole: bool = False) -> Outcome:
        """What became of a tool call. `stop` is the limit of the run that cut it short, if any.

        With `whole`, a result is for the caller and not for the model, and so is not cut.
        """
        error = call.error
        if stop:
            outcome = replace(self.unfinished(started=not isinstance(error, NotStarted)), stop=stop)
            if not outcome.note or stop.reason in (StopReason.TIMEOUT, StopReason.CANCELLED):
                return outcome
            cause = self.words.say("stopped_inside", reason=stop.reason)
            cause = " ".join(filter(None, [cause, details_of(stop).get("error")]))
            return replace(outcome, error=cause, note=f"{cause} {outcome.note}")
        if call.abandoned or isinstance(error, Halt):
            late = self.words.say("timed_out", tool=call.name, seconds=call.timeout)
            return self.failure(f"{late} {self.words.say('outcome_unknown')}")
        if error is None:
            return self.result(call.value, whole=whole)
        if is_interruption(error):
            return replace(self.unfinished(started=True), raises=error)
        if not isinstance(error, (FatalToolError, *self.handled_errors)):
            unfinished = self.unfinished(started=False)
            return replace(
                unfinished, status=StepStatus.FAILED, error=describe_error(error), raises=error
            )
        failed = self.failure(self._explain(call.name, error))
        if isinstance(error, FatalToolError):
            stop = Stop(StopReason.TOOL_ERROR, {"tool": call.name, "error": failed.error})
        traceback = describe_traceback(error)[-_LONGEST_TRACEBACK:]
        return replace(failed, stop=stop, traceback=traceback)

    def result(self, value: Any, *, whole: bool = False) -> Outcome:
        """What a tool returned. In a `ToolMessage`, it may report an error."""
        if commands := as_commands(value):
            return self._commanded(commands, whole=whole)
        is_message = isinstance(value, ToolMessage)
        if is_message and value.status == "error":
            return self.failure(value.content)
        outcome = self._observed(StepStatus.OK, value.content if is_message else value, whole=whole)
        return replace(outcome, artifacts=made) if (made := artifacts_in(value)) else outcome

    def tool_message(self, message: ToolMessage, *, started: bool, known: bool) -> Outcome:
        """A result in a graph's history. Other middleware may have given it in the tool's place."""
        if not known:
            return self.unusable(as_text(message))
        if message.status == "error" and not started:
            return self._observed(StepStatus.REFUSED, message.content)
        return self.result(message)

    def failure(self, text: Any) -> Outcome:
        return self._observed(StepStatus.FAILED, text)

    def invalid_arguments(self, tool: str, fault: str) -> Outcome:
        return self.failure(self.words.say("invalid", tool=tool, error=redact(fault)))

    def still_running(self, tool: str) -> Outcome:
        """A call that was not started, because the same one has timed out and is still running."""
        return self.failure(self.words.say("still_running", tool=tool))

    def unknown_tool(self, tool: str, known: list[str]) -> Outcome:
        return self.unusable(self.words.say("unknown_tool", tool=tool, known=", ".join(known)))

    def unusable(self, note: str) -> Outcome:
        """A reply that goes back to the model with this note."""
        return self._observed(StepStatus.UNUSABLE, note)

    def used_up(self, tool: str, most: Any) -> Outcome:
        return self._observed(StepStatus.REFUSED, self.words.say("used_up", tool=tool, most=most))

    def refusal(self, reason: str) -> Outcome:
        return self._observed(StepStatus.REFUSED, self.words.say("refused", reason=reason).strip())

    def unfinished(self, *, started: bool) -> Outcome:
        """A call with no result. If it had `started`, the model is told that it may have run."""
        note = self.words.say("outcome_unknown") if started else None
        return Outcome(StepStatus.UNFINISHED, value=self.words.say("unfinished"), note=note)

    def _note_on(self, fault: Fault) -> str:
        language = self.parser.language if self.parser else "en"
        return feedback_for(UnusableReplyError(fault), (), language)

    def _with_report(self, reply: Reply, report: Generation | None) -> Reply:
        reply.truncated = is_truncated(report)
        if self.confidence_source == "stated":
            reply.confidence = split_confidence(reply.text)[1]
        elif self.confidence_source == "logprobs":
            reply.confidence = mean_probability(report)
        return reply

    def _without_confidence(self, text: str) -> str:
        return split_confidence(text)[0] if self.confidence_source == "stated" else text

    def _in_format(self, reply: Reply, body: str | None) -> Reply:
        """The reply with its answer checked. Bare JSON that fits needs no `Final Answer:` label."""
        assert self.answer_format is not None
        if reply.finish:
            body = reply.finish.return_values["output"]
        elif not (reply.error and body and body.lstrip().startswith(("{", "[", "```"))):
            return reply
        try:
            checked = self._typed(self.answer_format.parse(body or ""), reply.text)
        except InvalidValue as error:
            if reply.error:
                return reply
            checked = self._sent_back(reply.text, self.words.say("wrong_format", error=f"{error}."))
        return replace(checked, confidence=reply.confidence, truncated=reply.truncated)

    def _typed(self, answer: TypedAnswer, log: str = "") -> Reply:
        return replace(self.answer(answer.json, log), structured_response=answer.value)

    def _sent_back(
        self, text: str, note: str, kind: type[OutputParserException] = OutputParserException
    ) -> Reply:
        return Reply(text, error=kind(note, note, text, send_to_llm=True))

    def _observed(self, status: StepStatus, value: Any, *, whole: bool = False) -> Outcome:
        limit = self.observation_limit
        full = as_text(value, max(limit or 0, RECORDED_CHARACTERS))
        text = self.words.cut(full, limit or RECORDED_CHARACTERS)
        if limit is not None and text is not full and not whole:
            value = with_text(value, text)
        return Outcome(status, text, value, error=None if status is StepStatus.OK else text)

    def _commanded(self, commands: Commands, *, whole: bool) -> Outcome:
        """Outside a graph, a `Command` can only give its messages."""
        text = "\n".join(map(as_text, commands.messages))
        if commands.effects:
            refusal = self.words.say("needs_graph", effects=", ".join(commands.effects))
            return self.failure(f"{refusal}\n{text}".strip())
        said = commands.messages[0] if len(commands.messages) == 1 else text
        return self.result(said, whole=whole)

    def _explain(self, tool: str, error: BaseException) -> str:
        """What the model is told of a tool's exception."""
        if isinstance(error, ValidationError):
            return self.words.say("invalid", tool=tool, error=redact(explain_invalid(error)))
        meant_for_the_model = isinstance(error, ToolException | FatalToolError) and str(error)
        message = redact_error(str(error)) if meant_for_the_model else describe_error(error)
        return self.words.say("failed", error=" ".join([message, *getattr(error, "__notes__", ())]))


def cut_off(reply: Reply, cap: Stop | None) -> Stop | None:
    """The stop for a reply that ran into its token limit. `cap` is what lowered that limit."""
    if not reply.truncated:
        return None
    if cap and reply.finish is None:
        return cap
    details = {"error": "The reply was cut off by its token limit."}
    return Stop(StopReason.TRUNCATED, details | (cap.details if cap else {}))


def feedback(error: OutputParserException, policy: Any) -> str:
    """What the model is told of an unusable reply, under this `handle_parsing_errors`."""
    if policy is True:
        return str(error.observation) if error.send_to_llm else "Invalid or incomplete response"
    return policy if isinstance(policy, str) else str(policy(error))


def text_of(message: AIMessage | str) -> str:
    return message if isinstance(message, str) else str(message.text)


def _calls_tools(message: AIMessage | str) -> bool:
    return isinstance(message, AIMessage) and bool(message.tool_calls or message.invalid_tool_calls)


def _is_empty(finish: AgentFinish) -> bool:
    """Whether an answer is blank, or all reasoning."""
    for value in finish.return_values.values():
        if isinstance(value, list) and all(isinstance(block, dict) for block in value):
            is_content = all("type" in block for block in value)
            value = AIMessage(value).text if is_content else value
        if not isinstance(value, str) or without_reasoning(value).strip():
            return False
    return True
