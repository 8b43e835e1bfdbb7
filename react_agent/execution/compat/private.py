"""The private parts of `AgentExecutor` that we use. A test fails if LangChain changes one."""

from collections.abc import Callable
from typing import Any

from langchain_classic.agents import AgentExecutor

from react_agent.execution.state import Pair


def output_key(executor: AgentExecutor) -> str:
    return next(iter(executor._action_agent.return_values), "output")


def tool_logging_options(executor: AgentExecutor) -> dict[str, Any]:
    """The arguments that the agent wants passed to each `BaseTool.run`."""
    options: dict[str, Any] = executor._action_agent.tool_run_logging_kwargs()
    return options


def step_trimmer(executor: AgentExecutor) -> Callable[[list[Pair]], list[Pair]] | None:
    """The function that applies `trim_intermediate_steps`, or `None` if that is off."""
    return None if executor.trim_intermediate_steps == -1 else executor._prepare_intermediate_steps


def validate_inputs(executor: AgentExecutor, inputs: dict[str, Any]) -> None:
    executor._validate_inputs(inputs)
