"""Keeps a graph's run in the monitor's database, so that it survives the death of its process.

A checkpoint is written between steps, so it can say neither that a tool had started nor what a
call in flight may cost.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from langchain_core.messages import BaseMessage, ToolMessage, message_to_dict, messages_from_dict

from react_agent.execution.journal import (
    save_calls_as_they_begin,
    until_saved,
    wait_for_writes,
    wait_within,
)
from react_agent.execution.scope import Scope, open_scope
from react_agent.execution.settings import RunSettings
from react_agent.middleware.graph_state import SuspendedRun
from react_agent.records import Usage
from react_agent.runtime.effects import Call, Flow, Perform
from react_agent.serialising import jsonable

if TYPE_CHECKING:
    from concurrent.futures import Future

    from react_agent.middleware.private import GraphCall
    from react_agent.storage.journal import Document


def can_keep_journals(settings: RunSettings) -> bool:
    return settings.monitor.durable and settings.monitor._store_text


class TurnJournal:
    """Its progress is a `SuspendedRun`. Its entries are that run's state, and its tool calls."""

    def __init__(self, settings: RunSettings, graph: GraphCall, name: str, *, is_new: bool) -> None:
        assert settings.monitor._sql_store is not None
        self._journal = settings.monitor._sql_store.storage.journal("turn", name)
        self._settings, self._graph, self._is_loaded = settings, graph, is_new
        self._loading, self._writing = threading.Lock(), threading.RLock()
        self._saved = 0
        self._has_written = False
        self._call_entries: list[Document] = []
        self.earlier: SuspendedRun | None = None
        self.calls: dict[str, BaseMessage | None] = {}
        """The calls that were started before, by `call_key`. One with no result may have run."""
        if is_new:
            self._journal.claim_unique()

    @property
    def waited(self) -> float:
        """The seconds that `load` has taken, which count against the time limit."""
        return self._journal.waited

    def load(self) -> Flow[None]:
        """Claim the journal and read it. The parallel tasks of a resumed step all wait here."""
        if not self._is_loaded:
            call = Call("", self._load_once)
            yield Perform([call])
            if call.error:
                raise call.error

    def follow(self, scope: Scope, snapshot: Callable[[Usage], SuspendedRun]) -> None:
        """Begin to save the run that has this scope."""
        self._scope, self._snapshot = scope, snapshot
        scope.clock.advance(self.waited)
        save_calls_as_they_begin(scope, self._journal, self.save)

    def save(self, usage: Usage | None = None, *calls: Document) -> Future[None]:
        """Save the run as it is now, without waiting."""
        usage = usage or self._scope.budget.committed()
        with self._writing:
            return self.save_run(self._snapshot(usage), *calls)

    def save_run(self, run: SuspendedRun, *calls: Document) -> Future[None]:
        with self._writing:
            # The run may have gone on from the graph's state, which the entries must then match.
            rewrites, self._has_written = not self._has_written, True
            entries = [*(self._call_entries if rewrites else ()), *run.entries[self._saved :]]
            self._saved = max(self._saved, len(run.entries))
            progress = replace(run, entries=[]).to_document()
            return self._journal.write([*entries, *calls], replace=rewrites, progress=progress)

    def save_intent(self, key: str) -> Flow[None]:
        """If this raises, the call must not be made."""
        written = self.save(None, {"call": key})
        # Without its checkpoint, the model would be asked again, and its call get a new id.
        yield from wait_within(self._scope, self._graph.wait_for_checkpoint())
        yield from until_saved(self._scope, self._journal, written)

    def save_result(self, key: str, result: ToolMessage) -> None:
        self.save(None, {"call": key, "result": jsonable(message_to_dict(result), str)})

    def withdraw_intent(self, key: str) -> None:
        """The tool has raised or interrupted, so LangGraph calls it again when it resumes."""
        self.save(None, {"call": key, "is_withdrawn": True})

    def wait_for_record(self) -> Flow[None]:
        """Wait for the run's record, which has to be stored before the graph's last checkpoint."""
        self._journal.follow_records()
        yield from self._wait_for_writes()

    def delete(self) -> None:
        self._journal.delete()

    def close(self, error: BaseException | None = None) -> Flow[None]:
        """Release the lease. A cancelled task or a closed generator cannot wait for that."""
        self._journal.close()
        if self._has_written and isinstance(error, Exception | None):
            yield from self._wait_for_writes()

    def _wait_for_writes(self) -> Flow[None]:
        yield Perform([Call("", partial(wait_for_writes, self._scope, self._journal))])

    def _load_once(self) -> None:
        journal = self._journal
        with self._loading:
            if self._is_loaded:
                return
            seen = journal.ask(journal.read)
            limit = self._settings.limits.max_execution_time or math.inf
            left = limit - (seen.progress["elapsed"] if seen else 0)
            around = open_scope(handlers=self._graph.manager.handlers).clock.remaining()
            journal.claim(min(limit, around), time_left=min(left, around))
            # A replay goes back in order to do things again.
            if not self._graph.is_replay and (stored := journal.ask(journal.read)):
                self._read(stored.progress, stored.entries)
            self._is_loaded = True

    def _read(self, progress: Document, entries: list[Document]) -> None:
        of_state = [entry for entry in entries if "call" not in entry]
        self.earlier = replace(SuspendedRun.from_document(progress), entries=of_state)
        self._call_entries = [entry for entry in entries if "call" in entry]
        for entry in self._call_entries:
            result = entry.get("result")
            self.calls[entry["call"]] = messages_from_dict([result])[0] if result else None
            if entry.get("is_withdrawn"):
                del self.calls[entry["call"]]
