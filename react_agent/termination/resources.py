"""Stops a run when the process uses too much memory or CPU time."""

import time
from dataclasses import dataclass

import psutil

from react_agent.records import Progress, Stop, StopReason
from react_agent.termination.conditions import Condition
from react_agent.termination.limits import check_limit


@dataclass(frozen=True)
class ResourceBasedTermination(Condition):
    """Limits the resident memory and total CPU time of the whole process, not just of one run."""

    max_memory_mb: float | None = None
    max_cpu_seconds: float | None = None

    def __post_init__(self) -> None:
        check_limit("max_memory_mb", self.max_memory_mb)
        check_limit("max_cpu_seconds", self.max_cpu_seconds)
        if self.max_memory_mb is None and self.max_cpu_seconds is None:
            raise ValueError("Give max_memory_mb or max_cpu_seconds.")

    def should_terminate(self, progress: Progress) -> Stop | None:
        if progress.answer is not None:
            return None
        for name, limit, used in (
            ("max_memory_mb", self.max_memory_mb, psutil.Process().memory_info().rss / 2**20),
            ("max_cpu_seconds", self.max_cpu_seconds, time.process_time()),
        ):
            if limit is not None and used > limit:
                return Stop(StopReason.RESOURCES, {name: limit, "used": round(used, 2)})
        return None
