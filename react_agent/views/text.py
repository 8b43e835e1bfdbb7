"""Text formatting that the terminal and HTML views share."""

import math
from decimal import Decimal
from typing import Any

from react_agent.records import AnswerSource, DecisionNote, RunRecord
from react_agent.serialising import UNPRINTABLE, dump

_LOOPS = ("review_loop", "workflow")
_SOURCES = {
    AnswerSource.GENERATED: "answer made from the steps so far",
    AnswerSource.FORCED: "no answer",
    None: "no answer",
}


def plain(value: Any) -> str:
    """Convert a value to text, escaping control characters so that a terminal ignores them."""
    text = value if isinstance(value, str) else dump(value)
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def pending_call_text(tool: str, tool_input: Any) -> str:
    """A call that a person decides on, and must therefore see without masks."""
    is_text = not tool_input or isinstance(tool_input, str)
    return call_text(tool, tool_input if is_text else dump(tool_input, str))


def call_text(tool: str, tool_input: Any) -> str:
    return f"{plain(tool)}({plain(tool_input or '')})"


def decision_text(note: DecisionNote) -> str:
    said = f"{note.subject or 'The call'} was {note.outcome} by {note.by}"
    return plain(f"{said}: {note.text}" if note.text else f"{said}.")


def money(cost: Decimal | float | None, estimated: bool = False) -> str:
    """Format dollars. A `~` marks an amount of which the provider did not report all."""
    if cost is None:
        return "cost unknown"
    # Under a dollar, four decimal places, or as many more as two significant digits need.
    places = max(4, 1 - math.floor(math.log10(cost))) if 0 < cost < 1 else 2
    return f"{'~' if estimated and cost else ''}${cost:,.{places}f}"


def summary_cost(summary: dict[str, Any], key: str = "total_cost") -> str:
    """Format a summary's total or mean cost, which is a lower bound if some runs were unpriced."""
    cost, estimated = summary[key], bool(summary["estimated_runs"])
    if not summary["unpriced_runs"]:
        return money(cost, estimated)
    return f"at least {money(cost, estimated)}" if cost else money(None)


def measured(measure: str, value: float | None, estimated: bool = False) -> str:
    """Format a value of `iterations`, `elapsed` or `cost` with its unit."""
    if value is None:
        return "-"
    if measure == "cost":
        return money(value, estimated)
    return f"{value:g}{' s' * (measure == 'elapsed')}"


def percent(share: float) -> str:
    """Format a share, without rounding a few runs away to none or to all."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def facts(record: RunRecord) -> list[str]:
    """List the facts shown beside a stop reason: the answer's source, time, tokens and cost."""
    usage, about = record.usage, "~" if record.usage.estimated else ""
    source = None if record.finished else _SOURCES.get(record.answer_source)
    return [
        *([source] if source else []),
        counted(record.iterations, "round" if record.kind in _LOOPS else "iteration"),
        f"{record.elapsed:.1f} s",
        about + counted(usage.total_tokens, "token"),
        money(usage.cost, usage.estimated),
    ]
