"""Describes a variable to the model, without its value. The kernel runs a copy of this file."""

from typing import Any

from react_agent.artifacts import is_table

_MOST_COLUMNS, _LONGEST_NAME = 100, 100


def describe(name: str, value: Any) -> str:
    kind = type(value).__name__
    if is_table(value) and hasattr(type(value), "columns"):
        pairs = zip(value.columns[:_MOST_COLUMNS], value.dtypes, strict=False)
        columns = [f"{repr(column)[:_LONGEST_NAME]} ({dtype})" for column, dtype in pairs]
        if more := len(value.columns) - len(columns):
            columns.append(f"and {more} more")
        kind += f" of {len(value)} rows, with the columns {', '.join(columns)}"
        if labels := [*filter(None, getattr(getattr(value, "index", None), "names", ()))]:
            kind += f", indexed by {', '.join(map(repr, labels))}"
    elif is_table(value) or kind == "ndarray":
        kind += f" of {value.dtype}, with the shape {value.shape}"
    elif type(value) in (list, tuple, set, dict):
        kind += f" of {len(value)} items"
    return f"{name}: {kind}"
