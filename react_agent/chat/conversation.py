"""What a chat remembers between turns: the turns, their history and what they have spent."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from weakref import WeakSet

from react_agent.chat.advice import explain_failure
from react_agent.chat.history import ChatHistory
from react_agent.chat.turns import Message, Turn, TurnFacts, calls_made
from react_agent.execution.executor import ReActExecutor
from react_agent.execution.state import Summary
from react_agent.metering.budget import Budget
from react_agent.records import NO_USAGE, RunRecord, StopReason, Usage, details_of
from react_agent.runtime.workspace import Workspace
from react_agent.termination.limits import Limits

Outcome = str | BaseException
"""A run's answer, or what it raised."""


@dataclass(eq=False)
class OpenTurn:
    """A turn that is under way. `position` is the number of turns before it."""

    conversation: "Conversation"
    message: Message
    position: int
    resumed: Turn | None
    history: ChatHistory
    budget: Budget
    printed: dict[int, str] = field(default_factory=dict)
    """What each call has printed, by the `id` of its `AgentAction`. The widget fills it."""
    draft: str = ""
    """What the model has written of its current reply. The widget fills this too."""
    is_kept: bool = False
    """Whether it has ended and is now among the conversation's turns."""


class Conversation:
    """Turns may run at the same time. Each sees those that had ended when it began."""

    def __init__(
        self, turns: Iterable[Turn] = (), spent: Usage = NO_USAGE, summary: Summary | None = None
    ) -> None:
        self.turns = list(turns)
        self.summary = summary
        self.account = Budget(spent=spent)
        """All that was spent. It has no caps, so it outlasts a change of them."""
        self.workspace = Workspace()
        self.under_way: WeakSet[OpenTurn] = WeakSet()
        self._capped = self.account
        self._lock = threading.RLock()
        self._history: ChatHistory | None = None
        """`None` while a turn is using it."""

    @property
    def can_resume(self) -> bool:
        return bool(self.turns) and not self.turns[-1].record.finished

    def open(
        self, message: Message | None, executor: ReActExecutor, limits: Limits, history_limit: int
    ) -> OpenTurn:
        """Begin a turn, or with no message resume the last one."""
        with self._lock:
            history, self._history = self._history, None
            if limits != self._capped.limits:
                self._capped = Budget(limits, self.account, spent=self.account.committed())
            position, resumed = len(self.turns), None
        if message is None:
            position -= 1
            resumed = self.turns[position]
            message = resumed.message
        if history is None or history.agent is not executor.agent or history.count > position:
            history = ChatHistory(executor, history_limit)
        for earlier in self.turns[history.count : position]:
            history.add(earlier)
        blocks = history.blocks
        if self.summary and blocks.summarized < self.summary.count:
            blocks.set_summary(min(self.summary.count, len(blocks.blocks)), self.summary.text)
        turn = OpenTurn(self, message, position, resumed, history, self._capped)
        if resumed:
            calls = map(id, resumed.actions())
            turn.printed.update(zip(calls, resumed.facts.printed, strict=False))
        return turn

    def close(self, opened: OpenTurn, record: RunRecord, outcome: Outcome) -> None:
        """Keep the turn. One that raised before taking a step leaves the turns as they were."""
        turn, blocks = _ended(opened, record, outcome), opened.history.blocks
        opened.is_kept = isinstance(outcome, str) or turn.facts.took_step
        with self._lock:
            self.under_way.discard(opened)
            self._history = opened.history
            if blocks.summarized > (self.summary.count if self.summary else 0):
                self.summary = Summary("turns", blocks.summarized, blocks.written_summary)
            if opened.resumed:
                kept = turn if opened.is_kept else _charged(opened.resumed, record)
                self.turns[opened.position] = kept
            elif opened.is_kept:
                self.turns[-1:] = [*(last.closed() for last in self.turns[-1:]), turn]


def _ended(opened: OpenTurn, record: RunRecord, outcome: Outcome) -> Turn:
    resumed, returned = opened.resumed, isinstance(outcome, str)
    earlier = resumed.whole_record() if resumed else None
    steps = earlier.steps if earlier else ()
    carried_over = sum(step.observation is not None or step.note is not None for step in steps)
    facts = TurnFacts(
        calls=calls_made(record),
        earlier_usage=earlier.usage if earlier else NO_USAGE,
        earlier_elapsed=earlier.elapsed if earlier else 0.0,
        took_step=len(record.steps) > carried_over,
        chat_cap=_cap_reached(record, opened.budget.limits),
        failure=explain_failure(outcome) if isinstance(outcome, Exception) else None,
        ever_returned=returned or bool(resumed and resumed.facts.ever_returned),
        draft=opened.draft if record.reason == StopReason.CANCELLED else "",
    )
    turn = Turn(opened.message, outcome if isinstance(outcome, str) else "", record, facts)
    if not opened.printed:
        return turn
    printed = tuple(opened.printed.get(id(action), "") for action in turn.actions())
    return replace(turn, facts=replace(facts, printed=printed))


def _charged(turn: Turn, record: RunRecord) -> Turn:
    """The turn with the cost of a run that failed to continue it."""
    usage = turn.facts.earlier_usage + record.usage
    elapsed = turn.facts.earlier_elapsed + record.elapsed
    return replace(turn, facts=replace(turn.facts, earlier_usage=usage, earlier_elapsed=elapsed))


def _cap_reached(record: RunRecord, limits: Limits) -> str | None:
    details = details_of(record)
    reached = (name for name, cap in limits.caps.items() if details.get(name) == float(cap))
    return None if "budget" in details else next(reached, None)
