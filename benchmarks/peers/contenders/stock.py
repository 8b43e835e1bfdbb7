"""LangChain's `AgentExecutor`, round its tool-calling agent."""

from typing import Any

from langchain_classic.agents import AgentExecutor, create_tool_calling_agent
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool

from benchmarks.peers.contenders.langchain_model import Scripted, served
from benchmarks.peers.task import (
    QUESTION,
    SECONDS,
    AsyncRun,
    GuardedRun,
    Outcome,
    Run,
    Script,
    Trial,
)

# Its async path cuts a call short at the limit, which `invoke` does not.
SETTINGS = {"time": "`max_execution_time`", "loop": "`max_iterations`"}

_PROMPT = ChatPromptTemplate([("human", "{input}"), ("placeholder", "{agent_scratchpad}")])


def _agent(model: Any, lookup: Any, **limits: Any) -> AgentExecutor:
    tools = [tool(lookup)]
    agent = create_tool_calling_agent(model, tools, _PROMPT)
    return AgentExecutor(agent=agent, tools=tools, **limits)


def _scripted(script: Script, lookup: Any) -> AgentExecutor:
    limits = {"max_iterations": script.steps + 1, "max_execution_time": SECONDS}
    return _agent(Scripted(script=script), lookup, **limits)


def runner(script: Script) -> Run:
    agent = _scripted(script, script.tool())
    return lambda: agent.invoke({"input": QUESTION})["output"]


def async_runner(script: Script) -> AsyncRun:
    agent = _scripted(script, script.async_tool())

    async def run() -> str:
        return (await agent.ainvoke({"input": QUESTION}))["output"]

    return run


def guarded(trial: Trial) -> GuardedRun:
    limits = {"max_iterations": trial.max_steps, "max_execution_time": trial.seconds}
    agent = _agent(served(trial), trial.tool(), **limits)

    async def run() -> Outcome:
        return Outcome((await agent.ainvoke({"input": QUESTION}))["output"])

    return run
