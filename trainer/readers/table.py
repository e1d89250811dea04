"""The one table reader."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import chain, count, islice
from pathlib import Path

import polars as pl

from edge.basics.names import fold
from edge.errors import ValvewatchError
from trainer.readers import historian, limits, own, quality
from trainer.readers.columns import Column, Interpreter, join_stamps
from trainer.readers.formats import identify
from trainer.readers.grid import Grid
from trainer.readers.headings import Heading, split_unit, words
from trainer.readers.log import ReadLog, within
from trainer.readers.numbers import Notation
from trainer.readers.options import AUTOMATIC, ReadOptions

_ROWS_A_THREAD = 20_000  # with fewer, threads mostly wait for the interpreter


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    rows: int
    columns: tuple[Column, ...]
    log: ReadLog

    def notes(self) -> list[str]:
        """What the user should be told about this reading, a line each."""
        return self.log.notes()

    def find(self, name: str) -> Column | None:
        """The column called `name`, whatever its case and spacing, with or without its unit."""
        bare, named = split_unit(name), self._by_words.get(words(name) or fold(name), [])
        fitting = [
            column
            for column in self._by_words.get(bare.words, [])
            if column.unit is None or fold(column.unit) == fold(bare.unit or "")
        ]
        matches = (
            [column for column in named if fold(column.name) == fold(name)] or named or fitting
        )
        return matches[0] if len(matches) == 1 else None

    def column(self, name: str) -> Column:
        if column := self.find(name):
            return column
        spellings = {fold(column.name): repr(column.name) for column in self.columns}
        names = ", ".join(spellings[key] for key in get_close_matches(fold(name), spellings, 8, 0))
        raise ValvewatchError(f"{self.path}: has no column {name!r}; the closest are {names}")

    @cached_property
    def _by_words(self) -> dict[str, list[Column]]:
        index: dict[str, list[Column]] = {}
        for column in self.columns:
            for key in column.heading.spellings:
                index.setdefault(key or fold(column.name), []).append(column)
        return index


def read_table(path: Path | str, options: ReadOptions = AUTOMATIC) -> Table:
    """Read delimited text, a workbook, Parquet, JSON Lines or LVM."""
    path = Path(path)
    with within(path):
        return _table(*open_grid(path, options))


def read_parts(path: Path, options: ReadOptions, cells: int) -> Iterator[Table]:
    """The table in parts of about so many `cells`, or whole if a part cannot be read alone."""
    with within(path):
        grid, log = open_grid(path, options)
        batches = _batches(grid.chunks(False), cells)
        start = list(islice(batches, 2))
        if len(start) < 2 or not _reads_in_parts(grid, start[0], options):
            yield _table(_of(grid, list(chain(*start, *batches))), log)
            return
        grid.check_size()
        while batch := start.pop(0) if start else next(batches, None):
            yield _table(_of(replace(grid, check_size=lambda: None), batch), log)


def _batches(chunks: Iterator[pl.DataFrame], cells: int) -> Iterator[list[pl.DataFrame]]:
    batch: list[pl.DataFrame] = []
    for chunk in chunks:
        batch += [chunk] * bool(chunk.height)
        if sum(own.height * own.width for own in batch) >= cells:
            yield batch
            batch = []
    if batch:
        yield batch


def _of(grid: Grid, chunks: list[pl.DataFrame]) -> Grid:
    return replace(grid, chunks=lambda _: iter(chunks))


def _reads_in_parts(grid: Grid, chunks: list[pl.DataFrame], options: ReadOptions) -> bool:
    """Whether no other rows are needed: to align tags, tell day from month or find the decimal."""
    trial = ReadLog(Path(), options)
    try:
        columns = _columns(_of(replace(grid, check_size=lambda: None), chunks), trial)
    except ValvewatchError:
        return False
    if [c.name for c in columns] != [heading.name for heading in grid.headings]:
        return False
    for column, cells in zip(columns, chunks[0].get_columns(), strict=False):
        texts = cells.drop_nulls() if cells.dtype == pl.String else pl.Series([], dtype=pl.String)
        if column.kind == "time" and not (options.dates or texts.str.contains(r"^\s*\d{4}").all()):
            return False
        if column.kind == "number" and not options.decimal and texts.str.contains(",").any():
            return False
    return True


def _table(grid: Grid, log: ReadLog) -> Table:
    columns = _columns(grid, log)
    log.remarks += [f"column {c.name!r}: {text}" for c in columns for text in c.remarks]
    return Table(log.path, len(columns[0].values), _distinct(columns, log), log)


def open_grid(path: Path, options: ReadOptions) -> tuple[Grid, ReadLog]:
    module, log = identify(path, options)
    if not hasattr(module, "read_grid"):
        raise ValvewatchError(
            f"is a {log.facts['format']} recording, where a table is needed; "
            "give a CSV file or a workbook"
        )
    return module.read_grid(log), log


def gather(grid: Grid, as_text: bool) -> tuple[list[list[pl.Series]], pl.Series]:
    """The pieces of each column, and the line of each row."""
    grid.check_size()
    chunks, rows = [], 0
    for chunk in grid.chunks(as_text):
        limits.check_table(rows := rows + chunk.height, len(grid.headings))
        chunks.append(chunk.get_columns())
    if not rows:
        raise ValvewatchError("has no rows of data under its header; check the export, or --header")
    *pieces, lines = map(list, zip(*chunks, strict=True))
    return pieces, pl.concat(lines)


def _columns(grid: Grid, log: ReadLog) -> list[Column]:
    pieces, lines = gather(grid, as_text=False)
    if grid.exact:
        return [own.column(h, pl.concat(p)) for h, p in zip(grid.headings, pieces, strict=True)]
    texts = [piece for column in pieces for piece in column if piece.dtype == pl.String]
    heads = {h.words: p[0] for h, p in zip(grid.headings, pieces, strict=True)}
    dates = log.options.dates or historian.date_order(heads, lines)
    notation = Notation(log.options.decimal, texts, grid.typed)
    interpreter = Interpreter(notation, replace(log.options, dates=dates))
    values: dict[Column, list[pl.Series]] = {}  # kept, since each tag's may be of its own kind

    def interpret(i: int, heading: Heading) -> Column | None:
        taken, pieces[i] = pieces[i], []  # frees the memory as we go
        named = replace(heading, name=heading.name or f"column {i + 1}")
        column = interpreter.column(named, taken, lines)
        if column.remarks or historian.VALUE.fullmatch(heading.words):
            values[column] = taken
        return column if heading.name or not column.is_empty else None

    with ThreadPoolExecutor(
        min(pl.thread_pool_size(), 4, 1 + len(lines) // _ROWS_A_THREAD)
    ) as pool:
        columns = join_stamps(list(filter(None, pool.map(interpret, count(), grid.headings))))
    if not columns:
        raise ValvewatchError("has no values; check the export")
    wide = historian.pivot(columns, values, lines, interpreter, log)
    return wide or quality.apply_to_tags(columns, log)


def _distinct(columns: Sequence[Column], log: ReadLog) -> tuple[Column, ...]:
    distinct: dict[str, Column] = {}
    for column in columns:
        copies = chain([column.name], (f"{column.name} #{copy}" for copy in count(2)))
        if (name := next(n for n in copies if fold(n) not in distinct)) != column.name:
            log.remark(f"another column is named {column.name!r}; it is read as {name!r}")
        distinct[fold(name)] = replace(column, name=name)
    return tuple(distinct.values())
