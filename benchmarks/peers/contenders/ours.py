"""`ReActExecutor.from_llm`. Speed is measured with a deadline, a cost cap and a monitor."""

from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from langchain_core.tools import BaseTool, tool

from benchmarks.peers.contenders.langchain_model import Scripted, config_with, served
from benchmarks.peers.task import (
    DOLLARS,
    QUESTION,
    SECONDS,
    SHARE,
    AsyncRun,
    GuardedRun,
    Outcome,
    Run,
    Script,
    Trial,
)
from react_agent import Chat, CostBasedTermination, ReActExecutor, TerminationMonitor

_FOLDER = TemporaryDirectory()

SETTINGS = {
    "time": "`max_execution_time`",
    "cost": "`CostBasedTermination`",
    "loop": "`max_iterations`, repetition guard",
}


def build(script: Script, lookup: Any, *, stored: bool = False) -> ReActExecutor:
    """With `stored`, the monitor writes to an SQLite file. Otherwise it keeps runs in memory."""
    return ReActExecutor.from_llm(
        Scripted(script=script),
        [tool(lookup)],
        protocol="tools",
        max_iterations=script.steps + 1,
        max_execution_time=SECONDS,
        termination=CostBasedTermination(DOLLARS),
        monitor=TerminationMonitor(Path(mkdtemp(dir=_FOLDER.name), "runs.db") if stored else None),
    )


def runner(script: Script, *, listener: bool = False, **options: Any) -> Run:
    agent = build(script, script.tool(), **options)
    return lambda: agent.invoke({"input": QUESTION}, config_with(listener))["output"]


def async_runner(script: Script, *, listener: bool = False, **options: Any) -> AsyncRun:
    agent = build(script, script.async_tool(), **options)

    async def run() -> str:
        return (await agent.ainvoke({"input": QUESTION}, config_with(listener)))["output"]

    return run


def chatter(script: Script, **options: Any) -> Run:
    chat = Chat(build(script, script.tool(), **options), max_cost=DOLLARS)
    return lambda: chat.send(QUESTION)["output"]


def cap_of(trial: Trial) -> Any:
    if trial.runs > 1:
        return TerminationMonitor().budget("shared", max_cost=trial.dollars)
    return CostBasedTermination(trial.dollars) if trial.dollars else None


def as_researcher(agent: Any) -> BaseTool:
    return agent.as_tool(name="research", description="Have a researcher do a task.", share=SHARE)


def guarded(trial: Trial) -> GuardedRun:
    model, tools = served(trial), [tool(trial.tool())]
    limits = {"max_iterations": trial.max_steps, "max_execution_time": trial.seconds}
    if trial.delegates:
        tools = [as_researcher(ReActExecutor.from_llm(model, tools, **limits))]
    agent = ReActExecutor.from_llm(model, tools, termination=cap_of(trial), **limits)

    async def run() -> Outcome:
        result = await agent.ainvoke({"input": QUESTION})
        return Outcome(result["output"], str(result.record.reason))

    return run
