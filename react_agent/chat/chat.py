"""`Chat`: an agent that remembers the conversation."""

from __future__ import annotations

import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import aclosing
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack
from uuid import uuid4

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import Runnable

from react_agent.chat.advice import continuing_may_help, has_room
from react_agent.chat.conversation import Conversation, OpenTurn, Outcome
from react_agent.chat.history import inputs_for
from react_agent.chat.saving import SavedChat
from react_agent.chat.transcript import RenderedTurns, transcript_html
from react_agent.chat.turns import Message
from react_agent.errors import MissingExtraError, SetupError, require
from react_agent.execution.acting.approval import Approver
from react_agent.execution.events import Event
from react_agent.execution.images import is_text_block, media_blocks
from react_agent.execution.result import RunResult
from react_agent.execution.scope import open_scope
from react_agent.execution.state import with_note
from react_agent.execution.text import as_text
from react_agent.guarding.graph_executor import as_executor
from react_agent.prompts.wording import Wording
from react_agent.records import RunRecord, Usage
from react_agent.runtime.cancellation import CancelToken
from react_agent.runtime.loops import blocking
from react_agent.termination.limits import Limits

if TYPE_CHECKING:
    from react_agent.chat.widget.widget import ChatWidget


class TurnOptions(TypedDict, total=False):
    cancel: CancelToken | None
    """Stops the turn, from any thread."""
    approver: Approver | None
    """Asks the person about tool calls, after the executor's own approver. Both must allow."""
    on_token: Callable[[str], object] | None
    """Gets the model's text as it arrives. It may be async."""
    context: Any
    """Replaces the chat's context for this turn."""
    max_iterations: int | None
    max_execution_time: float | None
    termination: Any
    """These three join the executor's own limits for this turn, and the tighter one wins."""


_RUN_OPTIONS = ("max_iterations", "max_execution_time", "termination")


