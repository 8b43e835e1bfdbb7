"""Runs a chat's turns from the page. Each runs on a thread, which leaves the kernel free."""

from __future__ import annotations

import threading
import time
from functools import partial
from typing import Any, Protocol

from react_agent.chat.advice import explain_failure, spending
from react_agent.chat.conversation import Conversation, OpenTurn
from react_agent.chat.transcript import RenderedTurns, fold_key, transcript_html
from react_agent.chat.widget.approval import ApprovalPrompt
from react_agent.chat.widget.live_turn import LiveTurn
from react_agent.chat.widget.page import ChatPage
from react_agent.chat.widget.printing import routing_prints
from react_agent.execution.acting.approval import ApprovalRequest
from react_agent.execution.executor import ReActExecutor
from react_agent.execution.text import as_text
from react_agent.prompts.wording import Wording
from react_agent.records import Approval, StopReason
from react_agent.redaction import redact
from react_agent.schemas import InvalidValue
from react_agent.termination.limits import Limits
from react_agent.tools.adapt import approval_reason, real_names
from react_agent.views.html import render

_DRAW_INTERVAL = 0.08
_SAVED_HINT = "This is a transcript. Run the cell to chat."
_BUSY = "Another turn is under way. Stop it, or wait for it to end."


class _Chat(Protocol):
    """What the widget needs from a `Chat`."""

    id: str
    executor: ReActExecutor
    _conversation: Conversation
    _limits: Limits

    @property
    def _words(self) -> Wording: ...

    def _continuable(self) -> str | None: ...

    def _open(self, text: str | None) -> OpenTurn: ...

    def _arguments(self, turn: OpenTurn, options: Any, *handlers: Any) -> dict[str, Any]: ...


class ChatWidget:
    def __init__(self, chat: _Chat) -> None:
        self._chat = chat
        self._live: LiveTurn | None = None
        self._failure = ""
        """The card of a turn that raised and that the conversation did not keep."""
        self._unsent: str | None = None
        """That turn's message."""
        self._prompt = ApprovalPrompt(self._draw)
        self._lock = threading.RLock()
        self._draw_is_due = False
        self._transcript, self._page = RenderedTurns(), ChatPage(self._handle)
        self._draw()

    def mime_bundle(self) -> dict[str, Any]:
        return self._page.mime_bundle()

    def display(self) -> None:
        self._page.display(*self._plain_copy())

    def redraw(self) -> None:
        """The chat calls this when its turns or its caps have changed."""
        with self._lock:
            self._failure, self._unsent = "", None
            if self._live and self._live.turn.conversation is not self._chat._conversation:
                self._live.cancel.cancel()  # The chat was reset.
            self._draw()
            if self._page.is_displayed:
                self._page.update_copy(*self._plain_copy())

    def _handle(self, message: dict[str, Any]) -> str | None:
        match message:
            case {"type": "send", "text": str(text)} if text.strip():
                return self._start(text.strip())
            case {"type": "continue", "run": str(run)} if run == self._continuable():
                return self._start(None)
            case {"type": "retry"} if self._can_retry():
                return self._start(self._unsent)
            case {"type": "stop", "turn": turn} if (live := self._live) and live.id == turn:
                live.cancel.cancel()
            case {"type": "decide", "question": question, "allowed": bool(allowed)}:
                try:
                    self._prompt.decide(question, allowed, message["edit"], message["reason"])
                except InvalidValue as error:
                    return f"Nothing was run. {error}"
        self._draw()
        return None

    def _start(self, text: str | None) -> str | None:
        with self._lock:
            if self._live:
                return _BUSY
            self._live = live = LiveTurn(self._chat._open(text), self._chat._words, self._draw_soon)
            self._failure, self._unsent = "", None
            self._draw()
        threading.Thread(target=self._run, args=[live, text], daemon=True).start()
        return None

    def _run(self, live: LiveTurn, text: str | None) -> None:
        chat, options = self._chat, {"cancel": live.cancel, "approver": partial(self._ask, live)}
        try:
            with routing_prints():
                for event in chat.executor.events(**chat._arguments(live.turn, options, live)):
                    live.follow(event)
        except Exception as error:
            if not live.turn.is_kept:
                question, advice = redact(text or ""), explain_failure(error)
                self._failure = render("chat/failure.html", question=question, advice=advice)
                self._unsent = text
                self._page.send({"unsent": text or ""})
        finally:
            self._live = None
            self._draw()

    def _ask(self, live: LiveTurn, request: ApprovalRequest) -> Approval:
        executor = self._chat.executor
        need_approval = real_names(executor.require_approval, executor.tools)
        need_approval += [request.tool, *(t.name for t in executor.tools if approval_reason(t))]
        return live.ask(request, need_approval, partial(self._prompt.ask, request))

    def _can_retry(self) -> bool:
        """Whether the last message failed. Once the cause is mended, it need not be typed again."""
        if self._live or self._unsent:
            return not self._live
        failed = (StopReason.MODEL_ERROR, StopReason.TOOL_ERROR)
        last = self._chat._conversation.turns[-1:]
        has_failed = any(turn.facts.failure or turn.record.reason in failed for turn in last)
        return has_failed and not self._continuable()

    def _continuable(self) -> str | None:
        return None if self._live else self._chat._continuable()

    def _draw_soon(self) -> None:
        """Tokens and prints come faster than a page needs them, and must not wait for it."""
        if not self._draw_is_due:
            self._draw_is_due = True
            timer = threading.Timer(_DRAW_INTERVAL, self._draw)
            timer.daemon = True
            timer.start()

    def _draw(self) -> None:
        page = self._page
        with self._lock, page.hold_sync():
            self._draw_is_due = False
            live = self._live if self._live and not self._live.turn.is_kept else None
            turns = self._turns_html()
            page.turns = turns[:-1] if live and live.turn.resumed else turns
            page.live = self._live_html(live) if live else [self._failure]
            page.draft = _draft_html(live) if live else ""
            page.status = self._status()

    def _status(self) -> dict[str, Any]:
        chat, live, approval = self._chat, self._live, self._prompt.shown()
        status: dict[str, Any] = {
            "spending": spending(chat._conversation.account.spent, chat._limits),
            "continuable": self._continuable(),
            "can_retry": self._can_retry(),
            "unsent": self._unsent,
            "approval": approval,
        }
        if live:
            status["turn"] = live.id
            status["seconds"] = time.monotonic() - live.started_at
            status["waiting"] = "Waiting for your decision" if approval else live.waiting_for()
        return status

    def _turns_html(self) -> list[str]:
        chat = self._chat
        return self._transcript.parts(chat.id, chat._conversation.turns, chat._words)

    def _live_html(self, live: LiveTurn) -> list[str]:
        """The question and each step apart, so that the page replaces only what has changed."""
        key, question = fold_key(self._chat.id, live.turn.position), as_text(live.turn.message)
        steps = enumerate(live.steps())
        return [
            render("chat/question.html", question=redact(question)),
            *(render("chat/step.html", step=step, key=f"{key}-{n}") for n, step in steps),
        ]

    def _plain_copy(self) -> tuple[str, str]:
        return transcript_html(self._turns_html(), _SAVED_HINT), repr(self._chat)


def _draft_html(live: LiveTurn) -> str:
    return render("chat/draft.html", answer=redact(live.answer), tokens=redact(live.tokens))
