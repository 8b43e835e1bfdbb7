"""Saves the steps of unfinished rows, so that a batch that is cut off repeats no action."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from react_agent.execution.journal import RunJournal
from react_agent.execution.scope import Scope
from react_agent.execution.state import RunState, Stopped
from react_agent.execution.state_format import from_documents
from react_agent.records import RunRecord

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from react_agent.storage.journal import Document, Journal
    from react_agent.storage.scratch import Scratch


@dataclass(frozen=True, slots=True)
class Used:
    """What a row's earlier attempts used. `cost` is `None` if it is unknown."""

    cost: float | None = 0.0
    elapsed: float = 0.0

    def plus(self, cost: float | None, elapsed: float) -> Used:
        total = None if cost is None or self.cost is None else round(cost + self.cost, 12)
        return Used(total, round(elapsed + self.elapsed, 3))


class Attempts:
    """The saved steps of a batch's rows. Those of an agent with another `behaviour` are ignored."""

    def __init__(self, journal: Journal, scratch: Scratch, behaviour: str) -> None:
        self._journal, self._scratch, self._behaviour = journal, scratch, behaviour
        self._positions: dict[str, list[int]] = defaultdict(list)
        self._saved: dict[str, list[Document]] = defaultdict(list)
        for position, entry in scratch.read().items():
            self._positions[entry["key"]].append(position)
            saved = self._saved[entry["key"]]
            if entry["is_first"]:
                saved.clear()
            if entry["behaviour"] == behaviour and (saved or entry["is_first"]):
                saved.append(entry)

    def begin(
        self, key: str, run_id: str, scope: Scope, resumed: RunRecord | None
    ) -> tuple[RunJournal, Used]:
        """The journal for a row's run, with the steps and the usage of any unfinished attempts."""
        saved = self._saved.pop(key, [])
        if resumed and saved and saved[-1]["run_id"] == resumed.id:
            saved = []  # The record has all of these steps.
        entries = from_documents(step for entry in saved for step in entry["steps"])
        state = RunState(entry for entry in entries if not isinstance(entry, Stopped))
        used = Used(saved[-1]["cost"], saved[-1]["elapsed"]) if saved else Used()
        row = {"key": key, "run_id": run_id, "behaviour": self._behaviour, "is_first": not saved}
        positions = self._positions[key]

        def write(steps: list[Document]) -> Future[None]:
            if self._positions.get(key) is not positions:  # An abandoned call has outlived its row.
                return self._journal.write()
            total = used.plus(scope.budget.spent.as_numbers()["cost"], scope.clock.elapsed())
            entry = row | {"steps": steps, "cost": total.cost, "elapsed": total.elapsed}
            position, written = self._scratch.add(entry)
            positions.append(position)
            row["is_first"] = False
            return written

        return RunJournal(self._journal, state, write), used

    def forget(self, keys: Iterable[str]) -> Callable[[Connection], None]:
        """Let go of these rows, and return the function that deletes their entries."""
        positions = [position for key in keys for position in self._positions.pop(key, ())]
        return partial(self._scratch.delete, positions=positions)
