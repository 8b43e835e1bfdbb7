"""Validates a workflow's graph before any model or tool is called."""

from collections import Counter
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

from react_agent.errors import SetupError
from react_agent.workflow.definition import Definition, Edge
from react_agent.workflow.nodes.base import Node


def validate(definition: Definition) -> None:
    for check in (_name_errors, _route_errors):  # Routes are checked only if the ids are valid.
        if errors := list(check(definition)):
            raise SetupError(" ".join(errors))


def _name_errors(definition: Definition) -> Iterator[str]:
    ids = Counter(node.id for node in definition.nodes)
    yield from (f"Node {name!r}: a duplicate id." for name, times in ids.items() if times > 1)
    for edge in definition.edges:
        for end in {edge.source, edge.target} - ids.keys():
            yield f"The edge {edge.source!r} -> {edge.target!r} dangles: there is no node {end!r}."
    if (starts := len(_of_type(definition, "start"))) != 1:
        yield f"A workflow needs exactly one start node, and this has {starts}."
    if not _of_type(definition, "end"):
        yield "There is no way to an end: the workflow has no end node."


def _route_errors(definition: Definition) -> Iterator[str]:
    edges, loops = definition.edges, _of_type(definition, "loop")
    reached = _reachable(_of_type(definition, "start"), [(e.source, e.target) for e in edges])
    ending = _reachable(_of_type(definition, "end"), [(e.target, e.source) for e in edges])
    for node in definition.nodes:
        if node.id not in reached:
            yield f"Node {node.id!r} is unreachable from the start."
        if node.id not in ending:
            yield f"Node {node.id!r} has no way to an end."
        else:
            yield from _exit_errors(node, definition.edges_from(node.id))
    if cycle := _find_cycle(edge for edge in edges if edge.source not in loops):
        yield f"The cycle {cycle} has no loop node, so it might never end."
    elif cycle := _find_cycle(edge for edge in edges if edge.name not in ("continue", "send_back")):
        yield f"The cycle {cycle} takes no loop's continue edge, so it might never end."


def _exit_errors(node: Node, edges: list[Edge]) -> Iterator[str]:
    """Check that each of a node's exits has exactly one edge with no `when` condition."""
    if not node.exits:
        yield from (f"Node {node.id!r} is an end, but has an edge out." for _ in edges[:1])
        return
    known = {*node.exits, *node.optional_exits}
    names = " and ".join(sorted(filter(None, known)))
    for name in sorted({edge.name for edge in edges} - known, key=str):
        takes = f"edges named {names}" if names else "no named edges"
        found = f"named {name!r}" if name else "unnamed"
        yield f"Node {node.id!r} takes {takes}, but one is {found}."
    for name in known & {*node.exits, *(edge.name for edge in edges)}:
        fallbacks = sum(edge.name == name and edge.when is None for edge in edges)
        if fallbacks != 1:
            kind = f"{name!r} edge" if name else "edge"
            yield f"Node {node.id!r} needs exactly one {kind} with no `when`, and has {fallbacks}."


def _of_type(definition: Definition, kind: str) -> set[str]:
    return {node.id for node in definition.nodes if node.type == kind}


def _reachable(start: set[str], links: list[tuple[str, str]]) -> set[str]:
    reached = frontier = start
    while frontier := {b for a, b in links if a in frontier} - reached:
        reached = reached | frontier
    return reached


def _find_cycle(edges: Iterable[Edge]) -> str | None:
    graph: TopologicalSorter[str] = TopologicalSorter()
    for edge in edges:
        graph.add(edge.target, edge.source)
    try:
        graph.prepare()
    except CycleError as error:
        return " -> ".join(map(repr, error.args[1]))
    return None
