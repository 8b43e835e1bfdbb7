"""Hands each record to its monitors, the log and any traces. Nested spending counts once."""

from __future__ import annotations

import logging
import re
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from react_agent.execution.presence import Presence
from react_agent.metering.budget import Budget
from react_agent.metering.shared import save_charges
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.records import NO_USAGE, RunRecord, Usage
from react_agent.runtime.cancellation import CancelScope, current_cancel_scope
from react_agent.runtime.clock import Clock
from react_agent.runtime.effects import Call, Flow, Perform
from react_agent.serialising import dump

logger = logging.getLogger("react_agent")

_STRUCTURAL_TAG = re.compile(
    r"(seq:step|graph:step|retry:attempt|branch|condition):\d+$|branch:default$|map:key:|langsmith:"
)
"""LangChain and LangGraph give these to a runnable to say where it stands in a chain."""


class Recorder:
    """Stores one record, and tracks how much of its usage other records account for.

    A summary adds up each record's usage less its `nested_usage`. That part differs from one
    monitor to the next, because nested runs may report to monitors of their own. With
    `takes_nested`, this monitor also gets the record of every nested run.
    """

    def __init__(
        self,
        run_id: str,
        parent: Recorder | None,
        monitor: TerminationMonitor,
        budget: Budget,
        clock: Clock,
        *,
        takes_nested: bool = False,
        tags: Iterable[str] = (),
    ) -> None:
        self.id = run_id
        self.parent = parent
        own = (tag for tag in tags if not _STRUCTURAL_TAG.match(tag))
        self.tags: tuple[str, ...] = tuple(dict.fromkeys([*own, *(parent.tags if parent else ())]))
        """Nested runs have them too, so that a tag's totals hold all that its runs spent."""
        self.add: Callable[[RunRecord], None] = monitor.add
        """Stores the record in its own monitor. A durable run replaces this with its own way."""
        self._monitor = monitor
        self._budget, self._clock = budget, clock
        inherited = parent._inherited if parent else {}
        # By location, since two monitor objects may write to one database.
        self._monitors = {**inherited, monitor._location: monitor}
        self._inherited: dict[str, TerminationMonitor] = (
            self._monitors if takes_nested else inherited
        )
        self._lock: threading.RLock = parent._lock if parent else threading.RLock()
        self._nested: dict[str, Usage] = {}
        self._earlier: dict[str, Usage] = {}
        self._unfinished: set[Recorder] = set()
        """The recorders at any depth below this one that have not stored their records yet."""
        self.presence = Presence(run_id, self._monitors, budget, self._so_far)
        with self._lock:
            for ancestor in self._ancestors():
                ancestor._unfinished.add(self)

    @property
    def nested_usage(self) -> Usage:
        """The usage so far that other records in this one's own monitor account for."""
        return self._nested.get(self._monitor._location, NO_USAGE)

    def resume(self, spent: Usage, nested: Usage | None, *, counted_above: bool) -> None:
        """Allow for what this work spent before it was resumed.

        `nested` is what `nested_usage` was then. If that was not saved, the monitors are asked.
        """
        for location, monitor in self._monitors.items():
            if nested is None and spent.model_calls:
                children = monitor.runs(parent_id=self.id)
                self._nested[location] = sum((child.usage for child in children), NO_USAGE)
            else:
                self._nested[location] = nested or NO_USAGE
            if not counted_above:
                self._earlier[location] = spent - self._nested[location]

    def store(self, record: RunRecord, scope: CancelScope, *, is_async: bool) -> Flow[None]:
        """Give the record to each monitor, which waits for its database only as `scope` allows."""
        with self._lock:
            copies = [self._record_for(location, record) for location in self._monitors]
            for ancestor in self._ancestors():
                ancestor._unfinished.discard(self)
        adders = [self.add if m is self._monitor else m.add for m in self._monitors.values()]
        remaining = deque(zip(adders, copies, strict=True))
        add = partial(_add_all, remaining, scope)
        try:
            if is_async and any(monitor.durable for monitor in self._monitors.values()):
                yield Perform([Call("store", add)])  # Storing must not block the event loop.
        finally:
            add()  # In async code this has work only if the call was cancelled before it began.
        yield from save_charges(self._budget, scope, is_async=is_async)

    def count_nested(self, location: str, usage: Usage) -> None:
        """Note, here and above, that another record at this location accounts for `usage`."""
        with self._lock:
            for recorder in (self, *self._ancestors()):
                recorder._nested[location] = recorder._nested.get(location, NO_USAGE) + usage

    def _so_far(self, location: str) -> dict[str, Any]:
        """The runs in progress below this one account for their own usage, if they are lost too."""
        with self._lock:
            nested = self._nested.get(location, NO_USAGE)
            for below in self._unfinished:
                if location in below._monitors:
                    own = below._budget.spent - below._nested.get(location, NO_USAGE)
                    nested += own - below._earlier.get(location, NO_USAGE)
        return {
            "parent_id": self.parent.id if self.parent else None,
            "tags": self.tags,
            "usage": self._budget.spent,
            "nested_usage": nested,
            "elapsed": self._clock.elapsed(),
        }

    def _record_for(self, location: str, record: RunRecord) -> RunRecord:
        nested = self._nested.get(location, NO_USAGE)
        own = record.usage - nested
        if min(own.input_tokens, own.output_tokens) < 0 or own.known_cost < 0:
            nested = record.usage  # A record above counted an abandoned call at its worst.
        if self.parent:
            earlier = self._earlier.get(location, NO_USAGE)
            self.parent.count_nested(location, record.usage - nested - earlier)
        # Work that outlives this run, because it was abandoned or runs in the background, is in
        # this record as far as it has got. Its own record adds only what it uses from here on.
        for below in self._unfinished:
            earlier = below._earlier.get(location, NO_USAGE)
            below._nested[location] = below._budget.committed() - earlier
        return record if nested == NO_USAGE else replace(record, nested_usage=nested)

    def _ancestors(self) -> Iterator[Recorder]:
        recorder = self.parent
        while recorder:
            yield recorder
            recorder = recorder.parent


