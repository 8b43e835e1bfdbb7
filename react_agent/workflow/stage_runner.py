"""Runs the stages of a workflow or review loop under one deadline, budget and record."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from react_agent.execution.result import RunResult
from react_agent.execution.scope import Scope, ScopeCallback, open_scope
from react_agent.known_secrets import remember_secrets
from react_agent.metering.prices import Price
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.prompts.wording import Wording
from react_agent.providers.failures import error_details, is_interruption
from react_agent.records import AnswerSource, Progress, RunRecord, Step, Stop, StopReason
from react_agent.runtime.cancellation import CancelToken
from react_agent.runtime.effects import Call, Flow, T
from react_agent.termination.conditions import Condition
from react_agent.termination.halt import Halt
from react_agent.termination.limits import Limits
from react_agent.workflow.reviews import UnreadableReply
from react_agent.workflow.rules import Round
from react_agent.workflow.stages import content_of

_MAX_ATTEMPTS = 3
_CAPS = (StopReason.COST, StopReason.TOKENS, StopReason.MAX_CALLS)
_CAP_REASONS = {"max_cost": StopReason.COST, "max_tokens": StopReason.TOKENS}
_PROPAGATED_REASONS = (
    *_CAPS,
    StopReason.TIMEOUT,
    StopReason.CANCELLED,
    StopReason.TRUNCATED,
    StopReason.REFUSAL,
)


class StageRunner:
    """Holds the scope of one workflow run or review loop run."""

    def __init__(
        self,
        run_id: str,
        limits: Limits,
        condition: Condition,
        monitor: TerminationMonitor,
        *,
        prices: Mapping[str, Price],
        words: Wording,
        stage_timeout: float | None = None,
        cancel: CancelToken | None = None,
        context: Any = None,
        parent: Scope | None = None,
        tags: tuple[str, ...] = (),
    ) -> None:
        remember_secrets()
        self.scope = open_scope(
            limits & condition.limits,
            parent=parent,
            cancel=cancel,
            prices=prices,
            context=context,
            monitor=monitor,
            run_id=run_id,
            records_nested_runs=True,
            tags=tags,
        )
        self.callback = ScopeCallback(self.scope)
        """Meters the model calls that a stage makes outside a `ReActExecutor`."""
        self.callback.run_inline = True
        self.words = words
        self._condition = condition
        self._stage_timeout = stage_timeout

    def run_stage(self, call: Call) -> Flow[Any]:
        """Run one stage and return its result. Raises `Halt` if it fails or is stopped."""
        (outcome,) = yield from self.run_stages([call])
        if isinstance(outcome, Halt):
            raise outcome
        return outcome

    def run_stages(self, calls: list[Call]) -> Flow[list[Any]]:
        """Run calls concurrently, and return each one's result, or a `Halt` if it failed.

        Raises `Halt` if the whole run hits its deadline or a cap, or is cancelled.
        """
        for call in calls:
            call.timeout = self._stage_timeout
        yield from self.scope.perform(calls)
        outcomes = [self._outcome(call) for call in calls]
        for outcome in outcomes:
            if isinstance(outcome, Halt):
                if stop := self.scope.interruption():
                    raise Halt(stop)
                if outcome.stop.reason in _CAPS and self.scope.budget.caps:
                    raise outcome
        return outcomes

    def run_and_parse(
        self, requests: Sequence[Callable[[str], Call]], parse: Callable[[Any], T]
    ) -> Flow[list[T | Halt]]:
        """Run requests concurrently and parse the replies, retrying those that are unreadable.

        Each request builds its call from a note to append to the prompt. The note is empty at
        first, and on a retry it tells the model what was wrong.
        """
        results: dict[int, T | Halt] = {}
        notes = dict.fromkeys(range(len(requests)), "")
        for _ in range(_MAX_ATTEMPTS):
            asked, notes = notes, {}
            outcomes = yield from self.run_stages(
                [requests[index](note) for index, note in asked.items()]
            )
            for index, outcome in zip(asked, outcomes, strict=True):
                try:
                    results[index] = (
                        outcome if isinstance(outcome, Halt) else parse(content_of(outcome))
                    )
                except UnreadableReply as error:
                    notes[index] = "\n\n" + self.words.say("unreadable", error=error)
                    results[index] = stage_error(
                        f"The reply was unreadable {_MAX_ATTEMPTS} times. {error}"
                    )
            if not notes:
                break
        return list(results.values())

    def check_conditions(self, rounds: Sequence[Round], latest: str) -> None:
        """Raise `Halt` if a condition says to stop before the next stage."""
        clock, budget = self.scope.clock, self.scope.budget
        progress = Progress(
            len(rounds),
            clock.elapsed(),
            budget.spent,
            _steps(rounds),
            latest,
            context=self.scope.context,
        )
        if stop := self._condition.check(progress):
            raise Halt(stop)

    def _outcome(self, call: Call) -> Any:
        """A finished call's value, or a `Halt` that says why it has none."""
        stage = {"stage": call.name}
        if call.abandoned:
            return Halt(Stop(StopReason.TIMEOUT, {**stage, "stage_timeout": call.timeout}))
        if isinstance(call.error, Halt):
            return call.error
        if call.error is not None:
            if is_interruption(call.error):
                raise call.error
            return Halt(Stop(StopReason.STAGE_ERROR, stage | error_details(call.error)))
        record = call.value.record if isinstance(call.value, RunResult) else None
        if record and not has_whole_answer(record):
            reason = (
                record.reason if record.reason in _PROPAGATED_REASONS else StopReason.STAGE_ERROR
            )
            if reason == StopReason.TRUNCATED:
                # If a cap shortened the reply, report that cap as the reason.
                caps = (_CAP_REASONS[cap] for cap in _CAP_REASONS if cap in record.details)
                reason = next(caps, reason)
            return Halt(Stop(reason, {**stage, "run": record.id, record.reason: record.details}))
        return call.value


def record_fields(rounds: Sequence[Round], output: str | None) -> dict[str, Any]:
    """How a loop's rounds and output appear in its record."""
    source = None if output is None else AnswerSource.MODEL
    steps = _steps(rounds)
    return {"output": output, "answer_source": source, "iterations": len(steps), "steps": steps}


def stage_error(message: str) -> Halt:
    return Halt(Stop(StopReason.STAGE_ERROR, {"error": message}))


def has_whole_answer(record: RunRecord) -> bool:
    cut = record.reason == StopReason.TRUNCATED and record.answer_source == AnswerSource.MODEL
    return (
        not cut
        and record.reason != StopReason.REFUSAL
        and record.answer_source != AnswerSource.FORCED
    )


def _steps(rounds: Sequence[Round]) -> tuple[Step, ...]:
    return tuple(
        Step(number, one.output, observation=f"Score: {one.shown_score}\n{one.feedback}".strip())
        for number, one in enumerate(rounds, start=1)
    )
