"""What the loop needs of a planner: it asks the model, and has the judge read the reply."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from react_agent.errors import SetupError
from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.judge import NoClosingAnswer
from react_agent.execution.planning.model_call import ModelCaller, guarded_model
from react_agent.execution.run import Run
from react_agent.execution.state import Pair, Reply
from react_agent.metering.pricing import Unpriced
from react_agent.providers.failures import is_interruption
from react_agent.providers.guarded import GuardedModel
from react_agent.providers.model import Model
from react_agent.records import Stop, StopReason
from react_agent.redaction import describe_error
from react_agent.runtime.effects import Call, Flow
from react_agent.termination.halt import Halt

Trim = Callable[[list[Pair]], list[Pair]]
"""Chooses the steps that the model sees, as `trim_intermediate_steps` does."""


class Planner(ABC):
    """Asks the model what to do next, on behalf of one run. `extra` goes with each call."""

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
            self.guarded = guarded_model(run, callbacks, model, report_usage=report_usage, **extra)
            run.guard_connections(self.guarded.model.connections)
        self._caller = ModelCaller(run, self.guarded, run.note_reply_time)

    @abstractmethod
    def _plan(self) -> Flow[Reply]:
        """One call for the next step, as `Judge.reply` reads it."""

    @abstractmethod
    def _close(self) -> Flow[Reply]:
        """One call for an answer from the steps so far, as `Judge.closing_reply` reads it."""

    def _shorten_prompt(self, error: BaseException) -> bool:
        """Shorten the prompt, if that would get past this error."""
        return False

    def plan(self) -> Flow[Reply]:
        """The model's next reply. Raises `Halt` if a guard or a handled failure ends the run."""
        run = self.run
        calls_before = run.scope.budget.spent.model_calls
        try:
            return (yield from self._plan())
        except BaseException as error:
            if not _was_refused(error) or run.scope.budget.spent.model_calls > calls_before:
                run.add_missing_reply()
            if isinstance(error, Unpriced):
                run.blame(StopReason.COST)
                raise SetupError(error.stop.details["error"]) from None
            if not is_interruption(error):
                run.stop_on_model_failure(error)
            raise

    def close(self) -> Flow[Reply]:
        """An answer from the steps so far. Raises `NoClosingAnswer` if there is none to be had."""
        if self.guarded:
            self.guarded.forbid_tools()
        try:
            return (yield from self._close())
        except Halt as halt:
            if halt.stop.reason == StopReason.REFUSAL:
                raise NoClosingAnswer(halt.stop.details["error"]) from None
            raise NoClosingAnswer(f"There was no room for it ({halt.stop.reason}).") from None
        except Exception as error:
            if isinstance(error, NoClosingAnswer) or is_interruption(error):
                raise
            raise NoClosingAnswer(describe_error(error)) from error

    def forced(self, stop: Stop) -> Reply:
        """The answer of a stopped run that makes no closing call."""
        return self.run.forced_answer(stop)

    def _ask(self, prepare: Callable[[], Call]) -> Flow[Any]:
        return self._caller.call(prepare, self._shorten_prompt)


def _was_refused(error: BaseException) -> bool:
    """Whether a cap stopped the call, as opposed to the call running out of time or failing."""
    interrupted = (StopReason.TIMEOUT, StopReason.CANCELLED)
    return isinstance(error, Halt) and error.stop.reason not in interrupted
