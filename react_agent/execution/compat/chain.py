"""What LangChain does round each call of a `Chain`: memory, checks and the chain's callbacks."""

import sys
from functools import partial
from typing import Any

from langchain_classic.agents import AgentExecutor
from langchain_classic.schema import RUN_KEY
from langchain_core.callbacks import AsyncCallbackManager, CallbackManager
from langchain_core.load import dumpd
from langchain_core.outputs import RunInfo
from langchain_core.runnables import RunnableConfig
from langchain_core.utils.uuid import uuid7

from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.compat.private import validate_inputs
from react_agent.execution.result import RunResult
from react_agent.execution.run import Ending
from react_agent.execution.settings import is_condition, split_callbacks
from react_agent.execution.state import RunState
from react_agent.records import RunRecord, StopReason
from react_agent.runtime.effects import Do, Flow


class ChainCall:
    """`AgentExecutor`'s iterator loads the memory itself and gives other outputs: `as_iterator`."""

    def __init__(
        self,
        executor: AgentExecutor,
        config: RunnableConfig,
        arguments: dict[str, Any],
        *,
        is_async: bool,
        as_iterator: bool = False,
    ) -> None:
        self._executor, self.config, self.verbose = executor, config, executor.verbose
        self.is_async, self._as_iterator = is_async, as_iterator
        self._only_outputs = as_iterator or bool(arguments.get("return_only_outputs"))
        self._includes_run_info = bool(arguments.get("include_run_info"))
        self.trace_id = config.get("run_id") or uuid7()
        handlers, conditions = split_callbacks(config.get("callbacks"))
        self.manager = (AsyncCallbackManager if is_async else CallbackManager).configure(
            handlers,
            executor.callbacks,
            executor.verbose,
            config.get("tags"),
            executor.tags,
            config.get("metadata"),
            executor.metadata,
        )
        self.conditions = [*conditions, *filter(is_condition, self.manager.handlers)]
        """Those that were given as callbacks."""

    def inputs(self, given: Any) -> Flow[dict[str, Any]]:
        """The input as a dict, with what the memory adds."""
        if not (isinstance(given, dict) or self._executor.input_keys):  # LangChain would crash.
            given = {"input": given}
        prepare = self._executor.aprep_inputs if self.is_async else self._executor.prep_inputs
        inputs: dict[str, Any] = given if self._as_iterator else (yield Do(partial(prepare, given)))
        return inputs

    def check(self, inputs: dict[str, Any]) -> None:
        validate_inputs(self._executor, inputs)

    def start(self, inputs: dict[str, Any]) -> Flow[Any]:
        """Tell the callbacks that the run begins. Returns the run's own callback manager."""
        executor, manager = self._executor, self.manager
        serialized = dumpd(executor) if self._as_iterator and manager.handlers else None
        name = self.config.get("run_name") or executor.get_name()
        start = partial(manager.on_chain_start, serialized, inputs, self.trace_id, name=name)
        return (yield Do(start))

    def end(
        self,
        callbacks: RunCallbacks,
        inputs: dict[str, Any],
        ending: Ending,
        record: RunRecord,
        state: RunState,
    ) -> Flow[RunResult]:
        """Build the result, save it in the memory, and tell the callbacks."""
        executor, finish, typed = self._executor, ending.finish, ending.answer.structured_response
        yield from callbacks.announce("on_agent_finish", finish)
        outputs = self.outputs(RunResult(finish.return_values, record, typed), state)
        if record.reason == StopReason.AWAITING_APPROVAL:  # The memory gets the real answer later.
            result = self.with_inputs(outputs, inputs)
        else:
            save = executor.aprep_outputs if self.is_async else executor.prep_outputs
            values = yield Do(partial(save, inputs, outputs, self._only_outputs))
            result = RunResult(values, record, typed)
        if self._as_iterator:
            outputs["messages"] = result["messages"] = finish.messages
        yield from callbacks.notify("on_chain_end", outputs)
        if self._includes_run_info:
            result[RUN_KEY] = RunInfo(run_id=callbacks.manager.run_id)
        return result

    def outputs(self, answer: RunResult, state: RunState) -> RunResult:
        if self._executor.return_intermediate_steps:
            answer["intermediate_steps"] = state.intermediate_steps()
        return answer

    def with_inputs(self, outputs: RunResult, inputs: dict[str, Any]) -> RunResult:
        values = outputs if self._only_outputs else {**inputs, **outputs}
        return RunResult(values, outputs.record, outputs.structured_response)


def refuse_graph(agent: Any) -> None:
    """Raise if it is a graph that takes messages, where an agent takes its intermediate steps."""
    # If LangGraph has not been imported, nothing can be one of its graphs.
    graph = getattr(sys.modules.get("langgraph.pregel"), "Pregel", ())
    agent = getattr(agent, "bound", agent)
    channels = agent.channels if isinstance(agent, graph) else ()
    if "messages" in channels and "intermediate_steps" not in channels:
        raise ValueError(
            "The agent is a LangGraph graph, which runs its own loop. To limit an agent from "
            "create_agent, give it middleware=[TerminationMiddleware(...)]."
        )
