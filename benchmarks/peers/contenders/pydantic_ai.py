"""pydantic-ai, scripted by its own `FunctionModel`."""

from decimal import Decimal
from typing import Any

from pydantic_ai import Agent, ModelMessage, ModelResponse, TextPart, ToolCallPart, UsageLimits
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.usage import RequestUsage, RunUsage

from benchmarks.peers import task
from benchmarks.peers.task import QUESTION, AsyncRun, GuardedRun, Outcome, Run, Script, Trial

SETTINGS = {"time": "`run(timeout=)`", "cost": "`cost_limit`", "loop": "`request_limit`"}

_LIMITS = {
    "usage_limits": UsageLimits(request_limit=None, cost_limit=Decimal(task.DOLLARS)),
    "timeout": task.SECONDS,
}


def _agent(script: Script, lookup: Any, **options: Any) -> Agent:
    async def reply(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
        await script.wait()
        part: Any = TextPart(task.ANSWER)
        if arguments := script.next_call(str(messages[-1].parts[-1].content)):
            part = ToolCallPart("lookup", arguments, f"call_{arguments['key']}")
        # Without usage of its own, FunctionModel would estimate it from the whole history.
        usage = RequestUsage(input_tokens=task.TOKENS_IN, output_tokens=task.TOKENS_OUT)
        return ModelResponse([part], usage=usage)

    return Agent(FunctionModel(reply, model_name=task.MODEL), tools=[lookup], **options)


def runner(script: Script, **options: Any) -> Run:
    # Its docs advise async tools: a sync one costs a hop to a thread.
    agent = _agent(script, script.async_tool(), **options)
    return lambda: agent.run_sync(QUESTION, **_LIMITS).output


def async_runner(script: Script, **options: Any) -> AsyncRun:
    agent = _agent(script, script.async_tool(), **options)

    async def run() -> str:
        return (await agent.run(QUESTION, **_LIMITS)).output

    return run


def served(trial: Trial) -> OpenAIChatModel:
    provider = OpenAIProvider(base_url=trial.url, api_key=task.API_KEY)
    return OpenAIChatModel(task.MODEL, provider=provider)


def limits_of(trial: Trial) -> UsageLimits:
    cap = Decimal(str(trial.dollars)) if trial.dollars else None
    return UsageLimits(request_limit=trial.max_steps, cost_limit=cap)


def guarded(trial: Trial) -> GuardedRun:
    """Runs and sub-agents share a limit by counting into one `RunUsage`."""
    limits, usage = limits_of(trial), RunUsage()
    agent = researcher = Agent(served(trial), tools=[trial.tool()])

    async def research(input: str) -> str:
        """Have a researcher do a task."""
        return (await researcher.run(input, usage=usage, usage_limits=limits)).output

    if trial.delegates:
        agent = Agent(served(trial), tools=[research])

    async def run() -> Outcome:
        result = await agent.run(QUESTION, usage=usage, usage_limits=limits, timeout=trial.seconds)
        return Outcome(result.output)

    return run
