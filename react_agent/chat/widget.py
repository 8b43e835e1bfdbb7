"""The notebook widget. A turn runs on a thread, which leaves the kernel free for the buttons."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from queue import SimpleQueue
from typing import Any, Protocol

import ipywidgets as widgets

from react_agent.execution.acting.approval import edited
from react_agent.execution.events import EndEvent, Event
from react_agent.execution.narration import narrate
from react_agent.models import explain_model_error
from react_agent.records import Action, Approval, RunRecord
from react_agent.redaction import describe_error
from react_agent.runtime.cancellation import CancelToken, current_cancel_scope
from react_agent.views.html import render
from react_agent.views.text import plain

_REDRAW_INTERVAL = 0.05


class Conversation(Protocol):
    """What the widget needs from a `Chat`."""

    @property
    def turns(self) -> tuple[RunRecord, ...]: ...

    @property
    def can_resume(self) -> bool: ...

    def _events(self, text: str | None, options: Any) -> Iterator[Event]: ...


class ChatWidget:
    """Shows the transcript, the turn in progress and the controls. `box` is what to display."""

    def __init__(self, chat: Conversation) -> None:
        self._chat = chat
        self._cancel: CancelToken | None = None
        self._question: str | None = None
        self._lines: list[tuple[str, str]] = []
        self._tokens: list[str] = []
        self._error: str | None = None
        self._drawn_at = 0.0

        self._transcript, self._live = widgets.HTML(), widgets.HTML()
        self._prompt = ApprovalPrompt()
        self._input = widgets.Text(placeholder="Ask something", layout={"flex": "1"})
        self._input.on_msg(self._on_key)
        self._send_button = _button("Send", self._send, "primary")
        self._stop_button = _button("Stop", self._stop, "danger")
        self._resume_button = _button("Continue", lambda: self._start(None))
        controls = [self._input, self._send_button, self._stop_button, self._resume_button]
        parts = [self._transcript, self._live, self._prompt.box, widgets.HBox(controls)]
        self.box = widgets.VBox(parts, layout={"max_width": "60rem"})
        self.redraw()

    def redraw(self) -> None:
        busy = self._cancel is not None
        turns = self._chat.turns
        self._transcript.value = render("transcript.html", turns=turns) if turns else ""
        self._send_button.disabled, self._stop_button.disabled = busy, not busy
        self._resume_button.layout.display = None if self._chat.can_resume and not busy else "none"
        self._draw_turn()

    def _on_key(self, widget: Any, message: dict[str, Any], buffers: Any) -> None:
        if message.get("event") == "submit":
            self._send()

    def _send(self) -> None:
        text = self._input.value.strip()
        if text and self._cancel is None:
            self._input.value = ""
            self._start(text)

    def _stop(self) -> None:
        if cancel := self._cancel:
            cancel.cancel()

    def _start(self, text: str | None) -> None:
        if self._cancel is None:
            self._cancel, self._question, self._error = CancelToken(), text, None
            self.redraw()
            threading.Thread(target=self._run_turn, args=[text], daemon=True).start()

    def _run_turn(self, text: str | None) -> None:
        options: Any = {
            "cancel": self._cancel,
            "approver": self._prompt.ask,
            "on_token": self._on_token,
        }
        try:
            for event in self._chat._events(text, options):
                self._tokens = []
                self._lines += narrate(event)
                if not isinstance(event, EndEvent):
                    self._draw_turn()
            self._question = None
        except Exception as error:
            self._error = explain_model_error(error) or describe_error(error)
            self._input.value = self._input.value or text or ""
        finally:
            self._cancel, self._lines, self._tokens = None, [], []
            self.redraw()

    def _on_token(self, token: str) -> None:
        self._tokens.append(token)
        if time.monotonic() - self._drawn_at > _REDRAW_INTERVAL:
            self._draw_turn()

    def _draw_turn(self) -> None:
        self._drawn_at = time.monotonic()
        self._live.value = render(
            "turn.html",
            busy=self._cancel is not None,
            question=self._question,
            lines=self._lines,
            typed="".join(self._tokens),
            error=self._error,
        )


class ApprovalPrompt:
    """Asks the user to allow or refuse one tool call at a time. They can edit its input first."""

    def __init__(self) -> None:
        self._answers: SimpleQueue[bool] = SimpleQueue()
        self._lock = threading.Lock()
        self._title = widgets.Label()
        self._input = widgets.Textarea(rows=2, layout={"width": "99%"})
        buttons = [
            _button("Allow", lambda: self._answers.put(True), "success"),
            _button("Refuse", lambda: self._answers.put(False), "warning"),
        ]
        parts = [self._title, self._input, widgets.HBox(buttons)]
        self.box = widgets.VBox(parts, layout={"display": "none", "margin": "0 0 0.8em"})

    def ask(self, action: Action) -> Approval:
        scope = current_cancel_scope.get()
        assert scope is not None
        with self._lock:
            # A new queue, so that a double click on the previous call does not answer this one.
            answers = self._answers = SimpleQueue()
            unwatch = scope.watch(lambda: answers.put(False))
            self._title.value = f"The agent wants to call {action.tool} with this input:"
            self._input.value = shown = plain(action.tool_input)
            self.box.layout.display = None
            allowed = not scope.cancelled and answers.get()
            self.box.layout.display = "none"
            unwatch()
            if not allowed or self._input.value == shown:
                return Approval(allowed)
            return edited(action, self._input.value)


def _button(label: str, on_click: Any, style: str = "") -> Any:
    button = widgets.Button(description=label, button_style=style, layout={"width": "auto"})
    button.on_click(lambda _: on_click())
    return button
