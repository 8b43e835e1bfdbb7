"""What summaries, reports and batches say about money is what was billed."""

import pytest
from langchain_core.runnables import RunnableLambda

from react_agent import SetupError, TerminationMonitor, run_batch
from react_agent.testing import ScriptedModel, action, answer
from react_agent.views.summary import headline_figures
from tests.agents import own
from tests.server import Reply


def test_a_tags_cost_includes_its_nested_runs(server, monitor):
    def ask(text: str) -> str:
        """Ask another agent."""
        return own(server.model(), [], monitor=monitor).invoke(text)["output"]

    server.script = [action("ask", "a"), answer("Inner"), answer("Done")]
    agent = own(server.model(), [ask], monitor=monitor, tags=["team"])
    (RunnableLambda(lambda question: {"input": question}) | agent).invoke("Why?")
    groups = monitor.get_termination_summary(group_by="tag")["groups"]
    assert {tag: group["total_cost"] for tag, group in groups.items()} == {
        "team": pytest.approx(float(server.bill))
    }
    assert monitor.get_termination_summary(tag="team")["total_cost"] == groups["team"]["total_cost"]


def test_a_continuation_counts_only_its_own_tool_failures(monitor):
    def broken(text: str) -> str:
        """Fail."""
        raise ValueError(text)

    model = ScriptedModel([action("broken", "a"), action("broken", "b"), answer("Done")])
    agent = own(model, [broken], monitor=monitor, early_stopping_method="force")
    agent.invoke("Why?", resume=agent.invoke("Why?", max_iterations=1).record)
    assert monitor.get_termination_summary()["tool_failures"] == {"broken": 2}


@pytest.mark.parametrize("reported", [True, False])
def test_an_estimated_cost_is_marked(server, monitor, reported):
    server.script = [Reply(answer("a"), usage=reported)]
    result = run_batch(own(server.model(), []), ["Why?"], monitor=monitor, progress=False)
    summary, estimates = monitor.get_termination_summary(), int(not reported)
    assert summary["estimated_runs"] == result.summary.get("estimated_rows", 0) == estimates
    assert [row.get("cost_estimated") for row in result] == [None if reported else True]
    assert sum(one.value.startswith("~$") for one in headline_figures(summary)) == estimates


def test_a_budget_in_memory_is_not_given_to_each_dask_worker(server):
    def build():
        return own(server.model(), [], termination=TerminationMonitor().budget("team", max_cost=1))

    with pytest.raises(SetupError, match="'team' is in memory"):
        run_batch(build, ["Why?"], scheduler=object(), progress=False)
    assert server.requests == []
