"""Moves the function of a tool with `metadata={"process": True}` to a worker process.

The tool itself stays here, so its arguments are checked and its callbacks are called as usual.
"""

import os
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.callbacks.manager import BaseRunManager
from langchain_core.tools import BaseTool

from react_agent.errors import SetupError
from react_agent.execution.text import RECORDED_CHARACTERS
from react_agent.providers.tools import with_function_wrapped
from react_agent.redaction import describe_error
from react_agent.tools.injection import injection_source

_SENDABLE_CONFIG = ("tags", "metadata", "configurable")


def in_worker_process(tool: BaseTool) -> BaseTool:
    """The tool itself, or if it asks for a process, a copy whose sync method uses one."""
    metadata = tool.metadata or {}
    if not metadata.get("process"):
        return tool
    if metadata.get("inline"):
        raise SetupError(f"The tool {tool.name} cannot have both 'process' and 'inline'.")
    if not hasattr(os, "fork"):
        raise SetupError(f"The tool {tool.name} has 'process', which needs Linux, macOS or WSL.")
    return with_function_wrapped(tool, partial(_remote, tool.name))


def _remote(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    # Imported here, so that programs with no such tool start sooner.
    import cloudpickle

    from react_agent.runtime.processes import in_process

    try:
        cloudpickle.dumps(function)
    except Exception as error:
        raise SetupError(
            f"The tool {name} cannot be sent to a worker process ({describe_error(error)}). "
            "Open connections, locks and files inside its function."
        ) from None

    @wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        sendable = {key: _sendable(value) for key, value in kwargs.items()}
        # More than can be recorded, so that the observation still says that there was more.
        return in_process(partial(function, *args, **sendable), 2 * RECORDED_CHARACTERS)

    return call


def _sendable(value: Any) -> Any:
    """An argument without the run's callbacks, stream or store, which work only in this process."""
    if isinstance(value, BaseCallbackManager | BaseRunManager):
        return None
    if injection_source(type(value)) == "runtime":
        config = _without_callbacks(value.config)
        return type(value)(
            value.state, value.context, config, lambda _: None, value.tool_call_id, None
        )
    is_config = isinstance(value, dict) and {"callbacks", "configurable"} <= value.keys()
    return _without_callbacks(value) if is_config else value


def _without_callbacks(config: dict[str, Any]) -> dict[str, Any]:
    kept = {key: config[key] for key in _SENDABLE_CONFIG if key in config}
    # LangGraph keeps its own machinery there, under names that begin with two underscores.
    settings = kept.get("configurable", {}).items()
    return kept | {"configurable": {k: v for k, v in settings if not k.startswith("__")}}
