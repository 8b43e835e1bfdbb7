"""Seeded runs of a made-up support agent, for the report's tests and its benchmark."""

import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from react_agent import RunRecord, Step, Usage
from react_agent.records import NO_USAGE, Action, AnswerSource, StepStatus

START = datetime(2026, 11, 30, tzinfo=UTC)  # A Monday.
TIME_LIMIT = 30
_DOLLARS_A_TOKEN = {"gpt-4o-mini": Decimal("2e-7"), "gpt-4o": Decimal("3e-6")}
_TOOLS = ("find_order", "track_parcel", "search_policy")
_WORDS = "the parcel left our depot and is due at the address on the order within three days"
_RARER_REASONS = ("max_iterations", "repetition", "cost", "tool_error")


def made_up_runs(count, steps=5):
    """Runs over four weeks, oldest first. Every twentieth one timed out."""
    rng = random.Random(0)
    for number in range(count):
        reason = rng.choice(_RARER_REASONS) if rng.random() < 0.1 else "final_answer"
        reason = "timeout" if number % 20 == 7 else reason
        model, finished = rng.choice(list(_DOLLARS_A_TOKEN)), reason == "final_answer"
        taken = tuple(_steps(rng, number, steps, model, reason))
        stopped_at = None if finished else taken[-1].elapsed
        yield RunRecord(
            id=f"run-{number:06}",
            reason=reason,
            answer_source=AnswerSource.MODEL if finished else AnswerSource.GENERATED,
            input=f"Where is my order A{number:05}? I placed it {rng.randint(2, 30)} days ago.",
            output=f"It is on its way, with the tracking code Z{number:05}.",
            iterations=steps,
            elapsed=taken[-1].elapsed + (0 if finished else 1.5),
            stopped_at=stopped_at,
            limits={"max_execution_time": TIME_LIMIT, "max_iterations": 8, "max_cost": 0.05},
            steps=taken,
            usage=sum((step.usage for step in taken), NO_USAGE),
            timestamp=START + timedelta(weeks=4) * number / count,
            model=model,
            name=rng.choice(["support", "returns"]),
            tags=("beta",) if number % 10 == 0 else (),
        )


def _steps(rng, number, count, model, reason):
    clock = 0.0
    for iteration in range(1, count + 1):
        tokens = 300 * iteration + rng.randint(0, 200)
        replied_at = clock = clock + rng.lognormvariate(-0.3, 0.4)
        is_answer = iteration == count and reason == "final_answer"
        cost = (tokens + 4 * 40) * _DOLLARS_A_TOKEN[model]
        usage = Usage(tokens, 40, cost, model_calls=1, tool_calls=int(not is_answer))
        call = Action(rng.choice(_TOOLS), {"order": f"A{number:05}"})
        words = " ".join(rng.choices(_WORDS.split(), k=70))
        status, seen = StepStatus.OK, f"Entry E{number:05}-{iteration}: {words}."
        if is_answer:
            call, status, seen = None, StepStatus.ANSWER, None
        elif iteration == count and reason == "timeout":
            status, seen, clock = StepStatus.UNFINISHED, None, 0.9 * TIME_LIMIT
        else:
            clock += rng.lognormvariate(-1, 0.8)
            if rng.random() < 0.02:
                status, seen = StepStatus.FAILED, "Error: the service is unavailable."
        reply = "Thought: I should check what our records say about this order before I answer."
        yield Step(iteration, reply, call, seen, status, None, usage, clock, replied_at=replied_at)
