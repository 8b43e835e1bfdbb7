"""Finds the part of a reply, as it streams, that is certainly the text of its answer.

The scanner is cautious. Where it cannot be sure it gives nothing more, and the caller sends the
rest of the answer once the whole reply has been parsed.
"""

import re

from react_agent.parsing.closing import closing_answer
from react_agent.parsing.labels import LABEL_NAMES

_THINKING = re.compile(r"\s*+<(think|thinking|reasoning)>")
_ANSWER_LABEL = re.compile(
    r"^[ *#_]*+(?:final answer|最终答案)[ *_]*+[:：](?:\*\*|__)?\s*+", re.I | re.M
)
# A label, a tag or a template's marker, or a line that may open a call written as data.
_NOT_PROSE = re.compile(
    rf"""(?:{LABEL_NAMES}) [ *_\d】]{{0,8}}+ [:：] | <[/|a-z｜] | \[[A-Z_/]{{4}}
       | ^[ \t]*+ (?: [{{\[`] | [a-z_][a-z\d_.-]*+[(\[] )""",
    re.I | re.M | re.X,
)
# The start of a text that may yet turn out to be a tag, a label's markup or a tool's name.
_UNCLEAR_START = re.compile(r"[\W_]*+[a-zA-Z\d_.-]*+")
# The end of the text so far, if more could turn it into one of those.
_UNDECIDED = re.compile(
    rf"[\W_]*+(?:(?:{LABEL_NAMES}|final)[\W_\d]{{0,8}}+)?(?:[a-z\d]{{1,12}}+|[^\W\da-z]{{1,4}})?\Z",
    re.I,
)
_BEFORE_LABEL = " \t\r\n*_#>-【"
_LOOK_BACK = 48


class AnswerScanner:
    """With `labelled`, the answer follows a `Final Answer:` label. Otherwise it is the reply."""

    def __init__(self, *, labelled: bool) -> None:
        self._labelled = labelled
        self._text = ""
        self._searched = 0
        self._position: int | None = None
        """How far the answer has been given out, once its start is known."""
        self._started = self._given_up = False

    def feed(self, token: str) -> str:
        """Take the next piece of the reply, and return the next piece of the answer, if any."""
        if self._given_up:
            return ""
        self._text += token
        start = self._position if self._started else self._answer_start()
        if start is None:
            return ""
        text = self._text
        end = found.start() if (found := _NOT_PROSE.search(text, start)) else len(text)
        self._given_up = found is not None
        if found is None:
            undecided = _UNDECIDED.search(text, max(start, end - _LOOK_BACK))
            end = undecided.start() if undecided else end
        piece = text[start:end].rstrip(_BEFORE_LABEL if found else None)
        if piece and not self._started:
            # The real parser has the last word on whether the answer begins here.
            self._started = closing_answer(text[: start + len(piece)]) == piece
            self._given_up = self._given_up or not self._started
        if not self._started:
            return ""
        self._position = start + len(piece)
        return piece

    def _answer_start(self) -> int | None:
        text, start = self._text, 0
        if thinking := _THINKING.match(text):
            closing = f"</{thinking[1]}>"
            start = text.find(closing, max(self._searched - len(closing), 0))
            if start < 0:
                self._searched = len(text)
                return None
            self._searched, start = start, start + len(closing)
        body = text[start:].lstrip()
        if self._labelled:
            label = _ANSWER_LABEL.search(text, max(start, self._position or 0))
            self._position = label.start() if label else max(text.rfind("\n"), 0)
            start = label.end() if label else len(text)
        else:
            start = len(text) - len(body)
        return None if _UNCLEAR_START.fullmatch(text, start) else start
