"""The card of a run that can go on, with buttons that resume it."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import traitlets

from react_agent.errors import SetupError
from react_agent.redaction import describe_error, redact
from react_agent.runtime.threads import in_thread
from react_agent.views.notebook_widget import NotebookWidget, widget_script
from react_agent.workflow.card_html import card_html
from react_agent.workflow.results import WorkflowEvent, WorkflowResult


class WorkflowCard(NotebookWidget):
    """The kernel owns the state. The page shows `view`, and sends back a decision on it.

    `resume` and `status` are the workflow's methods. `decisions_at` gives a review node's choices.
    """

    _esm = widget_script(__package__, "card.js")

    view: Any = traitlets.Dict({"number": 0, "html": ""}).tag(sync=True)

    def __init__(
        self,
        result: WorkflowResult,
        resume: Callable[..., WorkflowResult],
        status: Callable[[str], WorkflowResult],
        decisions_at: Callable[[str], Sequence[str]],
    ) -> None:
        super().__init__()
        self._is_deciding = False
        self._resume, self._status, self._decisions_at = resume, status, decisions_at
        self._drawing = threading.RLock()
        self._draw(result)
        self.on_msg(lambda _widget, message, _buffers: self._receive(message))

    def show(self) -> None:
        self.display(*self._plain_copy())

    def _receive(self, message: dict[str, Any]) -> None:
        if message.get("refresh"):
            in_thread(self._refresh)
            return
        with self._drawing:
            shown = self._result
            if message["view"] != self.view["number"]:  # That view has been decided already.
                return
            self._is_deciding = True
            cleared: Any = dict.fromkeys(("reason", "message", "waiting_at", "failed_at"))
            self._draw(replace(shown, status="running", **cleared))
        # On a thread, so that the kernel can run other cells in the meantime.
        in_thread(partial(self._decide, shown, message["decision"], message["text"]))

    def _decide(self, shown: WorkflowResult, decision: str | None, text: str | None) -> None:
        where = {"node": shown.waiting_at or shown.failed_at, "review": shown.review}
        try:
            self._draw(self._resume(shown.id, decision, text, on_event=self._follow, **where))
        except Exception as error:
            problem = str(error) if isinstance(error, SetupError) else describe_error(error)
            if text:
                problem += f"\n\nYou wrote: {text}"
            self._draw(self._latest(shown), problem)
        self._is_deciding = False
        self.update_copy(*self._plain_copy())

    def _refresh(self) -> None:
        """Catch up with what another cell, card or process has done with the run."""
        try:
            shown = self._result
            latest = shown if self._is_deciding else self._latest(shown)
            with self._drawing:
                if self._result is shown and _position(latest) != _position(shown):
                    self._draw(latest)
                    self.update_copy(*self._plain_copy())
        finally:
            self.send({"refreshed": True})

    def _latest(self, shown: WorkflowResult) -> WorkflowResult:
        try:
            return self._status(shown.id)
        except SetupError:  # The checkpoints cannot be read.
            return shown

    def _follow(self, event: WorkflowEvent) -> None:
        if event.label is None:
            with self._drawing:
                nodes = self._result.nodes | {event.node: event.state}
                self._draw(replace(self._result, nodes=nodes))

    def _draw(self, result: WorkflowResult, problem: str = "") -> None:
        with self._drawing:
            self._result = result
            html = card_html(result, self._decisions(), problem, live=True)
            is_over = result.status == "finished" and not result.failed_at
            self.view = {"number": self.view["number"] + 1, "html": html, "is_over": is_over}

    def _decisions(self) -> Sequence[str]:
        return self._decisions_at(node) if (node := self._result.waiting_at) else ()

    def _plain_copy(self) -> tuple[str, str]:
        return card_html(self._result, self._decisions()), redact(repr(self._result))


def _position(result: WorkflowResult) -> tuple[Any, ...]:
    """What changes when a run moves on."""
    return result.status, result.reason, result.review, result.nodes, result.output
