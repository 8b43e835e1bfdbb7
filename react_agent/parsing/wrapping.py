"""Finds the body of a reply, without a leading `<think>` block or an enclosing code fence."""

import re
from itertools import islice, pairwise

from react_agent.parsing.labels import STEP_KINDS, Kind, find_labels, label_at

_BLANK = re.compile(r"[\s\ufeff\u200b]*+")
_THINK_BLOCKS = re.compile(
    r"(?:(?:thought:\s*+)?<(?:think|thinking)>.*?(?:</think(?:ing)?>|\Z)\s*+)++", re.I | re.S
)
_THINK_TAG = re.compile(r"<(/?)think(?:ing)?>", re.I)
_FENCE_LINE = re.compile(r"^[ \t]*+(?P<fence>`{3,}+|~{3,}+)[ \t]*+(?P<info>[\w+-]*+)[ \t]*+$", re.M)
_MAX_FENCES = 200


def with_plain_newlines(text: str) -> str:
    """Convert all line endings to `\\n`, which the rest of this package assumes."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def unwrap(reply: str) -> str:
    """The reply without its reasoning block, outer fence and surrounding blanks."""
    text = with_plain_newlines(reply)
    start, end = body_span(text)
    return text[start:end].strip()


def body_span(text: str) -> tuple[int, int]:
    """Where the body starts and ends in `text`, whose line endings are already converted."""
    start = _skip_blank(text, _end_of_reasoning(text))
    inside = _inside_outer_fence(text[start:])
    return (start + inside[0], start + inside[1]) if inside else (start, len(text))


def without_reasoning(reply: str) -> str:
    """The reply without its leading `<think>` block, and otherwise unchanged."""
    end = _end_of_reasoning(reply)
    return reply[end:].lstrip() if end else reply


def has_reasoning(reply: str) -> bool:
    """Whether the reply begins with a `<think>` block."""
    return _end_of_reasoning(with_plain_newlines(reply)) > 0


def _skip_blank(text: str, position: int) -> int:
    blank = _BLANK.match(text, position)
    return blank.end() if blank else position


def _end_of_reasoning(text: str) -> int:
    tag = _THINK_TAG.search(text)
    if not tag:
        return 0
    if blocks := _THINK_BLOCKS.match(text, _skip_blank(text, 0)):
        return blocks.end()
    # Some chat templates write the opening tag themselves, so only the closing one arrives.
    return tag.end() if tag[1] and _closes_reasoning(text, tag) else 0


def _closes_reasoning(text: str, tag: re.Match[str]) -> bool:
    """Whether a `</think>` with no opening tag ends the reasoning, or is only being mentioned."""
    before = text[: tag.start()]
    if before.count("```") % 2:
        return False
    if before.endswith("\n") or not before.strip():
        return True
    following = label_at(text, _skip_blank(text, tag.end()))
    if following and following.kind in STEP_KINDS:
        return True
    return text.startswith("\n", tag.end()) and not find_labels(before)


def _inside_outer_fence(text: str) -> tuple[int, int] | None:
    """The span inside a leading code fence, if the step is inside the fence and not after it."""
    opening = _FENCE_LINE.match(text)
    if not opening:
        return None
    start, end = opening.end(), _closing_fence(text, opening)
    if not any(label.kind in (Kind.ACTION, Kind.ANSWER) for label in find_labels(text[start:end])):
        return None
    after = find_labels(text[end:].partition("\n")[2])
    return None if after and after[0].kind in STEP_KINDS else (start, end)


def _closing_fence(text: str, opening: re.Match[str]) -> int:
    """Where the outer fence closes, or the end of the text if the model left it open.

    Models nest fences of the same length, so inner ones are recognised by their context.
    """
    fences = list(islice(_FENCE_LINE.finditer(text, opening.end()), _MAX_FENCES))
    nested = False
    for fence, next_fence in pairwise([*fences, None]):
        if fence is None or not fence["fence"].startswith(opening["fence"]):
            continue
        next_line = fence.end() + 1
        starts_code = not (text.startswith(("\n", "```"), next_line) or label_at(text, next_line))
        follows_label = text.endswith((":\n", "：\n", ":**\n"), 0, fence.start())
        if nested:
            nested = False
        elif fence["info"] or (next_fence and (follows_label or starts_code)):
            nested = True
        else:
            return fence.start()
    return len(text)
