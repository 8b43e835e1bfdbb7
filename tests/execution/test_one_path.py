"""A run does the same whether or not anyone listens."""

import asyncio
from unittest import mock

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import BaseModel, Field

from react_agent.testing import ScriptedModel, tool_calls
from tests.agents import echo, own_native

pytestmark = [
    pytest.mark.parametrize("callbacks", [[], [BaseCallbackHandler()]], ids=["alone", "heard"]),
    pytest.mark.parametrize("limits", [{}, {"max_execution_time": 60}], ids=["free", "limited"]),
]


def observed(tool, arguments, callbacks, limits, is_async=False):
    name = getattr(tool, "name", None) or tool.__name__
    agent = own_native(ScriptedModel([tool_calls((name, arguments)), "Done."]), [tool], **limits)
    given = "Why?", {"callbacks": callbacks}
    result = asyncio.run(agent.ainvoke(*given)) if is_async else agent.invoke(*given)
    return result.record.steps[0].observation


@pytest.mark.parametrize("is_async", [False, True])
def test_a_patched_tool_does_not_run(callbacks, limits, is_async):
    with mock.patch.object(StructuredTool, "_run", lambda self, text: "patched"):
        assert observed(echo, {"text": "real"}, callbacks, limits, is_async) == "patched"


@pytest.mark.parametrize(
    ("owner", "method", "times"),
    [(BaseTool, "invoke", 1), (BaseTool, "run", 1), (BaseChatModel, "generate", 2)],
)
def test_instrumentation_sees_every_call(callbacks, limits, owner, method, times):
    with mock.patch.object(owner, method, autospec=True, side_effect=getattr(owner, method)) as spy:
        assert observed(echo, {"text": "hi"}, callbacks, limits) == "hi"
    assert spy.call_count == times


def test_a_tool_gets_the_arguments_that_its_own_invoke_would_give_it(callbacks, limits):
    class Arguments(BaseModel):
        pin: str = Field("none", exclude=True)

    def unlock(pin="unset"):
        return pin

    tool = StructuredTool.from_function(unlock, description="Unlock.", args_schema=Arguments)
    assert observed(tool, {"pin": "1234"}, callbacks, limits) == tool.invoke({"pin": "1234"})


def test_arguments_that_look_like_a_call_stay_arguments(callbacks, limits):
    def count(type: str) -> str:
        """Count the events of a type."""
        return type

    assert observed(count, {"type": "tool_call"}, callbacks, limits) == "tool_call"
