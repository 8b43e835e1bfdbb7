"""Scores the default grader on real outputs.

    python -m benchmarks.grader                           # Score it on outputs.jsonl.
    python -m benchmarks.grader --collect NEW.jsonl       # Ask a model the same questions again.

A row's `label` says whether its output concludes with the expected answer. The labels in
outputs.jsonl are model-labelled, and were given without sight of the grades. A grader that has been
changed with these outputs in view needs fresh ones. That happened to the three sets in
tuning.jsonl, of which the first 214 rows were collected without the instruction.
"""

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import Any

from react_agent import load_model
from react_agent.batch.graders.conclusion import AmbiguousOutputError
from react_agent.batch.graders.default import grade_conclusion

OUTPUTS = Path(__file__).with_name("outputs.jsonl")
MAX_TOKENS = 48
INSTRUCTION = "You answer quiz questions."


def collect(rows: list[dict[str, Any]], model_name: str, path: Path) -> None:
    model = load_model(model_name, max_tokens=MAX_TOKENS)
    with path.open("x", encoding="utf-8") as file:
        for row in rows:
            asked = {"question": row["question"], "expected": row["expected"], "model": model_name}
            output = str(model.invoke([("system", INSTRUCTION), ("user", row["question"])]).text)
            print(json.dumps(asked | {"output": output}, ensure_ascii=False), file=file, flush=True)


def grade(row: dict[str, Any]) -> str:
    try:
        is_right = grade_conclusion(row["output"], row["expected"], question=row["question"])
    except AmbiguousOutputError:
        return "ungraded"
    return "passed" if is_right else "failed"


def score(rows: list[dict[str, Any]]) -> None:
    for label in ("right", "wrong"):
        grades = Counter(grade(row) for row in rows if row["label"] == label)
        shares = (f"{name} {n} ({n / grades.total():.1%})" for name, n in sorted(grades.items()))
        print(f"{grades.total()} {label} outputs: {', '.join(shares)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("outputs", nargs="?", type=Path, default=OUTPUTS)
    parser.add_argument("--collect", type=Path, help="Write new outputs, unlabelled, to this file.")
    parser.add_argument("--model", default="local:360M")
    options = parser.parse_args()
    rows = [json.loads(line) for line in options.outputs.read_text("utf-8").splitlines()]
    if options.collect:
        collect(rows, options.model, options.collect)
    else:
        score(rows)


if __name__ == "__main__":
    main()
