"""The least that a loop on LangChain can do: no prompt, parser, limits or record."""

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.tools import tool

from benchmarks.peers.contenders.langchain_model import Scripted
from benchmarks.peers.task import QUESTION, AsyncRun, Run, Script


def runner(script: Script) -> Run:
    lookup = tool(script.tool())
    model = Scripted(script=script).bind_tools([lookup])

    def run() -> str:
        messages: list[BaseMessage] = [HumanMessage(QUESTION)]
        while (reply := model.invoke(messages)).tool_calls:
            messages += [reply, lookup.invoke(reply.tool_calls[0])]
        return reply.content

    return run


def async_runner(script: Script) -> AsyncRun:
    lookup = tool(script.async_tool())
    model = Scripted(script=script).bind_tools([lookup])

    async def run() -> str:
        messages: list[BaseMessage] = [HumanMessage(QUESTION)]
        while (reply := await model.ainvoke(messages)).tool_calls:
            messages += [reply, await lookup.ainvoke(reply.tool_calls[0])]
        return reply.content

    return run
