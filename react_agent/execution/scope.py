"""The one way to begin a piece of work: `open_scope`.

A run, a chat's turn, a review loop, a workflow and a batch each open a scope. It joins their limits
to those of the work around them, meters their calls, and seals their record.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from langchain_core.utils.uuid import uuid7

from react_agent.execution.recording import Recorder, report
from react_agent.metering.budget import Budget
from react_agent.metering.meter import Meter, current_meter
from react_agent.metering.prices import Price
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.providers.callback import MeterCallback
from react_agent.providers.failures import error_details, is_interruption
from react_agent.records import NO_USAGE, Action, RunRecord, Stop, StopReason, Usage
from react_agent.redaction import redact_record
from react_agent.runtime.cancellation import CancelScope, CancelToken, current_cancel_scope
from react_agent.runtime.clock import Clock
from react_agent.runtime.effects import Call, Do, Flow, Perform, Timer
from react_agent.runtime.outbox import Outbox
from react_agent.runtime.throttle import Throttle
from react_agent.runtime.workspace import Workspace
from react_agent.termination.enforcement import current_scope
from react_agent.termination.halt import Halt
from react_agent.termination.limits import NO_LIMITS, Limits


@dataclass(frozen=True, slots=True)
class Remaining:
    """What is left under the tightest limits, less what is kept for closing calls.

    A field is `None` if nothing limits it. `calls` is under a cap on calls of any kind.
    """

    seconds: float | None
    cost: Decimal | None
    tokens: int | None
    calls: int | None


@dataclass(slots=True, eq=False)
class Scope:
    """The limits that some work is under, and what it has used. Only `open_scope` makes one."""

    cancellation: CancelScope
    meter: Meter
    recorder: Recorder | None
    """That of the nearest scope, this one or one above, that has a record."""
    approvers: tuple[Callable[[Action], Any], ...]
    throttle: Throttle | None
    context: Any
    """The caller's own data, for tools, conditions and approvers. It is never stored."""
    workspace: Workspace | None
    """What tools keep between calls. A scope with a record has its own, unless it is lent one."""
    lends_workspace: bool
    abandoned: list[str] = field(default_factory=list)
    """The names of the calls that this scope stopped waiting for."""

    @property
    def clock(self) -> Clock:
        return self.cancellation.clock

    @property
    def budget(self) -> Budget:
        return self.meter.budget

    @property
    def is_limited(self) -> bool:
        """Whether any deadline, cap or cancel token applies, from this scope or one above."""
        return bool(self.budget.caps) or self.cancellation.limited_by_user

    def interruption(self) -> Stop | None:
        """The stop for work that has been cancelled or is out of time."""
        return self.cancellation.interruption()

    def remaining(self) -> Remaining:
        left: dict[str, list[Any]] = {}
        for budget in self.budget.lineage:
            if budget.limits.caps:
                for reason, room in budget.limits.room_after(sum(budget.totals(), NO_USAGE)):
                    left.setdefault(reason, []).append(room)
        seconds = self.clock.remaining()
        reasons = StopReason.COST, StopReason.TOKENS, StopReason.MAX_CALLS
        caps: Any = [min(left.get(reason, ()), default=None) for reason in reasons]
        return Remaining(None if seconds == math.inf else max(seconds, 0.0), *caps)

    def perform(
        self, calls: list[Call], timer: Timer | None = None, outbox: Outbox | None = None
    ) -> Flow[None]:
        """Make calls inside this scope, at the same time. Raises `Halt` if it is too late to.

        What the calls put in the `outbox` is given out while they are still under way.
        """
        if stop := self.cancellation.interruption():
            raise Halt(stop)
        variables: Any = {current_scope: self, current_meter: self.meter}
        self.note_change()
        self.meter.note_activity(calls_under_way=True)
        try:
            effect = Perform(calls, self.cancellation, variables, timer)
            if outbox is None:
                yield effect
            else:
                yield from outbox.during(effect)
        finally:
            self.meter.note_activity(calls_under_way=False)
            self.abandoned += [call.name for call in calls if call.abandoned and call.name]
        for call in calls:
            if call.abandoned and call.on_abandon:
                yield Do(call.on_abandon)

    def show(self, fields: Callable[[], Mapping[str, Any]]) -> None:
        """Give the monitors a way to read more of the record while the work is in progress."""
        assert self.recorder is not None
        self.recorder.presence.show(fields)

    def note_change(self) -> None:
        """Say that the work is in progress, and that what `show` gives may have changed."""
        if self.recorder:
            self.recorder.presence.note_change()

    def leave(self, waits_with: str | None = None) -> None:
        """End work that has no record yet. If it `waits_with` a reason, it may be resumed."""
        assert self.recorder is not None
        self.recorder.presence.end(waits_with)
        self._leave_workspace(is_suspended=waits_with is not None)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Count the calls that a block makes as this scope's, without supervising the block."""
        scope, meter = current_scope.get(), current_meter.get()
        cancellation = current_cancel_scope.get()
        current_scope.set(self)
        current_meter.set(self.meter)
        current_cancel_scope.set(self.cancellation)
        try:
            yield
        finally:
            current_scope.set(scope)
            current_meter.set(meter)
            current_cancel_scope.set(cancellation)

    def resume(
        self,
        spent: Usage,
        elapsed: float,
        *,
        nested: Usage | None = None,
        counted_above: bool = False,
    ) -> None:
        """Start from what this same work had used when it was suspended.

        That is `counted_above` if the work around it was suspended and resumed along with it.
        """
        self.clock.advance(elapsed)
        self.budget.spent = spent
        if self.workspace:
            self.workspace.resume()
        if self.recorder:
            self.recorder.resume(spent, nested, counted_above=counted_above)

    def adopt(self, record: RunRecord, monitor: TerminationMonitor) -> RunRecord:
        """Charge for a run that another process made for this scope, and that `monitor` gets."""
        self.budget.settle(None, record.usage)
        if self.recorder is None:
            return record
        self.recorder.count_nested(monitor._location, record.usage)
        return replace(record, parent_id=self.recorder.id)

    def close(self, stop: Stop, *, is_async: bool, **fields: Any) -> Flow[RunRecord]:
        """Seal the record of a scope that has a monitor, and store it. `fields` go into it."""
        record = self.seal(stop, **fields)
        yield from self.store(record, is_async=is_async)
        return record

    def seal(self, stop: Stop, **fields: Any) -> RunRecord:
        """The first half of `close`, for a caller that has more to do before storing."""
        recorder = self.recorder
        assert recorder is not None
        recorder.presence.end()
        limits = self.budget.limits.numbers.copy()
        if self.clock.limit < math.inf:
            limits["max_execution_time"] = max(self.clock.limit, 0.0)
        record = RunRecord(
            id=recorder.id,
            parent_id=recorder.parent.id if recorder.parent else None,
            reason=stop.reason,
            details=stop.details,
            usage=self.meter.seal(),
            elapsed=self.clock.elapsed(),
            abandoned=tuple(self.abandoned),
            limits=limits,
            tags=recorder.tags,
            **fields,
        )
        return redact_record(record)

    def store(self, record: RunRecord, *, is_async: bool) -> Flow[None]:
        """The second half of `close`."""
        assert self.recorder is not None
        self._leave_workspace(is_suspended=bool(record.pending))
        report(record)
        yield from self.recorder.store(record, self.cancellation, is_async=is_async)

    def _leave_workspace(self, *, is_suspended: bool) -> None:
        """One that was lent has no name, and is its lender's to close."""
        if (workspace := self.workspace) and workspace.name:
            (workspace.suspend if is_suspended else workspace.close)()

    def close_with_error(
        self, error: BaseException, reason: str, *, is_async: bool, **fields: Any
    ) -> Flow[RunRecord]:
        """`close`, for work that raised. The record also becomes the exception's `.record`."""
        stop = Stop(
            StopReason.CANCELLED if is_interruption(error) else reason, error_details(error)
        )
        # A cancelled task or a closed generator cannot wait for anything more.
        can_wait = is_async and isinstance(error, Exception)
        record = yield from self.close(stop, is_async=can_wait, **fields)
        error.__dict__["record"] = record
        return record


