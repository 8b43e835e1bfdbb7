"""The wording that every view shares."""

import json
import re
from decimal import Decimal
from typing import Any

from react_agent.records import AnswerSource, RunRecord

# Control characters, lone surrogates, and the marks that reverse the direction of text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")

_SOURCES = {
    AnswerSource.GENERATED: "answer made from the steps so far",
    AnswerSource.FORCED: "no answer",
    None: "no answer",
}


def plain(value: Any) -> str:
    """Text in which escape codes show as what they are, rather than take effect."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def as_json(value: Any) -> str:
    """One line of JSON that is safe to print, and still readable in any language."""
    line = json.dumps(value, ensure_ascii=False, default=_jsonable)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", line)


def money(cost: Decimal | float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:,.2f}" if cost == 0 or cost >= 1 else f"${cost:.{4 if cost >= 1e-4 else 6}f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def facts(record: RunRecord) -> list[str]:
    """What is shown beside the reason: how the answer was made, and what the run took."""
    usage, about = record.usage, "~" if record.usage.estimated else ""
    source = None if record.finished else _SOURCES.get(record.answer_source)
    return [
        *([source] if source else []),
        counted(record.iterations, "iteration" if record.kind == "agent" else "round"),
        f"{record.elapsed:.1f} s",
        about + counted(usage.total_tokens, "token"),
        (about if usage.cost else "") + money(usage.cost),
    ]


def _jsonable(value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else str(value)
