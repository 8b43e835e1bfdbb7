"""Draws a workflow's graph as a Mermaid flowchart."""

import re

from react_agent.serialising import dump
from react_agent.workflow.definition import Definition, Edge

_SHAPES = {"start": '(["{}"])', "end": '(["{}"])', "loop": '{{"{}"}}', "human_review": '[/"{}"/]'}


def mermaid(definition: Definition) -> str:
    names = {node.id: f"n{number}" for number, node in enumerate(definition.nodes)}
    lines = ["flowchart LR"]
    for node in definition.nodes:
        label = node.id if node.id == node.type else f"{node.id}: {node.type}"
        lines.append(names[node.id] + _SHAPES.get(node.type, '["{}"]').format(_escape(label)))
    for edge in definition.edges:
        label = f'|"{_escape(label)}"|' if (label := _label(edge)) else ""
        lines.append(f"{names[edge.source]} -->{label} {names[edge.target]}")
    return "\n    ".join(lines)


def _label(edge: Edge) -> str:
    words = [edge.name] if edge.name else []
    if edge.when:
        words += [
            edge.when.key,
            *(f"{how} {dump(to)}" for how, to in edge.when.comparisons.items()),
        ]
    return " ".join(words)


def _escape(label: str) -> str:
    return re.sub(r"[^\w .:-]", lambda found: f"#{ord(found[0])};", label)
