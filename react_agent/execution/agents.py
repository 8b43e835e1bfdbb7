"""The parts that one run of a `from_llm` agent is made of."""

from collections.abc import Sequence
from typing import Any

from langchain_core.tools import BaseTool

from react_agent.execution.acting.actor import Actor
from react_agent.execution.acting.tool_calls import Toolbox, ToolCaller
from react_agent.execution.answer_stream import AnswerStream
from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.planning.agent import ReActAgent
from react_agent.execution.planning.folding import History
from react_agent.execution.planning.own_planner import OwnPlanner
from react_agent.execution.planning.planner import Planner, Trim
from react_agent.execution.run import Run


class OwnAgent:
    actor_class = Actor

    def __init__(
        self, agent: ReActAgent, tools: Sequence[BaseTool], longest_result: int, trim: Trim | None
    ) -> None:
        self.model, self.answer_format = agent.model, agent.answer_format
        self.toolbox = Toolbox(map(ToolCaller, tools))
        self._agent, self._longest_result, self._trim = agent, longest_result, trim

    def planner(
        self,
        run: Run,
        callbacks: RunCallbacks,
        inputs: dict[str, Any],
        history: History | None,
        stream: AnswerStream | None,
    ) -> Planner:
        agent = self._agent
        run.brief_judge(
            parser=agent.parser,
            native=agent.prompt.native,
            answer_format=agent.answer_format,
            observation_limit=min(self._longest_result, agent.window // 2),
        )
        return OwnPlanner(run, callbacks, agent, inputs, self._trim, history, stream)
