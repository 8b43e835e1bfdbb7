"""`create_agent` with `TerminationMiddleware`. Speed is measured with a deadline and a cost cap."""

from typing import Any

from langchain.agents import create_agent

from benchmarks.peers.contenders.langchain_model import Scripted, served
from benchmarks.peers.contenders.ours import as_researcher, cap_of
from benchmarks.peers.task import (
    DOLLARS,
    QUESTION,
    SECONDS,
    AsyncRun,
    GuardedRun,
    Outcome,
    Run,
    Script,
    Trial,
)
from react_agent import CostBasedTermination, TerminationMiddleware, guard

SETTINGS = {
    "time": "`max_execution_time`",
    "cost": "`CostBasedTermination`",
    "loop": "`max_iterations`, repetition guard",
}

_INPUT = {"messages": [{"role": "user", "content": QUESTION}]}


def _agent(script: Script, lookup: Any) -> Any:
    cap = CostBasedTermination(DOLLARS)
    limits = TerminationMiddleware(max_execution_time=SECONDS, termination=cap)
    return create_agent(Scripted(script=script), [lookup], middleware=[limits])


def runner(script: Script) -> Run:
    agent = _agent(script, script.tool())
    return lambda: agent.invoke(_INPUT)["messages"][-1].text


def async_runner(script: Script) -> AsyncRun:
    agent = _agent(script, script.async_tool())

    async def run() -> str:
        return (await agent.ainvoke(_INPUT))["messages"][-1].text

    return run


def guarded(trial: Trial) -> GuardedRun:
    model, tools = served(trial), [trial.tool()]
    if trial.delegates:
        researcher = create_agent(model, tools, middleware=[TerminationMiddleware()])
        tools = [as_researcher(guard(researcher))]
    limits = TerminationMiddleware(
        max_iterations=trial.max_steps, max_execution_time=trial.seconds, termination=cap_of(trial)
    )
    agent = create_agent(model, tools, middleware=[limits])

    async def run() -> Outcome:
        result = await agent.ainvoke(_INPUT)
        return Outcome(result["messages"][-1].text, result["stop_reason"])

    return run
