"""The private parts of `AgentExecutor` and `BaseTool` that we rely on still do what we expect."""

import pytest
from langchain_classic.agents import AgentExecutor
from langchain_core.tools import BaseTool

from react_agent.execution.compat import private
from react_agent.providers.tools import tool_function, tool_methods
from react_agent.testing import ScriptedModel
from tests.agents import echo, stock


def executor(**options):
    return stock(ScriptedModel(["x"]), [echo], AgentExecutor, **options)


def test_the_agent_names_its_output_and_its_tools_options():
    assert private.output_key(executor()) == "output"
    assert private.tool_logging_options(executor()) == {}


def test_steps_are_trimmed():
    assert private.step_trimmer(executor()) is None
    assert private.step_trimmer(executor(trim_intermediate_steps=2))([1, 2, 3]) == [2, 3]


def test_a_missing_input_is_named():
    agent = executor()
    agent.agent.input_keys_arg = ["input", "city"]
    with pytest.raises(ValueError, match="city"):
        private.validate_inputs(agent, {"input": "Why?"})


def test_a_tool_subclass_shows_which_methods_it_has():
    class Plain(BaseTool):
        name: str = "plain"
        description: str = "Work."

        def _run(self):
            return "sync"

    class Both(Plain):
        async def _arun(self):
            return "async"

    assert (tool_methods(Plain()), tool_methods(Both())) == ((True, False), (None, True))
    assert tool_function(Plain())() == Plain().invoke({}) == "sync"
