"""All that `TerminationMiddleware` needs of LangGraph's private loop.

LangChain's middleware hooks are not told when a graph raises, is cancelled or is interrupted, and
they cannot see the hooks of other middleware. The loop that runs one call of the graph can do both.
"""

import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_CALL, CONFIG_KEY_SEND, INTERRUPT, NULL_TASK_ID
from langgraph.errors import GraphDrained, GraphInterrupt, GraphRecursionError

from react_agent.runtime.drivers import aresult_of, result_of
from react_agent.runtime.effects import Flow

Node = Runnable[Any, Any]

_INNERMOST_HANDLERS = ("_execute_model_sync", "_execute_model_async", "execute")


def current_loop(config: RunnableConfig) -> Any:
    """The object that stands for one call of a graph, from the config of one of its nodes."""
    return config["configurable"][CONFIG_KEY_CALL].keywords["schedule_task"].__self__


def is_innermost(handler: Callable[..., Any]) -> bool:
    """Whether the handler that a `wrap_` hook got makes the call, with no middleware in between."""
    return getattr(handler, "__name__", None) in _INNERMOST_HANDLERS


def has_async_method(node: Node) -> bool:
    """False if LangGraph would run this node's sync function on the event loop."""
    return getattr(node, "afunc", True) is not None


def middleware_of(node: Node) -> Any:
    """The middleware whose hook this node is."""
    hook = getattr(node, "func", None) or getattr(node, "afunc", None)
    return getattr(hook, "__self__", None)


def write_with_step(config: RunnableConfig, key: str, value: Any) -> None:
    """Add a state update to those of the node that has this config."""
    config["configurable"][CONFIG_KEY_SEND]([(key, value)])


class GraphCall:
    """One `invoke` or `stream` of a graph. What is changed here does not affect any other call."""

    def __init__(self, loop: Any) -> None:
        self._loop: Any = weakref.proxy(loop)  # The loop's nodes lead back to this object.
        self.is_async = isinstance(loop.stack, AsyncExitStack)
        self.config: RunnableConfig = loop.config
        self.manager = loop.manager
        """The callback manager of the call's own run, which each later node inherits from."""
        self.can_be_resumed = loop.checkpointer is not None
        self.is_replay: bool = loop._addressed_checkpoint_superseded
        """Whether it goes back to a checkpoint that the thread has already gone on from."""
        self.has_static_interrupts = bool(loop.interrupt_before or loop.interrupt_after)

    @property
    def node_names(self) -> Iterable[str]:
        return list(self._loop.nodes)

    @property
    def steps_left(self) -> int:
        """How many steps may follow the current one before `GraphRecursionError` is raised."""
        return int(self._loop.stop - self._loop.step - 1)

    def allow_steps(self, count: int) -> None:
        """Raise this call's recursion limit, if it is too low for this many further steps."""
        self._loop.stop += max(count - self.steps_left, 0)

    def wrap_nodes(self, wrappers: Mapping[str, Callable[[Node], Node]]) -> None:
        """From the next step on, run these nodes as their wrappers rebuild them."""
        nodes = self._loop.nodes = dict(self._loop.nodes)
        for name, wrap in wrappers.items():
            nodes[name] = nodes[name].copy({"bound": wrap(nodes[name].bound)})

    def write_for_next_call(self, key: str, value: Any) -> None:
        """Save a state update with the current checkpoint, for the thread's next call to apply.

        An `update_state` in between drops it.
        """
        self._loop.put_writes(NULL_TASK_ID, [(key, value)])

    def on_exit(self, finish: Callable[[BaseException | None], Flow[None]]) -> None:
        """Run this flow when the call ends, with the exception that ends it, if there is one."""

        def exited(kind: object, error: BaseException | None, trace: object) -> None:
            result_of(finish(self._cause(error)))

        async def aexited(kind: object, error: BaseException | None, trace: object) -> None:
            await aresult_of(finish(self._cause(error)))

        if self.is_async:
            self._loop.stack.push_async_exit(aexited)
        else:
            self._loop.stack.push(exited)

    def _cause(self, error: BaseException | None) -> BaseException | None:
        loop = self._loop
        if isinstance(error, GeneratorExit):  # The reader may have left on seeing an interrupt.
            interrupted = any(write[1] == INTERRUPT for write in loop.checkpoint_pending_writes)
            return GraphInterrupt() if interrupted else error
        # LangGraph raises the next two only after its loop has exited.
        if error is None and loop.status == "out_of_steps":
            return GraphRecursionError(
                f"The recursion limit of {self.recursion_limit} was reached."
            )
        if error is None and loop.status == "draining":
            return GraphDrained()
        return error

    @property
    def recursion_limit(self) -> int:
        return self.config["recursion_limit"]
