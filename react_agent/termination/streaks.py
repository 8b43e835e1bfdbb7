"""Stops a run after several failed iterations in a row."""

from dataclasses import dataclass

from react_agent.records import Progress, StepStatus, Stop, StopReason
from react_agent.termination.conditions import Condition


@dataclass(frozen=True)
class ErrorStreak(Condition):
    """Stops after `length` iterations in a row in which every step had this `status`."""

    status: StepStatus
    length: int
    reason: StopReason

    def should_terminate(self, progress: Progress) -> Stop | None:
        steps = progress.steps
        if not steps or steps[-1].status is not self.status:
            return None
        if steps[-1].iteration != progress.iteration:
            return None
        last_good = next((s.iteration for s in reversed(steps) if s.status is not self.status), 0)
        streak = progress.iteration - last_good
        if streak < self.length:
            return None
        return Stop(self.reason, {"in_a_row": streak, "error": steps[-1].error})
