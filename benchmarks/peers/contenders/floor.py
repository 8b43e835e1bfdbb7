"""The least that a loop on LangChain can do: no prompt, parser, limits or record."""

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.tools import tool

from benchmarks.peers.contenders.langchain_model import Scripted
from benchmarks.peers.task import QUESTION, AsyncRun, Run, Script


def runner(script: Script) -> Run:
    model, lookup = Scripted(script=script), tool(script.tool())

    def run() -> str:
        messages: list[BaseMessage] = [HumanMessage(QUESTION)]
        while True:
            reply = model.invoke(messages)
            _, acts, key = reply.content.partition("Action Input: ")
            if not acts:
                return reply.content
            messages += [reply, HumanMessage(lookup.invoke(key))]

    return run


def async_runner(script: Script) -> AsyncRun:
    model, lookup = Scripted(script=script), tool(script.async_tool())

    async def run() -> str:
        messages: list[BaseMessage] = [HumanMessage(QUESTION)]
        while True:
            reply = await model.ainvoke(messages)
            _, acts, key = reply.content.partition("Action Input: ")
            if not acts:
                return reply.content
            messages += [reply, HumanMessage(await lookup.ainvoke(key))]

    return run
