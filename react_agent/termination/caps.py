"""Conditions that put a hard limit on money, tokens, calls, iterations or time."""

from decimal import Decimal

from react_agent.records import Progress, Stop, StopReason
from react_agent.termination.conditions import Condition
from react_agent.termination.enforcement import WarnsIfUnenforced
from react_agent.termination.limits import NO_LIMITS, Limits


class Cap(Condition):
    """A condition that holds hard limits.

    A live run enforces `limits` before each call. `should_terminate` reports a limit that has
    already been passed, which is what replaying a record and combining with `&` need.
    """

    reads_text = False

    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    @property
    def limits(self) -> Limits:
        return self._limits

    def should_terminate(self, progress: Progress) -> Stop | None:
        return self._limits.passed_by(progress.usage)

    def __repr__(self) -> str:
        caps = ", ".join(f"{name}={cap}" for name, cap in self._limits.caps.items())
        return f"{self.name}({caps})"


def limits_of_call(max_iterations: int | None, max_execution_time: float | None) -> list[Cap]:
    """These two keywords as conditions, which can only lower the limits that they are joined to."""
    limits = Limits(max_iterations, max_execution_time)
    return [] if limits == NO_LIMITS else [Cap(limits)]


class CostBasedTermination(Cap):
    """Refuses any call that could take the bill past `max_cost` dollars."""

    def __init__(self, max_cost: float | Decimal) -> None:
        super().__init__(Limits(max_cost=max_cost))
        self.max_cost = self.limits.max_cost


class TokenBasedTermination(Cap):
    """Refuses any call that could take input and output tokens together past `max_tokens`."""

    def __init__(self, max_tokens: int) -> None:
        super().__init__(Limits(max_tokens=max_tokens))


class CallBasedTermination(Cap):
    """Caps model and tool calls together (`max_calls`), or either kind alone."""

    def __init__(
        self,
        max_calls: int | None = None,
        *,
        max_model_calls: int | None = None,
        max_tool_calls: int | None = None,
    ) -> None:
        super().__init__(
            Limits(
                max_calls=max_calls, max_model_calls=max_model_calls, max_tool_calls=max_tool_calls
            )
        )
        if not self.limits.caps:
            raise ValueError("Give max_calls, max_model_calls or max_tool_calls.")


class MaxIterationsCallback(Cap, WarnsIfUnenforced):
    """Logs a warning at 80% of the iteration limit. `max_iterations` can lower that limit."""

    def __init__(self, max_iterations: int | None = None) -> None:
        super().__init__(Limits(max_iterations=max_iterations))

    def should_terminate(self, progress: Progress) -> Stop | None:
        acted = bool(progress.steps) and progress.steps[-1].iteration == progress.iteration
        done = progress.iteration if acted else progress.iteration - 1
        return self.limits.out_of_iterations(done)


class TimeoutCallback(Cap, WarnsIfUnenforced):
    """Logs a warning at 80% of the time limit. `max_execution_time` can lower that limit."""

    def __init__(self, max_execution_time: float | None = None) -> None:
        super().__init__(Limits(max_execution_time=max_execution_time))

    def should_terminate(self, progress: Progress) -> Stop | None:
        limit = self.limits.max_execution_time
        if limit is None or progress.elapsed <= limit:
            return None
        return Stop(StopReason.TIMEOUT, {"max_execution_time": limit})
