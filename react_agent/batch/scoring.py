"""Calls a batch's grader for a row, and turns what it returns into a grade, a score or an error."""

import inspect
import logging
import math
from collections.abc import Awaitable, Callable
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any

from react_agent.batch.rows import Answer, Row, digest
from react_agent.errors import SetupError
from react_agent.execution.closing import without_notice
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.records import RunRecord
from react_agent.redaction import describe_error
from react_agent.runtime.loops import in_background_loop

logger = logging.getLogger("react_agent")

Grader = Callable[..., bool | float | Awaitable[bool | float]]


class Scorer:
    """Grades rows. A grader that fails leaves its row ungraded, since the row has been paid for."""

    def __init__(self, grader: Grader, monitor: TerminationMonitor, *, has_expected: bool) -> None:
        self._grader, self._monitor = grader, monitor
        self._extras = _extra_parameters(grader)
        self.grades_without_expected = bool(self._extras) and not has_expected
        """Whether the grader works from the row or the record alone."""
        self._has_warned = False

    def graded(self, row: Row, answer: Answer, record: RunRecord | None = None) -> Answer:
        """The answer with its grade. Without `record`, the monitor's is used if one is needed.

        An answer that release 0.2 masked keeps its grade while the expected answer is the same.
        """
        if answer.graded_against == digest(row.expected, 8) and answer.grader_error is None:
            return answer
        answer = replace(answer, correct=None, score=None, grader_error=None, graded_against=None)
        if row.expected is None and not self.grades_without_expected:
            return answer
        if answer.forced:
            return replace(answer, correct=False)
        try:
            return _with_verdict(answer, self._call(row, answer, record))
        except Exception as error:
            return replace(answer, grader_error=self._report(error))

    def _call(self, row: Row, answer: Answer, record: RunRecord | None) -> Any:
        extras: dict[str, Any] = {}
        if "row" in self._extras:
            extras["row"] = dict(row.values)
        if "record" in self._extras:
            extras["record"] = record or self._monitor.get(answer.run_id)
        verdict = self._grader(without_notice(answer.output), row.expected, **extras)
        if inspect.isawaitable(verdict):
            return in_background_loop(_awaited(verdict)).result()
        return verdict

    def _report(self, error: Exception) -> str:
        description = describe_error(error)
        if not self._has_warned:
            self._has_warned = True
            logger.warning("The grader failed, so some rows are left ungraded. %s", description)
        return description


def _extra_parameters(grader: Grader) -> set[str]:
    """Which of `row` and `record` the grader asks for. Raises if it could never be called."""
    try:
        signature = inspect.signature(grader)
        extras = set(list(signature.parameters)[2:]) & {"row", "record"}
        signature.bind("output", "expected", **dict.fromkeys(extras))
    except ValueError:  # Some built-in functions have no signature.
        return set()
    except TypeError as error:
        raise SetupError(
            f"The grader must take (output, expected), and may take row and record too: {error}."
        ) from None
    return extras


def _with_verdict(answer: Answer, verdict: Any) -> Answer:
    if getattr(verdict, "shape", None) == ():  # A scalar from NumPy or PyTorch.
        verdict = verdict.item()
    if isinstance(verdict, bool):
        return replace(answer, correct=verdict)
    if isinstance(verdict, Real | Decimal) and math.isfinite(verdict):
        return replace(answer, score=float(verdict))
    raise TypeError(f"A grader must return True, False or a number, not {verdict!r:.80}.")


async def _awaited(awaitable: Awaitable[Any]) -> Any:
    return await awaitable