def _add_all(
    remaining: deque[tuple[Callable[[RunRecord], None], RunRecord]], scope: CancelScope
) -> None:
    """Empty `remaining`. Two threads may do so at once, and each record is still added once."""
    previous = current_cancel_scope.set(scope)
    try:
        while True:
            try:
                add, record = remaining.popleft()
            except IndexError:
                return
            add(record)
    finally:
        current_cancel_scope.reset(previous)


def report(record: RunRecord) -> None:
    """Write one log line, and set attributes on the current span if there is one."""
    if logger.isEnabledFor(logging.INFO):
        fields = {"run_id": record.id, "agent_name": record.name, **_outcome(record)}
        text = " ".join(f"{name}={dump(value)}" for name, value in fields.items())
        logger.info("A run ended: %s", text, extra=fields)
    # OpenTelemetry is optional, and there can be a span only if the user has imported it.
    if trace := sys.modules.get("opentelemetry.trace"):
        span = trace.get_current_span()
        if span.is_recording():
            known = {name: value for name, value in _outcome(record).items() if value is not None}
            span.set_attributes({f"react_agent.{name}": value for name, value in known.items()})


def add_to_traces(manager: Any, record: RunRecord) -> None:
    """Put the outcome in the metadata of the run's own entry in each tracer."""
    for handler in manager.handlers:
        if traced := getattr(handler, "run_map", {}).get(str(manager.run_id)):
            traced.extra["metadata"] = traced.extra.get("metadata", {}) | _outcome(record)


def _outcome(record: RunRecord) -> dict[str, Any]:
    usage = record.usage
    return {
        "stop_reason": str(record.reason),
        "answer_source": record.answer_source and str(record.answer_source),
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "cost": None if usage.cost is None else float(usage.cost),
        "estimated": usage.estimated,
    }
