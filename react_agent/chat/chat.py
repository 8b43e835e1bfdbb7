"""`Chat`: an agent that remembers the conversation."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import aclosing, closing
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack
from uuid import uuid4

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig

from react_agent.chat.history import inputs_for
from react_agent.chat.saving import SavedChat
from react_agent.chat.turns import Turn
from react_agent.errors import MissingExtraError, SetupError, require
from react_agent.execution.acting.approval import Approver
from react_agent.execution.events import EndEvent, Event
from react_agent.execution.executor import ReActExecutor
from react_agent.execution.result import RunResult
from react_agent.execution.scope import open_scope
from react_agent.metering.budget import Budget
from react_agent.records import NO_USAGE, RunRecord, Usage
from react_agent.runtime.cancellation import CancelToken
from react_agent.termination.limits import Limits
from react_agent.views.html import render

if TYPE_CHECKING:
    from react_agent.chat.widget import ChatWidget


class TurnOptions(TypedDict, total=False):
    cancel: CancelToken | None
    """Stops the turn, from any thread."""
    approver: Approver | None
    """Asks the person about tool calls, after the executor's own approver. Both must allow."""
    on_token: Callable[[str], object] | None
    """Gets the model's text as it arrives."""


class Chat:
    """A conversation with an agent. In a notebook, display it to get a widget.

    `max_cost`, `max_tokens` and `max_calls` cap the whole conversation. Its runs are tagged with
    `tags` and `chat:<id>`. Past `max_history_chars`, older turns fold into a short summary.
    """

    def __init__(
        self,
        executor: ReActExecutor,
        *,
        max_cost: float | Decimal | None = None,
        max_tokens: int | None = None,
        max_calls: int | None = None,
        tags: Iterable[str] = (),
        max_history_chars: int = 40_000,
    ) -> None:
        if not isinstance(executor, ReActExecutor):
            raise SetupError(f"Chat needs a ReActExecutor, not a {type(executor).__name__}.")
        if executor.memory is not None:
            raise SetupError("Chat keeps the history itself. Give it an executor with no memory.")
        if max_history_chars < 400:
            raise ValueError(f"max_history_chars must be 400 or more, not {max_history_chars!r}")
        self.executor = executor
        self._limits = Limits(max_cost=max_cost, max_tokens=max_tokens, max_calls=max_calls)
        self._tags = [tags] if isinstance(tags, str) else list(tags)
        self._max_history_chars = max_history_chars
        self._widget: ChatWidget | None = None
        self.reset()

    @property
    def turns(self) -> tuple[RunRecord, ...]:
        """The record of each turn, with secrets masked. Turns that raised are omitted."""
        return tuple(turn.public_record() for turn in self._turns)

    @property
    def usage(self) -> Usage:
        """What the conversation has used, failed turns included."""
        return self._budget.committed()

    @property
    def can_resume(self) -> bool:
        """Whether the last turn was stopped before its end."""
        return bool(self._turns) and not self._turns[-1].record.finished

    def send(self, text: str, **options: Unpack[TurnOptions]) -> RunResult:
        """Say something, and wait for the reply."""
        return self._send(text, options)

    async def asend(self, text: str, **options: Unpack[TurnOptions]) -> RunResult:
        """`send`, for async code."""
        return await self._asend(text, options)

    def stream(self, text: str, **options: Unpack[TurnOptions]) -> Iterator[dict[str, Any]]:
        """`send`, as the chunks of the executor's `stream`."""
        chunks: Any = self.executor.stream(**self._arguments(text, options))
        with closing(chunks):
            for chunk in chunks:
                yield self._remember(text, chunk)

    async def astream(
        self, text: str, **options: Unpack[TurnOptions]
    ) -> AsyncIterator[dict[str, Any]]:
        """`stream`, for async code."""
        chunks: Any = self.executor.astream(**self._arguments(text, options))
        async with aclosing(chunks):
            async for chunk in chunks:
                yield self._remember(text, chunk)

    def resume(self, **options: Unpack[TurnOptions]) -> RunResult:
        """Continue the last turn from its last step. The executor's limits start again."""
        return self._send(None, options)

    async def aresume(self, **options: Unpack[TurnOptions]) -> RunResult:
        """`resume`, for async code."""
        return await self._asend(None, options)

    def reset(self) -> None:
        """Start a new conversation, with a new id and a full budget."""
        self._restore(uuid4().hex[:12], [], NO_USAGE)

    def save(self, path: str | Path) -> None:
        """Write the turns, the caps and what was spent to a JSON file."""
        options = {"tags": self._tags, "max_history_chars": self._max_history_chars}
        options |= {n: float(c) if n == "max_cost" else c for n, c in self._limits.caps.items()}
        SavedChat(self.id, options, self.usage, self._turns).write(Path(path))

    @classmethod
    def load(cls, path: str | Path, executor: ReActExecutor, **options: Any) -> Self:
        """Load a saved conversation. `options` replace those that it was saved with."""
        saved = SavedChat.read(Path(path))
        chat = cls(executor, **saved.options | options)
        chat._restore(saved.id, saved.turns, saved.usage)
        return chat

    def _restore(self, chat_id: str, turns: list[Turn], spent: Usage) -> None:
        self.id = chat_id
        self._turns = turns
        self._budget = Budget(self._limits, spent=spent)
        self._redraw()

    # In the methods below, `text=None` means to resume the last turn.

    def _send(self, text: str | None, options: TurnOptions) -> RunResult:
        result = self.executor.invoke(**self._arguments(text, options))
        self._remember(text, result)
        return result

    async def _asend(self, text: str | None, options: TurnOptions) -> RunResult:
        result = await self.executor.ainvoke(**self._arguments(text, options))
        self._remember(text, result)
        return result

    def _events(self, text: str | None, options: TurnOptions) -> Iterator[Event]:
        with closing(
            self.executor.events(**self._arguments(text, options), answer_deltas=False)
        ) as events:
            for event in events:
                if isinstance(event, EndEvent):
                    self._remember(text, event.result)
                yield event

    def _arguments(self, text: str | None, options: TurnOptions) -> dict[str, Any]:
        if unknown := options.keys() - TurnOptions.__annotations__.keys():
            raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
        earlier, resumed = self._turns, None
        if text is None:
            if not self.can_resume:
                raise SetupError("There is nothing to resume: the last turn was not stopped.")
            *earlier, last = earlier
            text, resumed = last.input, last.record
        if not isinstance(text, str) or not text.strip():
            raise SetupError(f"A message must be some text, not {text!r}.")
        config: RunnableConfig = {"tags": [*self._tags, f"chat:{self.id}"]}
        if on_token := options.get("on_token"):
            config["callbacks"] = [_TokenHandler(on_token)]
        scope = open_scope(
            budgets=[self._budget], cancel=options.get("cancel"), approver=options.get("approver")
        )
        inputs = inputs_for(self.executor, text, earlier, self._max_history_chars)
        return {"input": inputs, "config": config, "scope": scope, "resume": resumed}

    def _remember(self, text: str | None, chunk: dict[str, Any]) -> dict[str, Any]:
        if isinstance(chunk, RunResult):
            asked = self._turns.pop().input if text is None else text
            self._turns.append(Turn.of(asked, chunk))
            self._redraw()
        return chunk

    def _redraw(self) -> None:
        if self._widget:
            self._widget.redraw()

    def __repr__(self) -> str:
        return f"Chat(id={self.id!r}, turns={len(self._turns)})"

    def _repr_html_(self) -> str:
        return render("transcript.html", turns=self.turns)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """Show the widget. The HTML transcript is the fallback where widgets cannot be shown."""
        bundle: dict[str, Any] = {}
        try:
            require("ipywidgets", extra="notebook")
        except MissingExtraError:
            pass
        else:
            from react_agent.chat.widget import ChatWidget

            self._widget = self._widget or ChatWidget(self)
            bundle = self._widget.box._repr_mimebundle_(**options) or {}
        return bundle | {"text/html": self._repr_html_(), "text/plain": repr(self)}


class _TokenHandler(BaseCallbackHandler):
    run_inline = True

    def __init__(self, listener: Callable[[str], object]) -> None:
        self._listener = listener

    def on_llm_new_token(self, token: Any, **kwargs: Any) -> None:
        if text := getattr(kwargs.get("chunk"), "text", token):
            self._listener(str(text))
