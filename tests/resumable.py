"""The ways in that survive a crash, behind one interface: start a named run, or go on with it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver

from react_agent import SetupError, TerminationMiddleware, Workflow
from tests.agents import own_native
from tests.workflow.graphs import agent, line


def durable(model, tools, monitor, folder, run, on_event, **limits):
    executor = own_native(model, tools, monitor=monitor, **limits)
    for event in executor.events(f"Run {run}.", run_id=run, answer_deltas=False):
        on_event(event)


def workflow(model, tools, monitor, folder, run, on_event, termination=None, **limits):
    graph = line(agent(tools=tools, protocol="tools")) | {"limits": limits}
    options = {"checkpoints": monitor._options[0], "monitor": monitor, "termination": termination}
    with Workflow(graph, model=model, **options) as opened:
        try:
            opened.resume(run, on_event=on_event)
        except SetupError as error:
            if "no workflow run" in str(error):
                opened.run(f"Run {run}.", run_id=run, on_event=on_event)
            elif "before it began" in str(error):
                opened.run(f"Run {run}.", on_event=on_event)
            elif "it is finished" not in str(error):
                raise


def middleware(model, tools, monitor, folder, run, on_event, **limits):
    config = {"configurable": {"thread_id": run}}
    with closing(sqlite3.connect(Path(folder, f"{run}.thread"), check_same_thread=False)) as file:
        ours, saver = TerminationMiddleware(monitor=monitor, **limits), SqliteSaver(file)
        graph = create_agent(model, tools, middleware=[ours], checkpointer=saver)
        given = None if saver.get(config) else {"messages": [f"Run {run}."]}
        for chunk in graph.stream(given, config):
            on_event(chunk)


WAYS = {way.__name__: way for way in (durable, workflow, middleware)}


def records_of(monitor, run):
    """The records of the named run, without those of the runs inside it."""
    return [one for one in monitor.runs() if one.input == f"Run {run}." and not one.parent_id]
