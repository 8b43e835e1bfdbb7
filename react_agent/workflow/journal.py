"""Holds a live run's lease, and writes its checkpoints without making it miss its deadline."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Self, TypeVar

from react_agent.errors import SetupError
from react_agent.runtime.cancellation import CancelScope, PassiveToken
from react_agent.storage.errors import LeaseHeldError, StoreError
from react_agent.workflow.agent_journals import AgentJournals
from react_agent.workflow.checkpoints import Checkpoints, SavedRun, WorkflowStatus, encode_status
from react_agent.workflow.run_saver import RunSaver
from react_agent.workflow.state import node_to_retry

T = TypeVar("T")

# How long a run waits for the database, in seconds. A near deadline shortens each wait.
_MIN_CLAIM_WAIT, _MAX_WRITE_WAIT = 1.0, 5.0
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


class WorkflowJournal:
    """A live run's use of its journal. Leaving the `with` block releases the lease."""

    def __init__(self, checkpoints: Checkpoints, run_id: str, cancellation: CancelScope) -> None:
        self._checkpoints, self._run_id, self._cancellation = checkpoints, run_id, cancellation
        self._journal = journal = checkpoints.journal(run_id)
        self._pause_requested = False
        self.guard = LeaseGuard(lambda: journal.is_lost)
        self.agents = AgentJournals(journal, [])
        self.saver = RunSaver(None, self.agents.write_checkpoint)

    @property
    def claim_time(self) -> float:
        """How long the database took to grant the run, which counts against its time limit."""
        return self._journal.waited

    def claim_unique_id(self) -> None:
        self._journal.claim_unique()

    def claim_new(self) -> None:
        """Claim a run whose id the user chose, unless the id is in use."""
        with suppress(LeaseHeldError):
            if self._load() is None:
                self._claim(0)
                if self._load() is None:
                    return
        raise SetupError(
            f"There is a run {self._run_id!r} already. Resume it, or choose another id."
        )

    def claim_existing(self) -> WorkflowStatus:
        """Claim a run in order to resume it, and load its latest checkpoint into `saver`."""
        before = self._load_resumable()
        try:
            self._claim(before.status().elapsed)
        except LeaseHeldError:
            raise self._cannot_resume("it is running") from None
        saved = self._load_resumable()
        # Otherwise a decision on one review could be applied to the next.
        if saved.checkpoint_id != before.checkpoint_id:
            raise self._cannot_resume("somebody else resumed it at the same time")
        self.agents = AgentJournals(self._journal, saved.agent_entries)
        self.saver = RunSaver(saved.checkpoint, self.agents.write_checkpoint)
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
        if status.status == "finished":
            self._journal.follow_records()
        self._journal.write(status=status.status, progress=encode_status(status))

    def wait_for_writes(self) -> None:
        """Wait briefly for the queued writes, unless the database has already fallen behind."""
        self._journal.writer.wait_briefly(self._cancellation, _MAX_WRITE_WAIT)

    def pause_requested(self) -> bool:
        """Whether to pause. If the database is behind, a request is seen at a later node."""
        self._journal.writer.put(self._take_pause_request)
        self.wait_for_writes()
        return self._pause_requested

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._journal.close()
        seconds = min(self._cancellation.clock.remaining() / 2, _MAX_FINAL_WAIT)
        self._journal.writer.wait(max(seconds, _MIN_FINAL_WAIT), self._cancellation)

    def _claim(self, elapsed: float) -> None:
        time_left = self._cancellation.clock.remaining() - elapsed
        self._wait_for(partial(self._journal.claim, time_left=time_left))

    def _wait_for(self, operation: Callable[[float], T]) -> T:
        """Give an operation that the run cannot start without the seconds that it may take."""
        remaining = 0 if self._cancellation.cancelled else self._cancellation.clock.remaining()
        try:
            return operation(max(remaining, _MIN_CLAIM_WAIT))
        except StoreError as error:
            raise SetupError(
                f"Run {self._run_id!r} was not started, because its checkpoints are unavailable. "
                f"{error}"
            ) from None

    def _load(self) -> SavedRun | None:
        load = partial(self._checkpoints.load, self._run_id, self._journal)
        return self._wait_for(partial(self._journal.ask, load))

    def _load_resumable(self) -> SavedRun:
        saved = self._load() or self._checkpoints.raise_missing(self._run_id)
        if saved.status().status == "finished" and not node_to_retry(saved.state):
            raise self._cannot_resume("it is finished")
        return saved

    def _cannot_resume(self, why: str) -> SetupError:
        return SetupError(f"Run {self._run_id!r} cannot be resumed: {why}.")

    def _take_pause_request(self) -> None:
        self._pause_requested |= self._journal.take_request("pause")
