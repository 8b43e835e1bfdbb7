"""The values that describe a run: what it did, what it used and why it stopped."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any
from uuid import uuid4

from react_agent.artifacts import Picture, Table


class StopReason(StrEnum):
    """Why a run or an outer loop ended. A user's condition may name a reason of its own."""

    FINAL_ANSWER = "final_answer"
    MAX_ITERATIONS = "max_iterations"
    TIMEOUT = "timeout"
    PARSE_ERROR = "parse_error"
    TOOL_ERROR = "tool_error"
    MODEL_ERROR = "model_error"
    TRUNCATED = "truncated"
    REFUSAL = "refusal"
    CONTENT = "content"
    CONFIDENCE = "confidence"
    COST = "cost"
    TOKENS = "tokens"
    MAX_CALLS = "max_calls"
    REPETITION = "repetition"
    RESOURCES = "resources"
    CANCELLED = "cancelled"
    AWAITING_APPROVAL = "awaiting_approval"
    LOST = "lost"
    INTERRUPTED = "interrupted"

    QUALITY_MET = "quality_met"
    QUALITY_MET_RELAXED = "quality_met_relaxed"
    REGRESSION = "regression"
    CONSECUTIVE_FAILURES = "consecutive_failures"
    MAX_REVIEWS = "max_reviews"
    MAX_REWRITES = "max_rewrites"
    MAX_ROUNDS = "max_rounds"
    HUMAN_STOP = "human_stop"
    STAGE_ERROR = "stage_error"


FINISHED = frozenset(
    {
        StopReason.FINAL_ANSWER,
        StopReason.INTERRUPTED,
        StopReason.QUALITY_MET,
        StopReason.QUALITY_MET_RELAXED,
    }
)
"""The reasons of work that reached its own end, rather than being stopped."""


class AnswerSource(StrEnum):
    """How a run's output was made, which is a separate fact from why it stopped."""

    MODEL = "model"
    TOOL = "tool"
    GENERATED = "generated"
    FORCED = "forced"


class StepStatus(StrEnum):
    """What became of a step."""

    OK = "ok"
    ANSWER = "answer"
    UNUSABLE = "unusable"
    """The reply could not be read, or named no known tool."""
    FAILED = "failed"
    REFUSED = "refused"
    """The call was not approved."""
    UNFINISHED = "unfinished"
    """The run stopped before or during the call."""


@dataclass(frozen=True, slots=True)
class Stop:
    """A decision to end a run. `details` is anything that explains it, usually a dict."""

    reason: str
    details: Any = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Usage:
    """What some work used. `cost` is in dollars, and `None` if a model's price is unknown."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: Decimal | None = Decimal(0)
    estimated: bool = False
    model_calls: int = 0
    tool_calls: int = 0
    partial_cost: Decimal = field(default=Decimal(0), repr=False, compare=False)
    """When `cost` is `None`, the part of it that did have a price. Read `known_cost` instead."""

    @property
    def known_cost(self) -> Decimal:
        """The cost of the calls that had a price. This is what a cost cap counts."""
        return self.partial_cost if self.cost is None else self.cost

    @property
    def total_tokens(self) -> int:
        """Input and output tokens together."""
        return self.input_tokens + self.output_tokens

    def as_numbers(self) -> dict[str, Any]:
        """The fields by name, with the cost as a float, for tables and JSON."""
        numbers = asdict(self) | {"cost": None if self.cost is None else float(self.cost)}
        del numbers["partial_cost"]
        return numbers

    def __add__(self, other: Usage) -> Usage:
        if self is NO_USAGE or other is NO_USAGE:
            return other if self is NO_USAGE else self
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            cost,
            self.estimated or other.estimated,
            self.model_calls + other.model_calls,
            self.tool_calls + other.tool_calls,
            self.known_cost + other.known_cost if cost is None else _ZERO,
        )

    def __sub__(self, other: Usage) -> Usage:
        if other is self and self.cost is not None and not self.estimated:
            return NO_USAGE
        cost = None if self.cost is None or other.cost is None else self.cost - other.cost
        return Usage(
            self.input_tokens - other.input_tokens,
            self.output_tokens - other.output_tokens,
            cost,
            self.estimated,
            self.model_calls - other.model_calls,
            self.tool_calls - other.tool_calls,
            self.known_cost - other.known_cost if cost is None else _ZERO,
        )


_ZERO = Decimal(0)
NO_USAGE = Usage()


@dataclass(frozen=True, slots=True)
class Action:
    """A tool call that the model asked for. `call_id` is set for native tool calls."""

    tool: str
    tool_input: Any
    call_id: str | None = None


@dataclass(frozen=True)
class Approval:
    """A decision on a tool call. `tool_input` replaces its input; the model is told `reason`.

    `by` says who decided, for the record.
    """

    allowed: bool
    tool_input: str | dict[str, Any] | None = None
    reason: str = ""
    by: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.allowed, bool):  # The text "false" must not mean yes.
            raise TypeError(f"An Approval's `allowed` is True or False, not {self.allowed!r}")


@dataclass(frozen=True, slots=True)
class DecisionNote:
    """Who decided what, on a tool call or at a workflow's review. Its text is masked."""

    outcome: str
    """`approved`, `rejected` or `edited` and, in a workflow, `sent back` or `stopped`."""
    by: str
    subject: str = ""
    """The call as the model asked for it, or which review it was."""
    text: str = ""
    """The reason or the edited input, or else the text that the review left."""


