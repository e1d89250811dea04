"""What the module of a format hands over: a grid of cells, or tracks of samples."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edge.domain.channels import Channel
from edge.errors import ValvewatchError
from trainer.readers import limits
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
    exact: bool = False  # valvewatch wrote it, so every name and cell means what it says


def framed(columns: Sequence[pl.Series], first_line: int) -> pl.DataFrame:
    rows = len(columns[0]) if columns else 0
    lines = np.arange(first_line, first_line + rows, dtype=np.uint32)
    return pl.DataFrame({**{str(i): column for i, column in enumerate(columns)}, LINE: lines})


def held(frame: pl.DataFrame, first_line: int) -> Callable[[bool], Iterator[pl.DataFrame]]:
    """The chunks of a table that is in memory."""
    return lambda _: framed(frame.get_columns(), first_line).iter_slices(100_000)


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


class SpectrumError(ValvewatchError):
    def __init__(self, sign: str) -> None:
        super().__init__(f"holds a spectrum, not a time signal ({sign}); export the time waveform")


@dataclass(frozen=True, eq=False)
class Track:
    """Vectors of one length that are stored together. Time and index vectors may be among them."""

    channels: tuple[Channel, ...]
    samples: int
    read: Callable[[int, int], NDArray[Any]]  # (start, stop) -> (stop - start, channels)
    rate_hz: float | None = None  # as the file states it
    may_hold_axes: bool = True  # False where the format keeps time apart from its channels
    preamble: tuple[str, ...] = ()  # free text that may state a rate
    decimal: str = "."  # the mark of the numbers in it


def signal_track(channel: Channel, values: NDArray[Any], rate_hz: float | None) -> Track:
    """One signal in memory, from a format that keeps time apart from its channels."""
    return Track((channel,), len(values), lambda a, b: values[a:b, None], rate_hz, False)


def array_track(name: str, array: Any) -> Track:
    """A vector or matrix, in memory or not. The longer side of a matrix is time."""
    sides = [side for side in array.shape if side != 1] or [min(len(array.shape), 1)]
    what = f"{name!r} " if name else ""
    if array.dtype.kind == "c":
        raise SpectrumError(f"{what}has complex values")
    if array.dtype.kind not in "fiub" or len(sides) > 2:
        raise ValvewatchError(
            f"{what}is an array of {array.dtype} with shape {array.shape}; "
            "save a vector of numbers, or a matrix of samples by channels"
        )
    samples, width = max(sides), min(sides) if len(sides) == 2 else 1
    limits.check_columns(width)
    axis = array.shape.index(samples) if array.shape else 0

    def read(start: int, stop: int) -> NDArray[Any]:
        part: NDArray[Any] = array[(slice(None),) * axis + (slice(start, stop),)]
        across = any(side > 1 for side in array.shape[:axis])
        return part.reshape(width, -1).T if across else part.reshape(-1, width)

    names = [name] if width == 1 else [f"{name}[{i}]" if name else "" for i in range(width)]
    return Track(tuple(map(Channel, names)), samples if min(sides) else 0, read)
