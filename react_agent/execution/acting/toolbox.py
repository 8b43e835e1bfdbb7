"""Carries out a reply's actions, and turns each outcome into an observation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_classic.agents.agent import ExceptionTool
from langchain_classic.agents.tools import InvalidTool
from langchain_core.agents import AgentAction
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.input import get_color_mapping

from react_agent.errors import FatalToolError
from react_agent.execution.acting.approval import ALLOWED, Approval, seek_approval
from react_agent.execution.acting.observations import explain_failure, hint_at_inline
from react_agent.execution.acting.tool_calls import ToolCaller
from react_agent.execution.events import Observed, Pair, Reply
from react_agent.execution.run import Run
from react_agent.execution.text import RECORDED_CHARACTERS, as_text
from react_agent.providers.failures import is_interruption
from react_agent.records import Action, StepStatus, Stop, StopReason
from react_agent.redaction import describe_error
from react_agent.runtime.effects import Call, Flow
from react_agent.termination.halt import Halt


@dataclass(slots=True)
class Acted:
    pairs: list[Pair] = field(default_factory=list)
    direct: tuple[Any] | None = None
    """The result of a `return_direct` tool, boxed because it may be `None`."""


class Toolbox:
    """An executor's tools. Round a stock agent (`limit` is `None`) it acts just as stock does."""

    def __init__(self, tools: Sequence[BaseTool], *, limit: int | None) -> None:
        self._limit = limit
        colors = get_color_mapping([tool.name for tool in tools], excluded_colors=["green", "red"])
        self._callers = {
            tool.name: ToolCaller(tool, colors[tool.name], as_stock=limit is None) for tool in tools
        }
        self._unknown = ToolCaller(InvalidTool(), None, as_stock=True)
        self._echo = ToolCaller(ExceptionTool(), None, as_stock=True)

    def act(self, run: Run, reply: Reply) -> Flow[Acted]:
        first = len(run.pairs)
        if reply.error:
            yield from self._send_back(run, reply.text, reply.error)
            return Acted(run.pairs[first:])
        yield from reply.actions
        at_once = run.is_async or self._limit is not None
        for group in [reply.actions] if at_once else [[action] for action in reply.actions]:
            yield from self._call_together(run, group)

        acted = Acted(run.pairs[first:])
        if len(acted.pairs) == 1 and run.steps[-1].status is StepStatus.OK:
            action, observation = acted.pairs[0]
            if self._callers[action.tool].tool.return_direct:
                acted.direct = (observation,)
        return acted

    def _call_together(self, run: Run, actions: list[AgentAction]) -> Flow[None]:
        planned: list[tuple[AgentAction, Approval, Call | None]] = []
        for action in actions:
            verdict = ALLOWED
            if action.tool in run.executor.require_approval:
                verdict = yield from seek_approval(run, Action(action.tool, action.tool_input))
            if verdict.allowed and verdict.tool_input is not None:
                action.tool_input = verdict.tool_input
            yield from run.notify(
                "on_agent_action", action, color="green", verbose=run.executor.verbose
            )
            planned.append((action, verdict, self._call(run, action) if verdict.allowed else None))
        if calls := [call for _, _, call in planned if call]:
            yield from run.perform(calls)

        first, stops = len(run.pairs), []
        for action, verdict, call in planned:
            if call is None:
                note = run.words.say("refused", reason=verdict.reason).strip()
                self._observe(run, action, note, StepStatus.REFUSED)
                continue
            stops.append(self._take(run, action, call))
            if verdict.tool_input is not None:
                run.tell(run.words.say("edited", input=as_text(verdict.tool_input)))
        for pair in run.pairs[first:]:
            yield Observed(*pair)
        if stop := next(filter(None, stops), None):
            raise Halt(stop)

    def _call(self, run: Run, action: AgentAction) -> Call:
        if caller := self._callers.get(action.tool):
            return caller.call(run, action.tool_input, vars(action).get("tool_call_id"))
        names = {"requested_tool_name": action.tool, "available_tool_names": [*self._callers]}
        return self._unknown.call(run, names)

    def _take(self, run: Run, action: AgentAction, call: Call) -> Stop | None:
        """Put one call's outcome on the run. Returns a stop if that ends the run."""
        error, value, status = call.error, call.value, StepStatus.OK
        if call.abandoned or isinstance(error, Halt):
            refusal = error.stop if isinstance(error, Halt) and not _timed_out(call) else None
            if stop := run.scope.interruption() or refusal:
                run.leave_unfinished()
                return stop
            value = run.words.say("timed_out", tool=action.tool, seconds=call.timeout)
            status = StepStatus.FAILED
        elif error is not None:
            return self._take_error(run, action, error)
        elif action.tool not in self._callers:
            status = StepStatus.UNUSABLE
        elif isinstance(value, ToolMessage) and self._limit is not None:
            status = StepStatus.FAILED if value.status == "error" else status
            value = value.content
        self._observe(run, action, value, status)
        return None

    def _take_error(self, run: Run, action: AgentAction, error: BaseException) -> Stop | None:
        if is_interruption(error) or action.tool not in self._callers:
            raise error
        hint_at_inline(error)
        fatal = isinstance(error, FatalToolError)
        if not fatal and not run.executor.handle_tool_errors:
            run.blame = StopReason.TOOL_ERROR
            run.leave_unfinished(describe_error(error))
            raise error
        note = explain_failure(self._callers[action.tool].tool, error, run.words)
        self._observe(run, action, note, StepStatus.FAILED)
        details = {"tool": action.tool, "error": run.steps[-1].error}
        return Stop(StopReason.TOOL_ERROR, details) if fatal else None

    def _observe(self, run: Run, action: AgentAction, value: Any, status: StepStatus) -> None:
        whole = as_text(value, max(self._limit or 0, RECORDED_CHARACTERS))
        text = run.words.cut(whole, self._limit or RECORDED_CHARACTERS)
        if self._limit is not None and text is not whole:
            direct = status is StepStatus.OK and self._callers[action.tool].tool.return_direct
            value = value if direct else text
        run.observe((action, value), text, status, None if status is StepStatus.OK else text)

    def _send_back(self, run: Run, text: str, error: OutputParserException) -> Flow[None]:
        """Tell the model what was wrong with its reply, as `handle_parsing_errors` says to."""
        policy, log = run.executor.handle_parsing_errors, str(error)
        if policy is False:
            run.blame = StopReason.PARSE_ERROR
            run.observe((AgentAction("_Exception", "", text), ""), "", StepStatus.UNUSABLE, log)
            raise ValueError(
                "An output parsing error occurred. To send it back to the agent, pass "
                f"`handle_parsing_errors=True` to the executor. This is the error: {error}"
            ) from error
        if policy is not True:
            note = policy if isinstance(policy, str) else policy(error)
        elif error.send_to_llm:
            note, log = str(error.observation), str(error.llm_output)
        else:
            note = "Invalid or incomplete response"
        action = AgentAction("_Exception", note, log if self._limit is None else text)
        if not run.is_async:  # Stock tells callbacks of this action in sync runs only.
            yield from run.notify("on_agent_action", action, color="green")
        self._observe(run, action, note, StepStatus.UNUSABLE)
        echo = self._echo.call(run, note)
        yield from run.perform([echo])
        if echo.error:
            raise echo.error
        yield Observed(action, note)


def _timed_out(call: Call) -> bool:
    """Whether a call that was stopped, in a run that was not, ran out of its own time."""
    own_limit = isinstance(call.error, Halt) and call.error.stop.reason == StopReason.TIMEOUT
    return call.timeout is not None and (call.abandoned or own_limit)
