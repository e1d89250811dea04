"""A grid read as a recording: its numbers and times are parsed once, into a scratch file."""

import re
import weakref
from itertools import chain, compress
from tempfile import SpooledTemporaryFile
from threading import Lock

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edge.basics.names import fold
from edge.domain.channels import Channel
from edge.errors import ValvewatchError
from trainer.readers.columns import Interpreter, join_stamps
from trainer.readers.dates import parse_times
from trainer.readers.grid import LINE, STAMP, Grid, Track, as_text
from trainer.readers.log import ReadLog, counted, within
from trainer.readers.numbers import Notation, parse_numbers

_UNNAMED = re.compile(r"^#\d+$")  # how a gateway heads the channels of a source without names
_REMARKS = re.compile(r"|(?:comment|remark|note|event|marker)s?|备注")  # no channel when empty
_IN_MEMORY_BYTES = 16 << 20


def grid_track(grid: Grid, log: ReadLog, first_only: bool = False) -> Track:
    """With `first_only`, only the first chunk: enough to see what kind of file this is."""
    chunks = (chunk for chunk in grid.chunks(False) if chunk.height)
    if (head := next(chunks, None)) is None:
        raise ValvewatchError("has no samples under its header; check the export, or --header")
    notation = Notation(log.options.decimal, head.get_columns(), grid.typed)
    # The first rows decide each column's kind. Unix seconds stay numbers, to keep their fractions.
    trial = Interpreter(notation, log.options, serial_times=False)
    columns = [trial.column(h, [head[:, i]], head[LINE]) for i, h in enumerate(grid.headings)]
    for column in (c for c in columns if c.kind == "category"):
        log.remark(f"column {column.name!r} holds text and is not a channel")
    # The time is one column, or the sum of a date and a time of day.
    clock = [i for i, c in enumerate(join_stamps(columns)) if c is not columns[i]][:2]
    clock = clock or [i for i, column in enumerate(columns) if column.kind == "time"][:1]
    remarks = () if grid.exact else (c for c in columns if _REMARKS.fullmatch(fold(c.name)))
    unused = {column for column in remarks if column.is_empty}
    numeric = {i: c for i, c in enumerate(columns) if c.kind == "number" and c not in unused}
    channels = [Channel("time", "s")] * bool(clock)
    channels += [Channel(_UNNAMED.sub("", c.name), c.unit) for c in numeric.values()]
    if not channels:
        raise ValvewatchError("has no column of numbers; a recording has one for each channel")
    filled = [not column.is_empty for column in numeric.values()]

    def vector(chunk: pl.DataFrame, i: int) -> NDArray[np.float64]:
        """Numbers, or times in microseconds."""
        cells = chunk.to_series(i)
        with within(f"column {columns[i].name or i + 1!r}"):
            if i in clock and cells.dtype != STAMP:
                cells = parse_times(as_text(cells), chunk[LINE], log.options.dates, [])
            elif i not in clock and cells.dtype != pl.Float64:
                cells = parse_numbers(as_text(cells), chunk[LINE], notation)[0]
        return cells.to_physical().cast(pl.Float64).to_numpy()

    spool, lock = SpooledTemporaryFile(_IN_MEMORY_BYTES), Lock()  # noqa: SIM115
    row_bytes = 8 * len(channels)

    def read(start: int, stop: int) -> NDArray[np.float64]:
        with lock:
            spool.seek(start * row_bytes)
            return np.frombuffer(spool.read((stop - start) * row_bytes)).reshape(-1, len(channels))

    weakref.finalize(read, spool.close)
    origin, incomplete = None, pl.Series(dtype=pl.UInt32)
    for chunk in chain([head], () if first_only else chunks):
        vectors = [vector(chunk, i) for i in numeric]
        lacking = np.isnan(list(compress(vectors, filled))).any(axis=0)
        incomplete.append(chunk[LINE].gather(np.flatnonzero(lacking)))
        if clock:
            stamps = np.asarray(np.sum([vector(chunk, i) for i in clock], axis=0))
            origin = np.fmin.reduce(stamps) if origin is None else origin
            vectors.insert(0, (stamps - origin) / 1e6)
        spool.write(np.column_stack(vectors).tobytes())
    if len(incomplete):
        rows = counted(len(incomplete), "row")
        log.remark(f"a sample is missing in {rows} (first at line {incomplete[0]})")
    samples, decimal = spool.tell() // row_bytes, (grid.preamble and notation.mark) or "."
    return Track(tuple(channels), samples, read, None, not grid.exact, grid.preamble, decimal)
