"""pydantic-ai with its official harness, whose capabilities are set up as their own docs advise."""

from decimal import Decimal

from pydantic_ai import Agent, RunContext, UsageLimits
from pydantic_ai_harness import DetectLoops, SpendLimits, WrapUpAtLimits, wrapped_up_by
from pydantic_ai_harness.spend_limits import Budget

from benchmarks.peers.contenders import pydantic_ai as plain
from benchmarks.peers.task import QUESTION, SHARE, AsyncRun, GuardedRun, Outcome, Run, Script, Trial

SETTINGS = {
    "time": "`run(timeout=)`, `WrapUpAtLimits`",
    "cost": "`cost_limit` or `SpendLimits`, `WrapUpAtLimits`",
    "loop": "`DetectLoops`, `request_limit`, `WrapUpAtLimits`",
}


def runner(script: Script) -> Run:
    return plain.runner(script, capabilities=[WrapUpAtLimits(), DetectLoops()])


def async_runner(script: Script) -> AsyncRun:
    return plain.async_runner(script, capabilities=[WrapUpAtLimits(), DetectLoops()])


def guarded(trial: Trial) -> GuardedRun:
    model, limits = plain.served(trial), plain.limits_of(trial)
    capabilities = [WrapUpAtLimits(), DetectLoops()]
    if trial.runs > 1:
        capabilities.append(SpendLimits(budgets=[Budget(usd=limits.cost_limit, window="total")]))
    agent = Agent(model, tools=[trial.tool()], capabilities=capabilities)
    if trial.delegates:
        researcher = agent

        async def research(context: RunContext, input: str) -> str:
            """Have a researcher do a task."""
            share = UsageLimits(cost_limit=limits.cost_limit * Decimal(str(SHARE)))
            result = await researcher.run(input, usage_limits=share)
            context.usage.incr(result.usage)
            return result.output

        agent = Agent(model, tools=[research], capabilities=[WrapUpAtLimits(), DetectLoops()])

    async def run() -> Outcome:
        result = await agent.run(QUESTION, usage_limits=limits, timeout=trial.seconds)
        return Outcome(result.output, wrapped_up_by(result.new_messages()))

    return run
