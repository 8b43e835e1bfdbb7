"""Ways to build an executor and to enter it, for tests that hold for all of them."""

import asyncio
import warnings

from langchain_classic.agents import create_react_agent, create_tool_calling_agent
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate

from react_agent import ReActExecutor
from react_agent.tools.adapt import as_tools

REACT_PROMPT = PromptTemplate.from_template(
    "Tools: {tools}\nNames: {tool_names}\nQuestion: {input}\nThought:{agent_scratchpad}"
)
TOOLS_PROMPT = ChatPromptTemplate(
    [("placeholder", "{chat_history}"), ("human", "{input}"), ("placeholder", "{agent_scratchpad}")]
)


def own(model, tools, **options):
    return ReActExecutor.from_llm(model, tools, **options)


def own_native(model, tools, **options):
    return ReActExecutor.from_llm(model, tools, protocol="tools", **options)


def stock(model, tools, executor=ReActExecutor, **options):
    tools = as_tools(tools)
    return executor(agent=create_react_agent(model, tools, REACT_PROMPT), tools=tools, **options)


def stock_native(model, tools, executor=ReActExecutor, **options):
    tools = as_tools(tools)
    agent = create_tool_calling_agent(model, tools, TOOLS_PROMPT)
    return executor(agent=agent, tools=tools, **options)


def echo(text: str) -> str:
    """Give the text back."""
    return text


async def _last(chunks):
    return [chunk async for chunk in chunks][-1]


async def _events(agent, inputs):
    ends = [e async for e in agent.astream_events(inputs) if e["event"] == "on_chain_end"]
    return next(event["data"]["output"] for event in ends if not event["parent_ids"])


def _run(agent, inputs):
    with warnings.catch_warnings(action="ignore"):
        return {"output": agent.run(**inputs)}


ENTRY_POINTS = {
    "invoke": lambda agent, inputs: agent.invoke(inputs),
    "ainvoke": lambda agent, inputs: asyncio.run(agent.ainvoke(inputs)),
    "stream": lambda agent, inputs: list(agent.stream(inputs))[-1],
    "astream": lambda agent, inputs: asyncio.run(_last(agent.astream(inputs))),
    "iter": lambda agent, inputs: list(agent.iter(inputs))[-1],
    "aiter": lambda agent, inputs: asyncio.run(_last(agent.iter(inputs))),
    "astream_events": lambda agent, inputs: asyncio.run(_events(agent, inputs)),
    "batch": lambda agent, inputs: agent.batch([inputs])[0],
    "run": _run,
}


def enter(agent, entry="invoke", question="Why?"):
    if entry == "run" and not agent.output_keys:  # Stock's `run` needs to be told the keys, too.
        agent.agent.return_keys_arg = ["output"]
    return ENTRY_POINTS[entry](agent, {"input": question})


def reasons(agent):
    return [entry["reason"] for entry in agent.monitor.termination_reasons]
