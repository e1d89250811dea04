"""Deciding what a column holds: numbers, categories or times."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edge.names import MISSING_WORDS, fold
from trainer.readers.account import Account, counted, within
from trainer.readers.cells import Cell, classify
from trainer.readers.dates import from_serial, parse_times
from trainer.readers.grid import STAMP, as_text
from trainer.readers.headings import Heading
from trainer.readers.numbers import Notation, parse_numbers
from trainer.spreadsheet import unguard

_FEWEST_LEVELS_OF_A_MEASUREMENT = 8


@dataclass(frozen=True, eq=False)
class Column:
    """`values` is float64 with NaN, datetime64[us] with NaT, or int32 codes with -1 for missing."""

    name: str
    unit: str | None
    kind: Literal["number", "category", "time"]
    values: NDArray[Any]
    categories: tuple[str, ...] = ()

    def missing(self) -> NDArray[np.bool_]:
        return self.values < 0 if self.kind == "category" else np.isnan(self.values)

    def texts(self) -> list[str | None]:
        """The values as labels: 1.0 gives "1", and a missing one gives None."""
        if self.kind == "category":
            labels, codes = np.array([*self.categories, None], dtype=object), self.values
        else:
            levels, codes = np.unique(self.values, return_inverse=True)
            labels = np.array([_label(level) for level in levels.tolist()], dtype=object)
        texts: list[str | None] = labels[codes].tolist()
        return texts


def _label(value: Any) -> str | None:
    if value is None or value != value:
        return None
    return repr(value + 0.0).removesuffix(".0") if isinstance(value, float) else value.isoformat()


@dataclass(frozen=True)
class Interpreter:
    """Turns the pieces of a column, as the chunks of a grid gave them, into a `Column`."""

    notation: Notation
    date_order: str | None
    account: Account

    def column(self, heading: Heading, pieces: Sequence[pl.Series], lines: pl.Series) -> Column:
        with within(f"column {heading.name!r}"):
            types = {piece.dtype for piece in pieces if piece.null_count() < len(piece)}
            if types == {STAMP}:
                return _times(heading, pl.concat([piece.cast(STAMP) for piece in pieces]))
            if pl.Float64 in types and STAMP not in types:
                return self._numbers(heading, pieces, lines) or _categories(heading, pieces)
            cells = pl.concat([as_text(piece) for piece in pieces])
            probe = cells.drop_nulls() if cells.has_nulls() else cells
            seen = [classify(cell) for cell in probe.gather_every(len(probe) // 50 + 1)]
            if seen.count(Cell.TIME) > seen.count(Cell.NUMBER) + seen.count(Cell.TEXT):
                stamps = self.times(heading, cells, lines)
                if 2 * stamps.count() > len(probe) - seen.count(Cell.MISSING) * len(probe) / len(
                    seen
                ):
                    self._report(heading, _strays(cells, stamps), cells, lines, "time")
                    return _times(heading, stamps)
            if Cell.NUMBER in seen:
                return self._numbers(heading, [cells], lines) or _categories(heading, [cells])
            column = _categories(heading, [cells])
            few = column.categories[:1000]
            if not few or any(classify(category) is Cell.NUMBER for category in few):
                return self._numbers(heading, [cells], lines) or column
            return column

    def times(self, heading: Heading, cells: pl.Series, lines: pl.Series) -> pl.Series:
        def remark(text: str) -> None:
            self.account.remark(f"column {heading.name!r}: {text}")

        return parse_times(cells, lines, self.date_order, remark)

    def _numbers(
        self, heading: Heading, pieces: Sequence[pl.Series], lines: pl.Series
    ) -> Column | None:
        """None if the words among the numbers are findings rather than slips."""
        values = np.empty(len(lines))
        rows, texts, start = [], [], 0
        for piece in pieces:
            if piece.dtype == pl.Float64:
                values[start : start + len(piece)] = piece.to_numpy()
            else:
                rows.append(np.arange(start, start + len(piece)))
                texts.append(piece.cast(pl.String))
            start += len(piece)
        unit = None
        if texts:
            written, cells = np.concatenate(rows), pl.concat(texts)
            parsed, unit = parse_numbers(cells, lines.gather(written), self.notation)
            values[written] = parsed.to_numpy()
            strays = _strays(cells, parsed)
            if strays.any() and not _is_measurement(values, cells.filter(strays)):
                return None
            self._report(heading, strays, cells, lines.gather(written), "number")
        if (infinite := np.isinf(values)).any():
            values[infinite] = np.nan
            self.account.remark(
                f"column {heading.name!r}: {counted(int(infinite.sum()), 'infinite value')} taken "
                f"as missing (first at line {lines[int(infinite.argmax())]})"
            )
        stamps = from_serial(pl.Series(values)) if heading.is_time else None
        if stamps is not None and (not heading.time_unit or np.nanmin(values) > 1e8):
            return _times(heading, stamps)
        return Column(heading.name, heading.unit or unit, "number", values)

    def _report(
        self, heading: Heading, strays: pl.Series, cells: pl.Series, lines: pl.Series, kind: str
    ) -> None:
        if strays.any():
            row = strays.arg_true()[0]
            self.account.remark(
                f"column {heading.name!r}: {counted(int(strays.sum()), 'cell')} with no {kind} "
                f"taken as missing (first {cells[row][:40]!r} at line {lines[row]})"
            )


def join_stamps(columns: Sequence[Column]) -> list[Column]:
    """A column of dates and one of times of day both become the whole time stamp."""
    day = np.timedelta64(1, "D")
    times = [column for column in columns if column.kind == "time"]
    if len(times) < 2:
        return list(columns)
    since = {c: c.values[~c.missing()] - np.datetime64(0, "us") for c in times}
    clocks = [c for c in times if (since[c] < day).all()]
    dates = [c for c in times if c not in clocks and not (since[c] % day).any()]
    if len(clocks) != 1 or len(dates) != 1:
        return list(columns)
    stamps = dates[0].values + (clocks[0].values - np.datetime64(0, "us"))
    return [replace(c, values=stamps) if c in (*clocks, *dates) else c for c in columns]


def _strays(cells: pl.Series, parsed: pl.Series) -> pl.Series:
    """The cells that were not understood, other than known words for a missing value."""
    failed = parsed.is_null() & cells.is_not_null()
    if not failed.any():
        return failed
    known = [cell for cell in cells.filter(failed).unique() if fold(cell) in MISSING_WORDS]
    return failed & ~cells.is_in(known).fill_null(False)


def _is_measurement(values: NDArray[np.float64], strays: pl.Series) -> bool:
    """Readings with an odd `Overrange` among them, as against classes such as 0, 1 and `leak`."""
    levels = np.unique(values[np.isfinite(values)])
    graded = len(levels) >= _FEWEST_LEVELS_OF_A_MEASUREMENT or bool((levels % 1).any())
    return graded and len(levels) >= strays.n_unique()


def _times(heading: Heading, stamps: pl.Series) -> Column:
    return Column(heading.name, None, "time", stamps.to_numpy())


def _categories(heading: Heading, pieces: Sequence[pl.Series]) -> Column:
    """Spellings that fold alike are one category, under the commonest, in alphabetical order."""
    cells = pl.concat([as_text(piece) for piece in pieces]).fill_null("")
    spellings = cells.unique()
    positions = cells.cast(pl.Enum(spellings)).to_physical().to_numpy()
    shown = [" ".join(unguard(spelling).split()) for spelling in spellings]
    keys = [_key(text) for text in shown]
    uses: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for key, text, count in zip(keys, shown, np.bincount(positions).tolist(), strict=True):
        if key not in MISSING_WORDS:
            uses[key][text] += count
    codes = {key: code for code, key in enumerate(sorted(uses))}
    categories = tuple(max((n, text) for text, n in uses[key].items())[1] for key in codes)
    values = np.array([codes.get(key, -1) for key in keys], np.int32)[positions]
    return Column(heading.name, heading.unit, "category", values, categories)


def _key(text: str) -> str:
    """A finding typed as a sentence, `Severe.`, is the same finding."""
    folded = fold(text)
    return folded if folded in MISSING_WORDS else folded.rstrip(".。")
