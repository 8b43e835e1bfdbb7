"""One run: its state, and the guards that decide whether it may go on."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain_core.agents import AgentAction, AgentFinish

from react_agent.execution.closing_time import set_closing_time_aside, time_limit_for
from react_agent.execution.fallback import fallback_value, typed_fallback
from react_agent.execution.journal import Journal
from react_agent.execution.options import RunOptions
from react_agent.execution.resuming import with_state
from react_agent.execution.scope import Scope
from react_agent.execution.state import Advice, Reply, RunState, StepTaken, as_recorded
from react_agent.execution.text import answer_text, as_text
from react_agent.providers.connections import ConnectionGuard
from react_agent.records import (
    NO_USAGE,
    AnswerSource,
    Needs,
    Progress,
    RunRecord,
    Step,
    StepStatus,
    Stop,
    StopReason,
)
from react_agent.redaction import redact
from react_agent.runtime.effects import Call, Flow, T, Timer
from react_agent.runtime.outbox import Outbox
from react_agent.termination.caps import MaxIterationsCallback, TimeoutCallback
from react_agent.termination.confidence import confidence_source
from react_agent.termination.halt import Halt

logger = logging.getLogger("react_agent")

_WARN_AT = 0.8
_NO_CONNECTIONS = ConnectionGuard()


@dataclass(frozen=True, slots=True)
class Ending:
    """Why a run stopped, its answer, and how that answer was made."""

    stop: Stop
    finish: AgentFinish
    source: AnswerSource
    closing_error: str | None = None
    structured_response: Any = None


class Run:
    """Adds to the state, asks the conditions, and makes the record.

    Nothing about a run is kept on the executor, so one executor can serve many runs at once.
    """

    def __init__(
        self,
        options: RunOptions,
        scope: Scope,
        state: RunState,
        *,
        is_async: bool,
        journal: Journal | None = None,
        continued: bool = False,
    ) -> None:
        """With `continued`, the `state` is this same run's, and so counts against its limits."""
        self.options = options
        self.scope = scope
        self.state = state
        self.is_async = is_async
        self.journal = journal
        """Saves the state, if the run is durable."""
        self.confidence_source = confidence_source(options.condition)
        self.error_reason = "error"
        """The reason to record if the exception that is being raised ends the run."""
        self.closing = False
        self.tool_returned_at: float | None = None
        """The `returned_at` of the next step. The actor sets it."""
        self.connections = _NO_CONNECTIONS
        """Guards the HTTP clients of the run's model. The planner sets it."""

        # `resume=` starts the limits afresh, whereas a durable run stays one run.
        self._earlier_iterations = 0 if journal or continued else state.iterations
        self._spent_by_last_step = scope.budget.spent
        if continued:
            self._spent_by_last_step = sum((step.usage for step in state.steps), NO_USAGE)
        self._slowest_reply = 0.0
        self._replied_at: float | None = None
        self._stopped_at: float | None = None
        self._actions = tuple([as_recorded(action) for action in state.reply.actions])
        self._condition_types = {type(leaf) for leaf in options.condition.leaves()}
        self._time_warning = self._new_time_warning()
        if options.will_close:
            scope.meter.keep_back_for_closing()
            set_closing_time_aside(scope.clock, options.closing_time, 0)

    def check_limits(self) -> None:
        """Raise `Halt` unless there is time, and an iteration, for another planning call."""
        limits, done = self.options.limits, self.state.iterations - self._earlier_iterations
        if stop := self.scope.interruption() or limits.out_of_iterations(done):
            raise Halt(stop)
        limit, warns = limits.max_iterations, MaxIterationsCallback in self._condition_types
        if warns and limit and done < _WARN_AT * limit <= done + 1:
            logger.warning("The run is at iteration %d of at most %d.", done + 1, limit)

    def check_reply(self, reply: Reply) -> Stop | None:
        """Add a reply to the state. Returns a stop if the run must end without acting on it."""
        self.state.append(reply)
        self._replied_at = self.scope.clock.elapsed()
        self._actions = tuple([as_recorded(action) for action in reply.actions])
        if callable(self.confidence_source):
            reply.confidence = self._ask(self.confidence_source, self._progress())
        stop = self._truncation() or self._ask(self.options.condition.check, self._progress())
        if reply.finish is not None:
            self.add_step(None, StepStatus.ANSWER)
        elif stop and reply.error:
            self.add_step(None, StepStatus.UNUSABLE, error=str(reply.error))
        return stop

    def check_observations(self) -> Stop | None:
        """Returns a stop if the latest observations end the run. The model gets any advice."""
        condition, progress = self.options.condition, self._progress()
        advised = isinstance(self.state.latest, Advice)  # A durable run may go on from here.
        if not advised and (note := self._ask(condition.advise, progress)):
            self.state.append(Advice(self.options.words.texts.get(note, note)))
        return self._ask(condition.check, progress)

    def add_step(
        self,
        action: AgentAction | None,
        status: StepStatus,
        *,
        value: Any = None,
        observation: str | None = None,
        error: str | None = None,
        note: str | None = None,
        traceback: str | None = None,
        shown: bool = True,
    ) -> StepTaken:
        """Add the step of the first pending action, or of a reply that asked for none."""
        reply, spent = self.state.reply, self.scope.budget.spent
        step = Step(
            self.state.iterations,
            reply.text,
            as_recorded(action) if action and not reply.error else None,
            observation,
            status,
            error,
            spent - self._spent_by_last_step,
            self.scope.clock.elapsed(),
            reply.confidence,
            note,
            self._replied_at,
            self.tool_returned_at,
            traceback,
            self.scope.meter.needed.cost,
            self.scope.meter.needed.tokens,
        )
        self._spent_by_last_step, self.tool_returned_at = spent, None
        entry = StepTaken(step, action if shown else None, value)
        self.state.append(entry)
        return entry

    def leave_unfinished(
        self, *, started: bool = False, error: str | None = None, note: str | None = None
    ) -> None:
        """Add a step with no result for the first pending action.

        If the call had `started`, the model is told that it may have taken effect, and any `note`.
        """
        words = self.options.words
        notes = filter(None, [words.say("outcome_unknown"), note])
        self.add_step(
            self.state.pending[0],
            StepStatus.FAILED if error else StepStatus.UNFINISHED,
            value=words.say("unfinished"),
            error=error,
            note="\n\n".join(notes) if started else None,
            shown=not self.state.reply.truncated,
        )

    def save(self) -> Flow[None]:
        """Save the state so far, if the run is durable."""
        if self.journal:
            yield from self.journal.save()

    def perform(self, calls: list[Call], outbox: Outbox | None = None) -> Flow[None]:
        for call in calls:
            if call.name:  # A model or tool call, as opposed to a wait.
                call.function = self.connections.wrap(call.function, is_async=call.is_async)
        return self.scope.perform(calls, self._time_warning, outbox)

    def stop_behind(self, call: Call) -> Stop | None:
        """The stop that abandoned or halted a call. `None` if it only ran out of its own time."""
        halt = call.error if isinstance(call.error, Halt) else None
        out_of_time = call.abandoned or (halt and halt.stop.reason == StopReason.TIMEOUT)
        own_timeout = out_of_time and call.timeout is not None
        return self.scope.interruption() or (halt.stop if halt and not own_timeout else None)

    def note_reply_time(self, seconds: float) -> None:
        """Learn from a model call's duration how much time the closing call will need."""
        if seconds > self._slowest_reply and self.options.will_close and not self.closing:
            self._slowest_reply = seconds
            set_closing_time_aside(self.scope.clock, self.options.closing_time, seconds)

    def begin_closing(self) -> None:
        """End ordinary work, and release the time and money that were kept for closing."""
        while self.state.pending:
            self.leave_unfinished()
        if self._time_warning:
            self._time_warning.check(self.scope.clock.elapsed())
        if not self.closing:
            self._stopped_at = self.scope.clock.elapsed()
        self.closing = True
        self.scope.clock.set_aside = 0.0
        self.scope.meter.begin_closing(in_a_hurry=self.scope.clock.limit < math.inf)

    def forced_answer(self, stop: Stop) -> str:
        """The answer that needs no call: why the run stopped, and the last thing it learned."""
        words = self.options.words
        text = words.say("stopped", reason=stop.reason)
        seen = [step for step in self.state.steps if step.action and step.observation is not None]
        if seen := [step for step in seen if step.status is StepStatus.OK] or seen:
            text += "\n" + words.say("last_observation", observation=seen[-1].observation)
        return text

    def record(self, ending: Ending, **fields: Any) -> Flow[tuple[Ending, RunRecord]]:
        """Apply any fallback, and store the record. `fields` are those that only callers know."""
        record = self.scope.seal(
            ending.stop,
            answer_source=ending.source,
            output=answer_text(ending.finish.return_values),
            closing_error=ending.closing_error,
            **self._record_fields(fields),
        )
        try:
            if ending.source is AnswerSource.FORCED and self.options.fallback is not None:
                ending = yield from self._with_fallback(ending, record)
                record = replace(record, output=redact(answer_text(ending.finish.return_values)))
            if self.journal:
                self.journal.outputs = ending.finish.return_values
        finally:
            yield from self.scope.store(record, is_async=self.is_async)
        return ending, with_state(record, self.state)

    def record_error(self, error: BaseException, **fields: Any) -> Flow[None]:
        """`record`, for a run that raised. The record becomes the exception's `.record`."""
        self.begin_closing()
        record = yield from self.scope.close_with_error(
            error, self.error_reason, is_async=self.is_async, **self._record_fields(fields)
        )
        error.__dict__["record"] = with_state(record, self.state)

    def _with_fallback(self, ending: Ending, record: RunRecord) -> Flow[Ending]:
        output, structured = (yield from fallback_value(self.options.fallback, record)), None
        if self.options.answer_format:
            typed = typed_fallback(output, self.options.answer_format)
            output, structured = typed.json, typed.value
        finish = AgentFinish({self.options.output_key: output}, as_text(output))
        return replace(ending, finish=finish, structured_response=structured)

    def _record_fields(self, given: dict[str, Any]) -> dict[str, Any]:
        return given | {
            "iterations": self.state.iterations,
            "steps": tuple(self.state.steps),
            "confidence": self.state.reply.confidence,
            "model": given.get("model") or self.scope.meter.model,
            "preset": self.options.preset,
            "stopped_at": self._stopped_at,
            "needs": self._needs(),
            "name": self.options.name,
        }

    def _needs(self) -> Needs:
        options, seconds = self.options, self._stopped_at or self.scope.clock.elapsed()
        if options.will_close:
            seconds = time_limit_for(seconds, options.closing_time, self._slowest_reply)
        return Needs(seconds, self.scope.meter.needed.cost, options.will_close)

    def _new_time_warning(self) -> Timer | None:
        limit = self.scope.clock.limit
        if TimeoutCallback not in self._condition_types or limit == math.inf:
            return None
        message = "The run has used 80%% of its time limit of %g s."
        return Timer(_WARN_AT * limit, partial(logger.warning, message, limit))

    def _truncation(self) -> Stop | None:
        reply, cap = self.state.reply, self.scope.meter.limiting_cap
        if not reply.truncated:
            return None
        if cap and reply.finish is None:
            return cap
        details = {"error": "The reply was cut off by its token limit."}
        return Stop(StopReason.TRUNCATED, details | (cap.details if cap else {}))

    def _ask(self, condition: Callable[[Progress], T], progress: Progress) -> T:
        try:
            return condition(progress)
        except Exception:
            self.error_reason = "condition_error"
            raise

    def _progress(self) -> Progress:
        state, reply = self.state, self.state.reply
        return Progress(
            state.iterations,
            self.scope.clock.elapsed(),
            self.scope.budget.spent,
            tuple(state.steps),
            reply.text,
            reply.confidence,
            self._actions,
            None if reply.finish is None else answer_text(reply.finish.return_values),
            self.scope.context,
        )