class _WithArtifacts:
    """Artifacts are live objects of any size, so they are no dataclass field of a step.

    They are never compared, shown, copied, pickled or given to a monitor.
    """

    __slots__ = ("_artifacts",)

    @property
    def artifacts(self) -> list[Any]:
        """What the tool made for the caller, and not for the model."""
        return list(getattr(self, "_artifacts", ()))


@dataclass(frozen=True, slots=True)
class Step(_WithArtifacts):
    """One reply and what came of it. A reply with several tool calls makes a step for each.

    `usage` is what was used since the step before; `elapsed` is the run's clock at the step's end.
    `note` is what the model was told about the call, such as that a person edited its input.
    """

    iteration: int
    reply: str = ""
    action: Action | None = None
    observation: str | None = None
    status: StepStatus = StepStatus.OK
    error: str | None = None
    usage: Usage = NO_USAGE
    elapsed: float = 0.0
    confidence: float | None = None
    note: str | None = None
    replied_at: float | None = field(default=None, repr=False, compare=False)
    """The run's clock when the reply arrived. `None` if this run did not time it."""
    returned_at: float | None = field(default=None, repr=False, compare=False)
    """The run's clock when the tool returned, if it ran at the same time as others."""
    traceback: str | None = field(default=None, repr=False)
    """That of a tool's exception, which the model is not shown."""
    needed_cost: Decimal = field(default=_ZERO, repr=False, compare=False)
    """The lowest cost cap under which the run gets this far, if its record has `needs`."""
    needed_tokens: int = field(default=0, repr=False, compare=False)
    """The same for a cap on tokens."""
    repeatable: bool = field(default=False, repr=False, compare=False)
    """Whether its tool has opted out of the loop guard."""
    decision: DecisionNote | None = field(default=None, repr=False, compare=False)
    """That on its call, if the call needed approval."""
    branch: str = field(default="", repr=False, compare=False)
    """Under `guard`, the nodes and tools that the call was made in."""
    previews: tuple[Table | Picture, ...] = field(default=(), repr=False)
    """The tables and pictures among its artifacts, cut to size and masked. These are stored."""


@dataclass(frozen=True, slots=True)
class Needs:
    """The lowest limits under which a run would have got as far as it did.

    They are more than it used, because a run reserves the most that each call can cost, and keeps
    time and money for a closing call.
    """

    time: float
    cost: Decimal
    closing_call: bool
    """Whether it kept room for a closing call, which also counts against a cap on calls."""


@dataclass(frozen=True, slots=True)
class Progress:
    """What a condition sees: once after each reply, and again after that reply's tools ran.

    `steps` holds finished steps only. `actions` and `answer` are what the latest `reply` asked
    for: its tool calls, or its final answer. `iteration`, `elapsed` (seconds) and `usage` are the
    totals so far, and `confidence` is that of the latest reply, if it is known.
    """

    iteration: int = 0
    elapsed: float = 0.0
    usage: Usage = NO_USAGE
    steps: tuple[Step, ...] = ()
    reply: str = ""
    confidence: float | None = None
    actions: tuple[Action, ...] = ()
    answer: str | None = None
    context: Any = field(default=None, repr=False)
    """What the caller gave as `context=`."""


