"""Writes out data frames and arrays in full, where their own `str` would hide the middle."""

import sys
from collections.abc import Callable
from typing import Any

_ROWS_AT_ONCE = 100


def table_text(value: Any, room: float) -> str | None:
    """A pandas or polars table as CSV, up to about `room` characters. `None` for anything else."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(value, pandas.DataFrame | pandas.Series):
        labelled = not value.index.equals(pandas.RangeIndex(len(value)))
        return _csv(
            lambda rows: value.iloc[rows].to_csv(
                index=labelled, header=not rows.start, lineterminator="\n"
            ),
            len(value),
            room,
        )
    if polars and isinstance(value, polars.DataFrame):
        return _csv(
            lambda rows: value[rows].write_csv(include_header=not rows.start), len(value), room
        )
    return None


def array_items(value: Any, room: float) -> Any:
    """A NumPy array as lists, with as many rows as could fit. Any other value as it is."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(value, numpy.ndarray | numpy.generic):
        return value
    if value.size <= room:
        return value.tolist()
    kept = max(int(room // (value.size // len(value))), 1)
    rows = [array_items(row, room) for row in value[:kept]]
    return [*rows, f"... {len(value) - kept} more items"] if kept < len(value) else rows


def _csv(write: Callable[[slice], str], rows: int, room: float) -> str:
    parts: list[str] = []
    for start in range(0, max(rows, 1), _ROWS_AT_ONCE):
        if room < 0:
            parts.append(f"... {rows - start} more rows")
            break
        parts.append(write(slice(start, start + _ROWS_AT_ONCE)))
        room -= len(parts[-1])
    return "".join(parts).removesuffix("\n")
