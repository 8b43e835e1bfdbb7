"""A batch's rows and answers, and the hashes that identify them when the batch is resumed."""

from __future__ import annotations

import hashlib
import inspect
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from langchain_core.prompts import BasePromptTemplate

from react_agent.batch.tables import Table, find_column
from react_agent.errors import SetupError
from react_agent.execution.executor import ReActExecutor
from react_agent.execution.planning.agent import ReActAgent
from react_agent.execution.text import as_text
from react_agent.prompts.signatures import describe_tool
from react_agent.providers.tools import tool_function
from react_agent.records import AnswerSource, RunRecord
from react_agent.redaction import redact_result

Grader = Callable[[str, str], bool]
_EXPECTED_NAMES = ("expected", "expected_answer", "answer", "答案")
_IGNORED_MODEL_SETTINGS = ("stream", "timeout", "max_retries")


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a worker returns for a row."""

    record: RunRecord
    output: str
    """The real answer, or the error if the run raised."""
    masked_output: str
    """`output` with keys masked. The worker does that, since the client may not know its keys."""

    @classmethod
    def answered(cls, record: RunRecord, output: str) -> Outcome:
        return cls(record, output, redact_result(output))

    @classmethod
    def failed(cls, record: RunRecord) -> Outcome:
        return cls.answered(record, as_text(record.details.get("error", "")))


@dataclass(frozen=True, slots=True)
class Answer:
    """The result of a row's run, as it appears in the batch's output."""

    run_id: str
    output: str
    """The real text, or `masked_output` if this answer was loaded from the store."""
    masked_output: str
    """The text to store or to write to a file."""
    reason: str
    iterations: int
    elapsed: float
    cost: float | None
    forced: bool
    correct: bool | None = None
    graded_against: str | None = None
    """If a key was masked in the output, a hash of the expected answer that `correct` is for."""

    @classmethod
    def of(cls, outcome: Outcome, previous: Answer | None) -> Answer:
        """`previous` is the answer that this run continued from. Its time and cost are added."""
        record = outcome.record
        cost = record.usage.as_numbers()["cost"]
        if previous and cost is not None:
            cost = round(cost + (previous.cost or 0), 12)
        return cls(
            run_id=record.id,
            output=outcome.output,
            masked_output=outcome.masked_output,
            reason=str(record.reason),
            iterations=record.iterations,
            elapsed=round(record.elapsed + (previous.elapsed if previous else 0), 3),
            cost=cost,
            forced=record.answer_source in (None, AnswerSource.FORCED),
        )


@dataclass(slots=True)
class Row:
    key: str
    inputs: dict[str, str]
    expected: str | None
    answer: Answer | None = None
    charged: Decimal = Decimal(0)

    def graded(self, answer: Answer, grader: Grader) -> Answer:
        """The answer with its grade.

        A stored answer in which a key was masked has lost its real text. It keeps its grade while
        the expected answer is the same, and cannot be graded against a new one that holds a key.
        """
        digest = _digest(self.expected, 8)
        if answer.graded_against == digest:
            return answer
        lost_a_key = answer.graded_against is not None
        if self.expected is None or (lost_a_key and redact_result(self.expected) != self.expected):
            correct = None
        else:
            correct = not answer.forced and bool(grader(answer.output, self.expected))
        is_masked = lost_a_key or answer.output != answer.masked_output
        return replace(answer, correct=correct, graded_against=digest if is_masked else None)


def build_rows(table: Table, executor: ReActExecutor, expected: str | None) -> list[Row]:
    """Make the rows. Each key is a hash of the row's inputs and a count of its duplicates."""
    others = [column for column in table.columns if column != table.question]
    expected_column = find_column(others, [expected] if expected else _EXPECTED_NAMES)
    if expected and expected_column is None:
        raise SetupError(f"No column is named {expected!r}; there are: {', '.join(others)}.")
    sources = {
        name: find_column(table.columns, [name]) for name in set(executor.input_keys) - {"input"}
    }
    if missing := [name for name, source in sources.items() if source is None]:
        raise SetupError(f"The prompt uses {{{missing[0]}}}, but there is no such column.")
    rows, seen = [], Counter[str]()
    for values in table.rows:
        inputs = {name: as_text(values.get(source or "", "")) for name, source in sources.items()}
        inputs["input"] = as_text(values[table.question]).strip()
        digest = _digest(inputs, 32)
        seen[digest] += 1
        wanted = values.get(expected_column or "")
        wanted = None if wanted is None else as_text(wanted).strip()
        rows.append(Row(f"{digest}-{seen[digest]}", inputs, wanted or None))
    return rows


def fingerprint(executor: ReActExecutor) -> str:
    """A hash of the agent's model, tools and prompt. Its limits are left out."""
    agent, model = executor.agent, executor._current_setup().model
    parameters = model.parameters if model else {}
    prompt: Any
    if isinstance(agent, ReActAgent):
        given = agent.prompt
        packaged = [given.words.texts["system"], given.words.examples, given.words.lookup_prompt]
        wording = _template(given.template) or packaged
        prompt = [given.native, given.instructions, wording]
    else:
        links = getattr(getattr(agent, "runnable", None), "steps", ())
        legacy = getattr(getattr(agent, "llm_chain", None), "prompt", None)
        prompt = [_template(link) for link in (*links, legacy)]
    settings = {
        name: value
        for name, value in parameters.items()
        if name not in _IGNORED_MODEL_SETTINGS and isinstance(value, str | int | float)
    }
    tools = [(describe_tool(tool), _tool_source(tool)) for tool in executor.tools]
    return _digest([model and model.name, settings, prompt, sorted(tools)], 8)


def _template(link: Any) -> Any:
    if not isinstance(link, BasePromptTemplate):
        return None
    partials = {k: v for k, v in link.partial_variables.items() if isinstance(v, str)}
    return [link.pretty_repr(), partials]  # type: ignore[attr-defined]


def _tool_source(tool: Any) -> str:
    """The source code of a user's tool, or an empty string if it is not available."""
    function = tool_function(tool)
    if getattr(function, "__module__", "").startswith(("react_agent.", "langchain")):
        return ""  # Otherwise, upgrading a library would make every batch run again.
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):
        return ""


def _digest(value: Any, length: int) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[
        :length
    ]
