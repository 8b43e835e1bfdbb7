"""All the state of one run. None lives on the executor, so one executor serves many at once."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from langchain_core.agents import AgentAction

from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.events import Pair, Reply
from react_agent.execution.resuming import pairs_from
from react_agent.execution.scope import Scope
from react_agent.execution.text import RECORDED_CHARACTERS, as_text
from react_agent.metering.meter import Meter
from react_agent.providers.connections import ConnectionGuard
from react_agent.records import NO_USAGE, Action, Progress, Step, StepStatus, Stop, StopReason
from react_agent.runtime.effects import Alarm, Call, Do, Flow, Perform, T
from react_agent.termination.caps import MaxIterationsCallback, TimeoutCallback
from react_agent.termination.conditions import Condition
from react_agent.termination.confidence import confidence_source
from react_agent.termination.halt import Halt

if TYPE_CHECKING:
    from react_agent.execution.executor import ReActExecutor
    from react_agent.execution.setup import Setup

logger = logging.getLogger("react_agent")

_WARN_AT = 0.8
_CLOSING_SHARE = 0.2


class Run:
    """Keeps the steps, asks the conditions, and knows how much room is left."""

    def __init__(
        self,
        executor: ReActExecutor,
        inputs: dict[str, Any],
        condition: Condition,
        scope: Scope,
        manager: Any,
        setup: Setup,
        *,
        is_async: bool,
        earlier: Sequence[Step] = (),
        configurable: dict[str, Any],
    ) -> None:
        self.executor = executor
        self.inputs = inputs
        self.scope = scope
        self.words = setup.words
        self.is_async = is_async
        self.configurable = configurable
        self.will_close = executor.early_stopping_method == "generate"
        self.meter = Meter(scope, executor.prices, will_close=self.will_close)
        self.callbacks = RunCallbacks(manager, self.meter, is_async=is_async, is_chat=setup.is_chat)
        self.confidence_source = confidence_source(condition)

        self.steps = list(earlier)
        self.pairs: list[Pair] = pairs_from(earlier)
        """The steps as callers get them."""
        self.shown: list[Pair] = list(self.pairs)
        """The steps as the model gets them: with our notes, and with unfinished calls."""
        self.iterations = self._earlier_iterations = earlier[-1].iteration if earlier else 0
        self.reply = Reply("")
        self.abandoned: list[str] = []
        self.connections = ConnectionGuard()
        self.blame = "error"
        """The reason to record if the exception now on its way ends the run."""

        self._condition = condition
        self._actions: tuple[Action, ...] = ()
        self._waiting: list[AgentAction] = []
        self._charged = NO_USAGE
        self._slowest_reply = 0.0
        self._closing = False
        self._warns = {type(leaf) for leaf in condition.leaves()}
        self._alarm = self._time_warning()
        self._set_closing_time_aside()

    def require_room(self) -> None:
        """Raise `Halt` unless there is time, and an iteration, for another planning call."""
        limits, done = self.scope.budget.limits, self.iterations - self._earlier_iterations
        if stop := self.scope.interruption() or limits.out_of_iterations(done):
            raise Halt(stop)
        limit = limits.max_iterations
        if MaxIterationsCallback in self._warns and limit and done < _WARN_AT * limit <= done + 1:
            logger.warning("The run is at iteration %d of at most %d.", done + 1, limit)

    def judge(self, reply: Reply) -> Stop | None:
        """Take in a reply, and say whether it ends the run before anything is done about it."""
        self.reply, self._waiting = reply, list(reply.actions)
        self._actions = tuple([as_recorded(action) for action in reply.actions])
        if callable(self.confidence_source):
            reply.confidence = self._consult(self.confidence_source, self._progress())
        stop = self._truncation() or self._consult(self._condition.check, self._progress())
        if reply.finish is not None:
            self._add(None, None, StepStatus.ANSWER, None)
        elif stop and reply.error:
            self._add(None, None, StepStatus.UNUSABLE, str(reply.error))
        return stop

    def review(self) -> Stop | None:
        """Say whether the latest observations end the run, and pass any advice to the model."""
        progress = self._progress()
        if note := self._consult(self._condition.advise, progress):
            self.tell(self.words.texts.get(note, note))
        return self._consult(self._condition.check, progress)

    def tell(self, note: str) -> None:
        """Add a note to the latest observation, for the model's eyes only."""
        action, observation = self.shown[-1]
        self.shown[-1] = action, f"{as_text(observation)}\n\n{note}"

    def observe(self, pair: Pair, text: str, status: StepStatus, error: str | None = None) -> None:
        """Keep the result of the first action that is still waiting, or of an unusable reply."""
        if self._waiting:
            self._waiting.pop(0)
        self.shown.append(pair)
        self.pairs.append(pair)
        self._add(None if self.reply.error else as_recorded(pair[0]), text, status, error)

    def leave_unfinished(self, error: str | None = None) -> None:
        """Keep the first action that is still waiting, as one that has no result."""
        action = self._waiting.pop(0)
        if not self.reply.truncated:
            self.shown.append((action, self.words.say("unfinished")))
        status = StepStatus.FAILED if error else StepStatus.UNFINISHED
        self._add(as_recorded(action), None, status, error)

    def wind_up(self) -> None:
        """Ordinary work is over: hand the time and money that were kept back to the closing."""
        while self._waiting:
            self.leave_unfinished()
        if self._alarm:
            self._alarm.check(self.scope.clock.elapsed())
        self.scope.clock.set_aside = 0.0
        self._closing = True
        self.meter.begin_closing()

    def perform(self, calls: list[Call]) -> Flow[None]:
        if stop := self.scope.interruption():
            raise Halt(stop)
        for call in calls:
            if call.name:  # A model or tool call, as opposed to a wait.
                call.function = self.connections.wrap(call.function, is_async=call.is_async)
        try:
            yield Perform(calls, self.scope, self._alarm)
        finally:
            self.abandoned += [call.name for call in calls if call.abandoned and call.name]

    def notify(self, event: str, *args: Any, **kwargs: Any) -> Flow[None]:
        """Tell the run's callbacks."""
        manager = self.callbacks.manager
        if manager.handlers:
            yield Do(partial(getattr(manager, event), *args, **kwargs))

    def replied_in(self, seconds: float) -> None:
        if seconds > self._slowest_reply:
            self._slowest_reply = seconds
            self._set_closing_time_aside()

    def _set_closing_time_aside(self) -> None:
        clock, aside = self.scope.clock, self.executor.closing_time
        if not self.will_close or self._closing or clock.limit == math.inf:
            return
        if aside is None:
            aside = clock.limit * _CLOSING_SHARE
            if self._slowest_reply:  # An answer tends to be longer than a step, hence the slack.
                aside = min(aside, 3 * self._slowest_reply + 0.25)
        clock.set_aside = aside

    def _time_warning(self) -> Alarm | None:
        limit = self.scope.clock.limit
        if TimeoutCallback not in self._warns or limit == math.inf:
            return None
        message = "The run has used 80%% of its time limit of %g s."
        return Alarm(_WARN_AT * limit, partial(logger.warning, message, limit))

    def _truncation(self) -> Stop | None:
        if not self.reply.truncated:
            return None
        cap = self.meter.squeezed_by
        if cap and self.reply.finish is None:
            return cap
        details = {"error": "The reply was cut off by its token limit."}
        return Stop(StopReason.TRUNCATED, details | (cap.details if cap else {}))

    def _consult(self, question: Callable[[Progress], T], progress: Progress) -> T:
        try:
            return question(progress)
        except Exception:
            self.blame = "condition_error"
            raise

    def _progress(self) -> Progress:
        reply = self.reply
        return Progress(
            self.iterations,
            self.scope.clock.elapsed(),
            self.scope.budget.spent,
            tuple(self.steps),
            reply.text,
            reply.confidence,
            self._actions,
            None if reply.finish is None else answer_text(reply.finish.return_values),
        )

    def _add(
        self, action: Action | None, observation: str | None, status: StepStatus, error: str | None
    ) -> None:
        spent = self.scope.budget.spent
        self.steps.append(
            Step(
                self.iterations,
                self.reply.text,
                action,
                observation,
                status,
                error,
                spent - self._charged,
                self.scope.clock.elapsed(),
                self.reply.confidence,
            )
        )
        self._charged = spent


def answer_text(values: dict[str, Any]) -> str:
    """The answer among an agent's return values, as text."""
    answer = values["output"] if "output" in values else next(iter(values.values()), "")
    return as_text(answer, RECORDED_CHARACTERS)


def as_recorded(action: AgentAction) -> Action:
    # Through `vars`, because asking a pydantic model for what it lacks is slow.
    return Action(action.tool, action.tool_input, vars(action).get("tool_call_id"))
