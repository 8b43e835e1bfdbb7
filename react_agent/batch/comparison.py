"""`compare_batches`: pairs the questions of two batches, and says whether the second is better."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from react_agent.batch.inference import paired_verdict
from react_agent.batch.results import BatchResult
from react_agent.batch.summary import (
    NOT_RUN,
    Run,
    average_metrics,
    has_grades,
    mean,
    read_runs,
    summarise,
)
from react_agent.batch.tables import as_table, normalise
from react_agent.errors import SetupError

Batch = BatchResult | str | Path


class _Pair(NamedTuple):
    """The runs of one question in each batch."""

    first: list[Run]
    second: list[Run]


def compare_batches(
    first: Batch, second: Batch, *, column: str | None = None, group_by: str | None = None
) -> dict[str, Any]:
    """Compare two results or output files, question by question.

    - `verdict` says whether the second is `better` or `worse`, at a `p_value` under 0.05 in an
      exact paired test. Otherwise it is `unclear`.
    - `questions` counts those that are graded in both, and `unpaired` the others. `fixed` and
      `broken` count those whose grade rose or fell, and `changed` lists each whose outcome differs.
    - `accuracy`, `cost`, `elapsed`, `reasons` and `metrics` have a value for each batch, over the
      questions that both ran. `summaries` are over all rows.
    - With `group_by`, `groups` has the same for each value of that input column.

    `column` names the column of questions in a file.
    """
    runs = [_runs_of(batch, column) for batch in (first, second)]
    pairs = _paired(*runs)
    if not any(pair.first and pair.second for pair in pairs):
        raise SetupError("The two batches have no question in common.")
    comparison = _compared(pairs) | {"summaries": [summarise(one) for one in runs]}
    if group_by is not None:
        groups = _grouped(pairs, group_by)
        comparison["groups"] = {name: _compared(group) for name, group in groups.items()}
    return comparison


def _runs_of(batch: Batch, column: str | None) -> list[Run]:
    table = batch._as_table() if isinstance(batch, BatchResult) else as_table(batch, column)
    try:
        return read_runs(table)
    except SetupError as error:
        raise SetupError(f"{batch}: {error}") from None


def _paired(first: list[Run], second: list[Run]) -> list[_Pair]:
    """Rows that ask the same are one question, unless their other columns tell them apart."""
    shared = [name for name in first[0].inputs if name in second[0].inputs]
    telling: dict[str, set[str]] = defaultdict(set)
    for runs in (first, second):
        seen: dict[str, Run] = {}
        for run in runs:
            other = seen.setdefault(run.question, run)
            telling[run.question] |= {n for n in shared if run.inputs[n] != other.inputs[n]}
    pairs: dict[Any, _Pair] = defaultdict(lambda: _Pair([], []))
    for side, runs in enumerate((first, second)):
        for run in runs:
            marks = (run.inputs[name] for name in shared if name in telling[run.question])
            pairs[run.question, *marks][side].append(run)
    return list(pairs.values())


def _grouped(pairs: list[_Pair], name: str) -> dict[str, list[_Pair]]:
    groups: dict[str, list[_Pair]] = defaultdict(list)
    known: dict[str, str] = {}
    for pair in pairs:
        inputs = {k: v for runs in pair for run in runs[:1] for k, v in run.inputs.items()}
        known |= inputs
        groups[inputs.get(normalise(name), "")].append(pair)
    if normalise(name) not in known:
        raise SetupError(f"No input column is named {name!r}; there are: {', '.join(known)}.")
    return groups


def _compared(pairs: Sequence[_Pair]) -> dict[str, Any]:
    done = [_Pair(*([r for r in runs if r.reason != NOT_RUN] for runs in pair)) for pair in pairs]
    # The test is exact only if each side has as many runs of a question as the other.
    even = [_Pair(a[: len(b)], b[: len(a)]) for a, b in done]
    sides = [[run for pair in even for run in pair[side]] for side in (0, 1)]
    is_graded = all(has_grades(runs) or any(run.is_ungraded for run in runs) for runs in sides)
    points = [_points(pair) if is_graded else None for pair in even]
    graded = [both for both in points if both]
    gains = [both and round(both[1] - both[0], 12) for both in points]
    verdict, p_value = paired_verdict([gain for gain in gains if gain])
    reasons = [Counter(run.reason for run in runs) for runs in sides]
    metrics = [average_metrics(runs) for runs in sides]
    changed = [
        {
            "question": pair.first[0].question,
            "first": _outcome(pair.first),
            "second": _outcome(pair.second),
            "change": ("fixed" if gain > 0 else "broken") if gain else None,
        }
        for pair, gain in zip(pairs, gains, strict=True)
        if all(pair) and (gain or set(map(_label, pair.first)) != set(map(_label, pair.second)))
    ]
    return {
        "verdict": verdict,
        "p_value": p_value,
        "questions": len(graded),
        "unpaired": len(pairs) - len(graded),
        "fixed": sum(one["change"] == "fixed" for one in changed),
        "broken": sum(one["change"] == "broken" for one in changed),
        "accuracy": [mean(both[side] for both in graded) for side in (0, 1)],
        "cost": [mean(run.cost for run in runs) for runs in sides],
        "elapsed": [mean(run.elapsed for run in runs) for runs in sides],
        "reasons": {name: [one[name] for one in reasons] for name in reasons[0] | reasons[1]},
        "metrics": {name: [one.get(name) for one in metrics] for name in metrics[0] | metrics[1]},
        "changed": changed,
    }


def _points(pair: _Pair) -> tuple[float, float] | None:
    """The question's mean grade in each batch, if it has one in both."""
    first, second = (mean(run.point for run in runs) for runs in pair)
    return None if first is None or second is None else (first, second)


def _outcome(runs: list[Run]) -> str:
    scores = [run.score for run in runs if run.score is not None]
    if len(runs) > 1 and len(set(scores)) > 2:
        return f"mean score {fmean(scores):.3g}"
    labels = Counter(map(_label, runs)).most_common()
    return "; ".join(f"{count} × {label}" if len(runs) > 1 else label for label, count in labels)


def _label(run: Run) -> str:
    if run.correct is None and run.score is not None:
        return f"{run.reason}, score {run.score:g}"
    grade = {True: ", right", False: ", wrong", None: ""}[run.correct]
    return run.reason + (", ungraded" if run.is_ungraded else grade)
