"""Makes one model call, and makes it again after a failure that may pass."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.exceptions import OutputParserException

from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.run import Run
from react_agent.providers.failures import is_rate_limit, is_transient, retry_delay
from react_agent.providers.guarded import GuardedModel
from react_agent.providers.model import Model
from react_agent.providers.replies import failure_of
from react_agent.records import Stop, StopReason
from react_agent.runtime.effects import Call, Flow
from react_agent.runtime.outbox import Outbox
from react_agent.termination.halt import Halt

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
            scope.meter.latest, started = None, clock.elapsed()
            call = prepare()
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
            if shorten(error) or (self.model and self.model.drop_rejected(error)):
                continue
            if throttle and is_rate_limit(error) and rate_limits < _MOST_RATE_LIMITS:
                throttle.hold(retry_delay(error, rate_limits))
                rate_limits += 1
                continue
            if failures >= (self.model.retries if self.model else 0) or not is_transient(error):
                raise error
            yield from self._sleep(retry_delay(error, failures))
            failures += 1

    def _sleep(self, seconds: float) -> Flow[None]:
        sleep = asyncio.sleep if self.run.is_async else time.sleep
        pause = Call("", partial(sleep, seconds), self.run.is_async)
        yield from self.run.perform([pause])
        if pause.error:
            raise pause.error
