"""The events and the result of a workflow run."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from react_agent.analysis import plotting
from react_agent.records import RunRecord, Usage
from react_agent.redaction import redact
from react_agent.workflow.card_html import card_html
from react_agent.workflow.checkpoints import NodeState, Status, WorkflowStatus
from react_agent.workflow.rules import Round
from react_agent.workflow.state import State, node_to_retry, rounds_of


@dataclass(frozen=True)
class WorkflowEvent:
    """A change of a node's `state`, or an agent's step if `label` (such as Thought) is set."""

    run_id: str
    node: str
    state: NodeState
    label: str | None = None
    text: str | None = None


Listener = Callable[[WorkflowEvent], object]


@dataclass(frozen=True)
class WorkflowResult:
    """A run's progress or result. Once its `status` is `finished`, `reason` says why it ended."""

    id: str
    status: Status
    reason: str | None
    output: str | None
    score: float | None
    nodes: dict[str, NodeState]
    usage: Usage
    elapsed: float
    message: str | None
    """The message that a suspended run shows to its human reviewer."""
    rounds: tuple[Round, ...] = field(repr=False)
    values: dict[str, Any] = field(repr=False)
    """The whole output of the latest node."""
    threshold: float | None = field(repr=False)
    record: RunRecord | None = field(default=None, repr=False)
    waiting_at: str | None = None
    """The id of the `human_review` node at which a suspended run waits."""
    review: int | None = None
    """The number of the review that a suspended run waits for, counting from 1."""
    failed_at: str | None = None
    """The id of the node whose failure ended the run, if `resume` can retry it."""
    details: Any = field(default=None, repr=False)
    """What explains the `reason`, such as a failed node's error."""
    inputs: dict[str, Any] = field(default_factory=dict, repr=False)
    """What the run was started with."""

    def plot(self) -> Any:
        """A matplotlib figure of the scores by round."""
        scores = [math.nan if one.score is None else one.score for one in self.rounds]
        return plotting().plot_scores(
            scores, [self.threshold] * len(scores) if self.threshold else []
        )

    def _repr_html_(self) -> str:
        return card_html(self)

    def _ipython_display_(self) -> None:
        """Show the card, with buttons if the run can go on and anywidget is installed."""
        from IPython.display import display

        can_go_on = self.status != "finished" or self.failed_at
        if can_go_on and (show_widget := vars(self).get("_show_widget")) and find_spec("anywidget"):
            show_widget(self)
        else:
            display({"text/html": self._repr_html_(), "text/plain": redact(repr(self))}, raw=True)

    def __getstate__(self) -> dict[str, Any]:
        """A copy leaves out the link to the workflow, which holds models and the context."""
        return {name: value for name, value in vars(self).items() if name != "_show_widget"}


def workflow_result(
    status: WorkflowStatus,
    state: State,
    threshold: float | None = None,
    record: RunRecord | None = None,
) -> WorkflowResult:
    waiting = [node for node, now in status.nodes.items() if now == "suspended"]
    waiting_at = waiting[0] if waiting and status.status == "suspended" else None
    stop = state["stop"] if status.reason else None
    return WorkflowResult(
        id=status.id,
        status=status.status,
        reason=status.reason,
        output=status.output,
        score=status.score,
        nodes=status.nodes,
        usage=status.usage,
        elapsed=status.elapsed,
        message=status.message,
        rounds=tuple(rounds_of(state, state["loop"])),
        values=state["values"],
        inputs=state["inputs"],
        threshold=threshold,
        record=record,
        waiting_at=waiting_at,
        review=len(state["reviews"]) + 1 if waiting_at else None,
        failed_at=node_to_retry(state),
        details=stop["details"] if stop and stop["reason"] == status.reason else None,
    )
