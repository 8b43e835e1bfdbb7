"""The nodes that run agents."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from statistics import mean
from typing import Any, Literal

from langchain_core.prompts.string import get_template_variables
from pydantic import Field, field_serializer, field_validator

from react_agent.execution.executor import ReActExecutor
from react_agent.execution.text import as_text
from react_agent.prompts.template import escape_literal_braces
from react_agent.providers.model import Model
from react_agent.runtime.effects import Call, Flow
from react_agent.termination.halt import Halt
from react_agent.termination.presets import LimitSettings
from react_agent.tools.adapt import as_tools
from react_agent.workflow.nodes.base import (
    VERDICT_KEYS,
    Node,
    NodeContext,
    NodeResources,
    NodeResult,
)
from react_agent.workflow.reviews import UnreadableReply, read_review
from react_agent.workflow.stages import Stage, content_of, model_executor

_SENTENCE_END = re.compile(r"(?<=[^\d\s][.!?])\s+|(?<=\d[.!?])\s+(?=[A-Z])|(?<=[。！？])|\n")
_VERDICTS = {
    "unverified": "unverified|无法核实",
    "refuted": "refuted|false|no|不属实",
    "supported": "supported|true|yes|属实",
}
_VERDICT = re.compile(
    r"[\W_]{0,8}(?:(?:verdict|final answer)[\W_]{1,8})?(?:the claim is[\W_]{1,4})?(?:"
    + "|".join(f"(?P<{verdict}>{words})" for verdict, words in _VERDICTS.items())
    + r")(?![a-z]| \w+ (?:was|is|could))[\W_]{0,8}(?:evidence[\W_]{1,8})?",
    re.IGNORECASE,
)


class Agent(LimitSettings):
    """An agent's settings in a definition. With no tools, the agent is a plain model call."""

    model: Any = None
    tools: list[Any] = Field(default_factory=list)
    prompt: str | None = None
    instructions: str | None = None
    protocol: Literal["text", "tools"] = "text"

    @field_validator("prompt")
    @classmethod
    def _is_a_plain_template(cls, prompt: str | None) -> str | None:
        prompt = prompt and escape_literal_braces(prompt)
        get_template_variables(prompt or "", "f-string")  # Refuses {a.b} and {a[b]} too.
        return prompt

    @field_serializer("model")
    def _model_by_name(self, model: Any) -> Any:
        return model_name(model)

    @field_serializer("tools")
    def _tools_by_name(self, tools: list[Any]) -> list[Any]:
        return [t if isinstance(t, str) else [one.name for one in as_tools(t)] for t in tools]

    def tool_names(self) -> Iterable[str]:
        return [tool for tool in self.tools if isinstance(tool, str)]

    def variables(self) -> set[str]:
        return set(get_template_variables(self.prompt or "", "f-string"))

    def build_stage(self, name: str, resources: NodeResources) -> Stage:
        llm = resources.model(self.model)
        tools = [resources.tools[tool] if isinstance(tool, str) else tool for tool in self.tools]
        options: Any = self.options() | {
            "instructions": self.instructions,
            "prices": resources.prices,
            "name": name,
        }
        options["language"] = resources.language
        if not tools:
            return Stage(name, model_executor(llm, **options))
        return Stage(name, ReActExecutor.from_llm(llm, tools, protocol=self.protocol, **options))

    def call(
        self,
        context: NodeContext,
        stage: Stage,
        default_prompt: str,
        parallel: int,
        note: str = "",
        **more: Any,
    ) -> Call:
        """Build one of `parallel` calls, which share what is left of the budget equally.

        `note` is added to the end of the prompt, and `more` gives further values for its template.
        """
        values = defaultdict(str, {**context.inputs, **context.values, **more})
        prompt = (self.prompt or context.runner.words.texts[default_prompt]).format_map(values)
        share = context.runner.scope.budget.share(parallel)
        prompt, failed = prompt.strip() + note, context.failed_run
        call = partial(stage.call, prompt, {}, share=share, on_step=context.on_step, resume=failed)
        return context.journals.call(stage.name, prompt, lambda journal: call(journal=journal))


class AgentNode(Agent, Node):
    def build_stages(self, resources: NodeResources) -> list[Stage]:
        return [self.build_stage(self.id, resources)]

    def variables(self) -> set[str]:
        return super().variables() if self.prompt else {"input"}

    def run(self, context: NodeContext) -> Flow[NodeResult]:
        result = yield from context.runner.run_stage(
            self.call(context, context.stages[0], "propose", 1)
        )
        return NodeResult(dict.fromkeys(VERDICT_KEYS) | {"output": as_text(content_of(result))})


