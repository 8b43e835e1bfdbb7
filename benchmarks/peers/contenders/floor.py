"""The least that a loop on LangChain can do: no prompt, parser, limits or record."""

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.tools import tool

from benchmarks.peers.contenders.langchain_model import Scripted, config_with
from benchmarks.peers.task import QUESTION, AsyncRun, Run, Script


def runner(script: Script, *, listener: bool = False) -> Run:
    lookup = tool(script.tool())
    model = Scripted(script=script).bind_tools([lookup])
    config = config_with(listener)

    def run() -> str:
        messages: list[BaseMessage] = [HumanMessage(QUESTION)]
        while (reply := model.invoke(messages, config)).tool_calls:
            messages += [reply, lookup.invoke(reply.tool_calls[0], config)]
        return reply.content

    return run


def async_runner(script: Script, *, listener: bool = False) -> AsyncRun:
    lookup = tool(script.async_tool())
    model = Scripted(script=script).bind_tools([lookup])
    config = config_with(listener)

    async def run() -> str:
        messages: list[BaseMessage] = [HumanMessage(QUESTION)]
        while (reply := await model.ainvoke(messages, config)).tool_calls:
            messages += [reply, await lookup.ainvoke(reply.tool_calls[0], config)]
        return reply.content

    return run
