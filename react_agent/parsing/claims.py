"""Finds where an answer, in English or Chinese, reports that an action was carried out.

This goes by the wording, so it can err either way. It only ever decides to withhold an answer.
"""

import re
from collections.abc import Collection, Iterator

_CLAUSE_END = re.compile(r"[.!?;:,]\s|[\n。！？；，]|\b(?:but|however|although)\b|但是?|不过")
_DOUBT = re.compile(
    r"\b(?:not|no|never|nothing|none|neither|cannot|unable|unknown|whether|if|once|may|might)\b"
    r"|n['’]t\b|[未没不]|无法|是否|可能|失败"
)
_IRREGULAR = {
    "send": "sent",
    "pay": "paid",
    "buy": "bought",
    "sell": "sold",
    "write": "written",
    "make": "made",
    "do": "done",
    "set": "set",
}
_DONE = re.compile(
    r"(?:\b(?:has|have) (?:\w+ )?been|\bi(?: have|['’]ve)?|\b(?:is|are) now) (?:\w+ly |now |just )?"
    rf"(\w+[^e\W]ed|{'|'.join(_IRREGULAR.values())})\b"
    r"|\bsuccessful|成功|已经?(?!经|知|被?(?:查|找|停|中|尝试|拒))"
)
# Looking something up changes nothing, and nor does trying or being stopped.
_HARMLESS = re.compile(
    r"(?:get|list|find|search|look|check|read|show|fetch|retriev|quer|calculat|identifi"
    r"|tri|attempt|encounter|need|want|ask|stopp|interrupt|refus|deni|fail)(?:e|ed|y|ied)?"
)
_FIRST_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[^\W\d_]+")


def reports_action(answer: str) -> bool:
    """Whether the answer says that something was done, as in "It has been sent"."""
    return any(map(_says_done, _statements(answer)))


def reports_use_of(
    answer: str, unused: Collection[str], used: Collection[str], results: str
) -> bool:
    """Whether the answer says that the work of an `unused` tool was done.

    A tool's name starts with its verb, so "refunded" reports `refund_order`. It does not if that
    word is in the `results` of the tools that were `used`.
    """
    statements, results = list(_statements(answer)), results.lower()
    for verb in _verbs(unused) - _verbs(used):
        stem = re.escape(verb[:-1] if verb.endswith(("e", "y")) else verb)
        past = re.compile(rf"\b(?:{_IRREGULAR.get(verb) or stem + '[a-z]?ed'})\b")
        if not past.search(results) and any(
            past.search(one) or (verb in one and _says_done(one)) for one in statements
        ):
            return True
    return False


def _statements(answer: str) -> Iterator[str]:
    """The clauses that neither deny nor doubt."""
    return (one for one in _CLAUSE_END.split(answer.lower()) if not _DOUBT.search(one))


def _says_done(clause: str) -> bool:
    return any(not _HARMLESS.fullmatch(found[1] or "") for found in _DONE.finditer(clause))


def _verbs(tools: Collection[str]) -> set[str]:
    words = (found[0].lower() for tool in tools if (found := _FIRST_WORD.search(tool)))
    return {word for word in words if not _HARMLESS.fullmatch(word)}
