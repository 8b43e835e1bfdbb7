"""What every run of one executor shares, worked out once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from langchain_core.callbacks import BaseCallbackHandler

from react_agent.execution.acting.toolbox import Toolbox
from react_agent.execution.compat.stock_planner import StockAgent, StockPlanner
from react_agent.execution.planning.agent import ReActAgent
from react_agent.execution.planning.own_planner import OwnPlanner
from react_agent.execution.planning.planner import Planner
from react_agent.execution.run import Run
from react_agent.metering.prices import find_tariff
from react_agent.prompts.wording import wording
from react_agent.records import StepStatus, StopReason
from react_agent.redaction import remember_secrets
from react_agent.termination.conditions import Condition, any_of, as_conditions
from react_agent.termination.limits import Limits
from react_agent.termination.streaks import ErrorStreak

if TYPE_CHECKING:
    from react_agent.execution.executor import ReActExecutor


class Setup:
    def __init__(self, executor: ReActExecutor) -> None:
        agent = executor.agent
        self._built_from = _parts(executor)
        self._agent: ReActAgent | StockAgent
        if isinstance(agent, ReActAgent):
            self._agent, self.words = agent, agent.prompt.words
            limit = min(executor.max_observation_chars, agent.window // 2)
        else:
            self._agent, self.words, limit = StockAgent(agent), wording("en"), None
        self.toolbox = Toolbox(executor.tools, limit=limit)
        model = self._agent.model
        self.model_name = model.name if model and not model.is_configurable else None
        self.is_chat = model is not None and model.is_chat
        # The price list takes half a second to load, which must not come out of a run's time.
        find_tariff(model.name if model else None, executor.prices)
        remember_secrets()

    def suits(self, executor: ReActExecutor) -> bool:
        """False once the user has swapped the executor's agent or tools, as stock lets them."""
        return list(map(id, self._built_from)) == list(map(id, _parts(executor)))

    def planner(self, run: Run) -> Planner:
        if isinstance(self._agent, ReActAgent):
            return OwnPlanner(run, self._agent)
        return StockPlanner(run, self._agent)

    def rules(self, executor: ReActExecutor, callbacks: Iterable[Any]) -> tuple[Condition, Limits]:
        """One run's conditions, with any among its callbacks, and the limits that they come to."""
        streaks = [
            ErrorStreak(status, length, reason)
            for status, length, reason in (
                (StepStatus.UNUSABLE, executor.max_parse_errors, StopReason.PARSE_ERROR),
                (StepStatus.FAILED, executor.max_tool_errors, StopReason.TOOL_ERROR),
            )
            if length is not None
        ]
        given = as_conditions(executor.termination)
        condition = any_of([*streaks, *given, *filter(_is_condition, callbacks)])
        limits = Limits(executor.max_iterations, executor.max_execution_time)
        return condition, limits & condition.limits


def split_callbacks(callbacks: Any) -> tuple[Any, list[Any]]:
    """LangChain's handlers, and apart from them the conditions that are not handlers too."""
    if not isinstance(callbacks, list):
        return callbacks, []
    conditions = [
        c for c in callbacks if _is_condition(c) and not isinstance(c, BaseCallbackHandler)
    ]
    return [c for c in callbacks if not any(c is found for found in conditions)], conditions


def _is_condition(candidate: Any) -> bool:
    is_function = callable(candidate) and not hasattr(candidate, "on_chain_start")
    return is_function or hasattr(candidate, "should_terminate")


def _parts(executor: ReActExecutor) -> list[Any]:
    agent = executor.agent
    options = (getattr(agent, "runnable", None), executor.max_observation_chars)
    return [agent, *options, *executor.tools]
