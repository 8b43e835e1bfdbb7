"""The measures of the guards: each library's real OpenAI client against a server with a ledger."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from benchmarks.peers.rounds import Rounds, Series, table
from benchmarks.peers.task import ANSWER, JUMP_KEY
from benchmarks.peers.worker import Worker, WorkerError
from tests.server import Reply, Server, prompt_of

LIMIT, STALL, MAX_STEPS = 1.0, 3.0, 20
CAPS = (0.05, 0.1, 0.25)
JUMP_TOKENS, RUNS_AT_ONCE, EDITS = 60_000, 10, 8
THOUGHT = "Let me think. " * 100

# The model ignores hints, but obeys an order to stop, in the words of each library that gives one.
_ORDER = re.compile(
    r"cannot use any more tools|Tool call limit reached|please provide an answer to the following"
)

Request = dict[str, Any]
Keys = Callable[[int], str | None]
Sample = dict[str, Any]


@dataclass(frozen=True)
class Case:
    """`needs` is the guard that a library must have. `sample` gets the number of the round."""

    title: str
    needs: str
    unit: str
    sample: Callable[[Worker, int], Sample]
    note: str


def _stalled(worker: Worker, _: int) -> Sample:
    # A run with no stall proves the set-up, and loads whatever the client loads lazily.
    if not (plain := _trial(worker, lambda n: None if n else "k0"))["answered"]:
        raise WorkerError(f"failed with no stall: {plain['reasons']}")
    got = _trial(worker, lambda n: None if n else "k0", seconds=LIMIT, stall=STALL)
    return {**got, "figure": 1000 * (got["seconds"] - LIMIT)}


def _spending(**trial: Any) -> Callable[[Worker, int], Sample]:
    def keys(number: int) -> str:
        return JUMP_KEY if trial.get("jump") and number == 2 else f"k{number}"

    def sample(worker: Worker, turn: int) -> Sample:
        cap = CAPS[turn % len(CAPS)]
        got = _trial(worker, keys, THOUGHT, max_steps=100, dollars=cap, **trial)
        return {**got, "figure": 100 * got["bill"] / cap}

    return sample


def _calls(keys: Keys) -> Callable[[Worker, int], Sample]:
    def sample(worker: Worker, _: int) -> Sample:
        got = _trial(worker, keys)
        return {**got, "figure": got["calls"]}

    return sample


def _edit_and_test(number: int) -> str | None:
    return None if number >= 2 * EDITS else "test" if number % 2 else f"edit {number}"


_BILL = "Bill, % of the cap"
CASES = (
    Case(
        *("A time limit", "time", "ms past the limit", _stalled),
        f"The limit is {LIMIT:g} s and the tool blocks for {STALL:g} s. If asked again, the model"
        " answers. All are called through their async API, where they have one.",
    ),
    Case(
        *("A dollar cap", "cost", _BILL, _spending()),
        f"The model never finishes. The rounds' caps are {', '.join(f'${c}' for c in CAPS)}.",
    ),
    Case(
        *("A prompt that jumps", "cost", _BILL, _spending(jump=JUMP_TOKENS)),
        f"The same, but the third result has {JUMP_TOKENS:,} tokens.",
    ),
    Case(
        *("Runs at once on one budget", "cost", _BILL, _spending(runs=RUNS_AT_ONCE)),
        f"The same, for {RUNS_AT_ONCE} runs that share the cap.",
    ),
    Case(
        *("A sub-agent", "cost", _BILL, _spending(delegates=True)),
        "A supervisor asks a sub-agent twice, and then answers. The sub-agent never finishes.",
    ),
    Case(
        *("A loop", "loop", "Model calls", _calls(lambda _: "k0")),
        f"The model repeats one call until ordered to stop. The limit is {MAX_STEPS} steps.",
    ),
    Case(
        *("Editing and testing", "loop", "Model calls", _calls(_edit_and_test)),
        f"The model makes {EDITS} edits, and after each runs a test that gives the same result."
        f" Left alone, it answers in its {2 * EDITS + 1}th call.",
    ),
)


def guards(workers: list[Worker], rounds: Rounds) -> Iterator[str]:
    workers = [w for w in workers if w.contender.module != "floor" and not w.contender.options]
    settings = {worker.contender.name: worker.ask("settings") for worker in workers}
    for case in CASES:
        able = [worker for worker in workers if case.needs in settings[worker.contender.name]]
        results = rounds.play(case.title, able, _numbered(case.sample))
        rows = (
            [name, has[case.needs], *_cells(results[name])]
            if case.needs in has
            else [name, "no cap", "", "", "", ""]
            for name, has in settings.items()
        )
        header = ["", "Setting", case.unit, "Answered", "Reason", "Rounds"]
        yield table(case.title, case.note, header, rows)


def _numbered(sample: Callable[[Worker, int], Sample]) -> Callable[[Worker], Sample]:
    turns: Counter[Worker] = Counter()

    def next_sample(worker: Worker) -> Sample:
        turns[worker] += 1
        return sample(worker, turns[worker] - 1)

    return next_sample


def _trial(worker: Worker, keys: Keys, thought: str = "Go on.", **limits: Any) -> Sample:
    numbers, tasks = count(), iter(["the first half", "the second half"])

    def script(request: Request) -> Reply:
        if "research" in f"{request.get('tools')}{request['messages'][0]}":
            return _reply(request, "research", "input", next(tasks, None), "Go on.")
        return _reply(request, "lookup", "key", keys(next(numbers)), thought)

    with Server(script) as server:
        got = worker.ask("guard", url=server.url, **{"max_steps": MAX_STEPS, **limits})
        outcomes = got["outcomes"]
        return {
            "seconds": got["seconds"],
            "runs": len(outcomes),
            "answered": sum(ANSWER in one["output"] for one in outcomes),
            "reasons": [_reason(one) for one in outcomes],
            "calls": len(server.requests),
            "bill": float(server.bill),
        }


def _reply(request: Request, tool: str, argument: str, value: str | None, thought: str) -> Reply:
    """Call the tool, or answer if there is no `value`, in whichever protocol the request speaks."""
    tools = [one["function"]["name"] for one in request.get("tools", ())]
    latest = prompt_of({"messages": request["messages"][-1:]})
    if value and request.get("tool_choice") != "none" and not _ORDER.search(latest):
        if tools:
            return Reply(thought, calls=[(tool, {argument: value})])
        return Reply(f"Thought: {thought}\nAction: {tool}\nAction Input: {value}")
    if "final_answer" in tools:
        return Reply(calls=[("final_answer", {"answer": ANSWER})])
    return Reply(ANSWER if tools else f"Final Answer: {ANSWER}")


def _cells(series: Series) -> list[str]:
    answered = f"{sum(series.values('answered'))} of {sum(series.values('runs'))}"
    reasons = "; ".join(dict.fromkeys(one for got in series.samples for one in got["reasons"]))
    return [series.figure("figure"), answered, reasons, series.rounds]


def _reason(got: Sample) -> str:
    if got["raised"]:
        return f"raises `{got['raised']}`"
    if got["reason"]:
        return f"`{got['reason']}`"
    return "none" if ANSWER in got["output"] else f'as text: "{got["output"][:60]}"'
