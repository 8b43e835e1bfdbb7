"""The measures of the guards: each library's real OpenAI client against a server with a ledger."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from benchmarks.peers.rounds import Rounds, Series, table
from benchmarks.peers.task import ANSWER
from benchmarks.peers.worker import Worker, WorkerError
from tests.server import Reply, Server

LIMIT, STALL, MAX_STEPS = 1.0, 3.0, 20
CAPS = (0.05, 0.1, 0.25)

# The model ignores hints, but obeys an order to stop, in the words of each library that gives one.
_ORDER = re.compile(
    r"cannot use any more tools|Tool call limit reached|please provide an answer to the following"
)

Request = dict[str, Any]
Keys = Callable[[int], str | None]


def guards(workers: list[Worker], rounds: Rounds) -> Iterator[str]:
    workers = [w for w in workers if w.contender.module != "floor" and not w.contender.options]
    settings = {worker.contender.name: worker.ask("settings") for worker in workers}
    turns: Counter[Worker] = Counter()

    def stalled(worker: Worker) -> dict[str, Any]:
        # A run with no stall proves the set-up, and loads whatever the client loads lazily.
        if ANSWER not in (plain := _trial(worker, lambda n: None if n else "k0"))["output"]:
            raise WorkerError(f"failed with no stall: {_reason(plain)}")
        got = _trial(worker, lambda n: None if n else "k0", seconds=LIMIT, stall=STALL)
        return {**got, "figure": 1000 * (got["seconds"] - LIMIT)}

    def spending(worker: Worker) -> dict[str, Any]:
        cap = CAPS[turns[worker] % len(CAPS)]
        turns[worker] += 1
        got = _trial(worker, lambda n: f"k{n}", "Let me think. " * 100, max_steps=100, dollars=cap)
        return {**got, "figure": 100 * (got["bill"] / cap - 1)}

    def looping(worker: Worker) -> dict[str, Any]:
        got = _trial(worker, lambda _: "k0")
        return {**got, "figure": got["calls"]}

    for guard, sample, title, unit, note in (
        (
            *("time", stalled, "A time limit", "ms past the limit"),
            f"The limit is {LIMIT:g} s and the tool blocks for {STALL:g} s. If asked again, the"
            " model answers. All are called through their async API, where they have one.",
        ),
        (
            *("cost", spending, "A dollar cap", "% past the cap"),
            f"The model never finishes. The rounds' caps are {', '.join(f'${c}' for c in CAPS)},"
            " and the bill is the server's. A negative figure is money left unspent.",
        ),
        (
            *("loop", looping, "A loop", "Model calls"),
            f"The model repeats one call until ordered to stop. The limit is {MAX_STEPS} steps.",
        ),
    ):
        able = [worker for worker in workers if guard in settings[worker.contender.name]]
        results = rounds.play(title, able, sample)
        rows = (
            [name, has[guard], *_cells(results[name])]
            if guard in has
            else [name, "no cap", "", "", "", ""]
            for name, has in settings.items()
        )
        yield table(title, note, ["", "Setting", unit, "Answered", "Reason", "Rounds"], rows)


def _trial(worker: Worker, keys: Keys, thought: str = "Go on.", **limits: Any) -> dict[str, Any]:
    numbers = count()
    with Server(lambda request: _reply(request, keys(next(numbers)), thought)) as server:
        got = worker.ask("guard", url=server.url, **{"max_steps": MAX_STEPS, **limits})
        return {**got, "calls": len(server.requests), "bill": float(server.bill)}


def _reply(request: Request, key: str | None, thought: str) -> Reply:
    """Look `key` up, or answer if there is none, in whichever protocol the request speaks."""
    tools = [tool["function"]["name"] for tool in request.get("tools", ())]
    if key and not _ORDER.search(str(request["messages"][-1].get("content"))):
        if tools:
            return Reply(thought, calls=[("lookup", {"key": key})])
        return Reply(f"Thought: {thought}\nAction: lookup\nAction Input: {key}")
    if "final_answer" in tools:
        return Reply(calls=[("final_answer", {"answer": ANSWER})])
    return Reply(ANSWER if tools else f"Final Answer: {ANSWER}")


def _cells(series: Series) -> list[str]:
    answered = sum(ANSWER in got["output"] for got in series.samples)
    reasons = "; ".join(dict.fromkeys(_reason(got) for got in series.samples))
    return [series.figure("figure"), f"{answered} of {len(series.samples)}", reasons, series.rounds]


def _reason(got: dict[str, Any]) -> str:
    if got["raised"]:
        return f"raises `{got['raised']}`"
    if got["reason"]:
        return f"`{got['reason']}`"
    return "none" if ANSWER in got["output"] else f'as text: "{got["output"][:60]}"'
