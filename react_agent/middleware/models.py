"""Puts the run's guards on whichever model the graph ends up calling."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from langchain.agents.middleware.types import ModelRequest
from langchain_core.runnables import ensure_config
from langchain_core.runnables.config import merge_configs
from langgraph.constants import TAG_NOSTREAM

from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.planning.planner import ModelCaller, guarded_model
from react_agent.middleware.overriding import on_own_thread, original_of, with_methods
from react_agent.providers.guarded import GuardedModel
from react_agent.providers.messages import has_images
from react_agent.providers.model import Model, rebuild


class ModelGuard:
    """Has each call made through a `GuardedModel`, which `caller` then retries or adjusts."""

    def __init__(self, callbacks: RunCallbacks, caller: ModelCaller) -> None:
        self._run, self._callbacks, self._caller = caller.run, callbacks, caller
        self.request: ModelRequest[Any]
        """The latest request, with the edits of later middleware."""
        self.is_hidden = False
        """Whether to keep the model's tokens out of the graph's stream of messages."""
        self._is_needed = self._forbids_tools = False
        self._latest: GuardedModel | None = None
        self._latest_settings: Any = None

    def pass_on(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """The request to give to later middleware, for one attempt at a call."""
        run, model = self._run, _describe(request.model)
        run.guard_connections(model.connections)
        self._caller.model, self._forbids_tools = None, run.closing
        self._caller.unguarded_retries = model.retries
        self._is_needed = self._changes_the_call(model) or has_images(request.messages)
        if self._is_needed:
            request = request.override(model=self._guard(model.runnable))
        else:  # Under a cap this reply would be limited, and advice on caps must allow for that.
            run.scope.meter.next_ceiling = run.settings.output_ceiling
        return self._follow(_FollowedRequest(**vars(request)))

    def edited(self, request: ModelRequest[Any], *, has_new_model: bool) -> ModelRequest[Any]:
        if has_new_model and self._is_needed:  # A fallback, for example.
            vars(request)["model"] = self._guard(_describe(request.model).runnable)
        return self._follow(request)

    def _follow(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        self.request, vars(request)["guard"] = request, self
        return request

    def _changes_the_call(self, model: Model) -> bool:
        run, scope = self._run, self._run.scope
        if scope.budget.caps or scope.throttle or run.closing or model.has_rate_limiter:
            return True
        streams = self._callbacks.wants_tokens or model.parameters.get("stream")
        may_hang_the_loop = run.is_async and not model.is_async and scope.cancellation.bounded
        return bool(streams or may_hang_the_loop or run.confidence_source == "logprobs")

    def _guard(self, runnable: Any) -> Any:
        return rebuild(runnable, lambda base, arguments: (self._guarding(base), arguments))

    def _guarding(self, base: Any) -> Any:
        base = original_of(base)
        return with_methods(
            base,
            bind_tools=partial(self._bind_tools, base),
            invoke=partial(self._invoke, base),
            ainvoke=partial(self._ainvoke, base),
        )

    def _bind_tools(self, base: Any, tools: Sequence[Any], **arguments: Any) -> Any:
        request = self.request
        if self._run.closing and request.response_format and arguments.get("tool_choice") == "any":
            # The structured response comes as a call of a tool that `create_agent` has added.
            own = [_name(tool) for tool in request.tools]
            tools, self._forbids_tools = [one for one in tools if _name(one) not in own], False
        return self._guard(base.bind_tools(tools, **arguments))

    def _invoke(self, base: Any, input: Any, config: Any = None, **arguments: Any) -> Any:
        with self._guarded(base, arguments) as guarded:
            return guarded.invoke(input, self._config(config))

    async def _ainvoke(self, base: Any, input: Any, config: Any = None, **arguments: Any) -> Any:
        config = self._config(config)
        with self._guarded(base, arguments) as guarded:
            if guarded.model.is_async:
                return await guarded.ainvoke(input, config)
            return await on_own_thread(guarded.invoke, input, config)

    def _config(self, config: Any) -> Any:
        return merge_configs(config, {"tags": [TAG_NOSTREAM]}) if self.is_hidden else config

    @contextmanager
    def _guarded(self, base: Any, arguments: dict[str, Any]) -> Iterator[GuardedModel]:
        """The last one again if nothing was changed since, as it knows what has been rejected."""
        run, guarded, call = self._run, self._latest, (type(base), arguments, self._forbids_tools)
        if guarded is None or self._latest_settings != (call, vars(base)):
            extra: Any = {"logprobs": True} if run.confidence_source == "logprobs" else {}
            guarded = guarded_model(run, self._callbacks, Model(base.bind(**arguments)), **extra)
            if self._forbids_tools:
                guarded.forbid_tools()
        self._caller.model = guarded
        try:
            with guarded.model.connections:
                yield guarded
        finally:
            self._latest, self._latest_settings = guarded, (call, dict(vars(base)))


class _FollowedRequest(ModelRequest[Any]):
    """Tells its guard of each edit."""

    def override(self, **overrides: Any) -> ModelRequest[Any]:
        request = super().override(**overrides)
        guard: ModelGuard | None = vars(self).get("guard")
        return guard.edited(request, has_new_model="model" in overrides) if guard else request


def _describe(model: Any) -> Model:
    return Model(model).configured(ensure_config()["configurable"])


def _name(tool: Any) -> Any:
    return getattr(tool, "name", tool)
