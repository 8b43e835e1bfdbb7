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
from react_agent.providers.model import Model
from react_agent.runtime.effects import Call, Flow
from react_agent.termination.halt import Halt
from react_agent.termination.presets import WrittenLimits
from react_agent.tools.adapt import as_tools
from react_agent.workflow.nodes.base import Node, Outcome, Supplies, Visit
from react_agent.workflow.reviews import Unreadable, read_review
from react_agent.workflow.stages import Stage, content_of, writer

_SENTENCE_END = re.compile(r"(?<=[^\d\s][.!?])\s+|(?<=\d[.!?])\s+(?=[A-Z])|(?<=[。！？])|\n")
_VERDICTS = {
    "unverified": "unverified|无法核实",
    "refuted": "refuted|false|no|不属实",
    "supported": "supported|true|yes|属实",
}
_VERDICT = re.compile(
    r"[\W_]{0,8}(?:verdict[\W_]{1,8}|the claim is[\W_]{1,4})?(?:"
    + "|".join(f"(?P<{verdict}>{words})" for verdict, words in _VERDICTS.items())
    + r")(?![a-z]| \w+ (?:was|is|could))[\W_]{0,8}(?:evidence[\W_]{1,8})?",
    re.IGNORECASE,
)


class Agent(WrittenLimits):
    """An agent as a definition gives it. With no tools it is the model alone."""

    model: Any = None
    tools: list[Any] = Field(default_factory=list)
    prompt: str | None = None
    instructions: str | None = None
    protocol: Literal["text", "tools"] = "text"

    @field_validator("prompt")
    @classmethod
    def _is_a_plain_template(cls, prompt: str | None) -> str | None:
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

    def stage(self, name: str, supplies: Supplies) -> Stage:
        llm = supplies.model(self.model)
        tools = [supplies.tools[tool] if isinstance(tool, str) else tool for tool in self.tools]
        options: Any = self.options() | {
            "instructions": self.instructions,
            "prices": supplies.prices,
        }
        options["language"] = supplies.language
        if not tools:
            return Stage(name, writer(llm, **options))
        return Stage(name, ReActExecutor.from_llm(llm, tools, protocol=self.protocol, **options))

    def call(
        self, visit: Visit, stage: Stage, packaged: str, ways: int, note: str = "", **more: Any
    ) -> Call:
        """`ways` is how many calls share the budget that is left."""
        values = defaultdict(str, {**visit.inputs, **visit.values, **more})
        prompt = (self.prompt or visit.outer.words.texts[packaged]).format_map(values)
        share = visit.outer.scope.budget.share(ways)
        return stage.call(prompt.strip() + note, {}, share=share, watcher=visit.watcher)


class AgentNode(Agent, Node):
    def stages(self, supplies: Supplies) -> list[Stage]:
        return [self.stage(self.id, supplies)]

    def visit(self, visit: Visit) -> Flow[Outcome]:
        result = yield from visit.outer.one(self.call(visit, visit.stages[0], "propose", 1))
        stale = dict.fromkeys(("score", "passed", "feedback"))  # They were about another text.
        return Outcome({**stale, "output": as_text(content_of(result))})


class VoteNode(Node):
    """Each voter scores the text from 0 to 100, and is for it at `pass_score` or more."""

    voters: list[Agent] = Field(min_length=1, max_length=50)
    pass_score: float = Field(70, ge=0, le=100)
    threshold: float = Field(0.5, ge=0, le=1)
    tie: Literal["reject", "accept"] = "reject"

    gives = ("votes",)

    def tool_names(self) -> Iterable[str]:
        return [name for voter in self.voters for name in voter.tool_names()]

    def variables(self) -> set[str]:
        return {name for voter in self.voters for name in voter.variables()}

    def stages(self, supplies: Supplies) -> list[Stage]:
        return [voter.stage(f"{self.id} {n + 1}", supplies) for n, voter in enumerate(self.voters)]

    def visit(self, visit: Visit) -> Flow[Outcome]:
        given = {"task": visit.values.get("input", ""), "text": visit.values.get("output", "")}
        askers = [
            partial(voter.call, visit, stage, "review", len(self.voters), scale=100, **given)
            for voter, stage in zip(self.voters, visit.stages, strict=True)
        ]
        ballots = yield from visit.outer.read(askers, partial(read_review, scale=100))
        cast = [ballot.of("") for ballot in ballots if not isinstance(ballot, Halt)]
        if not cast:
            raise next(ballot for ballot in ballots if isinstance(ballot, Halt))
        # A voter that failed is not for it.
        share = sum(one.accepted and one.score >= self.pass_score for one in cast) / len(ballots)
        tied = math.isclose(share, self.threshold) and share < 1
        return Outcome(
            {
                "score": round(mean(one.score for one in cast), 6),
                "passed": self.tie == "accept" if tied else share >= self.threshold,
                "feedback": "\n".join(dict.fromkeys(one.feedback for one in cast if one.feedback)),
                "votes": [None if isinstance(one, Halt) else one.score for one in ballots],
            }
        )


class FactCheckNode(Agent, Node):
    """Checks the input's `claims`, or else each sentence of its text."""

    max_claims: int = Field(8, ge=1, le=50)

    gives = ("claims",)

    def variables(self) -> set[str]:
        return super().variables() - {"claim"}

    def stages(self, supplies: Supplies) -> list[Stage]:
        return [self.stage(self.id, supplies)]

    def visit(self, visit: Visit) -> Flow[Outcome]:
        claims = self._claims(visit.values)
        ask = partial(self.call, visit, visit.stages[0], "check_claim", len(claims))
        askers = [partial(ask, claim=claim) for claim in claims]
        findings = (yield from visit.outer.read(askers, _finding)) if claims else []
        checked = [
            {"claim": claim, **(_unchecked(found) if isinstance(found, Halt) else found)}
            for claim, found in zip(claims, findings, strict=True)
        ]
        refuted = [one for one in checked if one["verdict"] == "refuted"]
        supported = sum(one["verdict"] == "supported" for one in checked)
        count, before = len(checked) or 1, visit.values.get("score")
        score = 100 * supported / count if before is None else before * (1 - len(refuted) / count)
        objections = [f"{one['claim']} ✗ {one['evidence']}" for one in refuted]
        return Outcome(
            {
                "claims": checked,
                "score": round(score, 6),
                "passed": visit.values.get("passed", True) and not refuted,
                "feedback": "\n".join([visit.values.get("feedback", ""), *objections]).strip(),
            }
        )

    def _claims(self, values: Any) -> list[str]:
        """Past `max_claims`, neighbours are checked together, so that none goes unchecked."""
        given = values.get("claims") or _SENTENCE_END.split(as_text(values.get("output", "")))
        claims = [text for claim in given if len(text := as_text(claim).strip()) > 2]
        size = math.ceil(len(claims) / self.max_claims) or 1
        return [" ".join(claims[at : at + size]) for at in range(0, len(claims), size)]


def model_name(model: Any) -> Any:
    return model if model is None or isinstance(model, str) else Model(model).name


def _finding(reply: Any) -> dict[str, Any]:
    text = as_text(reply).strip()
    if (found := _VERDICT.match(text)) is None:
        raise Unreadable("It must begin with Supported, Refuted or Unverified.")
    return {"verdict": found.lastgroup, "evidence": text[found.end() :]}


def _unchecked(halt: Halt) -> dict[str, Any]:
    return {"verdict": "unverified", "evidence": as_text(halt.stop.details)}
