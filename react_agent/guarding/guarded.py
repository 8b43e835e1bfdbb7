"""`guard`, and the runnable that it returns."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import aclosing
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.tools import BaseTool

from react_agent.errors import SetupError
from react_agent.execution.result import RunResult
from react_agent.execution.settings import RunSettings
from react_agent.execution.sub_agents import sub_agent_tool
from react_agent.guarding.calls import GuardedCall
from react_agent.guarding.targets import as_runnable, graph_in, refuse_remote
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.runtime.drivers import adrive, aresult_of, drive, result_of
from react_agent.runtime.effects import Flow
from react_agent.termination.caps import limits_of_call

_NOT_FOR_A_TARGET = {"require_approval", "approver"} | {
    f"handle_{kind}_errors" for kind in ("parsing", "tool", "model")
}


def guard(target: Any, *, repetition_guard: bool = True, **limits: Any) -> "Guarded":
    """Make a compiled graph, any runnable or a function end on time and within budget.

    `limits` are the settings of `TerminationMiddleware`. Every LangChain model call inside is
    reserved and charged, and every tool call is a step of the record.

    A call takes `context`, `cancel` and limits of its own, as an executor's does, and its result
    has a `.record`. `result["output"]` is what the target returned. If the run was stopped, it is
    the `fallback`, or else the last state that a graph reached.
    """
    if unknown := limits.keys() - (RunSettings.model_fields.keys() - _NOT_FOR_A_TARGET):
        raise TypeError(f"guard() got an unexpected keyword argument {min(unknown)!r}")
    runnable = as_runnable(target)
    refuse_remote(runnable)
    given = {name: value for name, value in limits.items() if value is not None}
    if own := _middleware_settings(runnable):
        return Guarded(runnable, _combined(own, given), has_middleware=True)
    settings = RunSettings.guarded(given, repetition_guard=repetition_guard, max_tool_errors=None)
    if "tool_timeout" in given:
        raise SetupError(
            "guard cannot cut one tool call short and let the target go on. For tool_timeout, "
            "give the agent middleware=[TerminationMiddleware(...)]."
        )
    # There is no prompt of ours to add a note to, or to make a closing call with.
    settings.early_stopping_method, settings.warn_near_limit = "force", False
    return Guarded(runnable, settings, has_middleware=False)


class Guarded(Runnable[Any, RunResult]):
    """A target with its limits."""

    def __init__(
        self, target: Runnable[Any, Any], settings: RunSettings, *, has_middleware: bool
    ) -> None:
        self.target, self.settings, self._has_middleware = target, settings, has_middleware
        self.name = settings.name

    @property
    def monitor(self) -> TerminationMonitor:
        """Takes every run's record. The default one counts them all and keeps the latest 100."""
        return self.settings.monitor

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> RunResult:
        return result_of(self.flow(input, config, kwargs, is_async=False))

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> RunResult:
        return await aresult_of(self.flow(input, config, kwargs, is_async=True))

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Any]:
        """The target's own chunks, and last the result. Closing this cancels the run."""
        yield from drive(self._streaming(input, config, kwargs, is_async=False))

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        async with aclosing(
            adrive(self._streaming(input, config, kwargs, is_async=True))
        ) as chunks:
            async for chunk in chunks:
                yield chunk

    def as_tool(  # type: ignore[override]
        self, *, name: str | None = None, description: str | None = None, share: float | None = None
    ) -> BaseTool:
        """As on `ReActExecutor`. A graph with `messages` gets the task as a user's message."""
        graph = graph_in(self.target)
        channels = getattr(graph, "channels", ())
        takes_messages = "messages" in channels
        if hasattr(graph, "builder") and not (takes_messages or "__root__" in channels):
            raise SetupError(
                "A tool is given its task as text, and this graph's state has no messages. "
                "Guard a function instead, which makes the graph's input from that text."
            )

        def task(inputs: dict[str, str]) -> Any:
            return {"messages": [("user", inputs["input"])]} if takes_messages else inputs["input"]

        words, name = self.settings.words, name or self.name
        return sub_agent_tool(self, ["input"], words, name, description, share, task)

    def with_settings(self, settings: RunSettings) -> "Guarded":
        return Guarded(self.target, settings, has_middleware=self._has_middleware)

    def _streaming(
        self, given: Any, config: RunnableConfig | None, arguments: dict[str, Any], is_async: bool
    ) -> Flow[None]:
        yield (yield from self.flow(given, config, arguments, is_async, lambda chunk: [chunk]))

    def flow(
        self,
        given: Any,
        config: RunnableConfig | None,
        arguments: dict[str, Any],
        is_async: bool,
        convert: Callable[[Any], Iterable[Any]] | None = None,
    ) -> Flow[RunResult]:
        config = _own_config(config)
        call = GuardedCall(
            self.target, self.settings, given, config, arguments, is_async=is_async, convert=convert
        )
        return (yield from call.run_by_middleware() if self._has_middleware else call.run())


def _own_config(config: RunnableConfig | None) -> RunnableConfig:
    """The config, with the callbacks and tags around it. A default would override a graph's own."""
    inherited = ensure_config(config)
    return (config or {}) | {"callbacks": inherited["callbacks"], "tags": inherited["tags"]}


def _middleware_settings(target: Runnable[Any, Any]) -> RunSettings | None:
    if (graph := graph_in(target)) is None:
        return None
    from react_agent.middleware.middleware import settings_in

    return settings_in(graph)


def _combined(own: RunSettings, given: dict[str, Any]) -> RunSettings:
    """The middleware's settings with the guard's limits joined, and its other settings on top."""
    added = RunSettings(**given)
    limits = limits_of_call(added.max_iterations, added.max_execution_time)
    names = added.model_fields_set - {"max_iterations", "max_execution_time", "termination"}
    others = {name: getattr(added, name) for name in names}
    return own.joined([*limits, *added.termination]).model_copy(update=others)
