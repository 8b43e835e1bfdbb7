"""Follows, through LangChain's callbacks, the calls of a loop that is not ours."""

import threading
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_classic.agents.output_parsers.tools import ToolAgentAction
from langchain_core.agents import AgentAction
from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.outputs import Generation, LLMResult

from react_agent.execution.run import Run
from react_agent.execution.state import as_recorded
from react_agent.records import Action, Progress, Step
from react_agent.runtime.effects import Call
from react_agent.termination.enforcement import current_scope
from react_agent.termination.halt import Halt

IN_A_TOOL = "/tool:"
"""What the branch of a call has in it if another tool made that call."""


@dataclass(frozen=True, slots=True)
class OpenCall:
    action: AgentAction
    branch: str
    """Equal for the calls of one loop, and different for those of parallel branches."""


class CallWatcher(BaseCallbackHandler):
    """Passes the run's calls to the three hooks, one at a time.

    It leaves out the tool calls of nested work that has a scope of its own, and so its own guards.
    """

    raise_error = True
    ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self, run: Run) -> None:
        self.run = run
        self.open_calls: dict[UUID, OpenCall] = {}
        self.lock = threading.RLock()
        self._branches: dict[UUID | None, str] = {}

    def replied(self, reply: Generation) -> None:
        """A model has answered."""

    def calling(self, call: Action, metadata: dict[str, Any]) -> AgentAction | None:
        """A tool is about to run. Returns the action of the reply that asked for it, if any."""
        return None

    def returned(self, opened: OpenCall, call: Call) -> None:
        """A tool has returned or raised."""

    def on_chain_start(
        self, *args: Any, run_id: UUID, parent_run_id: UUID | None = None, **kwargs: Any
    ) -> None:
        branch, metadata = self._branches.get(parent_run_id, ""), kwargs.get("metadata") or {}
        if (node := metadata.get("langgraph_node")) and node == kwargs.get("name"):
            sent = [part for part in metadata.get("langgraph_path", ()) if type(part) is int]
            branch += f"/{node}{sent or ''}"
        self._branches[run_id] = branch

    def on_chain_end(self, *args: Any, run_id: UUID, **kwargs: Any) -> None:
        self._branches.pop(run_id, None)

    on_chain_error = on_chain_end

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        """Without this, LangChain would write each prompt out as text for `on_llm_start`."""

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        if response.generations and response.generations[0]:
            with self.lock:
                self.replied(response.generations[0][0])

    def on_tool_start(
        self,
        serialized: dict[str, Any],
        input_str: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        **kwargs: Any,
    ) -> None:
        if not self.is_own():
            return
        given, branch = kwargs.get("inputs"), self._branches.get(parent_run_id, "")
        call_id = kwargs.get("tool_call_id") or str(run_id)
        call = Action(serialized["name"], input_str if given is None else given, call_id)
        with self.lock:
            asked = self.calling(call, kwargs.get("metadata") or {})
            action = asked or as_action(call.tool, call.tool_input, call_id)
            self.open_calls[run_id] = OpenCall(action, branch)
        self._branches[run_id] = f"{branch}{IN_A_TOOL}{run_id}"

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self._close(run_id, output, None)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._close(run_id, None, error)

    def is_own(self) -> bool:
        return current_scope.get() in (None, self.run.scope)

    def _close(self, run_id: UUID, value: Any, error: BaseException | None) -> None:
        self._branches.pop(run_id, None)
        with self.lock:
            if opened := self.open_calls.pop(run_id, None):
                self.returned(opened, Call(opened.action.tool, list, value=value, error=error))


class NestedLoopGuard(CallWatcher):
    """Applies the run's loop guard to the calls made inside one tool call, as by a sub-agent."""

    def __init__(self, run: Run, *, inline: bool) -> None:
        super().__init__(run)
        self.run_inline = inline
        self._iteration = 0
        self._repeatable: set[str] = set()
        self._steps: list[Step] = []

    def inside(self, manager: BaseCallbackManager) -> BaseCallbackManager:
        """The manager of a tool call, changed so that the calls inside it are watched."""
        if self.run.loop_guard:
            manager.inheritable_handlers = [*manager.inheritable_handlers, self]
        return manager

    def replied(self, reply: Generation) -> None:
        self._iteration += 1

    def calling(self, call: Action, metadata: dict[str, Any]) -> None:
        if metadata.get("repeatable"):
            self._repeatable.add(call.tool)

    def returned(self, opened: OpenCall, call: Call) -> None:
        run = self.run
        if isinstance(call.error, Halt) or run.loop_guard is None:
            return
        outcome = run.judge.outcome(call, None)
        step = Step(
            self._iteration,
            action=as_recorded(opened.action),
            observation=outcome.observation or outcome.error,
            status=outcome.status,
            repeatable=call.name in self._repeatable,
            branch=opened.branch,
        )
        self._steps.append(step)
        if stop := run.loop_guard.check(Progress(self._iteration, steps=tuple(self._steps))):
            raise Halt(stop)


def as_action(tool: str, given: Any, call_id: str | None) -> AgentAction:
    return ToolAgentAction(
        tool=tool, tool_input=given, log="", message_log=[], tool_call_id=call_id or ""
    )