class ScopeCallback(MeterCallback):
    """Meters the calls that LangChain reports to it, and leads nested work to its scope."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope.meter, throttled=scope.throttle is not None)
        self.scope = scope


def open_scope(
    limits: Limits = NO_LIMITS,
    *,
    parent: Scope | None = None,
    handlers: Iterable[Any] = (),
    cancel: CancelToken | None = None,
    own_token: CancelToken | None = None,
    budgets: Iterable[Budget] = (),
    prices: Mapping[str, Price] | None = None,
    approver: Callable[[Action], Any] | None = None,
    context: Any = None,
    throttled: bool = False,
    rate: float | None = None,
    monitor: TerminationMonitor | None = None,
    run_id: str | None = None,
    records_nested_runs: bool = False,
    tags: Iterable[str] = (),
    workspace: Workspace | None = None,
) -> Scope:
    """A scope with these limits, inside whatever work is around the caller.

    That work is `parent` if one is given. Otherwise it is found in the context, or on a thread
    that was started without one, among the callback `handlers`. Every deadline, cap and cancel
    token above applies here too, and prices, approvers, the rate limit and the context are
    inherited. `cancel` is the user's token, and `own_token` one that the work stops itself with.

    `budgets` are further budgets to draw on, which outlive the scope, such as a conversation's.
    A `throttled` scope waits out rate limits, and makes at most `rate` model calls a minute.
    A scope with a `monitor` has a record of its own, which `close` seals. It has these `tags`
    and those of the records above it. A `workspace` is lent to the runs directly inside.
    """
    parent, around = (parent, parent.cancellation) if parent else _find_parent(handlers)
    cancellation = around.child(limits.max_execution_time, cancel, own_token)
    budget = Budget(limits, *budgets, *limits.shared, *([parent.budget] if parent else []))
    recorder = parent.recorder if parent else None
    lends = workspace is not None or bool(parent and parent.lends_workspace)
    workspace = workspace or (parent.workspace if parent else None)
    if monitor is not None:
        run_id = run_id or str(uuid7())
        workspace, lends = workspace if lends else Workspace((monitor._location, run_id)), False
        recorder = Recorder(
            run_id,
            recorder,
            monitor,
            budget,
            cancellation.clock,
            takes_nested=records_nested_runs,
            tags=tags,
        )
        cancellation = replace(cancellation, tokens=(recorder.presence.token, *cancellation.tokens))
    throttle = parent.throttle if parent else None
    if throttled:
        throttle = Throttle(rate, parent=throttle, clock=cancellation.clock)
    return Scope(
        cancellation,
        Meter(budget, prices or {}, parent.meter if parent else None),
        recorder,
        (*(parent.approvers if parent else ()), *([approver] if approver else [])),
        throttle,
        parent.context if parent and context is None else context,
        workspace,
        lends,
    )


def _find_parent(handlers: Iterable[Any]) -> tuple[Scope | None, CancelScope]:
    """The scope around the caller, and the cancel scope of the call in it that we are part of."""
    if parent := current_scope.get():
        return parent, current_cancel_scope.get() or parent.cancellation
    for handler in handlers:
        if isinstance(handler, ScopeCallback):
            return handler.scope, handler.scope.cancellation
    return None, CancelScope()
