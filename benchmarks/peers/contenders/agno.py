"""agno, with telemetry off."""

import asyncio
import json
from dataclasses import dataclass
from typing import Any

from agno.agent import Agent
from agno.metrics import MessageMetrics
from agno.models.base import Model
from agno.models.message import Message
from agno.models.openai import OpenAIChat
from agno.models.response import ModelResponse

from benchmarks.peers import task
from benchmarks.peers.task import QUESTION, AsyncRun, GuardedRun, Outcome, Run, Script, Trial

SETTINGS = {"time": "none: the caller's `asyncio.wait_for`", "loop": "`tool_call_limit`"}


@dataclass
class Scripted(Model):
    id: str = "scripted"
    script: Any = None

    def invoke(self, messages: list[Message], **_: Any) -> ModelResponse:
        usage = MessageMetrics(input_tokens=task.TOKENS_IN, output_tokens=task.TOKENS_OUT)
        arguments = self.script.next_call(messages[-1].content)
        if arguments is None:
            return ModelResponse(role="assistant", content=task.ANSWER, response_usage=usage)
        function = {"name": "lookup", "arguments": json.dumps(arguments)}
        call = {"id": f"call_{arguments['key']}", "type": "function", "function": function}
        return ModelResponse(role="assistant", tool_calls=[call], response_usage=usage)

    async def ainvoke(self, messages: list[Message], **_: Any) -> ModelResponse:
        await self.script.wait()
        return self.invoke(messages)

    def _unused(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError

    invoke_stream = ainvoke_stream = _unused
    _parse_provider_response = _parse_provider_response_delta = _unused


def _agent(script: Script, lookup: Any) -> Agent:
    model, limit = Scripted(script=script), script.steps + 1
    return Agent(model=model, tools=[lookup], tool_call_limit=limit, telemetry=False)


def runner(script: Script) -> Run:
    agent = _agent(script, script.tool())
    return lambda: agent.run(QUESTION).content


def async_runner(script: Script) -> AsyncRun:
    agent = _agent(script, script.async_tool())

    async def run() -> str:
        return (await asyncio.wait_for(agent.arun(QUESTION), task.SECONDS)).content

    return run


def guarded(trial: Trial) -> GuardedRun:
    model = OpenAIChat(id=task.MODEL, base_url=trial.url, api_key=task.API_KEY)
    agent = Agent(
        model=model, tools=[trial.tool()], tool_call_limit=trial.max_steps, telemetry=False
    )

    async def run() -> Outcome:
        result = await asyncio.wait_for(agent.arun(QUESTION), trial.seconds)
        return Outcome(str(result.content), result.status.value)

    return run
