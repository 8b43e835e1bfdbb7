"""The OpenAI Agents SDK, with tracing off."""

import asyncio
import json
from typing import Any

import agents
from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool
from openai import AsyncOpenAI
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

from benchmarks.peers import task
from benchmarks.peers.task import QUESTION, AsyncRun, GuardedRun, Outcome, Run, Script, Trial

SETTINGS = {
    "time": "`function_tool(timeout=)` (a tool, not the run)",
    "loop": "`max_turns`, with an error handler",
}

agents.set_tracing_disabled(True)


class Scripted(Model):
    def __init__(self, script: Script) -> None:
        self.script = script

    async def get_response(
        self, system_instructions: Any, input: Any, *_: Any, **__: Any
    ) -> ModelResponse:
        await self.script.wait()
        if arguments := self.script.next_call(input[-1].get("output", "")):
            item = ResponseFunctionToolCall(
                type="function_call",
                name="lookup",
                call_id=arguments["key"],
                arguments=json.dumps(arguments),
            )
        else:
            text = ResponseOutputText(type="output_text", text=task.ANSWER, annotations=[])
            item = ResponseOutputMessage(
                type="message", id="end", role="assistant", status="completed", content=[text]
            )
        usage = Usage(requests=1, input_tokens=task.TOKENS_IN, output_tokens=task.TOKENS_OUT)
        return ModelResponse(output=[item], usage=usage, response_id=None)

    def stream_response(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError


def _agent(script: Script) -> Agent:
    # An async tool, since a sync one costs a hop to a thread.
    lookup = function_tool(script.async_tool(), timeout=task.SECONDS)
    return Agent("bench", model=Scripted(script), tools=[lookup])


def runner(script: Script) -> Run:
    agent = _agent(script)
    return lambda: Runner.run_sync(agent, QUESTION, max_turns=script.steps + 1).final_output


def async_runner(script: Script) -> AsyncRun:
    agent = _agent(script)

    async def run() -> str:
        return (await Runner.run(agent, QUESTION, max_turns=script.steps + 1)).final_output

    return run


def guarded(trial: Trial) -> GuardedRun:
    # Only an async tool can have a timeout.
    @function_tool(timeout=trial.seconds)
    async def lookup(key: str) -> str:
        """Look a key up."""
        return await asyncio.to_thread(trial.tool(), key)

    client = AsyncOpenAI(base_url=trial.url, api_key=task.API_KEY)
    model = agents.OpenAIChatCompletionsModel(task.MODEL, client)
    agent = Agent("bench", model=model, tools=[lookup])

    async def run() -> Outcome:
        handlers = {"max_turns": lambda stopped: stopped.error.message}
        result = await Runner.run(
            agent, QUESTION, max_turns=trial.max_steps, error_handlers=handlers
        )
        return Outcome(result.final_output)

    return run
