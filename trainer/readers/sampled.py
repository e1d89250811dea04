"""A grid read as a recording: its numbers and times are parsed once, into a scratch file."""

import re
import weakref
from collections.abc import Iterator
from functools import cache
from itertools import chain
from tempfile import SpooledTemporaryFile
from threading import Lock

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edge.channels import Channel
from edge.errors import ValvewatchError
from edge.names import fold
from trainer.readers.account import Account, counted, within
from trainer.readers.columns import Column, Interpreter, join_stamps
from trainer.readers.grid import LINE, STAMP, Grid, as_text
from trainer.readers.headings import Heading
from trainer.readers.numbers import Notation, parse_numbers, proven_mark
from trainer.readers.options import ReadOptions
from trainer.readers.rates import rate_in_line
from trainer.readers.tracks import Track

_UNNAMED = re.compile(r"^#\d+$")  # how a gateway heads the channels of a source without names
_REMARKS = re.compile(r"|(?:comment|remark|note|event|marker)s?|备注")  # no channel when empty
_IN_MEMORY_BYTES = 16 << 20


def grid_track(
    grid: Grid, options: ReadOptions, account: Account, first_only: bool = False
) -> Track:
    """With `first_only`, only the first chunk: enough to see what kind of file this is."""
    chunks = (chunk for chunk in grid.chunks(False) if chunk.height)
    if (head := next(chunks, None)) is None:
        raise ValvewatchError("has no samples under its header; check the export, or --header")
    elsewhere = cache(lambda: proven_mark(head.get_columns(), grid.typed))
    notation = Notation(options.decimal, elsewhere, grid.typed)
    # The first rows decide each column's kind. What they would remark on is counted below.
    trial = Interpreter(notation, options.dates, Account(account.path))
    columns = {
        i: trial.column(Heading(heading.name), [head.to_series(i)], head[LINE])
        for i, heading in enumerate(grid.headings)
    }
    for column in (c for c in columns.values() if c.kind == "category"):
        account.remark(f"column {column.name!r} holds text and is not a channel")
    kept = {
        i: column
        for i, column in columns.items()
        if column.kind != "category"
        and not (column.missing().all() and _REMARKS.fullmatch(fold(column.name)))
    }
    stamped = [i for i in kept if kept[i].kind == "time" and not _is_numeric(head, i, notation)]
    clock = _clock(stamped, kept)
    numeric = [i for i in kept if i not in stamped]
    channels = [Channel("time", "s")] * bool(clock) + [
        Channel(_UNNAMED.sub("", grid.headings[i].name), grid.headings[i].unit or kept[i].unit)
        for i in numeric
    ]
    if not channels:
        raise ValvewatchError("has no column of numbers; a recording has one for each channel")

    filled = [at for at, i in enumerate(numeric) if not kept[i].missing().all()]

    def blocks() -> Iterator[NDArray[np.float64]]:
        origin, incomplete = None, []
        for chunk in chain([head], () if first_only else chunks):
            vectors = [_numbers(chunk, i, grid.headings[i], notation) for i in numeric]
            lacking = np.isnan([vectors[i] for i in filled]).any(axis=0)
            if lacking.any():
                incomplete.append((int(lacking.sum()), chunk[LINE][int(lacking.argmax())]))
            if clock:
                parts = [_microseconds(chunk, i, grid.headings[i], trial) for i in clock]
                stamps = np.asarray(np.sum(parts, axis=0))
                origin = np.nanmin(stamps) if origin is None else origin
                vectors.insert(0, (stamps - origin) / 1e6)
            yield np.column_stack(vectors)
        if incomplete:
            rows = counted(sum(count for count, _ in incomplete), "row")
            account.remark(f"a sample is missing in {rows} (first at line {incomplete[0][1]})")

    stated = next(filter(None, map(rate_in_line, grid.preamble)), None)
    return _spooled(blocks(), tuple(channels), stated)


def _is_numeric(chunk: pl.DataFrame, i: int, notation: Notation) -> bool:
    """Unix seconds stay numbers here, which keeps their fractions of a millisecond."""
    cells = chunk.to_series(i)
    if cells.dtype != pl.String:
        return cells.dtype == pl.Float64
    return parse_numbers(cells, chunk[LINE], notation)[0].count() > 0


def _clock(stamped: list[int], columns: dict[int, Column]) -> list[int]:
    """The columns whose sum is the time: one, or a date and a time of day."""
    times = [columns[i] for i in stamped]
    joined = [i for i, c, j in zip(stamped, times, join_stamps(times), strict=True) if c is not j]
    return joined or stamped[:1]


def _numbers(
    chunk: pl.DataFrame, i: int, heading: Heading, notation: Notation
) -> NDArray[np.float64]:
    cells = chunk.to_series(i)
    if cells.dtype != pl.Float64:
        with within(f"column {heading.name or i + 1!r}"):
            cells = parse_numbers(as_text(cells), chunk[LINE], notation)[0]
    return cells.to_numpy()


def _microseconds(
    chunk: pl.DataFrame, i: int, heading: Heading, interpreter: Interpreter
) -> NDArray[np.float64]:
    cells = chunk.to_series(i)
    if cells.dtype != STAMP:
        with within(f"column {heading.name or i + 1!r}"):
            cells = interpreter.times(heading, as_text(cells), chunk[LINE])
    return cells.cast(pl.Int64).cast(pl.Float64).to_numpy()


def _spooled(
    blocks: Iterator[NDArray[np.float64]], channels: tuple[Channel, ...], rate_hz: float | None
) -> Track:
    spool, lock = SpooledTemporaryFile(_IN_MEMORY_BYTES), Lock()  # noqa: SIM115
    row_bytes = 8 * len(channels)

    def read(start: int, stop: int) -> NDArray[np.float64]:
        with lock:
            spool.seek(start * row_bytes)
            return np.frombuffer(spool.read((stop - start) * row_bytes)).reshape(-1, len(channels))

    weakref.finalize(read, spool.close)
    for block in blocks:
        spool.write(block.tobytes())
    return Track(channels, spool.tell() // row_bytes, read, rate_hz)
