"""One tool of a server, as a LangChain tool that sync and async code can both call."""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from langchain_core.tools import BaseTool
from pydantic import Field

from react_agent.runtime.cancellation import current_cancel_scope


class RemoteTool(BaseTool):
    send: Callable[[dict[str, Any]], Future[Any]] = Field(exclude=True, repr=False)

    def _run(self, /, **arguments: Any) -> Any:
        future = self.send(arguments)
        if scope := current_cancel_scope.get():
            scope.on_abandon(future.cancel)  # This also cancels the call on its server.
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C, tell the server to stop.

    async def _arun(self, /, **arguments: Any) -> Any:
        return await asyncio.wrap_future(self.send(arguments))

    def _parse_input(self, tool_input: str | dict[str, Any], tool_call_id: str | None) -> Any:
        """Turn a text input into the dict that a JSON-schema tool requires."""
        if not isinstance(tool_input, str):
            return tool_input
        with suppress(ValueError):
            if isinstance(decoded := json.loads(tool_input), dict):
                return decoded
        assert isinstance(self.args_schema, dict)
        names = self.args_schema.get("required") or list(self.args)
        return {names[0]: tool_input} if names else {}
