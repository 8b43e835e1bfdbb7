"""`run_batch`: validates its arguments before any money is spent, then runs the rows."""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from react_agent.batch.dispatch import Dispatcher
from react_agent.batch.graders.default import grade_conclusion
from react_agent.batch.graders.model import PaidGrade
from react_agent.batch.identity import Setup, fingerprint
from react_agent.batch.progress import ProgressBar
from react_agent.batch.results import OUTPUT_SUFFIXES, BatchResult
from react_agent.batch.rows import (
    Row,
    build_rows,
    expected_column,
    likely_expected_columns,
)
from react_agent.batch.scoring import Grader, Scorer
from react_agent.batch.store import BatchStore
from react_agent.batch.tables import Table, as_table
from react_agent.batch.workers import Job, ThreadWorkers, Workers, executor_from
from react_agent.errors import SetupError, require
from react_agent.execution.executor import ReActExecutor
from react_agent.execution.scope import Scope, open_scope
from react_agent.metering.budget import Budget
from react_agent.metering.pricing import Unpriced
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.records import RunRecord, Usage, details_of
from react_agent.runtime.threads import in_thread
from react_agent.termination.conditions import any_of
from react_agent.termination.limits import Limits, check_limit
from react_agent.views.text import counted, plain

logger = logging.getLogger("react_agent")

_MAX_CONCURRENCY = 10_000
_MAX_REPEATS = 1_000


def run_batch(
    agent: Any,
    questions: Any,
    *,
    out: str | Path | None = None,
    monitor: TerminationMonitor | None = None,
    name: str | None = None,
    column: str | None = None,
    encoding: str | None = None,
    expected: str | None = None,
    grader: Grader = grade_conclusion,
    repeats: int = 1,
    concurrency: int = 8,
    budget: float | Decimal | None = None,
    rate: float | None = None,
    rerun: str | Iterable[str] = (),
    resume: str | Iterable[str] = (),
    scheduler: Any = None,
    progress: bool = True,
    context: Any = None,
) -> BatchResult:
    """Answer a file, a list or a DataFrame of questions.

    If the monitor has a database, calling this again skips the rows that already have an answer,
    unless the agent has changed in a way that could change it. Each question runs `repeats` times.

    `agent` is an executor or an agent's graph, or for a cluster a function that builds one.
    `budget` is in dollars for the whole batch, and needs a cost cap on the agent. `rate` is in
    model calls a minute. Rows that ended for a reason in `rerun` start again; those in `resume`
    continue from their last step. `scheduler` is a Dask `Client` or its address. Every row's tools
    get `context`, and the same questions under another context are another batch. A file's
    `encoding` is detected by default.

    `grader(output, expected)` returns a bool, a score or a dict of metrics, and may be async. It
    also gets the `question`, the `row` or the run's `record` if it has a parameter of that name.
    """
    check_limit("rate", rate)
    _check_count("concurrency", concurrency, _MAX_CONCURRENCY)
    _check_count("repeats", repeats, _MAX_REPEATS)
    table = as_table(questions, column, encoding)
    source = Path(questions) if isinstance(questions, str | Path) else None
    if out is not None:
        _check_output(Path(out), source)
    executor = executor_from(agent)
    monitor = monitor or executor.monitor
    scope = open_scope(prices=executor.prices, throttled=True, rate=rate, context=context)
    executor._parts().toolbox.require_context(scope.context)
    row_cap = _row_cap(executor, scope, budget)
    expected = expected_column(table, expected)
    rows = build_rows(table, executor, expected, repeats)
    scorer = Scorer(grader, monitor, has_expected=expected is not None)
    if expected is None and not scorer.grades_without_expected:
        _suggest_expected(table)
    name = f"{plain(name or (source.name if source else 'questions'))}@{fingerprint(executor)}"
    # A grade has a row's cap only under a total budget, which must know the most that it can cost.
    grading_limits = Limits(
        max_cost=None if budget is None else row_cap, shared=executor.limits.shared
    )
    if scorer.paid:
        _require_price(scorer.paid.executor, scope, grading_limits)
    setup, continued = Setup(executor, monitor), _parse_reasons(resume)
    repeated = _parse_reasons(rerun) | continued

    def job_for(row: Row) -> Job:
        job = Job(row.key, row.inputs, [f"batch:{store.id}"], Limits(max_cost=row_cap))
        if row.answer and row.answer.reason in continued:
            return replace(job, resume=monitor.get(row.answer.run_id), steps=row.answer.steps)
        return job

    def start_grading(row: Row) -> Future[PaidGrade]:
        inside = open_scope(grading_limits, parent=scope, cancel=store.token)
        return in_thread(partial(scorer.ask_model, row, inside))

    with ExitStack() as stack:
        store = stack.enter_context(closing(BatchStore(monitor, name, scope.context, setup.stamp)))
        charged = store.claim(rows, lambda one: one.reason in continued or setup.would_give(one))
        total = Budget(Limits(max_cost=budget), spent=Usage(cost=charged))
        workers: Workers
        if scheduler is None:
            workers = ThreadWorkers(executor, scope, monitor, store)
        else:
            require("distributed", extra="cluster")
            from react_agent.batch.cluster import DaskWorkers

            workers = DaskWorkers(agent, executor, scope, monitor, scheduler, rate)
        stack.callback(workers.close)
        _regrade(rows, scorer, store, setup)
        kept = [row for row in rows if row.answer and row.answer.reason not in repeated]
        pending = [row for row in rows if row.answer is None or row.answer.reason in repeated]
        pending.sort(key=lambda row: row.repeat)  # So that a budget goes to every question first.
        _log_reuse(len(kept), store.stale)
        bar = ProgressBar(rows, len(pending), total, shown=progress)
        dispatcher = Dispatcher(
            workers,
            store,
            total,
            row_cap or Decimal(0),
            concurrency,
            scorer,
            job_for,
            start_grading,
            setup.stamp,
            bar.update,
            partial(_outer_limit, scope, executor),
        )
        with bar.progress:
            ran_out = dispatcher.run(pending, filter(scorer.awaits_model, kept))
    stopped = "budget" if ran_out else dispatcher.stopped
    result = BatchResult(store.id, table, rows, float(total.spent.cost or 0), stopped, len(kept))
    if out is not None:
        result.write(out)
    return result


