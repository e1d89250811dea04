"""What the module of a table format hands over: headings, and cells that may still be text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import polars as pl

from trainer.readers.headings import Heading

LINE = "line"
STAMP = pl.Datetime("us")


@dataclass(frozen=True)
class Grid:
    """`chunks(as_text)` yields frames with a column for each heading, in order, and then `LINE`.

    A column is String, Float64 or `STAMP`, and may differ from chunk to chunk. With `as_text`,
    cells that the file holds as text stay text. The chunks are read once.
    """

    headings: tuple[Heading, ...]
    chunks: Callable[[bool], Iterator[pl.DataFrame]]
    check_size: Callable[[], None] = lambda: None  # refuses too long a table before it is read
    preamble: tuple[str, ...] = ()
    typed: bool = False  # the format stores numbers as numbers, so their points prove nothing


def framed(columns: Sequence[pl.Series], lines: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({**{str(i): c for i, c in enumerate(columns)}, LINE: lines})


def line_numbers(first: int, count: int) -> pl.Series:
    return pl.int_range(first, first + count, dtype=pl.UInt32, eager=True)


def as_text(cells: pl.Series) -> pl.Series:
    """Cells of any type as a person would write them: 1.0 is "1"."""
    if cells.dtype == pl.Float64:
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)


def typed_series(cells: Sequence[Any]) -> pl.Series:
    """Python values of mixed types as one column of a grid."""
    if set(map(type, cells)) <= {float, int, type(None)}:
        return pl.Series(cells, dtype=pl.Float64, strict=False)
    if all(type(cell) in (float, int) or cell == "" for cell in cells):
        return pl.Series([None if cell == "" else float(cell) for cell in cells], dtype=pl.Float64)
    return pl.Series([cell_text(cell).strip() or None for cell in cells], dtype=pl.String)


def cell_text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # A fourth decimal keeps a true 1.234 from being taken for thousands.
        return f"{text}0" if text[-4:-3] == "." and "e" not in text else text
    return "" if cell is None else str(cell)
