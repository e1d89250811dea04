"""Numbers as locales and spreadsheets write them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from edge.errors import ValvewatchError
from trainer.readers.headings import is_unit


def _grammar(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+|[1-9]\d{{0,2}}(?:[ '’]\d{{3}})+"
    number = rf"^[-+]?(?:(?:{grouped}|\d+)(?:{decimal}\d*)?|{decimal}\d+)(?:[eE][-+]?\d+)?$"
    return number.replace(r"\d", "[0-9]")  # the digits of every script are slow to compile


_GRAMMARS = {".": _grammar(r"\.", ","), ",": _grammar(",", r"\.")}
_EITHER = r"^\s*[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*$"  # 1,234 or 1.234
_WITH_UNIT = r"^([-+]?[\d.,' ]*\d) ?([^\d\s.,].{0,11})$"
_FEW_CELLS = 1000
_OTHER = {".": ",", ",": "."}


@dataclass(frozen=True)
class Notation:
    """What is known of the decimal mark from outside a column."""

    chosen: str | None
    texts: Sequence[pl.Series] = ()  # the file's other cells
    typed: bool = False  # see `Grid.typed`

    @cached_property
    def mark(self) -> str | None:
        """The file's decimal mark, if it was chosen or its text columns agree on one."""
        texts = [column for column in self.texts if column.dtype == pl.String]
        marks = _proven_marks(pl.concat(texts), self.typed) if texts and not self.chosen else set()
        return marks.pop() if len(marks) == 1 else self.chosen


def _proven_marks(cells: pl.Series, typed: bool) -> set[str]:
    """The decimal marks that some cell can be read with, and only with."""
    cells = (cells.filter(cells.str.contains(",")) if typed else cells).str.strip_chars()
    point, comma = (cells.str.contains(_GRAMMARS[mark]) for mark in ".,")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def parse_numbers(
    cells: pl.Series, lines: pl.Series, notation: Notation
) -> tuple[pl.Series, str | None]:
    """Float64, null where a cell is no number; and the unit, if the cells carry one."""
    plain, unit = cells.cast(pl.Float64, strict=False), None
    if plain.null_count() > cells.null_count():
        cells, unit = _tidied(cells)
        plain = cells.cast(pl.Float64, strict=False)
    if not (notation.chosen == "," or plain.has_nulls() or _may_be_thousands(cells)):
        return plain, unit
    mark = _decimal_mark(cells, lines, notation)
    if mark == "." and plain.null_count() == cells.null_count():
        return plain, unit
    values = _read_with(cells, mark)
    if (rest := (values.is_null() & cells.is_not_null()).arg_true()).len():
        # Hand-filled sheets mix 1,5 and 2.5; each can only mean one thing.
        other = _read_with(cells.gather(rest), _OTHER[mark]).fill_null(plain.gather(rest))
        values = values.scatter(rest, other)
    return values, unit


def _may_be_thousands(cells: pl.Series) -> bool:
    """For a few cells, Python is done before polars has begun."""
    return len(cells) > _FEW_CELLS or any(map(re.compile(_EITHER).match, cells.to_list()))


def _tidied(cells: pl.Series) -> tuple[pl.Series, str | None]:
    """Without padding, full-width digits, accountants' minus signs and a unit that all share."""
    odd = cells.str.contains(r"[^0-9.,]").fill_null(False).arg_true()
    some = cells.gather(odd).str.normalize("NFKC").str.strip_chars().str.replace("^[−–]", "-")
    some = some.str.replace(r"^\(([\d.,' ]+)\)$", "-$1").str.replace(r"^([\d.,' ]+)-$", "-$1")
    parts = some.str.extract_groups(_WITH_UNIT).struct.unnest()
    suffixes = parts.to_series(1).drop_nulls().unique()
    suffixes = suffixes.filter(~suffixes.str.contains(r"^[eE][-+]?\d"))
    units = list(filter(is_unit, suffixes.head(20)))
    if len(units) == 1:
        some = parts.to_series(0).zip_with(parts.to_series(1).eq_missing(units[0]), some)
    return cells.clone().scatter(odd, some), units[0] if len(units) == 1 else None


def _read_with(cells: pl.Series, mark: str) -> pl.Series:
    digits = cells.str.replace_many([_OTHER[mark], " ", "'", "’", mark], ["", "", "", "", "."])
    valid = cells.str.contains(_GRAMMARS[mark]).fill_null(False)
    return digits.cast(pl.Float64, strict=False).set(~valid, None)


def _decimal_mark(cells: pl.Series, lines: pl.Series, notation: Notation) -> str:
    if notation.chosen:
        return notation.chosen
    open_rows = cells.str.contains(_EITHER).fill_null(False)
    if not open_rows.any():
        return "," if cells.head(1000).str.contains(",", literal=True).any() else "."
    own = _proven_marks(cells.filter(~open_rows), notation.typed)
    if len(marks := own or set(notation.mark or "")) == 1:
        return marks.pop()
    commas = open_rows & cells.str.contains(",", literal=True).fill_null(False)
    # 1.234 is a decimal, unless it stands among enough whole numbers to suggest thousands.
    whole = cells.str.contains(r"^[-+]?[1-9]\d{1,2}$").sum()
    if not commas.any() and "," not in own and (notation.typed or whole < 2):
        return "."
    row = (commas if commas.any() else open_rows).arg_true()[0]
    raise ValvewatchError(
        f"line {lines[row]}: {cells[row]!r} could have a decimal mark or a thousands mark; "
        "say which mark is decimal with --decimal comma or --decimal point"
    )
