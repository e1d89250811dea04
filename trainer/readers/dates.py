"""Dates and times in their usual spellings. A time with a zone becomes UTC."""

import re
from collections.abc import Callable
from datetime import date, datetime

import numpy as np
import polars as pl

from edge.errors import ValvewatchError
from trainer.readers.cells import MONTH_NAME, MONTHS
from trainer.readers.grid import STAMP

# The spellings that polars' own parser reads, many times faster than the patterns below.
_COMMON = re.compile(
    r"(?:(?P<iso>\d{4}([-/.])\d\d?\2\d\d?)|\d\d?([-/.])\d\d?\3\d{4})"
    r"(?:(?P<gap>[ T])\d\d?:\d\d(?P<s>:\d\d)?(?P<fraction>\.\d+)?(?P<end>Z| [AP]M|[-+]\d\d:\d\d)?)?"
)
_ENDINGS = {"": "", "Z": "Z", " AM": " %p", " PM": " %p"}
_EARLIEST = datetime(1000, 1, 1)  # %Y also takes a year of two digits
_CLOCK = (
    r"t?(?<before>[上下]午)? ?(?<hour>\d{1,2})[:时](?<minute>\d\d)分?(?::?(?<second>\d\d)秒?"
    r"(?:[.,:](?<fraction>\d+))?)? ?(?<after>[ap])?(?:\.?m\.?)? ?(?:z|utc|gmt)?"
    r"(?:(?<sign>[-+])(?<zone_h>\d\d?):?(?<zone_min>\d\d)?$)?"
)
_DATE = (
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<a>\d{{1,4}}|{MONTH_NAME})(?<gap>[-/.年 ]) ?"
    rf"(?<b>\d{{1,2}}|{MONTH_NAME})[-/.,月 ]+(?<c>\d{{1,4}})日?$"
)
_COMPACT = r"^(\d{4})(\d\d)(\d\d)[t _](\d\d):?(\d\d):?"
_HALF_DAY_US = 12 * 3600 * 10**6
_EXCEL_EPOCH_DAYS = 25569


def parse_times(
    cells: pl.Series, lines: pl.Series, order: str | None, remark: Callable[[str], None]
) -> pl.Series:
    """`STAMP`, null where a cell is no time. A time of day alone falls on 1970-01-01."""
    if not cells.count():
        return cells.cast(STAMP)
    dmy = _read(cells, order or "dmy")
    first = next(iter(cells.filter(dmy.is_not_null()).head(1)), "") if dmy.has_nulls() else cells[0]
    is_settled = re.match(r"\s*(\d{4}\D|\d\d?\.\d\d?\.)", first)  # year first, or dots
    unread = cells.filter(dmy.is_null()).str.contains(r"\d").any()
    if order or (is_settled and not unread) or dmy.equals(mdy := _read(cells, "mdy")):
        return dmy
    only_dmy, only_mdy = dmy.is_not_null() & mdy.is_null(), mdy.is_not_null() & dmy.is_null()
    if only_dmy.any() and only_mdy.any():
        one, other = only_dmy.arg_true()[0], only_mdy.arg_true()[0]
        raise ValvewatchError(
            f"line {lines[one]} has the day first ({cells[one]!r}) and line {lines[other]} the "
            f"month ({cells[other]!r}); write all dates one way, or choose with --dates"
        )
    if only_dmy.any() or only_mdy.any():
        return dmy if only_dmy.any() else mdy
    return dmy if is_settled and "." in first[:3] else _likelier(cells, lines, dmy, mdy, remark)


def _read(cells: pl.Series, order: str) -> pl.Series:
    spelling = next(filter(None, (_spelling(cell, order) for cell in cells.head(50))), None)
    if spelling is None:
        return _read_freely(cells, order)
    stamps = cells.str.to_datetime(spelling, time_unit="us", strict=False, cache=False).cast(STAMP)
    if stamps.null_count() == cells.null_count() and not (stamps < _EARLIEST).any():
        return stamps
    rest = ((stamps < _EARLIEST).fill_null(True) & cells.is_not_null()).arg_true()
    return stamps.scatter(rest, _read_freely(cells.gather(rest), order))


def _spelling(cell: str | None, order: str) -> str | None:
    """The format for `strptime`, if the cell has a common one."""
    if not (found := _COMMON.fullmatch(cell or "")):
        return None
    fields = "Ymd" if found["iso"] else "mdY" if order == "mdy" else "dmY"
    day = (found[2] or found[3]).join(f"%{field}" for field in fields)
    if not found["gap"]:
        return day
    ending = _ENDINGS.get(found["end"] or "", "%:z")
    seconds = (":%S" if found["s"] else "") + ("%.f" if found["fraction"] else "")
    return f"{day}{found['gap']}{'%I' if ending == ' %p' else '%H'}:%M{seconds}{ending}"