class _WithState:
    """Gives a record a place for its run's unmasked state, which `resume=` goes on from.

    It is not a dataclass field, so it is never compared, shown, copied, pickled or stored.
    """

    __slots__ = ("_state",)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunRecord(_WithState):
    """Everything that is known of one run. It never changes once the run has stopped."""

    reason: str
    """Why the run stopped: a `StopReason`, or the reason that your own condition gave."""
    details: Any = field(default_factory=dict)
    """What explains the reason, such as the limit that was reached."""
    answer_source: AnswerSource | None = None
    """`None` if the run raised."""
    input: str | None = None
    output: str | None = None
    iterations: int = 0
    """Planning calls. The closing call is not one."""
    elapsed: float = 0.0
    """Seconds, not counting any time spent waiting for a person."""
    steps: tuple[Step, ...] = field(default=(), repr=False)
    """One for each tool call, unusable reply or final answer."""
    usage: Usage = NO_USAGE
    """All that the run used, with its tools' model calls and its nested runs."""
    nested_usage: Usage = field(default=NO_USAGE, repr=False)
    """The part of `usage` that the monitor also holds under nested runs."""
    confidence: float | None = None
    abandoned: tuple[str, ...] = ()
    """The calls that were still under way when the run stopped waiting for them."""
    closing_error: str | None = None
    """Why `generate` fell back to `force`."""
    id: str = field(default_factory=lambda: str(uuid4()))
    parent_id: str | None = None
    resumed_id: str | None = None
    """The run whose steps this one went on from. For a retried workflow, this is its own id."""
    timestamp: datetime = field(default_factory=lambda: datetime.now(UTC))
    kind: str = "agent"
    """`agent`, `continuation` (of an agent's run), `review_loop` or `workflow`."""
    model: str | None = None
    preset: str | None = None
    tags: tuple[str, ...] = ()
    name: str | None = None
    """The `name=` of the agent that made the run."""
    pending: tuple[Action, ...] = ()
    """The calls that a run with the reason `awaiting_approval` needs a decision on."""
    review: int | None = None
    """Which of the run's requests for approval those calls are, counting from 1."""
    decisions: tuple[DecisionNote, ...] = field(default=(), repr=False)
    """Those at a workflow's `human_review` nodes. A decision on a tool call is in its step."""
    correct: bool | None = None
    """The mark that a user gave the answer afterwards."""
    has_text: bool = True
    """False if a monitor was told not to keep the input, steps and output."""
    limits: dict[str, float] = field(default_factory=dict, repr=False, compare=False)
    """The run's own hard limits by name, and any earlier deadline that it inherited."""
    stopped_at: float | None = field(default=None, repr=False, compare=False)
    """The run's clock when it was stopped early. Any closing call came after that."""
    needs: Needs | None = field(default=None, repr=False, compare=False)
    """What advice on limits rests on. `None` for an outer loop, or a run from release 0.1."""
    references: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """Each text that has a mask, by its place, with references to the secrets instead."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "reason", _KNOWN_REASONS.get(self.reason, self.reason))

    @property
    def finished(self) -> bool:
        """Whether the run reached its own end, rather than being stopped."""
        return self.reason in FINISHED

    @property
    def previews(self) -> list[Table | Picture]:
        """The tables and pictures to show with the answer, in order and each of them once."""
        return [*dict.fromkeys(preview for step in self.steps for preview in step.previews)]

    @property
    def answered(self) -> bool:
        """Whether the run gave an answer, rather than raising or ending with a forced output."""
        return self.finished or self.answer_source not in (None, AnswerSource.FORCED)


def details_of(record: RunRecord | Stop) -> dict[Any, Any]:
    """The record's details if they are a dict, which those of a user's condition need not be."""
    return record.details if isinstance(record.details, dict) else {}


_KNOWN_REASONS: dict[str, str] = {reason: reason for reason in StopReason}
