"""Opens a durable run: takes its lease, and finds the state or the result that is stored for it."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any
from uuid import UUID

from pydantic import TypeAdapter

from react_agent.errors import SetupError
from react_agent.execution.acting.approval import as_approval
from react_agent.execution.acting.tool_calls import Toolbox
from react_agent.execution.context_binding import checked_binding
from react_agent.execution.durable_start import Start
from react_agent.execution.journal import DurableJournal
from react_agent.execution.scope import Scope
from react_agent.execution.state import AwaitingApproval, RunState
from react_agent.execution.state_format import from_documents
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.prompts.template import HISTORY
from react_agent.records import Approval, RunRecord, Usage
from react_agent.runtime.effects import Call, Flow, Perform, T
from react_agent.schemas import InvalidValue
from react_agent.serialising import jsonable
from react_agent.storage.errors import LeaseHeldError, LeaseLostError, StoreError

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from react_agent.storage.journal import Contents
    from react_agent.storage.lease import Lease

_LONGEST_ID = 200
_STORE_WAIT = 30.0


@dataclass(frozen=True)
class StoredResult:
    """What a run that is finished, or suspended, returned."""

    record: RunRecord
    outputs: dict[str, Any]
    inputs: dict[str, Any] | None


class DurableRun:
    """One call on a durable run. `scope` and `seconds` bound how long it waits for the store."""

    def __init__(
        self,
        run_id: Any,
        monitor: TerminationMonitor,
        agent_name: str | None,
        scope: Scope,
        seconds: float | None,
    ) -> None:
        self.id = _checked_id(run_id)
        if monitor._sql_store is None:
            raise SetupError(
                "A run with a run_id is kept in the monitor's database. "
                "Give the agent monitor=TerminationMonitor('runs.db')."
            )
        if not monitor._store_text:
            raise SetupError("A run with a run_id must store its text, but store_text is False.")
        self._monitor, self._agent_name, self.scope = monitor, agent_name, scope
        self._store = monitor._sql_store
        self._journal = self._store.storage.journal("run", self.id)
        self._seconds = math.inf if seconds is None else seconds
        self._wait = min(self._seconds, _STORE_WAIT)
        self._given: Mapping[str, Any] = {}
        self._binding = ""
        self._stored: Contents | None = None
        self.lease: Lease | None = None
        self.start: Start | None = None
        """`None` until a new run has been created."""
        self.state = RunState()
        self.decisions: dict[int, Approval] = {}

    def open(self, inputs: Mapping[str, Any], *, can_approve: bool) -> Flow[StoredResult | None]:
        """For `run_id=`. Returns the stored result, or `None` if this call is to do the work."""
        self._given = inputs
        stored = yield from self._read(inputs)
        if not _has_result(stored, can_approve):
            stored = yield from self._read_under_lease(inputs, stored)
        return (yield from self._go_on_from(stored, _has_result(stored, can_approve)))

    def open_to_decide(self) -> Flow[StoredResult | None]:
        """For `resume`, which is like `open` but for a run that must exist."""
        seen = yield from self._read(None)
        if seen is None:
            raise SetupError(f"The monitor has no durable run with the id {self.id!r}.")
        stored: Contents | None = seen
        if seen.status != "finished":
            stored = yield from self._read_under_lease(None, seen)
        return (yield from self._go_on_from(stored, _has_result(stored, can_decide=True)))

    def decide(self, decision: Any, review: int | None, toolbox: Toolbox) -> None:
        """Check the decision against the pending calls. If it is wrong, they stay pending."""
        if not self._is_waiting_for(review):
            return  # The run had this decision already, and goes on from where it was cut off.
        waiting, context = self.state.latest, self.scope.context
        assert isinstance(waiting, AwaitingApproval)
        count = len(waiting.positions)
        given = decision if isinstance(decision, list | tuple) else [decision] * count
        if len(given) != count:
            raise SetupError(
                f"Run {self.id!r} has {count} pending calls, but got {len(given)} decisions."
            )
        for at, approval in zip(waiting.positions, map(as_approval, given), strict=True):
            tool = self.state.pending[at].tool
            if tool not in toolbox.callers:
                raise SetupError(
                    f"Run {self.id!r} is waiting to call {tool}, which is not a tool here."
                )
            if approval.allowed and approval.tool_input is not None:
                if count > 1 and approval is decision:
                    raise SetupError(
                        "An edit is for one call. Give a list with a decision for each."
                    )
                try:
                    edit = toolbox.callers[tool].arguments.checked_edit(
                        approval.tool_input, context
                    )
                except InvalidValue as error:
                    raise SetupError(f"The edited input of {tool} is wrong. {error}") from None
                approval = replace(approval, tool_input=edit)
            self.decisions[at] = approval

    def begin(self, start: Start, scope: Scope) -> Flow[DurableJournal]:
        """Create the run if it is new, and count what it has used if it is not."""
        journal, stored = self._journal, self._stored
        if stored is None:
            header = jsonable(start.to_document(), str)
            identity = ":".join([*self._digests(self._given), self._binding])
            created = journal.write(identity=identity, header=header, also=self._check_id_is_free)
            yield from self._wait_for(partial(journal.result, created, self._wait))
        elif not stored.identity.endswith(self._binding):  # Release 0.2 stored no binding.
            journal.write(identity=f"{stored.identity}:{self._binding}")
        if stored and stored.progress:
            usage = _usage_adapter().validate_python(stored.progress["usage"])
            yield from self._read_store(partial(scope.resume, usage, stored.progress["elapsed"]))
        scope.clock.advance(journal.waited)
        return DurableJournal(journal, self._store, self.state, scope)

    def check_lease(self) -> None:
        """Raise if the lease was lost. Another process may then be running this same run."""
        if self.lease and self.lease.cancelled:
            raise LeaseLostError(
                f"This process lost its lease on run {self.id}, so it stopped. Call it again."
            )

    def close(self) -> None:
        """Release the lease, unless the run's last write has seen to that."""
        if not self._journal.writer.is_closed:
            self._journal.close()
            self._journal.writer.wait(min(self._wait, 1.0) if self.lease else 0)

    def _is_waiting_for(self, review: int | None) -> bool:
        """Raise if the decision may be for other calls than those that the run was suspended for.

        One that names no review can only be for the first.
        """
        meant, latest = 1 if review is None else review, self.state.reviews()
        if meant == latest:
            return isinstance(self.state.latest, AwaitingApproval)
        is_suspended = self._stored is not None and self._stored.status == "suspended"
        if not is_suspended and (review is None or review in range(1, latest)):
            return False
        named = "names no review" if review is None else f"is for review {review!r}"
        now = f"waiting for review {latest}" if is_suspended else "not waiting for a review"
        raise SetupError(
            f"This decision {named}, but run {self.id!r} is {now}. Nothing was changed. "
            "Give the review that was read, with review= or --review."
        )

    def _check_id_is_free(self, connection: Connection) -> None:
        if self._store.has(connection, self.id):
            raise SetupError(f"The monitor has another run with the id {self.id!r}.")

    def _go_on_from(self, stored: Contents | None, has_result: bool) -> Flow[StoredResult | None]:
        self._stored = stored
        if stored and stored.header:
            self.start = Start.from_document(stored.header)
        self.state = RunState(from_documents(stored.entries if stored else ()))
        if stored and has_result:
            record = yield from self._read_store(partial(self._monitor.get, self.id))
            if record.pending:  # A record from release 0.2 has no number.
                record = replace(record, review=record.review or self.state.reviews())
            inputs = self.start.inputs if self.start else None
            return StoredResult(record, stored.progress["outputs"], inputs)
        return None

    def _read(self, inputs: Mapping[str, Any] | None) -> Flow[Contents | None]:
        stored = yield from self._read_store(self._journal.read)
        name, question = self._digests(inputs or {})
        its_name, its_question, *binding = (
            stored.identity.split(":") if stored else (name, question)
        )
        if its_name != name:
            raise SetupError(f"The run {self.id!r} belongs to an agent with another name.")
        if inputs is not None and its_question != question:
            raise SetupError(
                f"The run {self.id!r} was started with another question. Use a new run_id."
            )
        work = f"The run {self.id!r}"
        self._binding = checked_binding("".join(binding), self.scope.context, work)
        return stored

    def _read_under_lease(
        self, inputs: Mapping[str, Any] | None, seen: Contents | None
    ) -> Flow[Contents | None]:
        """A run that its holder has finished meanwhile needs no lease."""
        claim = partial(self._journal.claim, self._wait, time_left=self._time_left(seen))
        try:
            self.lease = yield from self._wait_for(claim)
        except LeaseHeldError:
            if (stored := (yield from self._read(inputs))) and stored.status == "finished":
                return stored
            raise
        return (yield from self._read(inputs))

    def _time_left(self, stored: Contents | None) -> float:
        seconds = self._seconds
        if stored and stored.header:
            first = Start.from_document(stored.header).limits.max_execution_time
            seconds = min(seconds, math.inf if first is None else first)
            seconds -= stored.progress.get("elapsed", 0)
        return min(seconds, self.scope.clock.remaining())

    def _read_store(self, read: Callable[[], T]) -> Flow[T]:
        return (yield from self._wait_for(partial(self._journal.ask, read, self._wait)))

    def _wait_for(self, function: Callable[[], T]) -> Flow[T]:
        call = Call("", function)
        yield Perform([call], self.scope.cancellation)
        if call.abandoned or isinstance(call.error, StoreError):
            why = call.error or "Its store did not answer in time."
            raise SetupError(f"The run {self.id!r} was not started. {why}")
        if call.error:
            raise call.error
        value: T = call.value
        return value

    def _digests(self, inputs: Mapping[str, Any]) -> list[str]:
        """Digests of the agent's name and of the question. The history may grow between calls."""
        question = {name: value for name, value in inputs.items() if name not in HISTORY}
        texts = (
            json.dumps(jsonable(part, str), sort_keys=True) for part in (self._agent_name, question)
        )
        return [hashlib.sha256(text.encode()).hexdigest() for text in texts]


def _has_result(stored: Contents | None, can_decide: bool) -> bool:
    if stored is None:
        return False
    return stored.status == "finished" or (stored.status == "suspended" and not can_decide)


def _checked_id(run_id: Any) -> str:
    text = str(run_id) if isinstance(run_id, str | int | UUID) else ""
    if not text.strip() or not text.isprintable() or len(text) > _LONGEST_ID:
        raise SetupError(
            f"run_id must be 1 to {_LONGEST_ID} printable characters, not {run_id!r:.80}."
        )
    return text


@cache
def _usage_adapter() -> TypeAdapter[Usage]:
    return TypeAdapter(Usage)
