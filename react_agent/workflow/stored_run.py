"""Holds a live run's lease, and writes its checkpoints without making it miss its deadline."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Self, TypeVar

from react_agent.errors import SetupError
from react_agent.monitoring.lease import Lease, LeaseHeldError
from react_agent.monitoring.sql_leases import LEASE_SECONDS
from react_agent.runtime.cancellation import CancelScope, PassiveToken
from react_agent.workflow.checkpoints import Checkpoints, SavedRun, WorkflowStatus, encode_status
from react_agent.workflow.operation_queue import OperationQueue, wait_for_earlier_writes
from react_agent.workflow.run_saver import RunSaver, SaverWrite
from react_agent.workflow.state import node_to_retry
from react_agent.workflow.storable import storable_text

logger = logging.getLogger("react_agent")

T = TypeVar("T")

# How long a run waits for the database, in seconds. A near deadline shortens each wait.
_MIN_CLAIM_WAIT, _MAX_CLAIM_WAIT = 1.0, 10.0
_MAX_WRITE_WAIT = 1.0
_MIN_FINAL_WAIT, _MAX_FINAL_WAIT = 0.05, 5.0


class LeaseGuard(PassiveToken):
    """Stops a run from making more calls once its lease is lost."""

    has_stopped_work: bool
    """Whether any check has found the lease lost, and so may have cut some work short."""

    def __init__(self, is_lost: Callable[[], bool]) -> None:
        super().__init__()
        self._is_lost = is_lost

    @property
    def cancelled(self) -> bool:
        self.has_stopped_work = self.has_stopped_work or self._is_lost()
        return self.has_stopped_work

    @cancelled.setter
    def cancelled(self, value: bool) -> None:
        self.has_stopped_work = value


class StoredRun:
    """Holds a run's lease and queues its writes. Leaving the `with` block releases the lease."""

    def __init__(self, checkpoints: Checkpoints, run_id: str, cancellation: CancelScope) -> None:
        if storable_text(run_id) != run_id:
            raise SetupError(f"The run id {run_id!r} has a character that cannot be stored.")
        self._checkpoints, self._run_id = checkpoints, run_id
        self._queue = OperationQueue(run_id, checkpoints.location)
        self._lease: Lease | None = None
        self._is_behind = self._pause_requested = False
        self._cancellation = cancellation
        self.guard = LeaseGuard(self._lease_is_lost)
        self.saver = RunSaver(None, self._persist)
        self.claim_time = 0.0
        """How long the database took to grant the run, which counts against its time limit."""

    def claim_unique_id(self) -> None:
        """Claim a run whose id is random. Nobody else can have it, so this does not wait."""
        self._queue.put(self._acquire)

    def claim_new(self) -> None:
        """Claim a run whose id the user chose, unless the id is in use."""
        with suppress(LeaseHeldError):
            if self._load() is None:
                self._wait_for(self._acquire)
                if self._load() is None:
                    return
        raise SetupError(
            f"There is a run {self._run_id!r} already. Resume it, or choose another id."
        )

    def claim_existing(self) -> WorkflowStatus:
        """Claim a run in order to resume it, and load its latest checkpoint into `saver`."""
        before = self._load_resumable()
        try:
            # If the holder has died, its lease has to expire first.
            self._wait_for(self._acquire, extra_time=LEASE_SECONDS if before.is_leased else 0)
        except LeaseHeldError:
            raise self._cannot_resume("it is running") from None
        saved = self._load_resumable()
        # Otherwise a decision on one review could be applied to the next.
        if saved.checkpoint_id != before.checkpoint_id:
            raise self._cannot_resume("somebody else resumed it at the same time")
        self.saver = RunSaver(self._checkpoints.unmasked(saved.checkpoint), self._persist)
        status = saved.status()
        if status.status == "running":
            status.mark_interrupted()
        return status

    def limit_waits(self, run: CancelScope) -> None:
        """From now on, let the run's own deadline and cancel tokens limit every wait."""
        tokens = tuple(token for token in run.tokens if token is not self.guard)
        self._cancellation = CancelScope(run.clock, tokens)

    def save_status(self, status: WorkflowStatus) -> None:
        """Queue a copy of the status. `wait_for_writes` waits until it is stored."""
        self._queue.put(partial(self._write_status, encode_status(status)))

    def wait_for_writes(self) -> None:
        """Wait briefly for the queued writes, unless the database has already fallen behind."""
        if self._is_behind and not self._queue.is_empty:
            return
        seconds = min(self._cancellation.clock.remaining() / 10, _MAX_WRITE_WAIT)
        self._is_behind = not self._queue.wait(seconds, self._cancellation)

    def pause_requested(self) -> bool:
        """Whether to pause. If the database is behind, a request is seen at a later node."""
        self._queue.put(self._consume_pause_request)
        self.wait_for_writes()
        return self._pause_requested

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._queue.close(self._release)
        seconds = min(self._cancellation.clock.remaining() / 2, _MAX_FINAL_WAIT)
        if not (self._queue.wait(_MIN_FINAL_WAIT) or self._queue.wait(seconds, self._cancellation)):
            logger.info("Workflow run %r will be stored in the background.", self._run_id)

    def _wait_for(self, operation: Callable[[], T], extra_time: float = 0) -> T:
        """Run an operation that the run cannot start without, or raise if it takes too long."""
        results: list[T] = []
        started = time.monotonic()
        remaining = 0 if self._cancellation.cancelled else self._cancellation.clock.remaining()
        seconds = min(max(remaining, _MIN_CLAIM_WAIT), _MAX_CLAIM_WAIT) + extra_time
        if wait_for_earlier_writes(self._run_id, self._checkpoints.location, seconds):
            self._queue.put(lambda: results.append(operation()))
            self._queue.wait(started + seconds - time.monotonic())
        self.claim_time += 0 if extra_time else time.monotonic() - started
        if results:
            return results[0]
        self._queue.give_up()
        why = self._queue.error or f"{self._checkpoints.name} did not answer in {seconds:.0f} s."
        raise self._queue.refusal or SetupError(
            f"Run {self._run_id!r} was not started, because its checkpoints are unavailable. {why}"
        )

    def _load(self) -> SavedRun | None:
        return self._wait_for(partial(self._checkpoints.load, self._run_id))

    def _load_resumable(self) -> SavedRun:
        saved = self._load() or self._checkpoints.raise_missing(self._run_id)
        if saved.status().status == "finished" and not node_to_retry(saved.state):
            raise self._cannot_resume("it is finished")
        return saved

    def _cannot_resume(self, why: str) -> SetupError:
        return SetupError(f"Run {self._run_id!r} cannot be resumed: {why}.")

    def _lease_is_lost(self) -> bool:
        return bool(self._queue.refusal or (self._lease and self._lease.token.cancelled))

    def _persist(self, write: SaverWrite) -> None:
        self._queue.put(lambda: self._checkpoints.write_checkpoint(write, self._lease))

    def _acquire(self) -> None:
        self._lease = self._checkpoints.acquire(self._run_id)

    def _write_status(self, encoded: dict[str, object]) -> None:
        self._checkpoints.write_status(self._run_id, encoded, self._lease)

    def _consume_pause_request(self) -> None:
        if self._checkpoints.is_pause_requested(self._run_id):
            self._pause_requested = True
            self._checkpoints.clear_pause_request(self._run_id)

    def _release(self) -> None:
        if self._lease:
            with suppress(RuntimeError):  # No thread can start at exit. The lease then expires.
                self._lease.release(wait=LEASE_SECONDS)
