"""One run: its state, and the guards that decide whether it may go on."""

from __future__ import annotations

import logging
import math
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain_core.agents import AgentAction, AgentFinish

from react_agent.errors import SetupError
from react_agent.execution.end_notice import EndNotice
from react_agent.execution.journal import RunJournal
from react_agent.execution.judge import Judge, cut_off
from react_agent.execution.previews import previews_of
from react_agent.execution.scope import Scope
from react_agent.execution.settings import RunSettings
from react_agent.execution.state import (
    Advice,
    AwaitingApproval,
    CallEnded,
    CallsStarted,
    NoReply,
    Outcome,
    Reply,
    RunState,
    StepTaken,
    Stopped,
    Summary,
    as_recorded,
    with_state,
)
from react_agent.execution.text import answer_text
from react_agent.metering.pricing import Unpriced
from react_agent.providers.connections import ConnectionGuard
from react_agent.providers.failures import error_details, is_interruption, is_transient
from react_agent.records import (
    NO_USAGE,
    AnswerSource,
    Approval,
    DecisionNote,
    Needs,
    Progress,
    RunRecord,
    Step,
    StepStatus,
    Stop,
    StopReason,
)
from react_agent.redaction import describe_error, redact_record, unmasked
from react_agent.runtime.clock import set_closing_time_aside, time_limit_for
from react_agent.runtime.effects import Call, Flow, Perform, T, Timer
from react_agent.runtime.outbox import Outbox
from react_agent.termination.caps import MaxIterationsCallback, TimeoutCallback
from react_agent.termination.confidence import confidence_source
from react_agent.termination.content import ContentBasedTermination
from react_agent.termination.halt import Halt
from react_agent.termination.limits import check_limit
from react_agent.termination.repetition import RepetitionTermination

logger = logging.getLogger("react_agent")

_WARN_AT = 0.8


@dataclass(frozen=True, slots=True)
class Ending:
    """Why a run stopped, its answer, and how that answer was made."""

    stop: Stop
    answer: Reply
    source: AnswerSource
    closing_error: str | None = None

    @property
    def finish(self) -> AgentFinish:
        assert self.answer.finish is not None
        return self.answer.finish

    @property
    def output(self) -> str:
        return answer_text(self.finish.return_values)


