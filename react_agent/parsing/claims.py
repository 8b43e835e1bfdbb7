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
_ADVICE = re.compile(r"\b(?:should|must|could|can|needs? to|ha(?:s|ve) to) be \w+")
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
_STEM = 4
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[^\W\d_]+")


def reports_action(answer: str) -> bool:
    """Whether the answer says that something was done, as in "It has been sent"."""
    return any(map(_says_done, _statements(answer)))


def reports_use_of(
    answer: str, unused: Collection[str], used: Collection[str], results: str
) -> bool:
    """Whether the answer seems to say that the work of an `unused` tool was done.

    A tool's name starts with its verb, so "refunded" reports `refund_order`. Any other report of an
    action must be borne out by the tools that were `used`, or by their `results`.
    """
    statements, results = list(_statements(answer)), results.lower()
    verbs = _verbs(unused) - _verbs(used)
    # A name may start with its subject instead, which a tool that was used can share.
    subjects = {word.lower().removesuffix("s") for tool in used for word in _WORD.findall(tool)}
    for verb in verbs:
        is_named = verb.removesuffix("s") not in subjects
        stem = re.escape(verb[:-1] if verb.endswith(("e", "y")) else verb)
        past = re.compile(rf"\b(?:{_IRREGULAR.get(verb) or stem + '[a-z]?ed'})\b")
        if not past.search(results) and any(
            past.search(one) or (is_named and verb in one and _says_done(one)) for one in statements
        ):
            return True
    return bool(verbs) and not all(_is_borne_out(one, used, results) for one in statements)


def _is_borne_out(clause: str, used: Collection[str], results: str) -> bool:
    """Whether what the clause says was done is in the results, or names a tool that can act."""
    done = _actions_in(clause)
    if all(verb and verb in results for verb in done):
        return True
    words = [word.lower() for tool in used if _verbs([tool]) for word in _WORD.findall(tool)]
    if not any(done):  # There is no English verb to compare.
        return bool(words)
    return any(word[:_STEM] in clause or _IRREGULAR.get(word) in done for word in words)


def _statements(answer: str) -> Iterator[str]:
    """The clauses that neither deny nor doubt, without advice such as "should be sent"."""
    clauses = _CLAUSE_END.split(_ADVICE.sub("", answer.lower()))
    return (one for one in clauses if not _DOUBT.search(one))


def _says_done(clause: str) -> bool:
    return bool(_actions_in(clause))


def _actions_in(clause: str) -> list[str]:
    """The verb of each report of an action, which is empty if the report has none in English."""
    return [verb for verb in _DONE.findall(clause) if not _HARMLESS.fullmatch(verb)]


def _verbs(tools: Collection[str]) -> set[str]:
    words = (found[0].lower() for tool in tools if (found := _WORD.search(tool)))
    return {word for word in words if not _HARMLESS.fullmatch(word)}
