"""Every private name of LangGraph that the middleware uses. It is loaded when a middleware is made.

No public hook hears that a graph raised, was cancelled or was interrupted, and none reaches the
hooks of other middleware. The loop that runs one call of the graph does both.
"""

import asyncio
import weakref
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphDrained, GraphInterrupt, GraphRecursionError

from react_agent.errors import SetupError
from react_agent.runtime.drivers import aresult_of, result_of
from react_agent.runtime.effects import Call, Flow

Node = Runnable[Any, Any]

_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")


@contextmanager
def _fitting() -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError, KeyError) as error:
        raise SetupError(
            f"TerminationMiddleware does not fit langgraph {version('langgraph')} ({error!r}). "
            "For one that fits, in a clone of react-agent, run: pip install '.[middleware]'"
        ) from error


with _fitting():
    from langgraph._internal._constants import CONFIG_KEY_CALL, INTERRUPT, NULL_TASK_ID
    from langgraph.pregel._loop import PregelLoop

    _ = PregelLoop.put_writes, PregelLoop._addressed_checkpoint_superseded


def current_loop(config: RunnableConfig) -> Any:
    """The object that stands for one call of a graph, from the config of one of its nodes."""
    with _fitting():
        return config["configurable"][CONFIG_KEY_CALL].keywords["schedule_task"].__self__


def hooks_among(nodes: dict[str, Any]) -> dict[str, Any]:
    """The middleware behind each `before_` or `after_` node, if its hook is a method."""
    with _fitting():
        return {
            name: getattr(node.bound.func or node.bound.afunc, "__self__", None)
            for name, node in nodes.items()
            if name.endswith(_HOOKS)
        }


class GraphCall:
    """One `invoke` or `stream` of a graph. What is changed here does not affect any other call."""

    def __init__(self, loop: Any) -> None:
        self._loop: Any = weakref.proxy(loop)  # The loop's nodes lead back to this object.
        with _fitting():
            for used_later in ("status", "step", "stop", "checkpoint_pending_writes"):
                getattr(loop, used_later)
            self.is_async = isinstance(loop.stack, AsyncExitStack)
            self.manager = loop.manager
            """The callback manager of the call's own run."""
            self.can_be_resumed = loop.checkpointer is not None
            self.survives_a_crash = loop.durability != "exit" and not isinstance(
                loop.checkpointer, InMemorySaver | bool | None
            )
            self.is_replay: bool = loop._addressed_checkpoint_superseded
            """Whether it goes back to a checkpoint that the thread has already gone on from."""
            self.has_static_interrupts = bool(loop.interrupt_before or loop.interrupt_after)
            self.hooks = hooks_among(loop.nodes)

    def allow_steps(self, count: int) -> None:
        """Raise this call's recursion limit, if it is too low for this many further steps."""
        self._loop.stop = max(self._loop.stop, self._loop.step + 1 + count)

    def wrap_nodes(self, wrap: Callable[[str, Node], Node]) -> None:
        """From the next step on, run what `wrap` makes of each node and its name."""
        nodes = self._loop.nodes.items()
        with _fitting():
            self._loop.nodes = {
                name: node.copy({"bound": wrap(name, node.bound)}) for name, node in nodes
            }

    def write_for_next_call(self, key: str, value: Any) -> None:
        """Save a state update with the current checkpoint, for the thread's next call to apply.

        An `update_state` in between drops it.
        """
        self._loop.put_writes(NULL_TASK_ID, [(key, value)])

    def wait_for_checkpoint(self) -> Call:
        """A call that ends once the latest checkpoint is stored. LangGraph does not wait."""
        if (stored := getattr(self._loop, "_put_checkpoint_fut", None)) is None:
            return Call("", lambda: None, inline=True)
        wait = partial(asyncio.shield, stored) if self.is_async else stored.result
        return Call("", wait, self.is_async)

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
            return GraphRecursionError("The graph's recursion limit was reached.")
        if error is None and loop.status == "draining":
            return GraphDrained()
        return error
