"""How `guard` has an agent's own `TerminationMiddleware` do its work, so that there is one run."""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

from react_agent.execution.run import Run
from react_agent.execution.scope import Scope
from react_agent.execution.settings import RunSettings


class Host(BaseCallbackHandler):
    """Travels with one call of a graph as a callback that listens to nothing.

    The middleware takes its `settings` and the `scope` to run in from it, and leaves its `run`.
    """

    ignore_llm = ignore_chat_model = ignore_chain = ignore_agent = ignore_retriever = True
    ignore_retry = ignore_custom_event = True

    def __init__(
        self, settings: RunSettings, scope: Scope, trace_id: UUID | None, fields: dict[str, Any]
    ) -> None:
        self.settings, self.scope, self._trace_id = settings, scope, trace_id
        self.fields = fields
        """What the caller knows of the run, for its record."""
        self.run: Run | None = None

    @classmethod
    def of(cls, handlers: Iterable[Any], trace_id: UUID) -> "Host | None":
        """The host of this very call, and not that of a graph around it."""
        hosts = (one for one in handlers if isinstance(one, cls))
        return next((host for host in hosts if host._trace_id == trace_id), None)
