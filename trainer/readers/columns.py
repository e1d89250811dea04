"""Deciding what a column holds: numbers, categories or times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edge.basics.names import BLANK_WORDS, MISSING_WORDS, fold
from trainer.readers.cells import Cell, classify
from trainer.readers.dates import from_serial, parse_times
from trainer.readers.grid import STAMP, as_text
from trainer.readers.headings import Heading
from trainer.readers.log import counted, within
from trainer.readers.numbers import Notation, parse_numbers
from trainer.readers.options import ReadOptions
from trainer.spreadsheet import unescape

_FEWEST_LEVELS_OF_A_MEASUREMENT = 8
_GAPS: dict[str, Any] = {"number": np.nan, "category": np.int32(-1), "time": np.datetime64("NaT")}


@dataclass(frozen=True, eq=False)
class Column:
    """`values` is float64 with NaN, datetime64[us] with NaT, or int32 codes with -1 for missing."""

    name: str
    unit: str | None
    kind: Literal["number", "category", "time"]
    values: NDArray[Any]
    categories: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()  # on how its cells were read

    @property
    def heading(self) -> Heading:
        return Heading(self.name, self.unit)

    def missing(self) -> NDArray[np.bool_]:
        return self.values < 0 if self.kind == "category" else np.isnan(self.values)

    @property
    def is_empty(self) -> bool:
        return all(replace(self, values=own).missing().all() for own in np.split(self.values, [99]))

    def texts(self) -> list[str | None]:
        """The values as labels: 1.0 gives "1", and a missing one gives None."""
        coded = self.as_category()
        return list(np.array([*coded.categories, None], dtype=object)[coded.values].tolist())

    def as_category(self) -> "Column":
        if self.kind == "category":
            return self
        levels = np.unique(self.values[~self.missing()])
        codes = np.where(self.missing(), -1, np.searchsorted(levels, self.values))
        return Column(self.name, self.unit, "category", codes, tuple(map(_label, levels.tolist())))

    def take(self, rows: NDArray[np.integer]) -> "Column":
        """Row -1 is a missing value."""
        return replace(self, values=np.append(self.values, _GAPS[self.kind])[rows])


def _label(value: Any) -> str:
    return repr(value + 0.0).removesuffix(".0") if isinstance(value, float) else value.isoformat()


@dataclass(frozen=True)
class Interpreter:
    """Turns the pieces of a column, as the chunks of a grid gave them, into a `Column`."""

    notation: Notation
    options: ReadOptions
    serial_times: bool = True  # whether numbers under the name of a time may be one

    def column(self, heading: Heading, pieces: Sequence[pl.Series], lines: pl.Series) -> Column:
        with within(f"column {heading.name!r}"):
            types = {piece.dtype for piece in pieces if piece.null_count() < len(piece)}
            if types == {STAMP}:
                stamps = pl.concat([piece.cast(STAMP) for piece in pieces])
                return Column(heading.name, None, "time", stamps.to_numpy())
            is_verbal = heading.is_(self.options.label) or heading.quality_of == ""
            gaps = BLANK_WORDS if is_verbal else MISSING_WORDS
            if pl.Float64 in types and STAMP not in types:
                numbers = self._numbers(heading, pieces, lines, gaps)
                return numbers or _categories(heading, pieces, gaps)
            cells = pl.concat([as_text(piece) for piece in pieces])
            probe = cells.drop_nulls() if cells.has_nulls() else cells
            seen = [classify(cell) for cell in probe.gather_every(len(probe) // 50 + 1)]
            if seen.count(Cell.TIME) > seen.count(Cell.NUMBER) + seen.count(Cell.TEXT):
                remarks: list[str] = []
                stamps = parse_times(cells, lines, self.options.dates, remarks)
                if 2 * stamps.count() > len(probe) * (1 - seen.count(Cell.MISSING) / len(seen)):
                    remarks += _lost(_unparsed(cells, stamps, gaps), cells, lines, "no time")
                    return Column(heading.name, None, "time", stamps.to_numpy(), (), tuple(remarks))
            column = None if Cell.NUMBER in seen else _categories(heading, [cells], gaps)
            few = column.categories[:1000] if column else ()
            if not few or any(classify(category) is Cell.NUMBER for category in few):
                column = self._numbers(heading, [cells], lines, gaps) or column
            return column or _categories(heading, [cells], gaps)

    def _numbers(
        self, heading: Heading, pieces: Sequence[pl.Series], lines: pl.Series, gaps: frozenset[str]
    ) -> Column | None:
        """None if the words among the numbers are findings rather than slips."""
        ends, unit, remarks = np.cumsum([len(piece) for piece in pieces]), None, []
        values, texts, rows = np.empty(ends[-1]), [], []
        for piece, end in zip(pieces, ends, strict=True):
            if piece.dtype == pl.Float64:
                values[end - len(piece) : end] = piece.to_numpy()
            else:
                texts.append(piece.cast(pl.String))
                rows.append(np.arange(end - len(piece), end))
        if len(at := np.concatenate([np.empty(0, np.intp), *rows])):
            cells, written = pl.concat(texts), lines.gather(at)
            parsed, unit = parse_numbers(cells, written, self.notation)
            values[at] = parsed.to_numpy()
            if parsed.has_nulls() and (unparsed := _unparsed(cells, parsed, gaps)).any():
                if not is_measurement(values, cells.filter(unparsed).n_unique()):
                    return None
                remarks += _lost(unparsed, cells, written, "no number")
        if (infinite := np.isinf(values)).any():
            remarks += _lost(pl.Series(infinite), pl.Series(values), lines, "an infinite value")
            values[infinite] = np.nan
        times = from_serial(pl.Series(values)) if heading.is_time and self.serial_times else None
        if times is not None and (not heading.time_unit or np.nanmin(values) > 1e8):
            return Column(heading.name, None, "time", times.to_numpy(), (), tuple(remarks))
        return Column(heading.name, heading.unit or unit, "number", values, (), tuple(remarks))


def _lost(unparsed: pl.Series, cells: pl.Series, lines: pl.Series, cause: str) -> list[str]:
    return [
        f"{counted(int(unparsed.sum()), 'cell')} with {cause} taken as missing "
        f"(first {str(cells[row])[:40]!r} at line {lines[row]})"
        for row in unparsed.arg_true().head(1)
    ]


def join_stamps(columns: Sequence[Column]) -> list[Column]:
    """A column of dates and those of times of day beside it become whole time stamps."""
    day = np.timedelta64(1, "D")
    times = [column for column in columns if column.kind == "time"]
    if len(times) < 2:
        return list(columns)
    since = {c: c.values[~c.missing()] - np.datetime64(0, "us") for c in times}
    clocks = [c for c in times if (since[c] < day).all()]
    dates = [c for c in times if c not in clocks and not (since[c] % day).any()]
    if not clocks or len(dates) != 1:
        return list(columns)
    stamps = {c: dates[0].values + (c.values - np.datetime64(0, "us")) for c in clocks}
    stamps[dates[0]] = stamps[clocks[0]]
    return [replace(c, values=stamps[c]) if c in stamps else c for c in columns]


def _unparsed(cells: pl.Series, parsed: pl.Series, gaps: frozenset[str]) -> pl.Series:
    """The cells that were not understood, other than known words for a missing value."""
    if not (failed := parsed.is_null() & cells.is_not_null()).any():
        return failed
    known = [cell for cell in cells.filter(failed).unique() if fold(cell) in gaps]
    return failed & ~cells.is_in(known).fill_null(False) if known else failed


def is_measurement(values: NDArray[np.float64], words: int = 0) -> bool:
    """Readings with an odd `Overrange` among them, as against classes such as 0, 1 and `leak`."""
    levels = np.unique(values[np.isfinite(values)])
    graded = len(levels) >= _FEWEST_LEVELS_OF_A_MEASUREMENT or bool((levels % 1).any())
    return graded and len(levels) >= words


def _categories(heading: Heading, pieces: Sequence[pl.Series], gaps: frozenset[str]) -> Column:
    """Spellings that fold alike are one category, under the commonest, in alphabetical order."""
    cells = pl.concat([as_text(piece) for piece in pieces])
    cells = cells.fill_null("") if cells.has_nulls() else cells
    spellings = cells.gather_every(len(cells) // 1000 + 1).unique()  # most often all there are
    if (coded := cells.cast(pl.Enum(spellings), strict=False)).has_nulls():
        spellings.append(cells.filter(coded.is_null()).unique())
        coded = cells.cast(pl.Enum(spellings))
    positions = coded.to_physical().to_numpy().astype(np.intp)
    shown = [" ".join(unescape(spelling).split()) for spelling in spellings]
    # A finding typed as a sentence, `Severe.`, is the same finding.
    keys = [key if key in MISSING_WORDS else key.rstrip(".。") for key in map(fold, shown)]
    if "good" in keys:
        gaps -= {"bad"}  # one of a pair of grades
    # Of a key's spellings the commonest comes last, and stays.
    uses = pl.DataFrame({"key": keys, "text": shown, "rows": np.bincount(positions)})
    ranked = uses.group_by("key", "text").sum().sort("key", "rows", "text")
    named = {key: text for key, text, _ in ranked.iter_rows() if key not in gaps}
    codes, categories = {key: code for code, key in enumerate(named)}, tuple(named.values())
    values = np.array([codes.get(key, -1) for key in keys], np.int32).take(positions)
    return Column(heading.name, heading.unit, "category", values, categories)
