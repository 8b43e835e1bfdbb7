"""What the loop needs of a planner, and the part that ours and a stock agent's share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from langchain_core.agents import AgentFinish
from langchain_core.exceptions import OutputParserException

from react_agent.errors import SetupError
from react_agent.execution.answer_stream import AnswerStream
from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.planning.model_calls import model_caller
from react_agent.execution.run import Ending, Run
from react_agent.execution.state import NoReply, Pair, Reply
from react_agent.metering.pricing import Unpriced
from react_agent.parsing.faults import Fault, Language, UnusableReplyError, feedback_for
from react_agent.providers.failures import error_details, is_interruption
from react_agent.providers.guarded import GuardedModel
from react_agent.providers.model import Model
from react_agent.providers.replies import has_broken_arguments, is_truncated, mean_probability
from react_agent.records import AnswerSource, Stop, StopReason
from react_agent.redaction import describe_error
from react_agent.runtime.effects import Call, Flow
from react_agent.termination.halt import Halt

Trim = Callable[[list[Pair]], list[Pair]]
"""Chooses the steps that the model sees, as `trim_intermediate_steps` does."""


class NoClosingAnswer(Exception):
    """The closing call could not be made, or gave nothing that can be handed out."""


class Planner(ABC):
    """Asks the model what to do next, on behalf of one run."""

    language: Language = "en"

    def __init__(
        self,
        run: Run,
        callbacks: RunCallbacks,
        model: Model | None,
        *,
        report_usage: bool,
        **extra: Any,
    ) -> None:
        self.run = run
        self.callbacks = callbacks
        if run.confidence_source == "logprobs":
            extra["logprobs"] = True
        self.guarded: GuardedModel | None = None
        if model:
            self.guarded = GuardedModel(
                model.configured(callbacks.configurable),
                callbacks.meter,
                ceiling=run.options.output_ceiling,
                report_usage=report_usage,
                **extra,
            )
            run.connections = self.guarded.model.connections
        self._caller = model_caller(run, self.guarded, run.perform, run.note_reply_time)

    @abstractmethod
    def _plan(self) -> Flow[Reply]: ...

    @abstractmethod
    def _close(self) -> Flow[AgentFinish | None]:
        """One call for an answer from the steps so far. `None` if its reply is no answer."""

    def _shorten_prompt(self, error: BaseException) -> bool:
        """Shorten the prompt, if that would get past this error."""
        return False

    def stream_answers_to(self, stream: AnswerStream) -> None:  # noqa: B027
        """Let the stream hear the planning calls. By default it gets the answer only at the end."""

    def plan(self) -> Flow[Reply]:
        """The model's next reply. Raises `Halt` if a guard or a handled failure ends the run."""
        run = self.run
        calls_before = run.scope.budget.spent.model_calls
        try:
            reply = yield from self._plan()
        except BaseException as error:
            if not _was_refused(error) or run.scope.budget.spent.model_calls > calls_before:
                run.state.append(NoReply())
            self._handle_failure(error)
            raise
        if reply.actions and not reply.truncated and has_broken_arguments(run.scope.meter.latest):
            note = feedback_for(UnusableReplyError(Fault.UNREADABLE_CALL), (), self.language)
            reply.actions = []
            reply.error = OutputParserException(note, note, reply.text, send_to_llm=True)
        if run.confidence_source == "logprobs":
            reply.confidence = mean_probability(run.scope.meter.latest)
        return reply

    def close(self) -> Flow[AgentFinish]:
        """An answer from the steps so far. Raises `NoClosingAnswer` if there is none to be had."""
        if self.guarded:
            self.guarded.forbid_tools()
        try:
            finish = yield from self._close()
        except Halt as halt:
            if halt.stop.reason == StopReason.REFUSAL:
                raise NoClosingAnswer(halt.stop.details["error"]) from None
            raise NoClosingAnswer(f"There was no room for it ({halt.stop.reason}).") from None
        except Exception as error:
            if is_interruption(error):
                raise
            raise NoClosingAnswer(describe_error(error)) from error
        if self.truncated:
            raise NoClosingAnswer("The reply was cut off by its token limit.")
        if finish is None:
            raise NoClosingAnswer("The reply asked for a tool again, or held no answer.")
        return finish

    def forced(self, stop: Stop) -> AgentFinish:
        """The answer of a stopped run that makes no closing call."""
        text = self.run.forced_answer(stop)
        return self.finish(text, text)

    def finish_directly(self, value: Any) -> AgentFinish | None:
        """The finish for what a `return_direct` tool gave, or `None` if that is no answer."""
        return self.finish(value)

    def ending(self, stop: Stop, finish: AgentFinish, source: AnswerSource) -> Ending:
        """How a run ends that has this planner's latest finish for its answer."""
        return Ending(stop, finish, source)

    def finish(self, output: Any, log: str = "") -> AgentFinish:
        return AgentFinish({self.run.options.output_key: output}, log)

    @property
    def truncated(self) -> bool:
        """Whether the model's latest reply ran into its token limit."""
        return is_truncated(self.run.scope.meter.latest)

    def _ask(self, prepare: Callable[[], Call]) -> Flow[Any]:
        return self._caller.call(prepare, self._shorten_prompt)

    def _handle_failure(self, error: BaseException) -> None:
        """Raise what the failure of a planning call should become, if not itself."""
        run = self.run
        if isinstance(error, Unpriced):
            run.error_reason = StopReason.COST
            raise SetupError(error.stop.details["error"]) from None
        if is_interruption(error):
            return
        has_answer = run.state.steps or run.options.fallback is not None
        if has_answer and run.options.handle_model_errors:
            raise Halt(Stop(StopReason.MODEL_ERROR, error_details(error))) from error
        run.error_reason = StopReason.MODEL_ERROR


def _was_refused(error: BaseException) -> bool:
    """Whether a cap stopped the call, as opposed to the call running out of time or failing."""
    interrupted = (StopReason.TIMEOUT, StopReason.CANCELLED)
    return isinstance(error, Halt) and error.stop.reason not in interrupted
