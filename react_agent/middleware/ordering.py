"""Keeps one reply's calls to a `sequential` tool in order, though the graph starts them at once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from threading import Event

from react_agent.execution.run import Run
from react_agent.execution.state import as_recorded
from react_agent.runtime.cancellation import halt_if_abandoned
from react_agent.runtime.effects import Call, Flow

_ARRIVAL_SECONDS, _POLL_SECONDS = 1.0, 0.05
"""An earlier call may never arrive, since other middleware can answer in its place."""


@dataclass(frozen=True, slots=True)
class _Progress:
    arrived: Event = field(default_factory=Event)
    ended: Event = field(default_factory=Event)


class CallOrder:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._calls: dict[str | None, _Progress] = {}

    @contextmanager
    def making(self, call_id: str | None) -> Iterator[None]:
        progress = self._progress(call_id)
        progress.arrived.set()
        try:
            yield
        finally:
            progress.ended.set()

    def wait_for_turn(self, tool: str, call_id: str | None) -> Flow[None]:
        """Raises `Halt` if the run has been stopped."""
        calls = map(as_recorded, self._run.state.pending)
        ids = [call.call_id for call in calls if call.tool == tool]
        if call_id in ids and (earlier := [*map(self._progress, ids[: ids.index(call_id)])]):
            yield from self._run.perform([Call("", partial(_wait_for, earlier))])

    def clear(self) -> None:
        self._calls.clear()

    def _progress(self, call_id: str | None) -> _Progress:
        return self._calls.setdefault(call_id, _Progress())


def _wait_for(earlier: Sequence[_Progress]) -> None:
    for call in earlier:
        while call.arrived.wait(_ARRIVAL_SECONDS) and not call.ended.wait(_POLL_SECONDS):
            halt_if_abandoned()
