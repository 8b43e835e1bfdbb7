"""An executor's tools, prepared once for all of its runs."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_classic.agents.agent import ExceptionTool
from langchain_classic.agents.tools import InvalidTool
from langchain_core.tools import BaseTool
from langchain_core.utils.input import get_color_mapping

from react_agent.execution.acting.tool_calls import ToolCaller


class Toolbox:
    """Round a stock agent, tools are called just as `AgentExecutor` calls them.

    `stock_options` is then that agent's arguments for `BaseTool.run`, and otherwise `None`.
    `observation_limit` is the most characters of a result that the model is shown.
    """

    def __init__(
        self,
        tools: Sequence[BaseTool],
        *,
        observation_limit: int | None = None,
        stock_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.observation_limit = observation_limit
        self.is_stock = stock_options is not None
        colors = get_color_mapping([tool.name for tool in tools], excluded_colors=["green", "red"])
        self.callers = {t.name: ToolCaller(t, colors[t.name], stock_options) for t in tools}
        # Callbacks expect to hear of an unknown tool or a bad reply as calls to these two.
        self.unknown_tool = ToolCaller(InvalidTool(), None, stock_options or {})
        self.bad_reply = ToolCaller(ExceptionTool(), None, stock_options or {})

    def require_context(self, context: Any) -> None:
        """Raise `SetupError` if the context lacks a value that one of the tools must be given."""
        if context is not None or not self.is_stock:
            for caller in self.callers.values():
                caller.arguments.require_context(context)
