"""smolagents' `ToolCallingAgent`, with its console output off."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from smolagents import ChatMessage, LogLevel, Model, OpenAIModel, TokenUsage, ToolCallingAgent, tool
from smolagents.models import ChatMessageToolCall, ChatMessageToolCallFunction

from benchmarks.peers import task
from benchmarks.peers.task import QUESTION, AsyncRun, GuardedRun, Outcome, Run, Script, Trial

SETTINGS = {"time": "none: `interrupt()` from a timer", "loop": "`max_steps`"}


class Scripted(Model):
    def __init__(self, script: Script) -> None:
        super().__init__(model_id="scripted")
        self.script = script

    def generate(self, messages: list[ChatMessage], *_: Any, **__: Any) -> ChatMessage:
        if self.script.latency:
            time.sleep(self.script.latency)
        if arguments := self.script.next_call(messages[-1].content[-1]["text"]):
            function = ChatMessageToolCallFunction(name="lookup", arguments=arguments)
        else:
            arguments = {"answer": task.ANSWER}
            function = ChatMessageToolCallFunction(name="final_answer", arguments=arguments)
        call = ChatMessageToolCall(
            function=function, id=f"call_{arguments.get('key')}", type="function"
        )
        usage = TokenUsage(task.TOKENS_IN, task.TOKENS_OUT)
        return ChatMessage(role="assistant", content="", tool_calls=[call], token_usage=usage)


def _agent(model: Model, lookup: Any, max_steps: int) -> ToolCallingAgent:
    return ToolCallingAgent([lookup], model, max_steps=max_steps, verbosity_level=LogLevel.OFF)


def runner(script: Script) -> Run:
    agent = _agent(Scripted(script), tool(script.tool()), script.steps + 1)
    return lambda: str(agent.run(QUESTION))


def async_runner(script: Script) -> AsyncRun:
    """It has no async API, and an agent holds one run: each run gets a thread and an agent."""
    model, lookup, threads = Scripted(script), tool(script.tool()), ThreadPoolExecutor(1000)

    def run() -> str:
        return str(_agent(model, lookup, script.steps + 1).run(QUESTION))

    return lambda: asyncio.get_running_loop().run_in_executor(threads, run)


def guarded(trial: Trial) -> GuardedRun:
    model = OpenAIModel(task.MODEL, api_base=trial.url, api_key=task.API_KEY)
    agent = _agent(model, tool(trial.tool()), trial.max_steps)

    async def run() -> Outcome:
        if trial.seconds:
            threading.Timer(trial.seconds, agent.interrupt).start()
        result = await asyncio.to_thread(agent.run, QUESTION, return_full_result=True)
        return Outcome(str(result.output), result.state)

    return run
