"""Dates and times in their usual spellings. A time with a zone becomes UTC."""

from collections.abc import Callable
from datetime import date

import numpy as np
import polars as pl

from edge.errors import ValvewatchError
from trainer.readers.cells import MONTH_NAME, MONTHS
from trainer.readers.grid import STAMP

# Spellings that leave nothing open, for polars' own fast parser.
_ISO_FORMATS = tuple(
    f"%Y{dash}%m{dash}%d{clock}"
    for dash in "-/"
    for gap in " T"
    for clock in (f"{gap}%H:%M:%S", f"{gap}%H:%M:%S%.f", f"{gap}%H:%M:%S%.fZ", f"{gap}%H:%M", "")
)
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
    first = cells.head(50).drop_nulls().head(1)
    if first.str.contains(r"^\d{4}[-/]").any():
        for spelling in _ISO_FORMATS:
            if not _strictly(first, spelling).has_nulls():
                stamps = _strictly(cells, spelling)
                rest = (stamps.is_null() & cells.is_not_null()).arg_true()
                if rest.len():
                    others = _freely(cells.gather(rest), lines.gather(rest), order, remark)
                    stamps = stamps.scatter(rest, others)
                return stamps
    return _freely(cells, lines, order, remark)


def _strictly(cells: pl.Series, spelling: str) -> pl.Series:
    return cells.str.to_datetime(spelling, time_unit="us", strict=False, cache=False).cast(STAMP)


def _freely(
    cells: pl.Series, lines: pl.Series, order: str | None, remark: Callable[[str], None]
) -> pl.Series:
    days, clock_us = _split(cells)
    spellings = days.drop_nulls().unique()
    parts = spellings.str.extract_groups(_DATE).struct.unnest()
    readings = {
        name: days.replace_strict(
            spellings, _midnights_us(parts, spellings, name), return_dtype=pl.Int64
        )
        + clock_us
        for name in ([order] if order else ["dmy", "mdy"])
    }
    if order or readings["dmy"].equals(readings["mdy"]):
        return readings[order or "dmy"].cast(STAMP)
    dmy, mdy = readings["dmy"], readings["mdy"]
    only_dmy, only_mdy = dmy.is_not_null() & mdy.is_null(), mdy.is_not_null() & dmy.is_null()
    if only_dmy.any() and only_mdy.any():
        one, other = only_dmy.arg_true()[0], only_mdy.arg_true()[0]
        raise ValvewatchError(
            f"line {lines[one]} has the day first ({cells[one]!r}) and line {lines[other]} the "
            f"month ({cells[other]!r}); write all dates one way, or choose with --dates"
        )
    if only_mdy.any():
        return mdy.cast(STAMP)
    if only_dmy.any() or (parts["gap"].drop_nulls() == ".").all():
        return dmy.cast(STAMP)
    return _likelier(cells, lines, dmy, mdy, remark).cast(STAMP)


def _likelier(
    cells: pl.Series,
    lines: pl.Series,
    dmy: pl.Series,
    mdy: pl.Series,
    remark: Callable[[str], None],
) -> pl.Series:
    """Every date reads both ways. It matters if the two put the rows in different orders."""
    by_day, by_month = dmy.drop_nulls().to_numpy(), mdy.drop_nulls().to_numpy()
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


def _split(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The date of each cell as text, and the microseconds from its midnight to the time in UTC."""
    # Logs repeat their dates and their times of day, so each spelling is taken apart only once.
    halves = cells.str.splitn(" ", 2).struct.unnest()
    days, clocks = halves.to_series(0), halves.to_series(1)
    if days.head(50).str.contains(r"^\d+[-/.]\d+[-/.]\d+$").all() and not clocks.has_nulls():
        spellings = clocks.unique()
        rest, clock_us = _take_clock(spellings)
        if (rest == "").all():
            return days, clocks.replace_strict(spellings, clock_us, return_dtype=pl.Int64)
    return _take_clock(cells)


def _take_clock(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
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
    rest = (
        text.str.replace(_CLOCK, " ")
        .str.strip_chars(" ,_-")
        .set((text == "").fill_null(False), None)
    )
    return rest, parts.select(clock_us).to_series()


def _midnights_us(parts: pl.DataFrame, spellings: pl.Series, order: str) -> pl.Series:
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

    rows = zip(spellings, parts.select("a", "b", "c").iter_rows(), strict=True)
    return pl.Series([midnight(*row) if text else 0 for text, row in rows], dtype=pl.Int64)


def from_serial(numbers: pl.Series) -> pl.Series | None:
    """Spreadsheet day numbers, or Unix seconds or milliseconds, if all fall in 1982 to 2100."""
    known = numbers.fill_nan(None)
    for days in (known - _EXCEL_EPOCH_DAYS, known / 86400, known / 86400e3):
        if known.count() and days.is_between(4400, 47500).all():
            return ((days * 86400e3).round() * 1000).cast(pl.Int64).cast(STAMP)
    return None
