"""LangChain's `create_agent`, which runs on LangGraph."""

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware

from benchmarks.peers.contenders.langchain_model import Scripted, served
from benchmarks.peers.task import QUESTION, AsyncRun, GuardedRun, Outcome, Run, Script, Trial

SETTINGS = {"time": "`step_timeout` (a step, not the run)", "loop": "`ModelCallLimitMiddleware`"}

_INPUT = {"messages": [{"role": "user", "content": QUESTION}]}


def runner(script: Script) -> Run:
    agent = create_agent(Scripted(script=script), [script.tool()])
    return lambda: agent.invoke(_INPUT)["messages"][-1].text


def async_runner(script: Script) -> AsyncRun:
    agent = create_agent(Scripted(script=script), [script.async_tool()])

    async def run() -> str:
        return (await agent.ainvoke(_INPUT))["messages"][-1].text

    return run


def guarded(trial: Trial) -> GuardedRun:
    limit = ModelCallLimitMiddleware(run_limit=trial.max_steps, exit_behavior="end")
    agent = create_agent(served(trial), [trial.tool()], middleware=[limit])
    agent.step_timeout = trial.seconds

    async def run() -> Outcome:
        return Outcome((await agent.ainvoke(_INPUT))["messages"][-1].text)

    return run
