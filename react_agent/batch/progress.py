"""A progress bar that also shows the cost so far and the most common stop reasons."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from react_agent.batch.rows import Answer, Row
from react_agent.metering.budget import Budget
from react_agent.views.text import money, plain


class ProgressBar:
    def __init__(self, rows: Sequence[Row], pending: int, budget: Budget, *, shown: bool) -> None:
        console = Console(stderr=True)
        self._reasons = Counter(row.answer.reason for row in rows if row.answer)
        self._budget = budget
        self._cost_is_unknown = any(row.answer and row.answer.cost is None for row in rows)
        self._is_estimated = any(row.answer and row.answer.cost_estimated for row in rows)
        self.progress = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            TextColumn("{task.description}", markup=False),
            console=console,
            disable=not (shown and (console.is_terminal or console.is_jupyter)),
        )
        self._task = self.progress.add_task("", total=len(rows), completed=len(rows) - pending)

    def update(self, old: Answer | None, new: Answer | None) -> None:
        if old:
            self._reasons[old.reason] -= 1
        if new:
            self._reasons[new.reason] += 1
            self._cost_is_unknown |= new.cost is None
            self._is_estimated |= bool(new.cost_estimated)
        if not self.progress.disable:
            reasons = [f"{plain(r)} {rows}" for r, rows in self._reasons.most_common(4) if rows]
            cost = None if self._cost_is_unknown else self._budget.spent.cost
            text = " · ".join([money(cost, self._is_estimated), *reasons])
            self.progress.update(self._task, advance=1 if new else -1, description=text)
