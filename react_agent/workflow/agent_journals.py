"""Saves the steps and answers of a node's agents, so that the node never repeats an action."""

import hashlib
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from react_agent.execution.journal import RunJournal
from react_agent.execution.state import RunState
from react_agent.execution.state_format import from_documents
from react_agent.execution.text import as_text
from react_agent.runtime.effects import Call
from react_agent.storage.journal import Document, Journal
from react_agent.workflow.stage_runner import has_whole_answer
from react_agent.workflow.stages import content_of


class AgentJournals:
    """Entries in the workflow's own journal, which stay with its checkpoint until the node ends.

    Each names its `agent` call, and holds a `step` of that run's state or its `output`.
    """

    def __init__(self, journal: Journal, stored: list[Document]) -> None:
        self._journal, self._kept = journal, stored
        self._calls = Counter[str]()
        self._lock = threading.Lock()

    def call(self, stage: str, prompt: str, build: Callable[[RunJournal], Call]) -> Call:
        """The call that `build` makes, going on from whatever an earlier attempt at it saved."""
        digest = hashlib.sha256(ascii((stage, prompt)).encode()).hexdigest()[:32]
        self._calls[digest] += 1
        key = f"{digest}-{self._calls[digest]}"
        own = [entry for entry in self._kept if entry["agent"] == key]
        if outputs := [entry["output"] for entry in own if "output" in entry]:
            return Call(stage, outputs.pop)
        add = partial(self._add, self._kept, key)
        state = RunState(from_documents(entry["step"] for entry in own))
        call = build(RunJournal(self._journal, state, partial(add, "step")))
        run = call.function

        def run_and_save() -> Any:
            result = run()
            if has_whole_answer(result.record):
                add("output", [as_text(content_of(result))])
            return result

        call.function = run_and_save
        return call

    def end_node(self, *, has_failed: bool) -> None:
        """Forget the node's entries. If it may be retried, its agents keep their steps."""
        with self._lock:
            self._kept = [entry for entry in self._kept if has_failed and "step" in entry]
            self._calls.clear()

    def write_checkpoint(self, entries: list[Document], *, replace: bool = False) -> None:
        with self._lock:
            self._journal.write([*entries, *self._kept] if replace else entries, replace=replace)

    def _add(self, kept: list[Document], key: str, kind: str, values: list[Any]) -> Future[None]:
        with self._lock:
            is_current = kept is self._kept  # An abandoned agent may outlive its node.
            entries = [{"agent": key, kind: value} for value in values if is_current]
            kept += entries
            return self._journal.write(entries)
