"""A graph with the interface of an executor, which is what a chat and a batch run."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from langchain_classic.agents import BaseMultiActionAgent
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.utils.uuid import uuid7

from react_agent.errors import SetupError
from react_agent.execution.acting.tool_calls import Toolbox
from react_agent.execution.events import ActionEvent, EndEvent, Event, ObservationEvent
from react_agent.execution.executor import ReActExecutor
from react_agent.execution.result import RunResult
from react_agent.execution.resuming import reply_message, state_to_resume
from react_agent.execution.settings import RunSettings
from react_agent.execution.state import as_recorded
from react_agent.execution.text import as_text
from react_agent.execution.watching import IN_A_TOOL, as_action
from react_agent.guarding.guarded import Guarded, guard
from react_agent.guarding.targets import graph_in
from react_agent.providers.model import Model
from react_agent.records import RunRecord, Step, StepStatus
from react_agent.redaction import unmasked
from react_agent.runtime.effects import Flow

_OPTIONS = ("context", "cancel", "scope", "max_iterations", "max_execution_time", "termination")


def as_executor(agent: Any) -> ReActExecutor | None:
    """An executor itself, or one for a graph that takes `messages`. `None` for anything else."""
    if isinstance(agent, ReActExecutor):
        return agent
    graph = graph_in(agent.target if isinstance(agent, Guarded) else agent)
    if graph is None:
        return None
    if "messages" not in graph.channels:
        raise SetupError("The graph's state needs `messages`, as that of create_agent has.")
    guarded = agent if isinstance(agent, Guarded) else guard(agent)
    settings = {name: getattr(guarded.settings, name) for name in RunSettings.model_fields}
    # The settings have been checked, and their preset has been applied.
    return GraphExecutor.model_construct(agent=GraphAgent(guarded=guarded), tools=[], **settings)


class GraphAgent(BaseMultiActionAgent):
    """Holds the graph, which does its own planning."""

    guarded: Any

    @property
    def input_keys(self) -> list[str]:
        return ["input"]

    def plan(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    async def aplan(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def described(self) -> dict[str, Any]:
        """What each node's function was built from. `create_agent` shows these in no other way."""
        found: dict[str, Any] = {}
        for name, node in graph_in(self.guarded.target).nodes.items():
            function = getattr(node.bound, "func", None) or getattr(node.bound, "afunc", None)
            found[f"node {name}"] = function
            for tool in getattr(node.bound, "tools_by_name", {}).values():
                found[f"tool {tool.name}"] = tool
            if inspect.isfunction(function):
                found |= inspect.getclosurevars(function).nonlocals
        return found


@dataclass(frozen=True)
class _Parts:
    model: Model | None
    toolbox: Toolbox


class GraphExecutor(ReActExecutor):
    """Gives the graph the history and the input as messages, and answers with its last one."""

    agent: GraphAgent

    def _parts(self) -> Any:
        model: Any = self.agent.described().get("model")
        return _Parts(Model(model) if hasattr(model, "invoke") else None, Toolbox(()))

    def _invocation(
        self, config: RunnableConfig | None, arguments: dict[str, Any], *, is_async: bool, **_: Any
    ) -> Any:
        return _GraphTurn(self, config or {}, arguments, is_async)


class _GraphTurn:
    def __init__(
        self,
        executor: GraphExecutor,
        config: RunnableConfig,
        arguments: dict[str, Any],
        is_async: bool,
    ) -> None:
        self._executor, self._arguments, self._is_async = executor, arguments, is_async
        # Each turn is given the whole history, so a checkpointer must not add its own.
        self._config: RunnableConfig = config | {"configurable": {"thread_id": str(uuid7())}}
        self._seen: set[str | None] | None = None
        self._asked: dict[str | None, Any] = {}

    def start(self, given: dict[str, Any]) -> Flow[None]:
        executor, arguments = self._executor, self._arguments
        messages = [*given.get("chat_history", ()), HumanMessage(given["input"])]
        if resumed := arguments.get("resume"):
            messages += self._steps_of(resumed)
        options = {name: arguments.get(name) for name in _OPTIONS}
        options["record_fields"] = {
            "input": as_text(given["input"]),
            **({"resumed_id": resumed.id, "kind": "continuation"} if resumed else {}),
        }
        convert = self._events if arguments.get("has_consumer") else None
        if convert:
            options["stream_mode"] = "values"
        guarded = executor.agent.guarded.with_settings(executor)
        on_end = arguments.get("on_end") or (lambda record, outcome: None)
        try:
            state = {"messages": messages}
            result = yield from guarded.flow(state, self._config, options, self._is_async, convert)
        except BaseException as error:
            if record := vars(error).get("record"):
                on_end(record, error)
            raise
        answer = unmasked(result.record).output or ""
        on_end(result.record, answer)
        yield EndEvent(RunResult({"output": answer}, result.record, result.structured_response))

    def _steps_of(self, record: RunRecord) -> Iterator[BaseMessage]:
        steps = state_to_resume(record, self._executor.words).steps
        own = (step for step in steps if step.action and IN_A_TOOL not in step.branch)
        for _, group in groupby(own, lambda step: step.iteration):
            reply = reply_message(calls := list(group))
            yield reply
            for step, call in zip(calls, reply.tool_calls, strict=True):
                yield ToolMessage(step.observation or "", tool_call_id=call["id"])

    def _events(self, state: dict[str, Any]) -> Iterator[Event]:
        """The calls and the results among the messages that are new in this state."""
        messages = state.get("messages", ())
        seen, self._seen = self._seen, {message.id for message in messages}
        for message in messages if seen is not None else ():
            if message.id in (seen or ()):
                continue
            for call in message.tool_calls if isinstance(message, AIMessage) else ():
                self._asked[call["id"]] = as_action(call["name"], call["args"], call["id"])
                yield ActionEvent(self._asked[call["id"]])
            if action := self._asked.pop(vars(message).get("tool_call_id"), None):
                status = StepStatus.FAILED if message.status == "error" else StepStatus.OK
                step = Step(0, "", as_recorded(action), as_text(message), status)
                yield ObservationEvent(action, step, message.content)
