"""Puts the run's guards on whichever model the graph ends up calling."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from langchain.agents.middleware.types import ModelRequest
from langchain_core.runnables import ensure_config

from react_agent.execution.run import Run
from react_agent.middleware.overriding import on_own_thread, original_of, with_methods
from react_agent.providers.callback import MeterCallback
from react_agent.providers.calling import ModelCaller
from react_agent.providers.guarded import GuardedModel
from react_agent.providers.model import Model, rebuild


def describe(model: Any) -> Model:
    return Model(model).configured(ensure_config()["configurable"])


class ModelGuard:
    """Has each call made through a `GuardedModel`, which `caller` then retries or adjusts."""

    def __init__(self, run: Run, meter: MeterCallback, caller: ModelCaller) -> None:
        self._run, self._meter, self._caller = run, meter, caller
        self._request: ModelRequest[Any]
        self._forbids_tools = False
        self._latest: GuardedModel | None = None
        self._latest_settings: Any = None

    def request(self, request: ModelRequest[Any], model: Model) -> ModelRequest[Any]:
        """The request with this model guarded, and any that later middleware puts in its place."""
        self._request, self._forbids_tools = request, self._run.closing
        guarded = _GuardedRequest(**vars(request) | {"model": self.model(model.runnable)})
        vars(guarded)["guard"] = self
        return guarded

    def model(self, runnable: Any) -> Any:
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
        request = self._request
        if self._run.closing and request.response_format and arguments.get("tool_choice") == "any":
            # The structured response comes as a call of a tool that `create_agent` has added.
            own = [_name(tool) for tool in request.tools]
            tools, self._forbids_tools = [one for one in tools if _name(one) not in own], False
        return self.model(base.bind_tools(tools, **arguments))

    def _invoke(self, base: Any, input: Any, config: Any = None, **arguments: Any) -> Any:
        with self._guarded(base, arguments) as guarded:
            return guarded.invoke(input, config)

    async def _ainvoke(self, base: Any, input: Any, config: Any = None, **arguments: Any) -> Any:
        with self._guarded(base, arguments) as guarded:
            if guarded.model.is_async:
                return await guarded.ainvoke(input, config)
            return await on_own_thread(guarded.invoke, input, config)

    @contextmanager
    def _guarded(self, base: Any, arguments: dict[str, Any]) -> Iterator[GuardedModel]:
        """The last one again if nothing was changed since, as it knows what has been rejected."""
        run, guarded, call = self._run, self._latest, (type(base), arguments, self._forbids_tools)
        if guarded is None or self._latest_settings != (call, vars(base)):
            guarded = GuardedModel(
                Model(base.bind(**arguments)),
                self._meter,
                ceiling=run.options.output_ceiling,
                report_usage=True,
                **({"logprobs": True} if run.confidence_source == "logprobs" else {}),
            )
            if self._forbids_tools:
                guarded.forbid_tools()
        self._caller.model = guarded
        try:
            with guarded.model.connections:
                yield guarded
        finally:
            self._latest, self._latest_settings = guarded, (call, dict(vars(base)))


class _GuardedRequest(ModelRequest[Any]):
    def override(self, **overrides: Any) -> ModelRequest[Any]:
        guard = vars(self).get("guard")
        if guard and "model" in overrides:
            overrides["model"] = guard.model(describe(overrides["model"]).runnable)
        changed = super().override(**overrides)
        vars(changed)["guard"] = guard
        return changed


def _name(tool: Any) -> Any:
    return getattr(tool, "name", tool)