class VoteNode(Node):
    """Each voter scores the text from 0 to 100. A score of `pass_score` or more is in favour."""

    voters: list[Agent] = Field(min_length=1, max_length=50)
    pass_score: float = Field(70, ge=0, le=100)
    threshold: float = Field(0.5, ge=0, le=1)
    tie: Literal["reject", "accept"] = "reject"

    output_keys = ("votes",)

    def tool_names(self) -> Iterable[str]:
        return [name for voter in self.voters for name in voter.tool_names()]

    def variables(self) -> set[str]:
        return {name for voter in self.voters for name in voter.variables()}

    def build_stages(self, resources: NodeResources) -> list[Stage]:
        return [
            voter.build_stage(f"{self.id} {n + 1}", resources)
            for n, voter in enumerate(self.voters)
        ]

    def run(self, context: NodeContext) -> Flow[NodeResult]:
        given = {"task": context.values.get("input", ""), "text": context.values.get("output", "")}
        requests = [
            partial(voter.call, context, stage, "review", len(self.voters), scale=100, **given)
            for voter, stage in zip(self.voters, context.stages, strict=True)
        ]
        ballots = yield from context.runner.run_and_parse(requests, partial(read_review, scale=100))
        cast = [ballot.as_round("") for ballot in ballots if not isinstance(ballot, Halt)]
        if not cast:
            raise next(ballot for ballot in ballots if isinstance(ballot, Halt))
        # A voter that failed counts as a vote against.
        share = sum(one.accepted and one.rank >= self.pass_score for one in cast) / len(ballots)
        # A unanimous vote passes even if the threshold is 1, so it is never a tie.
        tied = math.isclose(share, self.threshold) and share < 1
        return NodeResult(
            {
                "score": round(mean(one.rank for one in cast), 6),
                "passed": self.tie == "accept" if tied else share >= self.threshold,
                "feedback": "\n".join(dict.fromkeys(one.feedback for one in cast if one.feedback)),
                "votes": [None if isinstance(one, Halt) else one.score for one in ballots],
            }
        )


class FactCheckNode(Agent, Node):
    """Checks each of the input's `claims`, or each sentence of `output` if there are none."""

    max_claims: int = Field(8, ge=1, le=50)

    output_keys = ("claims",)

    def variables(self) -> set[str]:
        return super().variables() - {"claim"}

    def build_stages(self, resources: NodeResources) -> list[Stage]:
        return [self.build_stage(self.id, resources)]

    def run(self, context: NodeContext) -> Flow[NodeResult]:
        claims = self._claims(context.values)
        ask = partial(self.call, context, context.stages[0], "check_claim", len(claims))
        requests = [partial(ask, claim=claim) for claim in claims]
        findings = (
            (yield from context.runner.run_and_parse(requests, _parse_verdict)) if claims else []
        )
        checked = [
            {"claim": claim, **(_unverified(found) if isinstance(found, Halt) else found)}
            for claim, found in zip(claims, findings, strict=True)
        ]
        refuted = [one for one in checked if one["verdict"] == "refuted"]
        supported = sum(one["verdict"] == "supported" for one in checked)
        # Each refuted claim takes its share off an earlier score. Without one, the score is the
        # percentage of claims that are supported.
        count, before = len(checked) or 1, context.values.get("score")
        score = 100 * supported / count if before is None else before * (1 - len(refuted) / count)
        objections = [f"{one['claim']} ✗ {one['evidence']}" for one in refuted]
        return NodeResult(
            {
                "claims": checked,
                "score": round(score, 6),
                "passed": context.values.get("passed", True) and not refuted,
                "feedback": "\n".join([context.values.get("feedback", ""), *objections]).strip(),
            }
        )

    def _claims(self, values: Any) -> list[str]:
        """The claims to check. Above `max_claims`, adjacent ones are merged so none is skipped."""
        given = values.get("claims") or _SENTENCE_END.split(as_text(values.get("output", "")))
        claims = [text for claim in given if len(text := as_text(claim).strip()) > 2]
        size = math.ceil(len(claims) / self.max_claims) or 1
        return [" ".join(claims[at : at + size]) for at in range(0, len(claims), size)]


def model_name(model: Any) -> Any:
    return model if model is None or isinstance(model, str) else Model(model).name


def _parse_verdict(reply: Any) -> dict[str, Any]:
    text = as_text(reply).strip()
    if (found := _VERDICT.match(text)) is None:
        raise UnreadableReply("It must begin with Supported, Refuted or Unverified.")
    return {"verdict": found.lastgroup, "evidence": text[found.end() :]}


def _unverified(halt: Halt) -> dict[str, Any]:
    return {"verdict": "unverified", "evidence": as_text(halt.stop.details)}
