"""Renders a conversation's turns as HTML, for the widget and for a saved notebook."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, Self

from react_agent.chat.advice import advice_on
from react_agent.chat.turns import Turn
from react_agent.parsing import thought_of
from react_agent.prompts.wording import Wording
from react_agent.records import Step, StepStatus
from react_agent.redaction import redact
from react_agent.serialising import jsonable
from react_agent.views.html import render
from react_agent.views.text import call_text

MOST_TURNS = 200
"""A page shows this many of the latest turns."""


@dataclass(frozen=True, slots=True)
class StepView:
    """A step as a page shows it, with secrets masked."""

    thought: str = ""
    call: str = ""
    is_edited: bool = False
    printed: str = ""
    result: str = ""
    status: str = ""
    is_asked: bool = False
    """Whether it is the call that the person is being asked about."""

    @classmethod
    def of(cls, step: Step, words: Wording, printed: str, *, with_thought: bool) -> Self:
        """The steps of one reply share its thought, which only the first of them should show."""
        result, status = step.observation or step.error or "", str(step.status)
        if step.status is StepStatus.UNFINISHED:
            started = step.note or step.observation
            result = "It was stopped while it ran, so it may have taken effect." if started else ""
            status = "unfinished" if started else "not run"
        # A resumed run moves the note on an unfinished call into its observation.
        note = step.note or (step.status is StepStatus.UNFINISHED and step.observation) or ""
        is_unusable = step.status is StepStatus.UNUSABLE and step.action is None
        return cls(
            redact(step.reply if is_unusable else thought_of(step.reply)) if with_thought else "",
            masked_call(step.action.tool, step.action.tool_input) if step.action else "",
            words.say("edited", input="").strip() in note,
            as_printed(printed),
            redact(result),
            "" if step.status is StepStatus.OK else status,
        )


def masked_call(tool: str, tool_input: Any) -> str:
    shown = jsonable(tool_input)
    return call_text(tool, shown[name] if (name := block_argument(shown)) else shown)


def block_argument(tool_input: Any) -> str | None:
    """The name of a call's only argument, if it has lines that JSON would run together."""
    if not isinstance(tool_input, dict) or len(tool_input) != 1:
        return None
    ((name, value),) = tool_input.items()
    return str(name) if isinstance(value, str) and "\n" in value else None


def as_printed(text: str) -> str:
    """What a terminal would be left showing, where a progress bar redraws its line."""
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return redact("\n".join(lines).rstrip())


def step_views(turn: Turn, words: Wording) -> list[StepView]:
    record, views, iteration = turn.record, [], None
    for step, printed in zip(record.steps, chain(turn.facts.printed, repeat("")), strict=False):
        is_the_answer = step.reply.strip() == (record.output or "").strip()
        with_thought = step.iteration != iteration and not is_the_answer
        views.append(StepView.of(step, words, printed, with_thought=with_thought))
        iteration = step.iteration
    return views


def _turn_html(turn: Turn, key: str, words: Wording) -> str:
    record = turn.whole_record()
    answer = record.output or ""
    is_our_note = answer.startswith(words.say("stopped", reason=record.reason))
    return render(
        "chat/turn.html",
        key=key,
        record=record,
        answer="" if is_our_note and not turn.is_answered else answer,
        draft=redact(turn.facts.draft),
        is_json=_is_json(answer),
        advice=advice_on(turn),
        failed=turn.facts.failure is not None,
        steps=step_views(turn, words),
    )


class RenderedTurns:
    """Renders each turn once, however often the conversation is shown."""

    def __init__(self) -> None:
        self._rendered: dict[str, tuple[Turn, str]] = {}

    def parts(self, chat_id: str, turns: Sequence[Turn], words: Wording) -> list[str]:
        """The HTML of each of the latest turns, after a note on any that are left out."""
        omitted, rendered = max(len(turns) - MOST_TURNS, 0), {}
        for position, turn in enumerate(turns[omitted:], omitted):
            key = fold_key(chat_id, position)
            known = self._rendered.get(key)
            if known is None or known[0] is not turn:
                known = turn, _turn_html(turn, key, words)
            rendered[key] = known
        self._rendered = rendered
        notes = [render("chat/omitted.html", omitted=omitted)] if omitted else []
        return notes + [html for _, html in rendered.values()]


def transcript_html(parts: list[str], hint: str = "") -> str:
    """The conversation as HTML that needs no script and no kernel."""
    return render("chat/transcript.html", turns=parts, hint=hint)


def fold_key(chat_id: str, position: int) -> str:
    """Names a turn's folds, so that the widget can keep them open."""
    return f"{chat_id}-{position}"


def _is_json(text: str) -> bool:
    """A typed answer is JSON, which Markdown would garble."""
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False
