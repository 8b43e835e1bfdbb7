"""Hands each record to its monitors, once, so that nested spending is not counted twice."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from react_agent.execution.scope import Scope
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.records import NO_USAGE, RunRecord, Usage
from react_agent.runtime.effects import Call, Flow, Perform


class Recorder:
    """The place of one run among those around it.

    `shared` is a loop's monitor, which also takes every run inside the loop.
    """

    def __init__(
        self,
        run_id: str,
        parent: Recorder | None,
        monitor: TerminationMonitor,
        *,
        shared: bool = False,
    ) -> None:
        self.id = run_id
        self.parent = parent
        inherited = parent._shared if parent else []
        self._monitors = list(dict.fromkeys([monitor, *inherited]))
        self._shared: list[TerminationMonitor] = self._monitors if shared else inherited
        self._lock: threading.Lock = parent._lock if parent else threading.Lock()
        self.nested: dict[TerminationMonitor, Usage] = {}
        self._filed: set[TerminationMonitor] = set()

    def file(self, record: RunRecord, *, is_async: bool) -> Flow[None]:
        for monitor in self._monitors:
            add = partial(monitor.add, self._share(record, monitor))
            if is_async and monitor.durable:  # Storing must not block the event loop.
                yield Perform([Call("store", add)], Scope())
            else:
                add()

    def _share(self, record: RunRecord, monitor: TerminationMonitor) -> RunRecord:
        """The record for this monitor, whose own usage now counts as nested for all above."""
        with self._lock:
            self._filed.add(monitor)
            nested = self.nested.get(monitor)
            if any(monitor in above._filed for above in self._ancestors()):
                nested = record.usage  # It was abandoned, and charged to the run that left it.
            for above in self._ancestors():
                own = record.usage - (nested or NO_USAGE)
                above.nested[monitor] = above.nested.get(monitor, NO_USAGE) + own
        return replace(record, nested_usage=nested) if nested else record

    def _ancestors(self) -> Iterator[Recorder]:
        above = self.parent
        while above:
            yield above
            above = above.parent
