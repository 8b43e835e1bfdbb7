"""Runs rows on Dask distributed."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any
from uuid import uuid4

import cloudpickle
from distributed import Client, Event, KilledWorker

from react_agent.batch.rows import Outcome
from react_agent.batch.workers import Factory, Job, JobRunner, executor_from
from react_agent.errors import SetupError
from react_agent.execution.executor import ReActExecutor
from react_agent.execution.scope import Scope, open_scope
from react_agent.monitoring.budgets import SharedBudget
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.records import RunRecord
from react_agent.termination.conditions import any_of

_BUILD_LOCK = threading.Lock()


@dataclass(frozen=True)
class _Batch:
    """What a worker process needs to run any of a batch's jobs."""

    id: str
    agent: bytes
    context: bytes
    rate: float | None
    location: str
    """Where the batch's monitor keeps its runs."""


class DaskWorkers:
    """Runs jobs on a Dask cluster. Each worker process builds the agent once for the batch."""

    def __init__(
        self,
        agent: ReActExecutor | Factory,
        built: ReActExecutor,
        scope: Scope,
        monitor: TerminationMonitor,
        scheduler: Any,
        rate: float | None,
    ) -> None:
        if scope.is_limited:
            raise SetupError(
                "This batch is inside work that has a time limit, a cap or a cancel token, which "
                "Dask workers cannot see. Leave out scheduler= to run its rows on threads."
            )
        _check_budgets(built)
        self._adopt = partial(scope.adopt, monitor=monitor)
        pickled = _pickled(agent, "agent", "Give a function that builds it.")
        context = _pickled(scope.context, "context", "Give plain data, or leave out scheduler=.")
        self._owns_client = isinstance(scheduler, str)
        try:
            self._client = (
                Client(scheduler, set_as_default=False) if self._owns_client else scheduler
            )
        except (OSError, ValueError) as error:
            raise SetupError(f"Cannot reach the Dask scheduler: {error}") from None
        rate = rate and rate / max(len(self._client.nthreads()), 1)
        self._batch = _Batch(uuid4().hex, pickled, context, rate, monitor._location)

    def submit(self, job: Job) -> Any:
        task_key = f"react-agent-{uuid4().hex}"
        with _reaching_the_cluster():
            Event(task_key, self._client).set()
        future = self._client.submit(_run_once, self._batch, task_key, job, key=task_key)
        return _JobFuture(future, self._adopt)

    def abort(self) -> bool:
        return False

    def close(self) -> None:
        if self._owns_client:
            self._client.close()


class _JobFuture:
    """Wraps a Dask future so that its result is `None` if the worker died."""

    def __init__(self, future: Any, adopt: Callable[[RunRecord], RunRecord]) -> None:
        self._future, self._adopt = future, adopt

    def add_done_callback(self, callback: Any) -> None:
        self._future.add_done_callback(lambda _: callback(self))

    def result(self) -> Outcome | None:
        try:
            with _reaching_the_cluster():
                outcome: Outcome | None = self._future.result()
        except KilledWorker:
            outcome = None
        self._future.release()
        return outcome and replace(outcome, record=self._adopt(outcome.record))


@contextmanager
def _reaching_the_cluster() -> Iterator[None]:
    try:
        yield
    except (CancelledError, OSError) as error:
        raise SetupError(f"The cluster was lost: {error}") from None


def _check_budgets(executor: ReActExecutor) -> None:
    """A function that builds the agent would give each worker the whole of a budget in memory."""
    for condition in any_of(executor.termination).leaves():
        if isinstance(condition, SharedBudget):
            _pickled(condition, "budget", "Or leave out scheduler=.")


def _pickled(value: Any, name: str, advice: str) -> bytes:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise SetupError(f"The {name} cannot be sent to workers ({error}). {advice}") from None


def _run_once(batch: _Batch, task_key: str, job: Job) -> Any:
    """Run the job, or return `None` if it has been started before.

    Dask repeats the tasks of a worker that died, even finished ones, but no budget is reserved for
    that. So a task has one ticket, an event that `submit` sets and its first run clears. If the
    row is lost, the dispatcher submits it again itself, under a new reservation.
    """
    with _BUILD_LOCK:
        runner = _cached_runner(batch)
    ticket = Event(task_key)
    if not ticket.is_set():
        return None
    ticket.clear()
    return runner(job)


@lru_cache(maxsize=4)
def _cached_runner(batch: _Batch) -> JobRunner:
    given = cloudpickle.loads(batch.agent)
    executor = executor_from(given)
    scope = open_scope(throttled=True, rate=batch.rate, context=cloudpickle.loads(batch.context))
    return JobRunner(executor, scope, batch.location)
