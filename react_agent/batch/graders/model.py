"""`llm_grader`: a grader that asks a model."""

import json
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import Runnable
from pydantic import BaseModel

from react_agent.batch.identity import behaviour, fingerprint
from react_agent.batch.rows import digest
from react_agent.errors import SetupError
from react_agent.execution.executor import ReActExecutor
from react_agent.execution.scope import Scope
from react_agent.prompts.wording import read_packaged
from react_agent.records import NO_USAGE, RunRecord, Usage
from react_agent.redaction import describe_error, redact_result


class Grade(BaseModel):
    reason: str = ""  # First, so that a model that follows the schema thinks before it decides.
    correct: bool


@dataclass(frozen=True, slots=True)
class PaidGrade:
    """What came of asking the model: a grade, or else an error."""

    record: RunRecord | None
    grade: dict[str, Any] | None = None
    error: str = ""

    @property
    def usage(self) -> Usage:
        return self.record.usage if self.record else NO_USAGE


class ModelGrader:
    """Each grade is a run of an agent with no tools, and so is metered and retried as any run."""

    def __init__(self, model: Runnable[Any, Any], criteria: str | None) -> None:
        texts = read_packaged("grading")
        self.executor = ReActExecutor.from_llm(
            model,
            protocol="tools",
            prompt=texts["system"],
            instructions=criteria and texts["criteria"].format(criteria=criteria),
            response_format=Grade,
            max_iterations=2,
            early_stopping_method="force",
            warn_near_limit=False,
        )
        self.identity = digest([fingerprint(self.executor), behaviour(self.executor)], 16)

    def __call__(self, output: str, expected: str | None, question: str = "") -> dict[str, Any]:
        paid = self.ask(output, expected, question)
        if paid.grade is None:
            raise ValueError(paid.error)
        return paid.grade

    def ask(
        self, output: str, expected: str | None, question: str, scope: Scope | None = None
    ) -> PaidGrade:
        """The texts go as the strings of one JSON object, which none of them can break out of."""
        shown = {"question": question, "expected": expected, "output": output}
        masked = {k: text and redact_result(text, "[secret:{name}]") for k, text in shown.items()}
        try:
            result = self.executor.invoke(json.dumps(masked, ensure_ascii=False), scope=scope)
        except Exception as error:
            return PaidGrade(vars(error).get("record"), error=describe_error(error))
        if result.structured_response is None:
            error_text = f"The model gave no grade ({result.record.reason})."
            return PaidGrade(result.record, error=error_text)
        return PaidGrade(result.record, result.structured_response.model_dump())


def llm_grader(model: Runnable[Any, Any], criteria: str | None = None) -> ModelGrader:
    """A grader for `run_batch` that asks `model`, which replies `{"correct": ..., "reason": ...}`.

    `criteria` says what makes an output right. By default it must agree with the expected answer.
    The calls count in the batch's cost and budget, and a stored grade is not paid for again.
    """
    if not isinstance(criteria, str | None):
        raise SetupError(f"criteria must be text, not {criteria!r:.80}.")
    return ModelGrader(model, criteria)
