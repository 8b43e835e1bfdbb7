"""Asks the model for a run's next step, again after a failure that may pass."""

from __future__ import annotations

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.exceptions import OutputParserException

from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.closing import Closing
from react_agent.execution.judge import NoClosingAnswer
from react_agent.execution.run import Run
from react_agent.execution.state import Pair, Reply
from react_agent.providers.failures import (
    asked_delay,
    came_after_success,
    is_interruption,
    is_overflow,
    is_rate_limit,
    is_transient,
    retry_delay,
)
from react_agent.providers.guarded import GuardedModel
from react_agent.providers.model import Model
from react_agent.providers.replies import failure_of
from react_agent.providers.retry_after import held_for, hold
from react_agent.records import Stop, StopReason
from react_agent.redaction import describe_error
from react_agent.runtime.effects import Call, Flow
from react_agent.runtime.outbox import Outbox
from react_agent.termination.halt import Halt

Trim = Callable[[list[Pair]], list[Pair]]
"""Chooses the steps that the model sees, as `trim_intermediate_steps` does."""


_MOST_RATE_LIMITS = 50


def guarded_model(
    run: Run, callbacks: RunCallbacks, model: Model, *, report_usage: bool = True, **extra: Any
) -> GuardedModel:
    """The model, to be called on this run's terms. `extra` goes with each call."""
    return GuardedModel(
        model.configured(callbacks.configurable),
        callbacks.meter,
        ceiling=run.settings.output_ceiling,
        report_usage=report_usage,
        **extra,
    )


@dataclass(slots=True)
class ModelCaller:
    """Calls the model for one run. `model` is `None` if it is hidden inside an agent."""

    run: Run
    model: GuardedModel | None
    on_reply: Callable[[float], object] = lambda seconds: None
    """Gets the seconds that each successful call took."""
    unguarded_retries: int = 0
    """The client's own setting, for a model that is called as it is."""
    outbox: Outbox | None = None
    """What is put in it during a call is given out at once."""

    def call(
        self, prepare: Callable[[], Call], shorten: Callable[[BaseException], bool]
    ) -> Flow[Any]:
        """The value of the call that `prepare` builds, which is built afresh for each attempt.

        `shorten` gets each failure, and says whether it made the prompt shorter to get past it.
        """
        scope = self.run.scope
        clock, throttle = scope.clock, scope.throttle
        failures = rate_limits = 0
        while True:
            if throttle and (wait := throttle.turn()):
                with clock.paused(below=throttle.clock):  # The run is not to blame for the queue.
                    yield from self._sleep(wait)
            call, account = prepare(), self.run.connections.account
            while wait := held_for(account):
                yield from self._sleep(wait)
            scope.meter.latest, started = None, clock.elapsed()
            yield from self.run.perform([call], self.outbox)
            error = call.error
            if call.abandoned or (error is not None and scope.interruption()):
                raise Halt(scope.interruption() or Stop(StopReason.TIMEOUT))
            error = failure_of(scope.meter.latest, error)
            if error is None:
                self.on_reply(clock.elapsed() - started)
                return call.value
            if isinstance(error, OutputParserException):
                raise error
            hold(account, asked_delay(error) or 0)
            if shorten(error) or (self.model and self.model.drop_rejected(error)):
                continue
            if throttle and is_rate_limit(error) and rate_limits < _MOST_RATE_LIMITS:
                throttle.hold(retry_delay(error, rate_limits))
                rate_limits += 1
                continue
            if failures >= self._retries_after(error) or not is_transient(error):
                raise error
            yield from self._sleep(retry_delay(error, failures))
            failures += 1

    def _retries_after(self, error: BaseException) -> int:
        """A client retries its own failed requests, unless a cap has turned that off."""
        if came_after_success(error):
            return self.model.model.retries if self.model else self.unguarded_retries
        return self.model.retries if self.model else 0

    def _sleep(self, seconds: float) -> Flow[None]:
        sleep = asyncio.sleep if self.run.is_async else time.sleep
        pause = Call("", partial(sleep, seconds), self.run.is_async)
        yield from self.run.perform([pause])
        if pause.error:
            raise pause.error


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
        self._closing: Closing | None = None

    @abstractmethod
    def _plan(self) -> Flow[Reply]:
        """One call for the next step, as `Judge.reply` reads it."""

    @abstractmethod
    def _close(self, closing: Closing) -> Flow[Reply]:
        """One call with the closing instruction, as `Judge.closing_reply` reads it."""

    @abstractmethod
    def _task(self) -> tuple[str, Collection[str]]:
        """What the user asked, and the names of the tools."""

    def _shorten_prompt(self, error: BaseException) -> bool:
        """Shorten a prompt that this error has shown to be too long. False if it cannot be."""
        return False

    def plan(self) -> Flow[Reply]:
        """The model's next reply. Raises `Halt` if a guard or a handled failure ends the run."""
        run = self.run
        calls_before = run.scope.budget.spent.model_calls
        try:
            return (yield from self._plan())
        except BaseException as error:
            if reply := run.judge.failed_reply(error, run.scope.meter.latest):
                return reply
            if not _was_refused(error) or run.scope.budget.spent.model_calls > calls_before:
                run.add_missing_reply()
            run.raise_if_unpriced(error)
            if not is_interruption(error):
                run.stop_on_model_failure(error)
            raise

    def close(self) -> Flow[Reply]:
        """An answer from the steps so far. Raises `NoClosingAnswer` if there is none to be had."""
        closing = self._closing = self._new_closing()
        closing.require_room_for_notice()
        if self.guarded:
            self.guarded.forbid_tools()
        try:
            return closing.checked((yield from self._close(closing)))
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
        return self._new_closing().forced(stop)

    def _new_closing(self) -> Closing:
        return Closing(self.run.judge, self.run.state.steps, *self._task())

    def _ask(self, prepare: Callable[[], Call]) -> Flow[Any]:
        return self._caller.call(prepare, self._shorten)

    def _shorten(self, error: BaseException) -> bool:
        """A prompt is shortened to fit the model's window, and a closing call's to fit a cap."""
        reason = error.stop.reason if isinstance(error, Halt) else None
        too_costly = self._closing and reason in (StopReason.COST, StopReason.TOKENS)
        if not (too_costly or is_overflow(error)):
            return False
        return self._shorten_prompt(error) or bool(self._closing and self._closing.shorten())


def _was_refused(error: BaseException) -> bool:
    """Whether a cap stopped the call, as opposed to the call running out of time or failing."""
    interrupted = (StopReason.TIMEOUT, StopReason.CANCELLED)
    return isinstance(error, Halt) and error.stop.reason not in interrupted