def _check_count(name: str, value: Any, most: int) -> None:
    if not isinstance(value, int) or not 1 <= value <= most:
        raise ValueError(f"{name} must be from 1 to {most}, not {value!r}")


def _log_reuse(reused: int, stale: int) -> None:
    if reused:
        logger.info("Reusing %s from an earlier run.", counted(reused, "row"))
    if stale:
        logger.warning("The agent has changed, so %s will run again.", counted(stale, "stored row"))


def _check_output(out: Path, source: Path | None) -> None:
    if source and out.exists() and out.samefile(source):
        raise SetupError(f"The output would overwrite the input, {source}. Name another file.")
    if out.suffix.lower() not in OUTPUT_SUFFIXES:
        raise SetupError(f"Cannot write {out}: name it .jsonl or .csv.")
    if out.is_dir() or not os.access(out.absolute().parent, os.W_OK):
        raise SetupError(f"Cannot write {out}: its folder is missing or read-only.")


def _suggest_expected(table: Table) -> None:
    if likely := likely_expected_columns(table):
        logger.warning(
            "The answers will not be graded. To grade them against %s, name that column with "
            "--expected or expected=.",
            " or ".join(map(repr, likely)),
        )


def _row_cap(
    executor: ReActExecutor, scope: Scope, budget: float | Decimal | None
) -> Decimal | None:
    limits = any_of(executor.termination).limits
    cap: Decimal | None = limits.caps.get("max_cost")
    if budget is not None and cap is None:
        raise SetupError(
            "A total budget reserves a cap for each row. "
            "Set one with --max-cost, or with CostBasedTermination on the agent."
        )
    _require_price(executor, scope, limits)
    return cap


def _require_price(executor: ReActExecutor, scope: Scope, limits: Limits) -> None:
    found = executor._parts().model
    is_capped = limits.max_cost is not None or limits.shared or "max_cost" in scope.budget.caps
    if (
        is_capped
        and found
        and found.fixed_name
        and not scope.meter.pricer.tariff(found.request(""))
    ):
        raise SetupError(Unpriced(found.fixed_name).stop.details["error"])


def _regrade(rows: list[Row], scorer: Scorer, store: BatchStore, setup: Setup) -> None:
    """Grade stored answers again, so that editing an expected answer needs no new run.

    An answer from an earlier release gets this setup as its own, so that a later change shows.
    """
    changed = []
    for row in rows:
        if before := row.answer:
            row.answer = scorer.graded(row, replace(before, setup=before.setup or setup.stamp))
            if row.answer.correct != before.correct:
                store.mark(row)
            if row.answer != before:
                changed.append(row)
    store.write(changed, [])


def _outer_limit(scope: Scope, executor: ReActExecutor, record: RunRecord) -> str | None:
    """The limit that stopped this row, if it belongs to an enclosing run or a shared budget."""
    if stop := scope.interruption():
        return str(stop.reason)
    reached = details_of(record)
    if "budget" in reached:  # Only a shared budget puts this key in the details.
        return "budget"
    # If the row's own cap is the same size as an outer one, the outer one has run out too.
    if any(scope.budget.has_cap(name, reached[name]) for name in scope.budget.caps & {*reached}):
        return "budget"
    if (seconds := reached.get("max_execution_time")) is not None and scope.clock.limit < math.inf:
        own = executor.limits.max_execution_time
        if own is None or seconds < round(own, 3):
            return "timeout"
    return None


def _parse_reasons(given: str | Iterable[str]) -> set[str]:
    listed = [given] if isinstance(given, str) else given
    return {reason.strip() for entry in listed for reason in entry.split(",")}
