"""LangChain's `AgentExecutor`, round its ReAct agent or its tool-calling agent."""

from typing import Any

from langchain_classic.agents import AgentExecutor, create_react_agent, create_tool_calling_agent
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate
from langchain_core.tools import tool

from benchmarks.peers.contenders.langchain_model import Scripted, served
from benchmarks.peers.task import QUESTION, AsyncRun, GuardedRun, Outcome, Run, Script, Trial

# Its async path cuts a call short at the limit, which `invoke` does not.
SETTINGS = {"time": "`max_execution_time`", "loop": "`max_iterations`"}

_REACT = PromptTemplate.from_template(
    "Tools: {tools}\nNames: {tool_names}\nQuestion: {input}\nThought:{agent_scratchpad}"
)
_NATIVE = ChatPromptTemplate([("human", "{input}"), ("placeholder", "{agent_scratchpad}")])


def _agent(model: Any, lookup: Any, native: bool = False, **limits: Any) -> AgentExecutor:
    tools = [tool(lookup)]
    create, prompt = (
        (create_tool_calling_agent, _NATIVE) if native else (create_react_agent, _REACT)
    )
    return AgentExecutor(agent=create(model, tools, prompt), tools=tools, **limits)


def runner(script: Script, native: bool = False) -> Run:
    agent = _agent(Scripted(script=script), script.tool(), native, max_iterations=script.steps + 1)
    return lambda: agent.invoke({"input": QUESTION})["output"]


def async_runner(script: Script, native: bool = False) -> AsyncRun:
    model = Scripted(script=script)
    agent = _agent(model, script.async_tool(), native, max_iterations=script.steps + 1)

    async def run() -> str:
        return (await agent.ainvoke({"input": QUESTION}))["output"]

    return run


def guarded(trial: Trial) -> GuardedRun:
    limits = {"max_iterations": trial.max_steps, "max_execution_time": trial.seconds}
    agent = _agent(served(trial), trial.tool(), **limits)

    async def run() -> Outcome:
        return Outcome((await agent.ainvoke({"input": QUESTION}))["output"])

    return run
