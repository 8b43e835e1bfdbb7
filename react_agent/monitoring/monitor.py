"""Keeps every run's record, and summarises why runs stop."""

import threading
from collections import Counter, deque
from typing import Any

from react_agent.records import RunRecord


class TerminationMonitor:
    """Thread-safe. Keeps the latest `max_runs` records; the summary counts every run."""

    durable = False

    def __init__(self, *, max_runs: int = 1000) -> None:
        self._lock = threading.Lock()
        self._records: deque[RunRecord] = deque(maxlen=max_runs)
        self._reasons: Counter[str] = Counter()
        self._iterations = 0

    def add(self, record: RunRecord) -> None:
        """Keep one record."""
        with self._lock:
            self._records.append(record)
            self._reasons[str(record.reason)] += 1
            self._iterations += record.iterations

    def log_termination(self, reason: str, details: Any = None) -> None:
        """Record a run that was made elsewhere. `details["iterations"]` counts in the summary."""
        iterations = details.get("iterations", 0) if isinstance(details, dict) else 0
        self.add(RunRecord(reason=reason, details=details or {}, iterations=iterations))

    @property
    def termination_reasons(self) -> list[dict[str, Any]]:
        """The `reason`, `details` and `timestamp` of each run, oldest first."""
        with self._lock:
            return [
                {"reason": r.reason, "details": r.details, "timestamp": r.timestamp}
                for r in self._records
            ]

    def get_termination_summary(self) -> dict[str, Any]:
        """How many runs there were, why they stopped, and how long they were."""
        with self._lock:
            total = self._reasons.total()
            return {
                "total_runs": total,
                "by_reason": dict(self._reasons),
                "average_iterations": self._iterations / total if total else 0.0,
            }
