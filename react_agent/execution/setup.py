"""What every run of one executor shares, worked out once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from react_agent.execution.acting.toolbox import Toolbox
from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.compat.private import output_key, step_trimmer, tool_logging_options
from react_agent.execution.compat.stock_planner import StockAgent, StockPlanner
from react_agent.execution.fallback import typed_fallback
from react_agent.execution.fields import ExecutorFields, is_condition
from react_agent.execution.options import RunOptions
from react_agent.execution.planning.agent import ReActAgent
from react_agent.execution.planning.folding import History
from react_agent.execution.planning.own_planner import OwnPlanner
from react_agent.execution.planning.planner import Planner
from react_agent.execution.run import Run
from react_agent.metering.prices import find_tariff
from react_agent.prompts.wording import wording
from react_agent.records import StepStatus, StopReason
from react_agent.redaction import remember_secrets
from react_agent.termination.conditions import any_of, as_conditions
from react_agent.termination.limits import NO_LIMITS, Limits
from react_agent.termination.streaks import ErrorStreak
from react_agent.tools.adapt import real_names


class Setup:
    def __init__(self, executor: ExecutorFields) -> None:
        agent = executor.agent
        self._built_from = _parts(executor)
        self._agent: ReActAgent | StockAgent
        if isinstance(agent, ReActAgent):
            self._agent, self.words = agent, agent.prompt.words
            limit = min(executor.max_observation_chars, agent.window // 2)
            self.toolbox = Toolbox(executor.tools, observation_limit=limit)
        else:
            self._agent, self.words = StockAgent(agent), wording("en")
            self.toolbox = Toolbox(executor.tools, stock_options=tool_logging_options(executor))
        self._answer_format = agent.answer_format if isinstance(agent, ReActAgent) else None
        if (
            self._answer_format
            and executor.fallback is not None
            and not callable(executor.fallback)
        ):
            typed_fallback(executor.fallback, self._answer_format)
        self.model = model = self._agent.model
        """`None` if the agent hides it."""
        self.model_name = model.name if model and not model.is_configurable else None
        self.is_chat = model is not None and model.is_chat
        # The price list takes half a second to load, which must not come out of a run's time.
        find_tariff(model.name if model else None, executor.prices)
        remember_secrets()

    def is_current(self, executor: ExecutorFields) -> bool:
        """False once the user has swapped the executor's agent or tools, as stock lets them."""
        return list(map(id, self._built_from)) == list(map(id, _parts(executor)))

    def planner(
        self,
        executor: ExecutorFields,
        run: Run,
        callbacks: RunCallbacks,
        inputs: dict[str, Any],
        history: History | None,
    ) -> Planner:
        trim = step_trimmer(executor)
        if isinstance(self._agent, ReActAgent):
            return OwnPlanner(run, callbacks, self._agent, inputs, trim, history)
        return StockPlanner(run, callbacks, self._agent, inputs, trim)

    def options(
        self, executor: ExecutorFields, callbacks: Iterable[Any], limits: Limits = NO_LIMITS
    ) -> RunOptions:
        """One run's settings: the executor's, joined with the call's `limits` and conditions."""
        streaks = [
            ErrorStreak(status, length, reason)
            for status, length, reason in (
                (StepStatus.UNUSABLE, executor.max_parse_errors, StopReason.PARSE_ERROR),
                (StepStatus.FAILED, executor.max_tool_errors, StopReason.TOOL_ERROR),
            )
            if length is not None
        ]
        given = as_conditions(executor.termination)
        condition = any_of([*streaks, *given, *filter(is_condition, callbacks)])
        return RunOptions(
            condition=condition,
            limits=Limits(executor.max_iterations, executor.max_execution_time)
            & limits
            & condition.limits,
            monitor=executor.monitor,
            words=self.words,
            will_close=executor.early_stopping_method == "generate",
            prices=executor.prices,
            preset=executor.preset,
            closing_time=executor.closing_time,
            tool_timeout=executor.tool_timeout,
            output_ceiling=executor.output_ceiling,
            handle_parsing_errors=executor.handle_parsing_errors,
            handle_tool_errors=executor.handle_tool_errors,
            handle_model_errors=executor.handle_model_errors,
            require_approval=real_names(executor.require_approval, executor.tools),
            approver=executor.approver,
            verbose=executor.verbose,
            output_key=output_key(executor),
            name=executor.name,
            fallback=executor.fallback,
            answer_format=self._answer_format,
        )


def _parts(executor: ExecutorFields) -> list[Any]:
    agent = executor.agent
    options = (getattr(agent, "runnable", None), executor.max_observation_chars)
    return [agent, *options, *executor.tools]
