"""Turns a model's tokens into `answer_delta` events that hold the answer and nothing else."""

from collections.abc import Iterator
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler

from react_agent.execution.events import AnswerDeltaEvent, AnswerResetEvent, Event
from react_agent.parsing.streaming import AnswerScanner
from react_agent.runtime.cancellation import halt_if_abandoned
from react_agent.runtime.outbox import Outbox

_NEW_REPLY = None


class AnswerStream(BaseCallbackHandler):
    """Listens to one run's planning calls. Its `outbox` gives out the events as tokens arrive."""

    raise_error = run_inline = True

    def __init__(self, *, is_async: bool) -> None:
        self.outbox = Outbox(self._events_for, is_async=is_async)
        self.labelled = True
        """Whether the answer comes after a `Final Answer:` label, as in the text protocol."""
        self._scanner = AnswerScanner(labelled=True)
        self._sent: list[str] = []

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        halt_if_abandoned()
        self.outbox.put(_NEW_REPLY)  # A retry or a fallback model starts again.

    def on_llm_new_token(self, token: Any, **kwargs: Any) -> None:
        halt_if_abandoned()
        if text := getattr(kwargs.get("chunk"), "text", token):
            self.outbox.put(str(text))

    def withdraw(self) -> Iterator[Event]:
        """Take back whatever was sent, since it is not the answer after all."""
        if self._sent:
            self._sent = []
            yield AnswerResetEvent()

    def complete(self, output: str) -> Iterator[Event]:
        """The events that make the deltas since the last reset join to `output`."""
        if not output.startswith("".join(self._sent)):
            yield from self.withdraw()
        if rest := output[sum(map(len, self._sent)) :]:
            yield AnswerDeltaEvent(rest)

    def _events_for(self, token: str | None) -> Iterator[Event]:
        if token is _NEW_REPLY:
            self._scanner = AnswerScanner(labelled=self.labelled)
            yield from self.withdraw()
        elif text := self._scanner.feed(token):
            self._sent.append(text)
            yield AnswerDeltaEvent(text)
