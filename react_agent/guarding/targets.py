"""What can be guarded, and how each kind is called."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda

from react_agent.errors import SetupError
from react_agent.providers.model import Model

INTERRUPT = "__interrupt__"

Emit = Callable[[Any], object]
Variables = Mapping[ContextVar[Any], Any]


def as_runnable(target: Any) -> Runnable[Any, Any]:
    if isinstance(target, Runnable):
        return target
    if hasattr(target, "compile") and hasattr(target, "add_node"):
        raise SetupError("guard needs a compiled graph. Give it builder.compile().")
    if not callable(target) or isinstance(target, type):
        raise SetupError(
            f"guard takes a compiled graph, a runnable or a function, not {target!r:.80}."
        )
    required = [
        name
        for name, parameter in inspect.signature(target).parameters.items()
        if parameter.default is parameter.empty and name != "config"
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    if len(required) > 1 or not inspect.signature(target).parameters:
        raise SetupError("A guarded function takes one argument, which is the input of invoke.")
    return RunnableLambda(target)


def graph_in(target: Any) -> Any:
    """The compiled graph, if the target is one, perhaps with a config bound to it."""
    # If LangGraph has not been imported, nothing can be one of its graphs.
    kind = getattr(sys.modules.get("langgraph.pregel"), "Pregel", ())
    target = getattr(target, "bound", target)
    return target if isinstance(target, kind) else None


def refuse_remote(target: Runnable[Any, Any]) -> None:
    remote = getattr(sys.modules.get("langgraph.pregel.remote"), "RemoteGraph", ())
    if isinstance(target, remote):
        raise SetupError("A remote graph makes its calls on its server. Guard the graph there.")


class TargetCall:
    """One call of a target. `emit` gets each chunk, if the caller streams.

    `output` is what the target has given so far. For a graph, that is its latest state.
    """

    def __init__(
        self, target: Runnable[Any, Any], given: Any, arguments: dict[str, Any], emit: Emit | None
    ) -> None:
        self._target, self._given, self._arguments, self._emit = target, given, arguments, emit
        self.output: Any = None
        self.is_interrupted = False
        self._interrupts: list[Any] = []
        self.is_graph = graph_in(target) is not None
        if self.is_graph:
            self._prepare_graph(graph_in(target))

    def give_context(self, context: Any) -> None:
        """A graph takes the context as an argument, and hands it to its nodes and tools."""
        if self.is_graph and context is not None:
            self._arguments["context"] = context

    def is_async(self, in_async_code: bool) -> bool:
        """LangChain would put sync work on the event loop's threads, which cannot be abandoned."""
        target = self._target
        if isinstance(target, RunnableLambda):
            return hasattr(target, "afunc") and (in_async_code or not hasattr(target, "func"))
        is_model = isinstance(target, BaseLanguageModel)
        return in_async_code and (not is_model or Model(target).is_async)

    def run(self, config: RunnableConfig, variables: Variables) -> None:
        with _holding(variables):
            if not (self._emit or self.is_graph):
                self.output = self._target.invoke(self._given, config, **self._arguments)
                return
            for chunk in self._target.stream(self._given, config, **self._arguments):
                self._take(chunk)

    async def arun(self, config: RunnableConfig, variables: Variables) -> None:
        with _holding(variables):
            if not (self._emit or self.is_graph):
                self.output = await self._target.ainvoke(self._given, config, **self._arguments)
                return
            async for chunk in self._target.astream(self._given, config, **self._arguments):
                self._take(chunk)

    def _prepare_graph(self, graph: Any) -> None:
        """A graph is always streamed, since only that shows each state that it reaches."""
        arguments = self._arguments
        if arguments.get("version", "v1") != "v1" or (
            not self._emit and "stream_mode" in arguments
        ):
            raise SetupError("guard takes stream_mode= only in stream, and only version='v1'.")
        wanted = arguments.get("stream_mode") or graph.stream_mode
        self._wanted = [wanted] if isinstance(wanted, str) else list(wanted)
        self._names_modes = isinstance(wanted, list)
        self._output_keys = graph.output_channels
        modes = list(dict.fromkeys([*self._wanted, "updates", "values"]))
        self._arguments = arguments | {"stream_mode": modes}
        if not self._emit:
            self._arguments.setdefault("output_keys", graph.output_channels)
            self._output_keys = self._arguments["output_keys"]

    def _take(self, chunk: Any) -> None:
        if self.is_graph:
            *place, mode, payload = chunk
            if not any(place):
                self._follow_graph(mode, payload)
            if mode not in self._wanted:
                return
            chunk = chunk if self._names_modes else (*place, payload) if place else payload
        else:
            try:
                self.output = chunk if self.output is None else self.output + chunk
            except TypeError:  # As in LangChain, a chunk that cannot be added replaces the others.
                self.output = chunk
        if self._emit:
            self._emit(chunk)

    def _follow_graph(self, mode: str, payload: Any) -> None:
        """Keep `output` as the graph's own `invoke` would return it at this point."""
        if mode == "updates" and isinstance(payload, Mapping) and INTERRUPT in payload:
            self.is_interrupted = True
            self._interrupts += payload[INTERRUPT]
        elif mode == "values":
            has_keys = isinstance(payload, Mapping) and not isinstance(self._output_keys, str)
            keys = self._output_keys
            self.output = {k: payload[k] for k in keys if k in payload} if has_keys else payload
        if self._interrupts:
            state = self.output if isinstance(self.output, Mapping) else {}
            self.output = {**state, INTERRUPT: self._interrupts}


@contextmanager
def _holding(variables: Variables) -> Iterator[None]:
    previous = {variable: variable.get() for variable in variables}
    for variable, value in variables.items():
        variable.set(value)
    try:
        yield
    finally:
        for variable, value in previous.items():
            variable.set(value)
