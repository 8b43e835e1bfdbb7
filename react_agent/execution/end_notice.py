"""Tells the model what is left when a limit is near, so that it can finish by itself."""

from react_agent.execution.scope import Scope
from react_agent.prompts.wording import Wording
from react_agent.records import NO_USAGE

_LAST_STEPS = 2.5
"""A limit is near when it leaves room for this many steps, and half of it or more is used."""
_LAST_SHARE = 0.2
"""Steps vary, so there is also one early notice, when this share of a limit is left."""


class EndNotice:
    """Watches one run's limits."""

    def __init__(self, scope: Scope, words: Wording) -> None:
        self._scope, self._words = scope, words
        self._used_before = self._used(0)
        self._was_given = False
        scope.meter.needed.gets_notices = True

    def after(self, iterations: int) -> list[str]:
        """The note, if any, to follow the observations of this many iterations."""
        remaining, most = self._scope.remaining(), self._scope.budget.limits.max_iterations
        if most is not None and iterations >= most:  # Only the closing call is left.
            return []
        left = {
            "steps": None if most is None else most - iterations,
            "seconds": remaining.seconds,
            "cost": remaining.cost,
            "tokens": remaining.tokens,
            "calls": remaining.calls,
        }
        used, before = self._used(iterations), self._used_before | {"steps": iterations - 1}
        closing = self._scope.budget.closing
        kept = closing.usage if closing else NO_USAGE
        unspent = {"cost": float(kept.known_cost), "tokens": kept.total_tokens}
        near = []
        for name, amount in left.items():
            if amount is not None:
                room, latest = float(amount), used[name] - before[name]
                is_early = not self._was_given and room <= _LAST_SHARE * (used[name] + room)
                is_half_used = room + unspent.get(name, 0) <= used[name]
                if is_half_used and (is_early or room <= _LAST_STEPS * latest):
                    near.append(self._words.say(f"{name}_left", amount=amount))
        self._used_before = used
        self._was_given |= bool(near)
        return [self._words.say("near_limit", left=", ".join(near))] if near else []

    def _used(self, iterations: int) -> dict[str, float]:
        spent = self._scope.budget.spent
        return {
            "steps": iterations,
            "seconds": self._scope.clock.elapsed(),
            "cost": float(spent.known_cost),
            "tokens": spent.total_tokens,
            "calls": spent.model_calls + spent.tool_calls,
        }
