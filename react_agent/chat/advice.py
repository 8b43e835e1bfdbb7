"""Tells a person what a chat has spent, why a turn ended early, and whether it can go on."""

from react_agent.chat.turns import Turn
from react_agent.models import explain_model_error
from react_agent.records import StopReason, Usage, details_of
from react_agent.redaction import describe_error
from react_agent.termination.limits import Limits
from react_agent.views.stops import cap_text, explain_stop
from react_agent.views.text import counted, money

_SMALLEST_CALL = Usage(input_tokens=1, model_calls=1)
_STARTING_AFRESH = (
    StopReason.COST,
    StopReason.TOKENS,
    StopReason.MAX_CALLS,
    StopReason.MAX_ITERATIONS,
)
"""A run's own limits start again when it continues, which helps only if they allow a step."""


def spending(spent: Usage, limits: Limits) -> str:
    """What the conversation has used, beside each of its caps."""
    used = {
        "max_tokens": spent.total_tokens,
        "max_calls": spent.model_calls + spent.tool_calls,
    }
    cost = money(spent.known_cost, spent.estimated)
    if limits.max_cost is not None:
        parts = [f"Spent {cost} of {cap_text('max_cost', limits.max_cost)}"]
    else:
        parts = ["Cost unknown" if spent.cost is None else f"Spent {cost}"]
    if limits.max_tokens is None:
        parts.append(counted(spent.total_tokens, "token"))
    parts += [f"{used[n]:,} of {cap_text(n, cap)}" for n, cap in limits.caps.items() if n in used]
    return " · ".join(parts if limits.caps else [*parts, "no cap"])


def explain_failure(error: BaseException) -> str:
    """The record knows what raised. A tool's own call of a model can fail as the agent's does."""
    record = getattr(error, "record", None)
    if record and record.reason == StopReason.TOOL_ERROR:
        return f"A tool failed. {describe_error(error)}"
    if record and record.reason == StopReason.MODEL_ERROR:
        with_address = details_of(record).get("unreachable") and explain_model_error(error)
        return with_address or explain_stop(record) or describe_error(error)
    return describe_error(error)


def advice_on(turn: Turn) -> str | None:
    """Why the turn ended early and what to do about it, or `None` if it finished."""
    if turn.facts.failure:
        return turn.facts.failure
    if name := turn.facts.chat_cap:
        cap = cap_text(name, turn.record.details[name])
        return (
            f"Too little is left of this conversation's budget of {cap} for another call. "
            f"Raise chat.{name}, or start again with chat.reset()."
        )
    return explain_stop(turn.record)


def has_room(turn: Turn, limits: Limits, spent: Usage) -> bool:
    """Whether the conversation's caps, as they are now, would let this turn go on."""
    if limits.passed_by(spent + _SMALLEST_CALL):
        return False
    name = turn.facts.chat_cap
    return (
        not name or name not in limits.caps or float(limits.caps[name]) > turn.record.details[name]
    )


def continuing_may_help(turn: Turn) -> bool:
    """Whether a stopped turn that has room in its conversation could get any further."""
    record = turn.record
    details = details_of(record)
    if record.reason == StopReason.REFUSAL:
        return False
    if turn.facts.chat_cap:
        return True
    if "budget" in details:  # It is shared, so it helps only if its store could not be reached.
        return "error" in details
    if record.reason in _STARTING_AFRESH:
        return "error" not in details and turn.facts.took_step
    if record.reason == StopReason.MODEL_ERROR:
        return bool(details.get("transient") or details.get("unreachable"))
    return True