def _read_freely(cells: pl.Series, order: str) -> pl.Series:
    days, clock_us = _take_clock(cells)
    spellings = days.drop_nulls().unique()
    midnights = _midnights_us(spellings, order)
    return (midnights.gather(days.cast(pl.Enum(spellings)).to_physical()) + clock_us).cast(STAMP)


def _likelier(
    cells: pl.Series,
    lines: pl.Series,
    dmy: pl.Series,
    mdy: pl.Series,
    remark: Callable[[str], None],
) -> pl.Series:
    """Every date reads both ways. It matters if the two put the rows in different orders."""
    by_day, by_month = (stamps.drop_nulls().to_physical().to_numpy() for stamps in (dmy, mdy))
    unbroken = [np.diff(np.sort(us)).max(initial=0) <= _HALF_DAY_US for us in (by_day, by_month)]
    if unbroken[0] != unbroken[1]:  # a log that runs through midnight does not skip a month
        return dmy if unbroken[0] else mdy
    row = (dmy != mdy).arg_true()[0]
    if not np.array_equal(np.argsort(by_day, kind="stable"), np.argsort(by_month, kind="stable")):
        raise ValvewatchError(
            f"line {lines[row]}: {cells[row]!r} could have the day or the month first, and the "
            "order of the rows depends on it; say which with --dates dmy or --dates mdy"
        )
    american = cells[row].lower().endswith(("am", "pm"))
    first, other = ("month", "dmy") if american else ("day", "mdy")
    remark(f"{cells[row]!r} is read with the {first} first; --dates {other} changes that")
    return mdy if american else dmy


def _take_clock(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The date of each cell as text, and the microseconds from its midnight to the time in UTC."""
    text = cells.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    text = text.str.replace(_COMPACT, "$1-$2-$3 $4:$5:")

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    half = pl.coalesce("after", "before")
    hour = (
        pl.when(half.is_null())
        .then(number("hour"))
        .otherwise(number("hour") % 12 + 12 * half.is_in(["p", "下午"]).cast(pl.Int64))
    )
    zone_min = (number("zone_h") * 60 + number("zone_min")) * pl.when(sign="-").then(-1).otherwise(
        1
    )
    seconds = (hour * 60 + number("minute") - zone_min) * 60 + number("second")
    fraction_us = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False)
    valid = (number("hour") <= 24) & (number("minute") < 60) & (number("second") <= 60)
    clock_us = pl.when(valid).then(seconds * 10**6 + fraction_us.fill_null(0))
    parts = text.str.extract_groups(_CLOCK).struct.unnest()
    rest = text.str.replace(_CLOCK, " ").str.strip_chars(" ,_-")
    rest = rest.set((rest == "").fill_null(False) & parts["hour"].is_null(), None)
    return rest, parts.select(clock_us).to_series()


def _midnights_us(spellings: pl.Series, order: str) -> pl.Series:
    def midnight(a: str | None, b: str, c: str) -> int | None:
        if a is None:
            return None
        if (len(a) == 4 and a.isdigit()) or (order == "ymd" and len(c) <= 2):
            year, month, day = a, b, c
        elif not a.isdigit() or (order == "mdy" and b.isdigit()):
            month, day, year = a, b, c
        else:
            day, month, year = a, b, c
        if len(year) not in (2, 4):
            return None
        try:
            full_year = int(year) + (0 if len(year) == 4 else 2000 if int(year) < 70 else 1900)
            number = int(month) if month.isdigit() else MONTHS.index(month[:3]) + 1
            return (date(full_year, number, int(day)) - date(1970, 1, 1)).days * 2 * _HALF_DAY_US
        except ValueError:
            return None

    parts = spellings.str.extract_groups(_DATE).struct.unnest()
    rows = zip(spellings, parts.select("a", "b", "c").iter_rows(), strict=True)
    return pl.Series([midnight(*row) if text else 0 for text, row in rows], dtype=pl.Int64)


def from_serial(numbers: pl.Series) -> pl.Series | None:
    """Spreadsheet day numbers, or Unix seconds or milliseconds, if all fall in 1982 to 2100."""
    known = numbers.fill_nan(None)
    for days in (known - _EXCEL_EPOCH_DAYS, known / 86400, known / 86400e3):
        if known.count() and days.is_between(4400, 47500).all():
            return ((days * 86400e3).round() * 1000).cast(pl.Int64).cast(STAMP)
    return None
