"""Warns of a condition that was given as a callback to a run that will not enforce it."""

import warnings
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler

current_scope: ContextVar[Any] = ContextVar("react_agent_scope", default=None)
"""The `Scope` that this code runs in, or `None` outside all of our runs."""


class WarnsIfUnenforced(BaseCallbackHandler):
    """Our runs make every model call inside a scope, so a call outside one is not ours."""

    run_inline = True

    def on_chain_start(self, *args: Any, name: str | None = None, **kwargs: Any) -> None:
        if name == "AgentExecutor":  # Its own `callbacks` are not told of its model's calls.
            self._warn()

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        self._warn()

    def on_llm_start(self, *args: Any, **kwargs: Any) -> None:
        self._warn()

    @property
    def _condition_name(self) -> str:
        return type(self).__name__

    def _warn(self) -> None:
        if current_scope.get() is None:
            warnings.warn(
                f"{self._condition_name} has no effect in the callbacks of this run. With "
                "create_agent, use middleware=[TerminationMiddleware(termination=...)]. With "
                "AgentExecutor, use ReActExecutor in its place.",
                stacklevel=1,
            )


class HandlerFor(WarnsIfUnenforced):
    """Answers LangChain on behalf of a condition that is not a callback handler itself."""

    def __init__(self, condition_name: str) -> None:
        self._name = condition_name

    @property
    def _condition_name(self) -> str:
        return self._name


HANDLER_ATTRIBUTES = frozenset(name for name in dir(BaseCallbackHandler) if name[0] != "_")
