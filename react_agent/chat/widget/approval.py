"""Asks the person about one tool call at a time."""

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any
from uuid import uuid4

from react_agent.chat.transcript import block_argument
from react_agent.execution.acting.approval import ApprovalRequest
from react_agent.records import Approval
from react_agent.runtime.cancellation import current_cancel_scope
from react_agent.schemas import InvalidValue
from react_agent.serialising import dump
from react_agent.views.text import plain

_LONGEST_LINE = 80


@dataclass(frozen=True, slots=True)
class _Question:
    request: ApprovalRequest
    place: tuple[int, int]
    id: str = field(default_factory=lambda: uuid4().hex)
    answers: SimpleQueue[Approval] = field(default_factory=SimpleQueue)


class ApprovalPrompt:
    """A decision names the question that the page showed, so it can never answer another."""

    def __init__(self, on_change: Callable[[], object]) -> None:
        self._on_change = on_change
        self._question: _Question | None = None
        self._one_at_a_time = threading.Lock()

    def ask(self, request: ApprovalRequest, place: tuple[int, int]) -> Approval:
        """Wait for a decision, or until the run is stopped. `place` is (1, 2) for "1 of 2"."""
        scope, question = current_cancel_scope.get(), _Question(request, place)
        assert scope is not None
        with self._one_at_a_time:
            unwatch = scope.watch(lambda: question.answers.put(Approval(False)))
            self._question = question
            try:
                self._on_change()
                return Approval(False) if scope.cancelled else question.answers.get()
            finally:
                self._question = None
                unwatch()
                self._on_change()

    def decide(self, question_id: str, allowed: bool, edit: str | None, reason: str) -> None:
        """Raises `InvalidValue` if the tool cannot take the edit. The question then stays open."""
        question = self._question
        if question is None or question.id != question_id:
            return
        if not allowed:
            question.answers.put(Approval(False, reason=reason.strip()))
        else:
            question.answers.put(Approval(True, _checked(question.request, edit)))

    def shown(self) -> dict[str, Any] | None:
        """What the page needs to show the open question."""
        if (question := self._question) is None:
            return None
        request, (number, count) = question.request, question.place
        place = f" ({number} of {count})" if count > 1 else ""
        title = f"Allow this call to {plain(request.tool)}?{place}"
        name = block_argument(request.tool_input)
        hint = plain("\n".join(filter(None, [request.reason, name and f"{name}:"])))
        given = request.tool_input[name] if name else request.tool_input
        return {"id": question.id, "title": title, "hint": hint, "input": _editable(given)}


def _editable(tool_input: Any) -> str:
    """It is not masked, since a mask would become part of an edited input."""
    if isinstance(tool_input, str):
        return plain(tool_input)
    line = dump(tool_input, str)
    return line if len(line) <= _LONGEST_LINE else dump(tool_input, str, indent=2)


def _checked(request: ApprovalRequest, edit: str | None) -> str | dict[str, Any] | None:
    """What was shown as JSON must come back as JSON, so that a typo is never run as text."""
    if edit is None:
        return None
    if isinstance(request.tool_input, str):
        return request.check_edit(edit)
    if name := block_argument(request.tool_input):
        return request.check_edit({name: edit})
    try:
        arguments = json.loads(edit)
    except (ValueError, RecursionError) as error:
        raise InvalidValue(f"This is not valid JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise InvalidValue("The arguments must be a JSON object, in braces.")
    return request.check_edit(arguments)
