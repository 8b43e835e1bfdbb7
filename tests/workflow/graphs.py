from itertools import pairwise

from react_agent.testing import ScriptedModel


def looping(*body, **loop):
    """start -> body -> loop, which goes back through context synthesis, or to the end."""
    ids = ["start", *(node["id"] for node in body), "loop"]
    return {
        "nodes": [
            {"id": "start", "type": "start"},
            *body,
            {"id": "loop", "type": "loop", "max_rounds": 3, "exit_on_score": 90, **loop},
            {
                "id": "context",
                "type": "context_synthesis",
                "keep_last": 1,
                "max_summary_chars": 300,
            },
            {"id": "end", "type": "end"},
        ],
        "edges": [
            *({"from": a, "to": b} for a, b in pairwise(ids)),
            {"from": "loop", "to": "context", "name": "continue"},
            {"from": "loop", "to": "end", "name": "exit"},
            {"from": "context", "to": ids[1]},
        ],
    }


def line(*body):
    nodes = [{"id": "start", "type": "start"}, *body, {"id": "end", "type": "end"}]
    return {"nodes": nodes, "edges": [{"from": a["id"], "to": b["id"]} for a, b in pairwise(nodes)]}


def agent(**settings):
    return {"id": "write", "type": "agent", **settings}


def vote(voters=({},), **settings):
    return {"id": "vote", "type": "vote", "voters": list(voters), "pass_score": 0, **settings}


def drafts():
    return ScriptedModel([f"draft {n}" for n in range(1, 30)])


def voter(*scores):
    return {"model": ScriptedModel([f"Score: {score}\nFeedback: at {score}" for score in scores])}


HUMAN = {"id": "person", "type": "human_review"}
