"""`replay`: runs today's agent on a record, with no model, no tools and no waiting."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from langchain_core.outputs import ChatResult
from langchain_core.tools import BaseTool

from react_agent.errors import SetupError
from react_agent.execution.acting.tool_calls import Toolbox, ToolCaller
from react_agent.execution.compat.stock_agent import StockAgent
from react_agent.execution.executor import ReActExecutor
from react_agent.execution.judge import NoClosingAnswer
from react_agent.execution.planning.agent import ReActAgent
from react_agent.execution.planning.planner import Planner
from react_agent.execution.result import RunResult
from react_agent.execution.run import Run
from react_agent.execution.state import Reply
from react_agent.metering.prices import FREE, find_tariff
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.prompts.wording import brief
from react_agent.providers.model import Model
from react_agent.records import Action, RunRecord, Stop
from react_agent.redaction import redact, unmasked
from react_agent.runtime.drivers import finish
from react_agent.runtime.effects import Call, Flow
from react_agent.testing.playback import Playback, ReplayError
from react_agent.testing.scripted import ScriptedModel

logger = logging.getLogger("react_agent")


@dataclass(frozen=True)
class Difference:
    """A call whose real result today is not the one in the record."""

    iteration: int
    action: Action
    recorded: str | None
    live: str | None


class ReplayResult(RunResult):
    """The result of a replayed run."""

    differences: list[Difference]
    """With `live_tools`. Each has `iteration`, `action`, and the `recorded` and `live` text."""


class StandIn(ReActExecutor):
    """An agent with no limits of its own, which a replay stops where its record stopped."""


def replay(
    agent: ReActExecutor, record: RunRecord, live_tools: bool = False, *, context: Any = None
) -> ReplayResult:
    """Play a record's replies and tool results through the agent's own parser, limits and rules.

    No model, tool, approver, callback, memory, monitor or shared budget is used. Time and cost are
    the recorded ones, so a tighter limit stops the run where it would have, with a forced answer.
    Raises `ReplayError` if the agent asks for something that the record lacks.

    With `live_tools`, the real tools run, subject to the agent's own approver, and
    `result.differences` lists the results that differ.
    """
    if not record.has_text:
        raise SetupError(f"Run {record.id} was stored with store_text=False, so has no replies.")
    if record.kind not in ("agent", "continuation"):
        raise SetupError(f"Run {record.id} is a {record.kind}. Replay one of the runs inside it.")
    if not isinstance(agent, ReActExecutor):
        raise SetupError(f"replay needs a ReActExecutor, not a {type(agent).__name__}.")
    record = unmasked(record)
    playback = Playback(record, has_no_rules=isinstance(agent, StandIn))
    executor = _offline(agent, record, playback)
    if live_tools:  # A real call needs a real decision.
        executor.approver = agent.approver
    inputs = dict.fromkeys(executor.input_keys, "")
    inputs["input" if "input" in inputs else next(iter(inputs), "input")] = record.input or ""
    with ExitStack() as stack:
        invocation = executor._invocation(None, {"context": context}, is_async=False)
        invocation.agent = _PlayedParts(executor, playback, None if live_tools else stack)
        ended: RunResult = finish(invocation.start(inputs)).result
    if playback.parting:
        raise ReplayError(redact(playback.parting))
    result = ReplayResult(ended, ended.record, ended.structured_response)
    result.differences = _differences(record, unmasked(ended.record)) if live_tools else []
    return result


def _offline(agent: ReActExecutor, record: RunRecord, playback: Playback) -> ReActExecutor:
    """A copy that reaches nothing outside the process, other than through its tools."""
    real = agent._parts().model
    name = record.model or (real and real.name) or "scripted"
    model: Any = _RecordedModel(replies=[lambda _: playback.reply()], model_name=name, cache=False)
    if real and (limit := real.request("").output_limit):
        model = model.bind(max_tokens=limit)
    # Each reply reports its recorded cost, but a cost cap first asks for the model's price.
    is_unlisted = record.usage.cost is not None and not find_tariff(name, agent.prices)
    return agent.model_copy(
        update={
            "agent": _with_model(agent, model),
            "prices": agent.prices | ({name: FREE} if is_unlisted else {}),
            "termination": [
                rule
                for condition in agent.termination
                for rule in condition.alternatives()
                if not rule.limits.shared
            ],
            "approver": playback.decide,
            "monitor": TerminationMonitor(),
            "memory": None,
            "callbacks": None,
        }
    )


def _with_model(executor: ReActExecutor, model: Any) -> Any:
    agent: Any = executor.agent
    if isinstance(agent, ReActAgent):
        tools = executor.tools if agent.prompt.native else ()
        return agent.model_copy(update={"model": Model(model, tools), "summarizer": None})
    if (stock := StockAgent(executor)).at is not None:
        return stock.with_model(model)
    if stock.model is None:
        raise SetupError("replay cannot find this agent's model, and so cannot stand in for it.")
    return agent.model_copy(update={"llm_chain": agent.llm_chain.model_copy(update={"llm": model})})


class _RecordedModel(ScriptedModel):
    """Its replies have their real length in tokens, which decides whether a limit cuts them."""

    def _generate(self, *args: Any, max_tokens: int | None = None, **kwargs: Any) -> ChatResult:
        result = super()._generate(*args, **kwargs)
        message: Any = result.generations[0].message
        usage = message.usage_metadata
        if max_tokens is not None and usage["output_tokens"] > max_tokens:
            message.content = message.text[
                : len(message.text) * max_tokens // usage["output_tokens"]
            ]
            usage.update(output_tokens=max_tokens, total_tokens=usage["input_tokens"] + max_tokens)
            message.response_metadata = {"finish_reason": "length"}
        return result


class _PlayedParts:
    """The agent's parts for one run. With a `stack`, its tools and its clock are the record's."""

    def __init__(
        self, executor: ReActExecutor, playback: Playback, stack: ExitStack | None
    ) -> None:
        self._parts = parts = executor._parts()
        self._playback, self._stack = playback, stack
        self.actor_class, self.model = parts.actor_class, parts.model
        self.answer_format, self.toolbox = parts.answer_format, parts.toolbox
        if stack:
            played = Toolbox(_PlayedCaller(tool, playback) for tool in executor.tools)
            self.toolbox.callers = played.callers

    def planner(self, run: Run, *args: Any, **kwargs: Any) -> Any:
        self._playback.run, clock = run, run.scope.clock
        if self._stack:
            self._stack.enter_context(clock.paused())
            clock.advance(-clock.elapsed())
        return _PlayedPlanner(self._parts.planner(run, *args, **kwargs), self._playback)


class _PlayedCaller(ToolCaller):
    def __init__(self, tool: BaseTool, playback: Playback) -> None:
        super().__init__(tool)
        self._playback = playback

    def require_context(self, context: Any) -> None:
        """A tool that does not run needs none."""

    def call(self, run: Run, callbacks: Any, given: Any, call_id: str | None = None) -> Call:
        timeout = run.settings.tool_timeout if self.timeout is None else self.timeout
        return self._playback.tool_call(self.tool.name, given, timeout, is_inline=self.is_inline)


@dataclass
class _PlayedPlanner:
    """Lets the agent's own planner ask only for the replies that the record has."""

    planner: Planner
    playback: Playback

    def plan(self) -> Flow[Reply]:
        self.playback.require_reply()
        return (yield from self.planner.plan())

    def close(self) -> Flow[Reply]:
        if not self.playback.has_closing_reply():
            raise NoClosingAnswer("The record has no closing reply for this point.")
        return (yield from self.planner.close())

    def forced(self, stop: Stop) -> Reply:
        return self.planner.forced(stop)


def _differences(recorded: RunRecord, live: RunRecord) -> list[Difference]:
    found, earlier = [], list(recorded.steps)
    for step in live.steps:
        before = next((one for one in earlier if one.iteration == step.iteration), None)
        if before:
            earlier.remove(before)
        old, new = ((one.observation or one.error) if one else None for one in (before, step))
        if step.action and new is not None and old != new:
            found.append(Difference(step.iteration, step.action, old, new))
            shown = step.action.tool, step.iteration, *(brief(redact(t or "")) for t in (new, old))
            logger.warning("%s at iteration %d gives %r, but the record has %r.", *shown)
    return found
