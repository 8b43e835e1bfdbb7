"""The notebook widget. A turn runs on a thread, which leaves the kernel free for the buttons."""

from __future__ import annotations

import threading
import time
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from react_agent.execution.acting.approval import Approval, edited
from react_agent.execution.narration import narrate
from react_agent.execution.scope import current_scope
from react_agent.models import explain_model_error
from react_agent.records import Action
from react_agent.redaction import describe_error
from react_agent.runtime.cancellation import CancelToken
from react_agent.views.html import render
from react_agent.views.text import plain

if TYPE_CHECKING:
    from react_agent.chat.chat import Chat

_REDRAW_EVERY = 0.05


class ChatWidget:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._cancel: CancelToken | None = None
        self._question: str | None = None
        self._lines: list[tuple[str, str]] = []
        self._typed: list[str] = []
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
            threading.Thread(target=self._take_turn, args=[text], daemon=True).start()

    def _take_turn(self, text: str | None) -> None:
        options: Any = {
            "cancel": self._cancel,
            "approver": self._prompt.ask,
            "on_token": self._type,
        }
        try:
            for chunk in self._chat._stream(text, options):
                self._typed = []
                self._lines += narrate(chunk)
                if "output" not in chunk:
                    self._draw_turn()
            self._question = None
        except Exception as error:
            self._error = explain_model_error(error) or describe_error(error)
            self._input.value = self._input.value or text or ""
        finally:
            self._cancel, self._lines, self._typed = None, [], []
            self.redraw()

    def _type(self, token: str) -> None:
        self._typed.append(token)
        if time.monotonic() - self._drawn_at > _REDRAW_EVERY:
            self._draw_turn()

    def _draw_turn(self) -> None:
        self._drawn_at = time.monotonic()
        self._live.value = render(
            "turn.html",
            busy=self._cancel is not None,
            question=self._question,
            lines=self._lines,
            typed="".join(self._typed),
            error=self._error,
        )


class ApprovalPrompt:
    """Shows one call at a time, with its input open to editing."""

    def __init__(self) -> None:
        self._answers: SimpleQueue[bool] = SimpleQueue()
        self._one_at_a_time = threading.Lock()
        self._title = widgets.Label()
        self._input = widgets.Textarea(rows=2, layout={"width": "99%"})
        buttons = [
            _button("Allow", lambda: self._answers.put(True), "success"),
            _button("Refuse", lambda: self._answers.put(False), "warning"),
        ]
        parts = [self._title, self._input, widgets.HBox(buttons)]
        self.box = widgets.VBox(parts, layout={"display": "none", "margin": "0 0 0.8em"})

    def ask(self, action: Action) -> Approval:
        scope = current_scope.get()
        assert scope is not None and scope.cancel is not None
        with self._one_at_a_time:
            answers = self._answers = SimpleQueue()  # A second click is no answer to this call.
            unwatch = scope.cancel.watch(lambda: answers.put(False))
            self._title.value = f"The agent wants to call {action.tool} with this input:"
            self._input.value = shown = plain(action.tool_input)
            self.box.layout.display = None
            allowed = not scope.cancelled and answers.get()
            self.box.layout.display = "none"
            unwatch()
            if not allowed or self._input.value == shown:
                return Approval(allowed)
            return edited(action, self._input.value)


def _button(label: str, press: Any, style: str = "") -> Any:
    button = widgets.Button(description=label, button_style=style, layout={"width": "auto"})
    button.on_click(lambda _: press())
    return button
