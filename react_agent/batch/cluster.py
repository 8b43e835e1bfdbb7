"""Runs rows on Dask distributed."""

import threading
from concurrent.futures import CancelledError
from functools import lru_cache
from typing import Any
from uuid import uuid4

import cloudpickle
from distributed import Client, Event, KilledWorker

from react_agent.batch.workers import Factory, Job, Runner
from react_agent.errors import SetupError
from react_agent.execution.executor import ReActExecutor
from react_agent.records import RunRecord

_BUILDING = threading.Lock()


class Cluster:
    def __init__(self, agent: ReActExecutor | Factory, scheduler: Any, rate: float | None) -> None:
        try:
            self._agent = cloudpickle.dumps(agent)
        except Exception as error:
            raise SetupError(
                f"The agent cannot be sent to workers ({error}). Give a function that builds it."
            ) from None
        self._own_client = isinstance(scheduler, str)
        try:
            self._client = (
                Client(scheduler, set_as_default=False) if self._own_client else scheduler
            )
        except (OSError, ValueError) as error:
            raise SetupError(f"Cannot reach the Dask scheduler: {error}") from None
        self._rate = rate and rate / max(len(self._client.nthreads()), 1)
        self._batch = uuid4().hex

    def submit(self, job: Job) -> Any:
        ticket = f"react-agent-{uuid4().hex}"
        arguments = (self._batch, self._agent, self._rate, ticket, job)
        return _Claim(self._client.submit(_run_once, *arguments, key=ticket), self._client)

    def abort(self) -> bool:
        return False

    def close(self) -> None:
        if self._own_client:
            self._client.close()


class _Claim:
    """A Dask future, of which a dead worker makes `None`."""

    def __init__(self, future: Any, client: Any) -> None:
        self._future, self._client = future, client

    def add_done_callback(self, callback: Any) -> None:
        self._future.add_done_callback(lambda _: callback(self))

    def result(self) -> RunRecord | None:
        try:
            record: RunRecord | None = self._future.result()
        except KilledWorker:
            record = None
        except (CancelledError, OSError) as error:
            raise SetupError(f"The cluster was lost: {error}") from None
        Event(self._future.key, self._client).clear()
        self._future.release()
        return record


def _run_once(batch: str, agent: bytes, rate: float | None, ticket: str, job: Job) -> Any:
    """Dask reruns a dead worker's tasks, but a rerun has no money reserved, so it declines."""
    with _BUILDING:
        runner = _runner(batch, agent, rate)
    started = Event(ticket)
    if started.is_set():
        return None
    started.set()
    return runner(job)


@lru_cache(maxsize=4)
def _runner(batch: str, agent: bytes, rate: float | None) -> Runner:
    given = cloudpickle.loads(agent)
    return Runner(given if isinstance(given, ReActExecutor) else given(), rate)
