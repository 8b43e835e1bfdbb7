"""What the loop needs of a planner, and the part that ours and a stock agent's share."""

from __future__ import annotations

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.agents import AgentFinish
from langchain_core.exceptions import OutputParserException
from langchain_core.outputs import Generation

from react_agent.errors import SetupError
from react_agent.execution.events import Reply
from react_agent.execution.run import Run
from react_agent.metering.meter import Unpriced
from react_agent.providers.failures import (
    error_details,
    is_interruption,
    is_rate_limit,
    is_transient,
    retry_delay,
)
from react_agent.providers.model import GuardedModel, Model
from react_agent.records import StepStatus, Stop, StopReason
from react_agent.redaction import describe_error
from react_agent.runtime.effects import Call, Flow
from react_agent.termination.halt import Halt

_ENDING_KEYS = ("finish_reason", "stop_reason", "done_reason", "stopReason", "incomplete_details")
_MOST_RATE_LIMITS = 50
_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "context_window")


class NoClosingAnswer(Exception):
    """The closing call could not be made, or gave nothing that can be handed out."""


class Planner(ABC):
    """Asks the model what to do next, on behalf of one run."""

    def __init__(self, run: Run, model: Model | None, *, report_usage: bool, **extra: Any) -> None:
        self.run = run
        self.closing = False
        if run.confidence_source == "logprobs":
            extra["logprobs"] = True
        self.guarded = model and GuardedModel(
            model.configured(run.configurable),
            run.meter,
            ceiling=run.executor.output_ceiling,
            report_usage=report_usage,
            **extra,
        )
        if self.guarded:
            run.connections = self.guarded.model.connections

    @abstractmethod
    def _plan(self) -> Flow[Reply]: ...

    @abstractmethod
    def _close(self) -> Flow[AgentFinish | None]:
        """One call for an answer from the steps so far. `None` if its reply is no answer."""

    def _make_room(self, error: BaseException) -> bool:
        """Shorten the prompt, if that would get past this error."""
        return False

    def plan(self) -> Flow[Reply]:
        run = self.run
        calls_before = run.scope.budget.spent.model_calls
        run.iterations += 1
        try:
            reply = yield from self._plan()
        except Halt as halt:
            refused = halt.stop.reason not in (StopReason.TIMEOUT, StopReason.CANCELLED)
            if refused and run.scope.budget.spent.model_calls == calls_before:
                run.iterations -= 1
            if isinstance(halt, Unpriced):
                run.blame = StopReason.COST
                raise SetupError(halt.stop.details["error"]) from None
            raise
        except Exception as error:
            if is_interruption(error):
                raise
            if run.steps and run.executor.handle_model_errors:
                raise Halt(Stop(StopReason.MODEL_ERROR, error_details(error))) from error
            run.blame = StopReason.MODEL_ERROR
            raise
        if run.confidence_source == "logprobs":
            reply.confidence = _mean_probability(run.meter.latest)
        return reply

    def close(self) -> Flow[AgentFinish]:
        self.closing = True
        if self.guarded:
            self.guarded.forbid_tools()
        try:
            finish = yield from self._close()
        except Halt as halt:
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
        """The answer that needs no call: why the run stopped, and the last thing it learned."""
        words, steps = self.run.words, self.run.steps
        text = words.say("stopped", reason=stop.reason)
        seen = [s for s in steps if s.action and s.observation is not None]
        if seen := [step for step in seen if step.status is StepStatus.OK] or seen:
            text += "\n" + words.say("last_observation", observation=seen[-1].observation)
        return self.finish(text, text)

    def finish(self, output: Any, log: str = "") -> AgentFinish:
        key = next(iter(self.run.executor._action_agent.return_values), "output")
        return AgentFinish({key: output}, log)

    @property
    def truncated(self) -> bool:
        """Whether the model's latest reply ran into its token limit."""
        facts = _facts(self.run.meter.latest)
        endings = [str(facts[key]).lower() for key in _ENDING_KEYS if facts.get(key)]
        return any(mark in ending for ending in endings for mark in _CUT_OFF)

    def _ask(self, prepare: Callable[[], Call]) -> Flow[Any]:
        """Make a model call, and make it again while there is reason to hope."""
        run, clock, throttle = self.run, self.run.scope.clock, self.run.scope.throttle
        failures = rate_limits = 0
        while True:
            if throttle and (wait := throttle.turn()):
                with clock.paused():  # Waiting in line is no fault of this run's.
                    yield from self._wait(wait)
            run.meter.latest, started = None, clock.elapsed()
            call = prepare()
            yield from run.perform([call])
            error = call.error
            if call.abandoned or (error is not None and run.scope.interruption()):
                raise Halt(run.scope.interruption() or Stop(StopReason.TIMEOUT))
            if error is None:
                run.replied_in(clock.elapsed() - started)
                return call.value
            if isinstance(error, OutputParserException):
                raise error
            if self._make_room(error) or (self.guarded and self.guarded.drop_rejected(error)):
                continue
            if throttle and is_rate_limit(error) and rate_limits < _MOST_RATE_LIMITS:
                throttle.hold(retry_delay(error, rate_limits))
                rate_limits += 1
                continue
            if failures >= self._retries or not is_transient(error):
                raise error
            yield from self._wait(retry_delay(error, failures))
            failures += 1

    @property
    def _retries(self) -> int:
        return self.guarded.model.retries if self.guarded and self.run.scope.does_own_retries else 0

    def _wait(self, seconds: float) -> Flow[None]:
        sleep = asyncio.sleep if self.run.is_async else time.sleep
        pause = Call("", partial(sleep, seconds), self.run.is_async)
        yield from self.run.perform([pause])
        if pause.error:
            raise pause.error


def _facts(generation: Generation | None) -> dict[str, Any]:
    if generation is None:
        return {}
    metadata = getattr(getattr(generation, "message", None), "response_metadata", {})
    return {**(generation.generation_info or {}), **metadata}


def _mean_probability(generation: Generation | None) -> float | None:
    logprobs = _facts(generation).get("logprobs") or {}
    values = logprobs.get("token_logprobs") or [t["logprob"] for t in logprobs.get("content") or ()]
    return math.exp(sum(values) / len(values)) if values else None
