"""The agents and the workflow that the files in `release_0_2/` were written with."""

from itertools import pairwise

from react_agent import CostBasedTermination, Price, ReActExecutor, Workflow
from react_agent.testing import ScriptedModel

QUESTIONS = ["France?", "Italy?", "Norway?", "Peru?"]
_NODES = [
    {"id": "start", "type": "start"},
    {"id": "write", "type": "agent"},
    {"id": "person", "type": "human_review"},
    {"id": "polish", "type": "agent", "prompt": "Polish {output}"},
    {"id": "end", "type": "end"},
]


def shop(monitor, replies, on_refund, **options):
    def refund(order: str) -> str:
        """Refund an order."""
        on_refund(order)
        return f"Refunded {order}"

    model = ScriptedModel(replies)
    options |= {"prices": {"scripted": Price(10, 10)}, "termination": CostBasedTermination(1)}
    return ReActExecutor.from_llm(model, [refund], monitor=monitor, **options), model


def poems(checkpoints, replies, **options):
    ids = [node["id"] for node in _NODES]
    edges = [{"from": a, "to": b} for a, b in pairwise(ids)]
    model = ScriptedModel(replies)
    definition = {"nodes": _NODES, "edges": edges}
    return Workflow(definition, model=model, checkpoints=checkpoints, **options), model
