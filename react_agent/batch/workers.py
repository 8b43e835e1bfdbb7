"""The interface for whatever runs a batch's rows, and its implementation on threads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from langchain_core.utils.uuid import uuid7

from react_agent.batch.attempts import Attempts, Used
from react_agent.batch.rows import Outcome
from react_agent.batch.store import BatchStore
from react_agent.errors import SetupError
from react_agent.execution.executor import ReActExecutor
from react_agent.execution.scope import Scope, open_scope
from react_agent.execution.state_format import with_saved_steps
from react_agent.execution.text import answer_text
from react_agent.guarding.graph_executor import as_executor
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.records import RunRecord
from react_agent.runtime.cancellation import CancelToken
from react_agent.runtime.threads import in_thread
from react_agent.termination.limits import Limits

Factory = Callable[[], ReActExecutor]


def executor_from(given: Any) -> ReActExecutor:
    """The executor for an agent, or for a function that builds one."""
    executor = as_executor(given) or (as_executor(given()) if callable(given) else None)
    if executor is None:
        raise SetupError(f"A batch needs a ReActExecutor or an agent's graph, not {given!r:.80}.")
    return executor


@dataclass(frozen=True, slots=True)
class Job:
    key: str
    inputs: dict[str, str]
    tags: list[str]
    limits: Limits
    resume: RunRecord | None = None
    steps: list[dict[str, Any]] | None = None
    """The steps to resume from, if those in `resume` have masked text."""


class Workers(Protocol):
    def submit(self, job: Job) -> Any:
        """Start the job, and return a future of its `Outcome`, or of `None` if its worker dies."""

    def abort(self) -> bool:
        """Cancel the running jobs, and return whether their futures will still complete."""

    def close(self) -> None: ...


class _RowMonitor(TerminationMonitor):
    """Holds each record back, so that the batch can store it in one transaction with its row.

    It shares the batch monitor's location, which decides what counts as `nested_usage`.
    """

    def __init__(self, location: str, shown_in: TerminationMonitor | None) -> None:
        super().__init__()
        self._location = location
        if shown_in:
            self._live, self._store_text = shown_in._live, shown_in._store_text
        self._records: dict[str, RunRecord] = {}

    def add(self, record: RunRecord) -> None:
        self._records[record.id] = record

    def take(self, record: RunRecord) -> RunRecord:
        """Remove and return the copy of this record that was made for the monitor."""
        return self._records.pop(record.id, record)


class JobRunner:
    """Runs jobs on one executor. The batch, not the executor's monitor, stores their records."""

    def __init__(
        self,
        executor: ReActExecutor,
        scope: Scope,
        location: str,
        shown_in: TerminationMonitor | None = None,
        attempts: Attempts | None = None,
    ) -> None:
        """The jobs are among the runs in progress of `shown_in`, and save their steps in
        `attempts`. A remote worker has neither.
        """
        self._attempts = attempts
        self._monitor = _RowMonitor(location, shown_in)
        self._executor = executor.model_copy(update={"monitor": self._monitor})
        self._scope = scope

    def __call__(self, job: Job) -> Outcome:
        executor, scope = self._executor, open_scope(job.limits, parent=self._scope)
        run_id, journal, earlier = uuid7(), None, Used()
        if self._attempts:
            journal, earlier = self._attempts.begin(job.key, str(run_id), scope, job.resume)
        done = max(
            journal.state.iterations if journal else 0, job.resume.iterations if job.resume else 0
        )
        if done and executor.max_iterations is not None:  # The limit is for the whole row.
            left = max(executor.max_iterations - done, 0)
            executor = executor.model_copy(update={"max_iterations": left})
        try:
            result = executor.invoke(
                job.inputs,
                {"tags": job.tags, "run_id": run_id},
                scope=scope,
                journal=journal,
                resume=job.resume and with_saved_steps(job.resume, job.steps),
                return_only_outputs=True,
            )
        except BaseException as error:
            record: RunRecord | None = getattr(error, "record", None)
            if record is None:
                raise
            outcome = Outcome.failed(record)
        else:
            outcome = Outcome.answered(result.record, answer_text(result))
        return replace(outcome, record=self._monitor.take(outcome.record), earlier=earlier)


class ThreadWorkers:
    """Runs each job on a thread of this process."""

    def __init__(
        self, executor: ReActExecutor, scope: Scope, monitor: TerminationMonitor, store: BatchStore
    ) -> None:
        self._cancel = CancelToken()
        rows_scope = open_scope(
            parent=open_scope(parent=scope, cancel=store.token), cancel=self._cancel
        )
        self._runner = JobRunner(executor, rows_scope, monitor._location, monitor, store.attempts)

    def submit(self, job: Job) -> Any:
        return in_thread(partial(self._runner, job))

    def abort(self) -> bool:
        self._cancel.cancel()
        return True

    def close(self) -> None:
        pass
