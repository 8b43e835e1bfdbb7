"""`ReActExecutor.from_llm` with its defaults, which include a monitor in memory."""

from typing import Any

from langchain_core.tools import tool

from benchmarks.peers.contenders.langchain_model import Scripted, served
from benchmarks.peers.task import QUESTION, AsyncRun, GuardedRun, Outcome, Run, Script, Trial
from react_agent import CostBasedTermination, ReActExecutor

SETTINGS = {
    "time": "`max_execution_time`",
    "cost": "`CostBasedTermination`",
    "loop": "`max_iterations`, repetition guard",
}


def _agent(script: Script, lookup: Any, **options: Any) -> ReActExecutor:
    return ReActExecutor.from_llm(
        Scripted(script=script), [tool(lookup)], max_iterations=script.steps + 1, **options
    )


def runner(script: Script, **options: Any) -> Run:
    agent = _agent(script, script.tool(), **options)
    return lambda: agent.invoke({"input": QUESTION})["output"]


def async_runner(script: Script, **options: Any) -> AsyncRun:
    agent = _agent(script, script.async_tool(), **options)

    async def run() -> str:
        return (await agent.ainvoke({"input": QUESTION}))["output"]

    return run


def guarded(trial: Trial) -> GuardedRun:
    agent = ReActExecutor.from_llm(
        served(trial),
        [tool(trial.tool())],
        max_iterations=trial.max_steps,
        max_execution_time=trial.seconds,
        termination=[CostBasedTermination(max_cost=trial.dollars)] if trial.dollars else [],
    )

    async def run() -> Outcome:
        result = await agent.ainvoke({"input": QUESTION})
        return Outcome(result["output"], str(result.record.reason))

    return run
