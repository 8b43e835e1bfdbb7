"""Hands each record to its monitors, so that a summary counts nested spending once."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.records import NO_USAGE, RunRecord, Usage
from react_agent.runtime.effects import Call, Flow, Perform


class Recorder:
    """Stores one record, and tracks how much of its usage is also in the records nested in it.

    A summary adds up each record's usage less its `nested_usage`. That part differs from one
    monitor to the next, because nested runs may report to monitors of their own. With
    `takes_nested`, this monitor also gets the record of every nested run.
    """

    def __init__(
        self,
        run_id: str,
        parent: Recorder | None,
        monitor: TerminationMonitor,
        *,
        takes_nested: bool = False,
    ) -> None:
        self.id = run_id
        self.parent = parent
        inherited = parent._inherited if parent else {}
        # By location, since two monitor objects may write to one database.
        self._monitors = {**inherited, monitor._location: monitor}
        self._inherited: dict[str, TerminationMonitor] = (
            self._monitors if takes_nested else inherited
        )
        self._lock: threading.RLock = parent._lock if parent else threading.RLock()
        self._nested: dict[str, Usage] = {}
        self._earlier: dict[str, Usage] = {}
        self._stored: set[str] = set()

    def resume(self, spent: Usage) -> None:
        """Allow for what this work spent before it was resumed, which no scope above it saw."""
        for location, monitor in self._monitors.items():
            children = monitor.runs(parent_id=self.id) if spent.model_calls else ()
            nested = self._nested[location] = sum((child.usage for child in children), NO_USAGE)
            self._earlier[location] = spent - nested

    def store(self, record: RunRecord, *, is_async: bool) -> Flow[None]:
        for location, monitor in self._monitors.items():
            add = partial(monitor.add, self._record_for(location, record))
            if is_async and monitor.durable:  # Storing must not block the event loop.
                yield Perform([Call("store", add)])
            else:
                add()

    def count_nested(self, location: str, usage: Usage) -> None:
        """Note, here and above, that another record at this location accounts for `usage`."""
        with self._lock:
            for recorder in self._lineage():
                recorder._nested[location] = recorder._nested.get(location, NO_USAGE) + usage

    def _record_for(self, location: str, record: RunRecord) -> RunRecord:
        with self._lock:
            nested = self._nested.get(location)
            if any(location in recorder._stored for recorder in self._lineage()):
                nested = record.usage  # It was abandoned, and charged to the run that left it.
            elif self.parent:
                own = record.usage - (nested or NO_USAGE) - self._earlier.get(location, NO_USAGE)
                self.parent.count_nested(location, own)
            self._stored.add(location)
        return replace(record, nested_usage=nested) if nested else record

    def _lineage(self) -> Iterator[Recorder]:
        recorder: Recorder | None = self
        while recorder:
            yield recorder
            recorder = recorder.parent
