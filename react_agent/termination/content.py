"""Stops a run when a reply contains a keyword."""

import re
from collections.abc import Iterable

from react_agent.records import Progress, Stop, StopReason
from react_agent.termination.conditions import Condition

GIVE_UP_PHRASES = (
    "I don't know",
    "I do not know",
    "I cannot answer",
    "I can't answer",
    "unable to answer",
    "I cannot determine",
    "I can't determine",
    "I give up",
    "not enough information",
    "insufficient information",
    "don't have enough information",
    "do not have enough information",
    "我不知道",
    "无法回答",
    "信息不足",
    "无法确定",
    "没有足够的信息",
)

Keyword = str | re.Pattern[str]


class ContentBasedTermination(Condition):
    """Stops when a reply contains one of `keywords`: case-insensitive text, or compiled patterns.

    An answer that has one of your keywords is withheld, and replaced by a forced one. Observations
    are never searched.

    The default keywords are English and Chinese phrases for giving up. They are ignored in a reply
    that calls a tool, and in the thought before a final answer. A reply that gives up is replaced
    only by a `fallback`.
    """

    def __init__(self, keywords: Keyword | Iterable[Keyword] | None = None) -> None:
        self.uses_defaults = keywords is None
        if isinstance(keywords, str | re.Pattern):
            keywords = [keywords]
        self.keywords = tuple(GIVE_UP_PHRASES if keywords is None else keywords)
        self._patterns = [_pattern(keyword) for keyword in self.keywords]

    def should_terminate(self, progress: Progress) -> Stop | None:
        text = progress.reply
        if self.uses_defaults:
            if progress.actions:
                return None
            text = progress.answer or text
        for keyword, pattern in zip(self.keywords, self._patterns, strict=True):
            if pattern.search(text):
                return Stop(StopReason.CONTENT, {"keyword": getattr(keyword, "pattern", keyword)})
        return None


def _pattern(keyword: Keyword) -> re.Pattern[str]:
    if isinstance(keyword, re.Pattern):
        return keyword
    if not isinstance(keyword, str) or not keyword.strip():
        raise ValueError(f"A keyword must be some text or a compiled pattern, not {keyword!r}")
    return re.compile(re.sub("['’]", "['’]", re.escape(keyword)), re.IGNORECASE)
