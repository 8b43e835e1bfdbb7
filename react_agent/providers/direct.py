"""Calls a chat model without LangChain's callback machinery, for runs that nobody listens to.

`invoke` builds a callback manager, and copies every message for tracing, on each call. That takes
longer than all the rest of a step. The model's cache, rate limiter and streaming still apply here.
"""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from langchain_core.callbacks import (
    AsyncCallbackManagerForLLMRun,
    BaseCallbackManager,
    CallbackManagerForLLMRun,
)
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models._utils import _normalize_messages
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatResult
from langchain_core.runnables import Runnable, RunnableBinding
from langchain_core.tracers.context import _configure_hooks, _tracing_v2_is_enabled
from langchain_core.utils.uuid import uuid7

from react_agent.metering.requests import Request
from react_agent.providers.callback import MeterCallback
from react_agent.providers.table import Arguments, provider_of, without

_SKIPPED = ("invoke", "ainvoke", "generate_prompt", "agenerate_prompt", "generate", "agenerate")
_FOR_TRACERS = ("ls_structured_output_format", "structured_output_format")
_content_of = attrgetter("content")


def can_call_directly(runnable: Runnable[Any, Any]) -> bool:
    """Whether a direct call would skip nothing that the user has set, overridden or patched."""
    if isinstance(runnable, RunnableBinding):
        if runnable.config or runnable.config_factories:
            return False
        if type(runnable).invoke is not RunnableBinding.invoke:
            return False
        runnable = runnable.bound
    if not isinstance(runnable, BaseChatModel) or runnable.callbacks or runnable.verbose:
        return False
    for name in _SKIPPED:
        method = getattr(runnable, name)
        is_original = getattr(method, "__module__", None) == BaseChatModel.__module__
        if not is_original or hasattr(method, "__wrapped__"):
            return False
    return True


def has_handlers_in_context() -> bool:
    """Whether a block such as `get_usage_metadata_callback()` would add a handler to a call."""
    return any(hook[0].get() for hook in _configure_hooks) or bool(_tracing_v2_is_enabled())


class DirectModel:
    """A chat model and its bound arguments. It tells the meter of each call itself."""

    def __init__(self, model: Any, arguments: Arguments) -> None:
        self._model: BaseChatModel = model
        self._arguments = without(arguments, _FOR_TRACERS)
        self._provider = provider_of(model)

    def call(
        self, request: Request, meter: MeterCallback, parent: BaseCallbackManager, extra: Arguments
    ) -> BaseMessage:
        manager = CallbackManagerForLLMRun(**_manager_fields(meter, parent))
        meter.open(manager.run_id, request, self._provider)
        try:
            result = self._model._generate_with_cache(
                _normalized(request.prompt), run_manager=manager, **self._arguments | extra
            )
        except BaseException as error:
            meter.on_llm_error(error, run_id=manager.run_id)
            raise
        return _settled(result, meter, manager.run_id)

    async def acall(
        self, request: Request, meter: MeterCallback, parent: BaseCallbackManager, extra: Arguments
    ) -> BaseMessage:
        manager = AsyncCallbackManagerForLLMRun(**_manager_fields(meter, parent))
        await meter.aopen(manager.run_id, request, self._provider)
        try:
            result = await self._model._agenerate_with_cache(
                _normalized(request.prompt), run_manager=manager, **self._arguments | extra
            )
        except BaseException as error:
            meter.on_llm_error(error, run_id=manager.run_id)
            raise
        return _settled(result, meter, manager.run_id)


def _manager_fields(meter: MeterCallback, parent: BaseCallbackManager) -> dict[str, Any]:
    """The meter hears of each token, and of any call that the model itself makes."""
    return {
        "run_id": uuid7(),
        "handlers": [meter],
        "inheritable_handlers": parent.inheritable_handlers,
        "parent_run_id": parent.parent_run_id,
        "tags": parent.tags,
        "metadata": parent.metadata,
    }


def _normalized(messages: Sequence[Any]) -> list[BaseMessage]:
    """LangChain converts older forms of content blocks, which plain text does not have."""
    is_text = set(map(type, map(_content_of, messages))) == {str}
    return list(messages) if is_text else _normalize_messages(messages)


def _settled(result: ChatResult, meter: MeterCallback, key: Any) -> BaseMessage:
    meter.settle(key, result.generations, result.llm_output)
    return result.generations[0].message