class _Cap:
    """One of a chat's caps, as an attribute. A new value applies from the next turn."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, chat: Chat | None, owner: type) -> Any:
        return self if chat is None else getattr(chat._limits, self._name)

    def __set__(self, chat: Chat, value: Any) -> None:
        chat._limits = replace(chat._limits, **{self._name: value})
        chat._redraw()


class Chat:
    """A conversation with an agent. In a notebook, display it to get a widget.

    `max_cost`, `max_tokens` and `max_calls` cap the whole conversation, and can be set again as
    attributes. Its runs are tagged with `tags` and `chat:<id>`. Past `max_history_chars`, older
    turns fold into a summary. `context` is given to the tools, conditions and approvers of each
    turn, and is never saved.
    """

    max_cost, max_tokens, max_calls = _Cap(), _Cap(), _Cap()

    def __init__(
        self,
        executor: Runnable[Any, Any],
        *,
        max_cost: float | Decimal | None = None,
        max_tokens: int | None = None,
        max_calls: int | None = None,
        tags: Iterable[str] = (),
        max_history_chars: int = 40_000,
        context: Any = None,
    ) -> None:
        if (found := as_executor(executor)) is None:
            kind = type(executor).__name__
            raise SetupError(f"Chat needs a ReActExecutor or an agent's graph, not a {kind}.")
        executor = found
        if executor.memory is not None:
            raise SetupError("Chat keeps the history itself. Give it an executor with no memory.")
        if max_history_chars < 400:
            raise ValueError(f"max_history_chars must be 400 or more, not {max_history_chars!r}")
        self.executor = executor
        self._limits = Limits(max_cost=max_cost, max_tokens=max_tokens, max_calls=max_calls)
        self._tags = [tags] if isinstance(tags, str) else list(tags)
        self._max_history_chars = max_history_chars
        self._context = context
        self._widget: ChatWidget | None = None
        self._conversation = Conversation()
        self.reset()

    @property
    def turns(self) -> tuple[RunRecord, ...]:
        """The record of each turn, with secrets masked. Turns that raised are omitted."""
        turns = self._conversation.turns
        return tuple(turn.public_record() for turn in turns if turn.facts.ever_returned)

    @property
    def usage(self) -> Usage:
        """What the conversation has used, failed turns included."""
        return self._conversation.account.committed()

    @property
    def can_resume(self) -> bool:
        """Whether the last turn was stopped before its end, or raised after taking a step.

        It is false while the conversation's own caps leave no room to go on.
        """
        conversation = self._conversation
        return conversation.can_resume and has_room(
            conversation.turns[-1], self._limits, conversation.account.spent
        )

    def send(self, text: Message, **options: Unpack[TurnOptions]) -> RunResult:
        """Send text, or a list of content blocks with images, and wait for the reply."""
        return self.executor.invoke(**self._arguments(self._open(_checked(text)), options))

    async def asend(self, text: Message, **options: Unpack[TurnOptions]) -> RunResult:
        """`send`, for async code."""
        arguments = self._arguments(self._open(_checked(text)), options, is_async=True)
        return await self.executor.ainvoke(**arguments)

    def stream(self, text: Message, **options: Unpack[TurnOptions]) -> Iterator[dict[str, Any]]:
        """`send`, as the chunks of the executor's `stream`."""
        yield from self.executor.stream(**self._arguments(self._open(_checked(text)), options))

    async def astream(
        self, text: Message, **options: Unpack[TurnOptions]
    ) -> AsyncIterator[dict[str, Any]]:
        """`stream`, for async code."""
        arguments = self._arguments(self._open(_checked(text)), options, is_async=True)
        chunks: Any = self.executor.astream(**arguments)
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk

    def resume(self, **options: Unpack[TurnOptions]) -> RunResult:
        """Continue the last turn from its last step. The executor's limits start again."""
        return self.executor.invoke(**self._arguments(self._open(None), options))

    async def aresume(self, **options: Unpack[TurnOptions]) -> RunResult:
        """`resume`, for async code."""
        arguments = self._arguments(self._open(None), options, is_async=True)
        return await self.executor.ainvoke(**arguments)

    def reset(self) -> None:
        """Start a new conversation, with a new id, a full budget and no Python variables."""
        self._conversation.workspace.close()
        self.id, self._conversation = uuid4().hex[:12], Conversation()
        self._redraw()

    def save(self, path: str | Path) -> None:
        """Write the turns, their summary, the caps and what was spent to a JSON file.

        A turn that is still under way is left out, with a warning.
        """
        if self._conversation.under_way:
            warnings.warn(
                f"A turn is still under way, so {path} does not have it. Save again when it ends.",
                stacklevel=2,
            )
        options = {"tags": self._tags, "max_history_chars": self._max_history_chars}
        options |= {n: float(c) if n == "max_cost" else c for n, c in self._limits.caps.items()}
        turns, summary = list(self._conversation.turns), self._conversation.summary
        SavedChat(self.id, options, self.usage, turns, summary).write(Path(path))

    @classmethod
    def load(cls, path: str | Path, executor: Runnable[Any, Any], **options: Any) -> Self:
        """Load a saved conversation. `options` replace those that it was saved with."""
        saved = SavedChat.read(Path(path))
        chat = cls(executor, **saved.options | options)
        chat.id = saved.id
        chat._conversation = Conversation(saved.turns, saved.usage, saved.summary)
        return chat

    @property
    def _words(self) -> Wording:
        return self.executor.words

    def _continuable(self) -> str | None:
        """The id of the last turn's run, if continuing it could help."""
        turns = self._conversation.turns
        return turns[-1].record.id if self.can_resume and continuing_may_help(turns[-1]) else None

    def _events(self, text: Message | None, options: TurnOptions) -> Iterator[Event]:
        arguments = self._arguments(self._open(text), options)
        yield from self.executor.events(**arguments, answer_deltas=False)

    def _open(self, text: Message | None) -> OpenTurn:
        """Begin a turn with this message, or with `None` resume the last turn."""
        if text is None and not self._conversation.can_resume:
            raise SetupError("There is nothing to resume: the last turn was not stopped.")
        if text is None and not self.can_resume:
            raise SetupError("The conversation's budget is used up. To resume, raise its cap.")
        return self._conversation.open(text, self.executor, self._limits, self._max_history_chars)

    def _arguments(
        self,
        turn: OpenTurn,
        options: TurnOptions,
        *handlers: BaseCallbackHandler,
        is_async: bool = False,
    ) -> dict[str, Any]:
        """What to call the executor with for this turn."""
        if unknown := options.keys() - TurnOptions.__annotations__.keys():
            raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
        config: dict[str, Any] = {"tags": [*self._tags, f"chat:{self.id}"]}
        if on_token := options.get("on_token"):
            handlers += (
                _AsyncTokenHandler(on_token) if is_async else _TokenHandler(blocking(on_token)),
            )
        if handlers:
            config["callbacks"] = list(handlers)
        context = options.get("context")
        workspace = turn.conversation.workspace
        message = with_note(turn.message, note) if (note := workspace.reminder()) else turn.message
        scope = open_scope(
            workspace=workspace,
            budgets=[turn.budget],
            cancel=options.get("cancel"),
            approver=options.get("approver"),
            context=self._context if context is None else context,
        )
        inputs = inputs_for(self.executor, message, turn.history.messages())
        turn.conversation.under_way.add(turn)
        return {
            "input": inputs,
            "config": config,
            "scope": scope,
            "history": turn.history.blocks,
            "bounds": turn.history.bounds,
            "resume": turn.resumed.record if turn.resumed else None,
            "on_end": partial(self._close, turn),
            **{name: options.get(name) for name in _RUN_OPTIONS},
        }

    def _close(self, turn: OpenTurn, record: RunRecord, outcome: Outcome) -> None:
        turn.conversation.close(turn, record, outcome)
        self._redraw()

    def _redraw(self) -> None:
        if self._widget:
            self._widget.redraw()

    def __repr__(self) -> str:
        return f"Chat(id={self.id!r}, turns={len(self.turns)})"

    def _repr_html_(self) -> str:
        return transcript_html(
            RenderedTurns().parts(self.id, self._conversation.turns, self._words)
        )

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """The widget, and the transcript for where widgets cannot be shown."""
        widget = self._widget_if_installed()
        bundle = widget.mime_bundle() if widget else {}
        return bundle | {"text/html": self._repr_html_(), "text/plain": repr(self)}

    def _ipython_display_(self) -> None:
        from IPython.display import display

        if widget := self._widget_if_installed():
            widget.display()
        else:
            display(self._repr_mimebundle_(), raw=True)

    def _widget_if_installed(self) -> ChatWidget | None:
        try:
            require("ipywidgets", extra="notebook")
            require("anywidget", extra="notebook")
        except MissingExtraError:
            return None
        from react_agent.chat.widget.widget import ChatWidget

        self._widget = self._widget or ChatWidget(self)
        return self._widget


def _checked(message: Any) -> Message:
    is_blocks = isinstance(message, list) and bool(message) and all(map(is_text_block, message))
    is_text = isinstance(message, str) or is_blocks
    if not (as_text(message).strip() if is_text else media_blocks(message)):
        raise SetupError(f"A message must be some text, or content blocks, not {message!r:.200}.")
    return message if isinstance(message, str) else list(message)


class _TokenHandler(BaseCallbackHandler):
    run_inline = True

    def __init__(self, listener: Callable[[str], object]) -> None:
        self._listener = listener

    def on_llm_new_token(self, token: Any, **kwargs: Any) -> Any:
        text = getattr(kwargs.get("chunk"), "text", token)
        return self._listener(str(text)) if text else None


class _AsyncTokenHandler(_TokenHandler):
    async def on_llm_new_token(self, token: Any, **kwargs: Any) -> None:
        if isinstance(result := super().on_llm_new_token(token, **kwargs), Awaitable):
            await result
