"""Tables and pictures as plain values, and how to make them of the objects that tools return.

The Python tool's kernel runs a copy of this file, so it imports only the standard library.
"""

import csv
import io
import sys
from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Any, Literal

MAX_ROWS, MAX_COLUMNS, MAX_CELL_LENGTH = 100, 40, 1000
MAX_SHOWN = 20
"""The most tables and pictures that are shown of one call."""
_MAX_PIXELS, _DOTS_PER_INCH = 2000, 100

ImageType = Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
_SIGNATURES: dict[ImageType, tuple[int, bytes]] = {
    "image/png": (0, b"\x89PNG\r\n"),
    "image/jpeg": (0, b"\xff\xd8\xff"),
    "image/gif": (0, b"GIF8"),
    "image/webp": (8, b"WEBPVP8"),
}


@dataclass(frozen=True, slots=True)
class Table:
    """The first rows and columns of a table, as text. An index is among the columns."""

    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    more_rows: int = 0
    more_columns: int = 0

    @property
    def omitted(self) -> str:
        """What is left out, in words."""
        counts = {"row": self.more_rows, "column": self.more_columns}
        return " and ".join(f"{n:,} more {noun}{'s' * (n > 1)}" for noun, n in counts.items() if n)

    def __str__(self) -> str:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([self.columns, *self.rows])
        return text.getvalue() + f"... {self.omitted}" if self.omitted else text.getvalue()[:-1]


@dataclass(frozen=True, slots=True)
class Picture:
    """An image, such as a plot. In a record, one that was too large to keep has no `base64`."""

    mime_type: ImageType
    base64: str

    @property
    def data(self) -> bytes:
        """The contents of an image file."""
        return b64decode(self.base64)

    def __repr__(self) -> str:
        return f"<Picture {self.mime_type}>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {self.mime_type: self.base64}


def is_table(value: Any) -> bool:
    return _is_a(value, "pandas", "DataFrame", "Series") or _is_a(value, "polars", "DataFrame")


def table_of(value: Any) -> Table:
    """The start of a pandas or polars table."""
    frame = value
    if _is_a(value, "pandas", "Series"):
        frame = value.to_frame("" if value.name is None else value.name)
    names = [*frame.columns[:MAX_COLUMNS]]
    if _is_a(frame, "polars", "DataFrame"):
        columns = [frame[name].head(MAX_ROWS) for name in names]
    else:
        start = frame.iloc[:MAX_ROWS]
        index, columns = start.index, [start.iloc[:, at].array for at in range(len(names))]
        if any(index.names) or not names or index.tolist() != [*range(len(index))]:
            names = [*("" if name is None else name for name in index.names), *names]
            columns = [*map(index.get_level_values, range(index.nlevels)), *columns]
    return Table(
        tuple(map(_cell, names)),
        tuple(tuple(map(_cell, row)) for row in zip(*columns, strict=True)),
        max(len(frame) - MAX_ROWS, 0),
        max(len(frame.columns) - MAX_COLUMNS, 0),
    )


def figure_of(value: Any) -> Any:
    """The matplotlib figure that the value is or is drawn on, or else `None`."""
    if _is_a(value, "numpy", "ndarray") and value.dtype == object and value.size:
        value = value.flat[0]  # A grid of axes.
    if _is_a(value, "matplotlib.artist", "Artist") or _is_a(value, "seaborn.axisgrid", "Grid"):
        return getattr(value.figure, "figure", None)  # The first may be a subfigure.
    return None


def is_picture(value: Any) -> bool:
    if isinstance(value, bytes | bytearray):
        return _image_type(value) is not None
    is_image = _is_a(value, "PIL.Image", "Image") or _is_a(value, "IPython.core.display", "Image")
    return is_image or figure_of(value) is not None


def picture_of(value: Any) -> Picture | None:
    """A figure, an image file's bytes, or an image of Pillow's or IPython's."""
    if (figure := figure_of(value)) is not None:
        dots = min(_DOTS_PER_INCH, _MAX_PIXELS / max(figure.get_size_inches()))
        figure.savefig(file := io.BytesIO(), format="png", dpi=dots, bbox_inches="tight")
        value = file.getvalue()
    elif not isinstance(value, bytes | bytearray):
        value = value._repr_png_() or value._repr_jpeg_()
        value = value[0] if isinstance(value, tuple) else value  # The second is its metadata.
        value = b64decode(value) if isinstance(value, str) else value
    kind = _image_type(value)
    return Picture(kind, b64encode(value).decode()) if kind else None


def _image_type(data: bytes | bytearray) -> ImageType | None:
    return next((k for k, (at, mark) in _SIGNATURES.items() if data.startswith(mark, at)), None)


def _is_a(value: Any, module: str, *classes: str) -> bool:
    """A value cannot come from a library that nobody has imported."""
    library = sys.modules.get(module)
    return any(isinstance(value, getattr(library, name, ())) for name in classes)


def _cell(value: Any) -> str:
    if isinstance(value, tuple):  # The label of a column with several levels.
        return " ".join(filter(None, map(_cell, value)))[:MAX_CELL_LENGTH]
    if _is_a(value, "pandas", "Timestamp"):
        return str(value).removesuffix(" 00:00:00")
    # The last digits of a float are noise, as in 0.30000000000000004.
    return f"{value:.15g}" if isinstance(value, float) else str(value)[:MAX_CELL_LENGTH]
