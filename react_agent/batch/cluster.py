"""Runs rows on Dask distributed."""

import threading
from concurrent.futures import CancelledError
from functools import lru_cache
from typing import Any
from uuid import uuid4

import cloudpickle
from distributed import Client, Event, KilledWorker

from react_agent.batch.rows import Outcome
from react_agent.batch.workers import Factory, Job, JobRunner
from react_agent.errors import SetupError
from react_agent.execution.executor import ReActExecutor

_BUILD_LOCK = threading.Lock()


class DaskWorkers:
    """Runs jobs on a Dask cluster. Each worker process builds the agent once for the batch."""

    def __init__(self, agent: ReActExecutor | Factory, scheduler: Any, rate: float | None) -> None:
        try:
            self._agent = cloudpickle.dumps(agent)
        except Exception as error:
            raise SetupError(
                f"The agent cannot be sent to workers ({error}). Give a function that builds it."
            ) from None
        self._owns_client = isinstance(scheduler, str)
        try:
            self._client = (
                Client(scheduler, set_as_default=False) if self._owns_client else scheduler
            )
        except (OSError, ValueError) as error:
            raise SetupError(f"Cannot reach the Dask scheduler: {error}") from None
        self._rate = rate and rate / max(len(self._client.nthreads()), 1)
        self._batch = uuid4().hex

    def submit(self, job: Job) -> Any:
        task_key = f"react-agent-{uuid4().hex}"
        arguments = (self._batch, self._agent, self._rate, task_key, job)
        return _JobFuture(self._client.submit(_run_once, *arguments, key=task_key), self._client)

    def abort(self) -> bool:
        return False

    def close(self) -> None:
        if self._owns_client:
            self._client.close()


class _JobFuture:
    """Wraps a Dask future so that its result is `None` if the worker died."""

    def __init__(self, future: Any, client: Any) -> None:
        self._future, self._client = future, client

    def add_done_callback(self, callback: Any) -> None:
        self._future.add_done_callback(lambda _: callback(self))

    def result(self) -> Outcome | None:
        try:
            outcome: Outcome | None = self._future.result()
        except KilledWorker:
            outcome = None
        except (CancelledError, OSError) as error:
            raise SetupError(f"The cluster was lost: {error}") from None
        Event(self._future.key, self._client).clear()
        self._future.release()
        return outcome


def _run_once(batch: str, agent: bytes, rate: float | None, task_key: str, job: Job) -> Any:
    """Run the job, or return `None` if it has been started before.

    Dask retries the tasks of a worker that died, but no budget is reserved for such a retry. The
    dispatcher submits the row again itself, under a new reservation.
    """
    with _BUILD_LOCK:
        runner = _cached_runner(batch, agent, rate)
    started = Event(task_key)
    if started.is_set():
        return None
    started.set()
    return runner(job)


@lru_cache(maxsize=4)
def _cached_runner(batch: str, agent: bytes, rate: float | None) -> JobRunner:
    given = cloudpickle.loads(agent)
    return JobRunner(given if isinstance(given, ReActExecutor) else given(), rate)
