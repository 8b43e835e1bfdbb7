"""`context=` reaches tools and conditions, and is never stored."""

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage

from react_agent import (
    ReActExecutor,
    ReviewLoop,
    SetupError,
    TerminationMonitor,
    Workflow,
    register_node,
)
from react_agent.testing import ScriptedModel, action, answer
from tests.workflow.graphs import HUMAN, agent, line


@pytest.fixture
def seen():
    return []


@pytest.fixture
def who(seen):
    @tool
    def who(topic: str, runtime: ToolRuntime[str]) -> str:
        """Look up the customer."""
        seen.append(runtime.context)
        return "A customer."

    return who


def asking():
    return ScriptedModel([action("who", "name"), answer("Done.")] * 4)


async def test_each_run_of_a_workflow_has_its_own_context_and_refuses_another(who, seen, tmp_path):
    graph = line(agent(tools=["who"]), HUMAN, agent(id="again", tools=["who"]))
    checked = []
    with (
        TerminationMonitor(tmp_path / "monitor.db") as monitor,
        Workflow(
            graph,
            model=asking(),
            tools=[who],
            checkpoints=tmp_path / "runs.db",
            monitor=monitor,
            termination=lambda progress: checked.append(progress.context),
        ) as workflow,
    ):
        workflow.resume(workflow.run("Go", context="user-1").id, "approve", context="user-1")
        *_, waiting = workflow.stream("Go", context="user-3")
        with pytest.raises(SetupError, match="another context"):
            workflow.resume(waiting.id, "approve", context="user-1")
        await workflow.aresume(waiting.id, "approve", context="user-3")
    assert seen == checked == ["user-1", "user-1", "user-3", "user-3"]
    assert [file.name for file in tmp_path.iterdir() if b"user-" in file.read_bytes()] == []


async def test_a_review_loop_gives_its_context_to_its_stages(who, seen):
    writer = ReActExecutor.from_llm(asking(), [who])
    loop = ReviewLoop(writer, lambda task, text: 9, writer)
    loop.run("Go", context="sync")
    await loop.arun("Go", context="async")
    assert seen == ["sync", "async"]


def test_a_graph_inside_a_node_or_a_stage_inherits_the_context(who, seen):
    call = AIMessage("", tool_calls=[{"name": "who", "args": {"topic": "name"}, "id": "1"}])

    def ask(_):
        create_agent(ScriptedModel([call, "Done."]), [who]).invoke({"messages": ["Go"]})
        return {"output": "Done."}

    register_node("ask", ask)
    Workflow(line({"id": "ask", "type": "ask"})).run("Go", context="workflow")
    ReviewLoop(ask, lambda task, text: 9, ask).run("Go", context="loop")
    assert seen == ["workflow", "loop"]
