"""Makes one model call, and makes it again after a failure that may pass."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.exceptions import OutputParserException

from react_agent.metering.meter import Meter
from react_agent.providers.failures import is_rate_limit, is_transient, retry_delay
from react_agent.providers.guarded import GuardedModel
from react_agent.providers.replies import failure_of
from react_agent.records import Stop, StopReason
from react_agent.runtime.cancellation import CancelScope
from react_agent.runtime.effects import Call, Flow
from react_agent.runtime.throttle import Throttle
from react_agent.termination.halt import Halt

_MOST_RATE_LIMITS = 50


@dataclass(slots=True)
class ModelCaller:
    """Calls the model for one run. `model` is `None` if it is hidden inside an agent."""

    model: GuardedModel | None
    meter: Meter
    cancellation: CancelScope
    throttle: Throttle | None
    perform: Callable[[list[Call]], Flow[None]]
    on_reply: Callable[[float], object]
    """Gets the seconds that each successful call took."""
    is_async: bool

    def call(
        self, prepare: Callable[[], Call], shorten: Callable[[BaseException], bool]
    ) -> Flow[Any]:
        """The value of the call that `prepare` builds, which is built afresh for each attempt.

        `shorten` gets each failure, and says whether it made the prompt shorter to get past it.
        """
        clock, throttle = self.cancellation.clock, self.throttle
        failures = rate_limits = 0
        while True:
            if throttle and (wait := throttle.turn()):
                with clock.paused(below=throttle.clock):  # The run is not to blame for the queue.
                    yield from self._sleep(wait)
            self.meter.latest, started = None, clock.elapsed()
            call = prepare()
            yield from self.perform([call])
            error = call.error
            if call.abandoned or (error is not None and self.cancellation.interruption()):
                raise Halt(self.cancellation.interruption() or Stop(StopReason.TIMEOUT))
            error = failure_of(self.meter.latest, error)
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
        sleep = asyncio.sleep if self.is_async else time.sleep
        pause = Call("", partial(sleep, seconds), self.is_async)
        yield from self.perform([pause])
        if pause.error:
            raise pause.error
