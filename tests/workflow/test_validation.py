import pytest

from react_agent import SetupError, Workflow
from react_agent.testing import ScriptedModel
from tests.workflow.graphs import agent, line, looping


def plus(graph, nodes=(), edges=()):
    return {"nodes": [*graph["nodes"], *nodes], "edges": [*graph["edges"], *edges]}


def edge(source, target, **more):
    return {"from": source, "to": target, **more}


LINE, LOOP = line(agent()), looping(agent())
WHEN = {"key": "score", "below": 5}


@pytest.mark.parametrize(
    ("graph", "fault"),
    [
        (line(agent(type="agnet")), "'write' has the unknown type 'agnet'"),
        (line(agent(max_iteration=3)), "'write': max_iteration: unknown key"),
        (line(agent(max_cost=-1)), "'write': max_cost"),
        (line(agent(tools=["nope"])), "'write' names the unknown tool 'nope'"),
        (line(agent(prompt="{input.__class__}")), "'write': prompt"),
        (line(agent(), agent()), "'write': a duplicate id"),
        (plus(LINE, edges=[edge("write", "ned")]), "no node 'ned'"),
        (plus(LINE, [agent(id="lost")], [edge("lost", "end")]), "'lost' is unreachable"),
        (
            plus(LINE, [agent(id="pit")], [edge("write", "pit", when=WHEN)]),
            "'pit' has no way to an end",
        ),
        (plus(LINE, edges=[edge("write", "write", when=WHEN)]), "'write' has no loop node"),
        (plus(LOOP, edges=[edge("loop", "write", name="exit", when=WHEN)]), "no loop's continue"),
        (plus(LOOP, edges=[edge("loop", "end")]), "'loop' takes edges named continue and exit"),
        (plus(LINE, edges=[edge("write", "end")]), "'write' needs exactly one edge"),
        (plus(LINE, edges=[edge("write", "end", when="score > 5")]), "when"),
        (LINE | {"limit": {}}, "limit"),
        ({"nodes": [], "edges": []}, "start node"),
    ],
)
def test_a_fault_is_named_with_its_node(graph, fault):
    with pytest.raises(SetupError, match=fault):
        Workflow(graph)


def test_a_missing_variable_is_named_before_any_call():
    model = ScriptedModel(["x"])
    with pytest.raises(SetupError, match="audience"):
        Workflow(line(agent(prompt="{input} for {audience}")), model=model).run("Write")
    assert model.calls == []


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("nodes: [\n", "line 2"),
        ("nodes: !!python/object/apply:os.getcwd []", "python/object"),
        ("nodes: &a [*a]", "at most"),
        ("", "needs a list of nodes"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, fault):
    (tmp_path / "flow.yaml").write_text(text)
    with pytest.raises(SetupError, match=fault):
        Workflow(tmp_path / "flow.yaml")