class Run:
    """The only writer of a run's state. It asks the conditions, and makes the record.

    Nothing about a run is kept on the executor, so one executor can serve many runs at once.
    """

    def __init__(
        self,
        settings: RunSettings,
        scope: Scope,
        state: RunState,
        *,
        is_async: bool,
        journal: RunJournal | None = None,
        continued: bool = False,
    ) -> None:
        """With `continued`, the `state` is this same run's, and so counts against its limits."""
        self.settings = settings
        self.scope = scope
        self.state = state
        self.is_async = is_async
        self.journal = journal
        """Saves the state, if the run is durable."""
        self.continued = continued
        self.will_close = settings.early_stopping_method == "generate"
        self.closing = False
        self._condition = settings.condition
        self.confidence_source = confidence_source(self._condition)
        self.judge = Judge(
            words=settings.words,
            confidence_source=self.confidence_source,
            handled_errors=(Exception,) if settings.handle_tool_errors else (),
        )
        self.connections = ConnectionGuard()
        self.error_reason = "error"
        """The reason to record if the exception that is being raised ends the run."""
        # `resume=` starts the limits afresh, whereas a durable run stays one run.
        self._earlier_iterations = 0 if continued else state.iterations
        self._spent_by_last_step = scope.budget.spent
        if continued:
            self._spent_by_last_step = sum((step.usage for step in state.steps), NO_USAGE)
        self._repeatable: set[str] = set()
        own_steps = state.steps if journal or continued else ()
        self._calls = Counter(one.action.tool for one in own_steps if one.action and _ran(one))
        self._counting = threading.Lock()
        leaves = self._condition.leaves()
        self.loop_guard = next((c for c in leaves if isinstance(c, RepetitionTermination)), None)
        self.recorded: tuple[Ending, RunRecord] | None = None
        self._end_notice = EndNotice(scope, settings.words) if settings.warn_near_limit else None
        self._slowest_reply = 0.0
        self._replied_at: float | None = None
        self._stopped_at: float | None = None
        self._condition_types = {type(leaf) for leaf in self._condition.leaves()}
        self._time_warning = self._new_time_warning()
        scope.show(self._so_far)
        if self.will_close:
            scope.meter.keep_back_for_closing()
            set_closing_time_aside(scope.clock, settings.closing_time, 0)

    def brief_judge(self, **facts: Any) -> None:
        """Give the judge what only the way in knows, such as the tools and the answer's format."""
        self.judge = replace(self.judge, **facts)

    def note_tool(self, name: str, metadata: Mapping[str, Any] | None) -> Outcome | None:
        """Count a call that is about to begin. Returns a refusal if its tool has had its share."""
        metadata = metadata or {}
        if metadata.get("repeatable"):
            self._repeatable.add(name)
        most = metadata.get("max_calls")
        check_limit(f"max_calls of the tool {name}", most)
        with self._counting:
            self._calls[name] += 1
            is_over = most is not None and self._calls[name] > most
        return self.judge.used_up(name, most) if is_over else None

    def guard_connections(self, connections: ConnectionGuard) -> None:
        """Keep the HTTP clients of the run's model within its limits, during each later call."""
        self.connections = connections

    def blame(self, reason: str) -> None:
        """Have this reason recorded if the exception that is being raised ends the run."""
        self.error_reason = reason

    def check_limits(self) -> None:
        """Raise `Halt` unless there is time, and an iteration, for another planning call."""
        limits, done = self.scope.budget.limits, self.state.iterations - self._earlier_iterations
        if stop := self.scope.interruption() or limits.out_of_iterations(done):
            raise Halt(stop)
        limit, warns = limits.max_iterations, MaxIterationsCallback in self._condition_types
        if warns and limit and done < _WARN_AT * limit <= done + 1:
            logger.warning("The run is at iteration %d of at most %d.", done + 1, limit)

    def add_reply(self, reply: Reply) -> Stop | None:
        """Returns a stop if the run must end without acting on the reply."""
        self.state.append(reply)
        self._replied_at = self.scope.clock.elapsed()
        if callable(self.confidence_source):
            reply.confidence = self._ask(self.confidence_source, self._progress())
        stop = cut_off(reply, self.scope.meter.limiting_cap)
        stop = stop or self.check_conditions()
        if reply.finish is not None:
            self.add_step(None, Outcome(StepStatus.ANSWER))
        elif stop and reply.error:
            self.add_step(None, Outcome(StepStatus.UNUSABLE, error=str(reply.error)))
        return stop

    def add_missing_reply(self) -> None:
        """Count a planning call that was made but gave no reply."""
        self.state.append(NoReply())

    def add_summary(self, summary: Summary) -> None:
        self.state.append(summary)

    def add_step(
        self,
        action: AgentAction | None,
        outcome: Outcome,
        returned_at: float | None = None,
        branch: str = "",
        decision: DecisionNote | None = None,
    ) -> StepTaken:
        """Add the step of the first pending action, or of a reply that asked for none."""
        reply, spent, needed = self.state.reply, self.scope.budget.spent, self.scope.meter.needed
        if outcome.traceback and action:
            logger.info("The tool %s failed.\n%s", action.tool, outcome.traceback)
        if outcome.raises and not is_interruption(outcome.raises):
            self.blame(StopReason.TOOL_ERROR)
        step = Step(
            iteration=self.state.iterations,
            reply=reply.text,
            action=as_recorded(action) if action and not reply.error else None,
            observation=outcome.observation,
            status=outcome.status,
            error=outcome.error,
            usage=spent - self._spent_by_last_step,
            elapsed=self.scope.clock.elapsed(),
            confidence=reply.confidence,
            note=outcome.note,
            replied_at=self._replied_at,
            returned_at=returned_at,
            decision=decision,
            traceback=outcome.traceback,
            needed_cost=needed.cost,
            needed_tokens=needed.tokens,
            repeatable=action is not None and action.tool in self._repeatable,
            branch=branch,
            previews=previews_of(outcome.artifacts) if outcome.artifacts else (),
        )
        self._spent_by_last_step = spent
        # The model is never shown a call that was cut off.
        entry = StepTaken(
            step, None if reply.truncated else action, outcome.value, outcome.artifacts
        )
        self.state.append(entry)
        self.scope.note_change()
        return entry

    def check_observations(self) -> Stop | None:
        """Returns a stop if the latest observations end the run. The model gets any advice."""
        if not isinstance(self.state.latest, Advice):  # A durable run may go on from there.
            advice = self._ask(self._condition.advise, self._progress())
            notes = [self.judge.words.texts.get(advice, advice)] if advice else []
            if self._end_notice:
                notes += self._end_notice.after(self.state.iterations - self._earlier_iterations)
            if notes:
                self.state.append(Advice("\n".join(notes)))
        return self.check_conditions()

    def check_conditions(self) -> Stop | None:
        return self._ask(self._condition.check, self._progress())

    def must_withhold(self, answer: Reply) -> bool:
        """Whether a content condition flags it. A model that gives up is quoted, if need be."""
        assert answer.finish is not None
        text = answer_text(answer.finish.return_values)
        return any(
            leaf.check(Progress(reply=text, answer=text))
            for leaf in self._condition.leaves()
            if isinstance(leaf, ContentBasedTermination)
            and (self.settings.fallback is not None or not leaf.uses_defaults)
        )

    def raise_if_unpriced(self, error: BaseException | None) -> None:
        """A model with no price under a cost cap is a fault of the set-up, and no stop."""
        if isinstance(error, Unpriced):
            self.blame(StopReason.COST)
            raise SetupError(error.stop.details["error"]) from None

    def stop_on_model_failure(self, error: BaseException) -> None:
        """Raise `Halt` if the run is to end with an answer, and not with this exception."""
        has_answer = self.state.steps or self.settings.fallback is not None
        if has_answer and self.settings.handle_model_errors:
            # The caller gets an answer, so only the log can point out a wrong key or model name.
            level = logging.WARNING if is_transient(error) else logging.ERROR
            logger.log(level, "The model failed, and the run stops. %s", describe_error(error))
            raise Halt(Stop(StopReason.MODEL_ERROR, error_details(error))) from error
        self.blame(StopReason.MODEL_ERROR)

    def save(self) -> Flow[None]:
        """Save the state so far, if the run is durable."""
        if self.journal:
            yield from self.journal.save(self.scope)

    def save_intent(self, decisions: Sequence[Approval]) -> Flow[None]:
        """Save that the first pending calls are about to begin, with a decision for each."""
        if self.journal:
            self.state.append(CallsStarted(tuple(decisions)))
            yield from self.save()

    def save_outcome(self, step: int, outcome: Outcome) -> None:
        """Save what became of a call while others are under way. Any thread may call this."""
        if self.journal and not (outcome.stop or outcome.raises):
            self.journal.save_outcome(CallEnded(step, outcome))

    def save_suspension(self, positions: Sequence[int]) -> Flow[None]:
        """Save that these pending calls wait for a decision."""
        if not isinstance(self.state.latest, AwaitingApproval):
            self.state.append(AwaitingApproval(tuple(positions)))
        yield from self.save()

    def save_stop(self, stop: Stop) -> None:
        """Save why the run stopped, without taking any of the closing call's time."""
        if self.journal:
            self.state.append(Stopped(stop))
            self.journal.save_later()

    def perform(self, calls: list[Call], outbox: Outbox | None = None) -> Flow[None]:
        for call in calls:
            if call.name:  # A model or tool call, as opposed to a wait.
                call.function = self.connections.wrap(call.function, is_async=call.is_async)
        return self.scope.perform(calls, self._time_warning, outbox)

    def stop_behind(self, call: Call) -> Stop | None:
        """The stop that abandoned or halted a call. `None` if it only ran out of its own time."""
        halt = call.error if isinstance(call.error, Halt) else None
        if not (halt or call.abandoned):
            return None
        out_of_time = call.abandoned or (halt and halt.stop.reason == StopReason.TIMEOUT)
        own_timeout = out_of_time and call.timeout is not None
        return self.scope.interruption() or (halt.stop if halt and not own_timeout else None)

    def note_reply_time(self, seconds: float) -> None:
        """Learn from a model call's duration how much time the closing call will need."""
        if seconds > self._slowest_reply and self.will_close and not self.closing:
            self._slowest_reply = seconds
            set_closing_time_aside(self.scope.clock, self.settings.closing_time, seconds)

    def begin_closing(self) -> None:
        """End ordinary work, and release the time and money that were kept for closing."""
        while self.state.pending:
            self.add_step(self.state.pending[0], self.judge.unfinished(started=False))
        if self._time_warning:
            self._time_warning.check(self.scope.clock.elapsed())
        if not self.closing:
            self._stopped_at = self.scope.clock.elapsed()
        self.closing = True
        self.scope.clock.set_aside = 0.0
        self.scope.meter.begin_closing(in_a_hurry=self.scope.clock.limit < math.inf)

    def seal(self, ending: Ending, **fields: Any) -> RunRecord:
        """The record as it stands. `fields` are those that only callers know."""
        return self.scope.seal(
            ending.stop,
            answer_source=ending.source,
            output=ending.output,
            closing_error=ending.closing_error,
            **self._record_fields(fields),
        )

    def record(self, ending: Ending, **fields: Any) -> Flow[tuple[Ending, RunRecord]]:
        """Apply any fallback, and store the record."""
        record = self.seal(ending, **fields)
        try:
            if ending.source is AnswerSource.FORCED and self.settings.falls_back(record.reason):
                real = unmasked(record)
                ending = replace(ending, answer=(yield from self._fallback(real)))
                record = redact_record(replace(real, output=ending.output))
            if self.journal:
                self.journal.outputs = ending.finish.return_values
        finally:
            yield from self.scope.store(record, is_async=self.is_async)
        self.recorded = ending, with_state(record, self.state)
        return self.recorded

    def record_error(self, error: BaseException, **fields: Any) -> Flow[None]:
        """`record`, for a run that raised. The record becomes the exception's `.record`."""
        self.begin_closing()
        record = yield from self.scope.close_with_error(
            error, self.error_reason, is_async=self.is_async, **self._record_fields(fields)
        )
        error.__dict__["record"] = with_state(record, self.state)

    def _fallback(self, record: RunRecord) -> Flow[Reply]:
        """The fallback itself or, if it is a function, what it makes of the record."""
        value = self.settings.fallback
        if callable(value):
            call = Call("", partial(value, record), inline=True)
            yield Perform([call])  # The run's own limits have been reached, so they cannot apply.
            if call.error:
                raise call.error
            value = call.value
        return self.judge.fallback_answer(value)

    def _record_fields(self, given: dict[str, Any]) -> dict[str, Any]:
        return given | {
            "iterations": self.state.iterations,
            "steps": tuple(replace(step) if step.artifacts else step for step in self.state.steps),
            "confidence": self.state.reply.confidence,
            "model": self.scope.meter.fallback or given.get("model") or self.scope.meter.model,
            "preset": self.settings.preset,
            "stopped_at": self._stopped_at,
            "needs": self._needs(),
            "name": self.settings.name,
        }

    def _so_far(self) -> dict[str, Any]:
        state, meter = self.state, self.scope.meter
        return {
            "iterations": state.iterations,
            "steps": tuple(state.steps),
            "details": {"calling": [action.tool for action in state.pending]},
            "preset": self.settings.preset,
            "name": self.settings.name,
        } | ({"model": model} if (model := meter.fallback or meter.model) else {})

    def _needs(self) -> Needs:
        seconds = self._stopped_at or self.scope.clock.elapsed()
        if self.will_close:
            seconds = time_limit_for(seconds, self.settings.closing_time, self._slowest_reply)
        return Needs(seconds, self.scope.meter.needed.cost, self.will_close)

    def _new_time_warning(self) -> Timer | None:
        limit = self.scope.clock.limit
        if TimeoutCallback not in self._condition_types or limit == math.inf:
            return None
        message = "The run has used 80%% of its time limit of %g s."
        return Timer(_WARN_AT * limit, partial(logger.warning, message, limit))

    def _ask(self, condition: Callable[[Progress], T], progress: Progress) -> T:
        try:
            return condition(progress)
        except Exception:
            self.blame("condition_error")
            raise

    def _progress(self) -> Progress:
        state, reply = self.state, self.state.reply
        return Progress(
            iteration=state.iterations,
            elapsed=self.scope.clock.elapsed(),
            usage=self.scope.budget.spent,
            steps=tuple(state.steps),
            reply=reply.text,
            confidence=reply.confidence,
            actions=tuple(map(as_recorded, reply.actions)),
            answer=None if reply.finish is None else answer_text(reply.finish.return_values),
            context=self.scope.context,
        )


def _ran(step: Step) -> bool:
    return step.status in (StepStatus.OK, StepStatus.FAILED) or step.note is not None
