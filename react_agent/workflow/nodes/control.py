"""The nodes that control a workflow's flow. None of them calls a model."""

import math
from dataclasses import replace
from typing import Any

from langgraph.types import interrupt
from pydantic import Field

from react_agent.execution.text import as_text
from react_agent.prompts.wording import brief
from react_agent.records import Stop, StopReason
from react_agent.workflow.nodes.base import VERDICT_KEYS, Node, NodeContext, NodeResult
from react_agent.workflow.rules import APPROVALS, ExitRules, Round
from react_agent.workflow.stage_runner import stage_error


class StartNode(Node):
    def run(self, context: NodeContext) -> NodeResult:
        return NodeResult(dict(context.inputs))


class EndNode(Node):
    exits = ()

    def run(self, context: NodeContext) -> NodeResult:
        return NodeResult(dict(context.values))


class LoopNode(Node):
    """Counts its input as one round, and then continues, or exits with the best round."""

    max_rounds: int = Field(3, ge=1)
    exit_on_score: float = Field(math.inf, ge=-math.inf)
    exit_on_falls: int | None = Field(2, ge=1)

    exits = ("continue", "exit")
    output_keys = ("round",)

    @property
    def rules(self) -> ExitRules:
        return ExitRules(self.exit_on_score, self.max_rounds, max_falls=self.exit_on_falls)

    def run(self, context: NodeContext) -> NodeResult:
        rounds = [*context.rounds, self._round(context)]
        is_stopped = context.values.get("decision") == "stop"
        stop = Stop(StopReason.HUMAN_STOP) if is_stopped else self.rules.stop_after(rounds)
        if stop is None:
            return NodeResult({"round": len(rounds)}, "continue", rounds)
        best = self.rules.best(rounds) or rounds[-1]
        chosen = {"output": best.output, "score": best.score, "feedback": best.feedback}
        chosen |= {"passed": best.accepted, "round": rounds.index(best) + 1}
        chosen["replaced_score"] = best.replaced_score if best.score is None else None
        return NodeResult(chosen, "exit", rounds, stop)

    def _round(self, context: NodeContext) -> Round:
        values = context.values
        decision = values.get("decision", context.decision)
        if decision == "stop":
            decision = context.decision
        passed = decision in APPROVALS or (values.get("passed", True) and decision != "send_back")
        text, feedback = as_text(values.get("output", "")), as_text(values.get("feedback", ""))
        score = values.get("score", values.get("replaced_score"))
        if score is None and self.exit_on_score == math.inf:
            cleared = bool(values.get("passed"))
            return Round(text, None, feedback, passed, passed, decision, cleared=cleared)
        if not isinstance(score, int | float) or isinstance(score, bool) or math.isnan(score):
            raise stage_error(f"The loop needs a number as its input's score, not {score!r}.")
        latest = Round(text, score, feedback, passed, passed, decision)
        return latest if "score" in values else replace(latest, score=None, replaced_score=score)


class ContextSynthesisNode(Node):
    """Writes `context` for the next draft: the last rounds whole, and the older ones in short."""

    keep_last: int = Field(2, ge=0)
    max_summary_chars: int = Field(1000, ge=100)

    def run(self, context: NodeContext) -> NodeResult:
        words, numbered = context.runner.words, list(enumerate(context.rounds, start=1))
        folded = max(len(numbered) - self.keep_last, 0)
        parts = [
            words.say("round", round=n, **vars(one) | {"score": one.shown_score})
            for n, one in numbered[folded:]
        ]
        if folded:
            lines = [
                f"{n} ({one.shown_score}): {brief(one.output)} / {brief(one.feedback)}"
                for n, one in numbered[:folded]
            ]
            summary = words.summary("earlier_rounds", lines, max(1, self.max_summary_chars // 250))
            parts.insert(0, words.cut(summary, self.max_summary_chars))
        return NodeResult({"context": "\n\n".join([*parts, words.say("improve")]) if parts else ""})


class HumanReviewNode(Node):
    """Suspends the run. On `resume`, LangGraph runs it again, and `interrupt` gives the answer."""

    message: str = "Please review this."

    optional_exits = ("send_back",)
    output_keys = ("decision",)

    def run(self, context: NodeContext) -> NodeResult:
        answer: dict[str, Any] = interrupt(self.message)
        decision, text = answer["decision"], answer["text"]
        values = {"decision": decision, "decided_by": answer.get("by") or None}
        if decision == "edit" and text != context.values.get("output"):
            score = context.values.get("score", context.values.get("replaced_score"))
            values |= dict.fromkeys(VERDICT_KEYS) | {"output": text, "replaced_score": score}
        if decision == "send_back":
            output = context.values.get("output", "")
            said = context.runner.words.say("sent_back", output=output, feedback=text or "")
            return NodeResult(values | {"feedback": text, "context": said}, "send_back")
        return NodeResult(values, stop=Stop(StopReason.HUMAN_STOP) if decision == "stop" else None)
