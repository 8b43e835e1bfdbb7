"""Calls a batch's grader for a row, and turns what it returns into a grade, metrics or an error."""

import inspect
import logging
import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any

from react_agent.batch.graders.conclusion import AmbiguousOutputError
from react_agent.batch.graders.model import ModelGrader, PaidGrade
from react_agent.batch.rows import Answer, Row, digest
from react_agent.errors import SetupError
from react_agent.execution.closing import without_notice
from react_agent.execution.scope import Scope
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.records import RunRecord
from react_agent.redaction import describe_error
from react_agent.runtime.loops import in_background_loop

logger = logging.getLogger("react_agent")

Grade = bool | float | Mapping[str, Any]
Grader = Callable[..., Grade | Awaitable[Grade]]

_NOT_ASKED = "The batch stopped before the grader saw this row."


class Scorer:
    """Grades rows. A grader that fails leaves its row ungraded, since the row has been paid for."""

    def __init__(self, grader: Grader, monitor: TerminationMonitor, *, has_expected: bool) -> None:
        self._grader, self._monitor = grader, monitor
        self._extras = _extra_parameters(grader)
        self.paid = grader if isinstance(grader, ModelGrader) else None
        """The grader, if it asks a model. `graded` then uses only what `with_paid` has added."""
        needs_none = self.paid is not None or not self._extras.isdisjoint(("row", "record"))
        self.grades_without_expected = needs_none and not has_expected
        """Whether the grader needs no expected answers."""
        self._has_warned = False

    def graded(self, row: Row, answer: Answer, record: RunRecord | None = None) -> Answer:
        """The answer with its grade. Without `record`, the monitor's is used if one is needed.

        An answer that release 0.2 masked keeps its grade while the expected answer is the same.
        """
        if answer.graded_against == digest(row.expected, 8) and answer.grader_error is None:
            return answer
        answer = replace(answer, correct=None, score=None, metrics=None, graded_against=None)
        answer = replace(answer, grader_reason=None, grader_error=None)
        if row.expected is None and not self.grades_without_expected:
            return answer
        if answer.forced:
            return replace(answer, correct=False)
        if self.paid:
            grade = (answer.paid_grades or {}).get(self._paid_key(row))
            return _with_grade(answer, grade) if grade else replace(answer, grader_error=_NOT_ASKED)
        try:
            return _with_grade(answer, self._call(row, answer, record))
        except AmbiguousOutputError as error:
            return replace(answer, grader_error=str(error))
        except Exception as error:
            return replace(answer, grader_error=self._report(describe_error(error)))

    def awaits_model(self, row: Row) -> bool:
        return row.answer is not None and row.answer.grader_error == _NOT_ASKED

    def ask_model(self, row: Row, scope: Scope) -> PaidGrade:
        assert self.paid and row.answer
        output = without_notice(row.answer.output)
        return self.paid.ask(output, row.expected, row.inputs["input"], scope)

    def with_paid(self, row: Row, answer: Answer, paid: PaidGrade) -> Answer:
        """The answer with the model's grade, which is kept so that it is paid for only once."""
        cost, before = paid.usage.cost, answer.grader_cost
        total = None if cost is None or before is None else round(before + float(cost), 12)
        answer = replace(answer, grader_cost=total)
        answer = replace(answer, cost_estimated=paid.usage.estimated or answer.cost_estimated)
        if paid.grade is None:
            return replace(answer, grader_error=self._report(paid.error))
        grades = {**(answer.paid_grades or {}), self._paid_key(row): paid.grade}
        return self.graded(row, replace(answer, paid_grades=grades))

    def _paid_key(self, row: Row) -> str:
        return digest([self.paid and self.paid.identity, row.expected], 16)

    def _call(self, row: Row, answer: Answer, record: RunRecord | None) -> Any:
        extras: dict[str, Any] = {}
        if "question" in self._extras:
            extras["question"] = row.inputs["input"]
        if "row" in self._extras:
            extras["row"] = dict(row.values)
        if "record" in self._extras:
            extras["record"] = record or self._monitor.get(answer.run_id)
        grade = self._grader(without_notice(answer.output), row.expected, **extras)
        return in_background_loop(_awaited(grade)).result() if inspect.isawaitable(grade) else grade

    def _report(self, description: str) -> str:
        if not self._has_warned:
            self._has_warned = True
            logger.warning("The grader failed, so some rows are left ungraded. %s", description)
        return description


def _extra_parameters(grader: Grader) -> set[str]:
    """The optional arguments that the grader asks for. Raises if it could never be called."""
    try:
        signature = inspect.signature(grader)
        extras = set(list(signature.parameters)[2:]) & {"question", "row", "record"}
        signature.bind("output", "expected", **dict.fromkeys(extras))
    except ValueError:  # Some built-in functions have no signature.
        return set()
    except TypeError as error:
        raise SetupError(
            f"The grader must take (output, expected), and may take question, row, record: {error}"
        ) from None
    return extras


def _with_grade(answer: Answer, grade: Any) -> Answer:
    if not (isinstance(grade, Mapping) and grade.keys() - {"reason"}):
        value = _as_metric(grade, "A grader must return True, False or a number, or a dict of them")
        grade = {"correct" if isinstance(value, bool) else "score": value}
    metrics = {
        str(name): _as_metric(value, f"The grader's {name!r} must be True, False or a number")
        for name, value in grade.items()
        if name != "reason"
    }
    correct, score = metrics.pop("correct", None), metrics.pop("score", None)
    if correct not in (None, True, False):
        raise TypeError(f"The grader's 'correct' must be True or False, not {correct!r}.")
    return replace(
        answer,
        correct=None if correct is None else bool(correct),
        score=None if score is None else float(score),
        metrics=metrics or None,
        grader_reason=str(grade.get("reason") or "") or None,
    )


def _as_metric(value: Any, rule: str) -> bool | float:
    if getattr(value, "shape", None) == ():  # A scalar from NumPy or PyTorch.
        value = value.item()
    if isinstance(value, bool):
        return value
    if isinstance(value, Real | Decimal) and math.isfinite(value):
        return float(value)
    raise TypeError(f"{rule}, not {value!r:.80}.")


async def _awaited(awaitable: Awaitable[Any]) -> Any:
    return await awaitable
