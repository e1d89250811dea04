"""Dates and times in their usual spellings. A time with a zone becomes UTC."""

import re
from datetime import datetime

import numpy as np
import polars as pl

from edge.errors import ValvewatchError
from trainer.readers.grid import STAMP

_DAY = re.compile(r"(?i)(\d{1,4}|[a-z]{3})([-/.年 ]+)(\d\d?|[a-z]{3})([-/.,月 ]+)(\d{1,4})")
_CLOCK = re.compile(r"(?i)\d\d?:\d\d(:\d\d(\.\d+)?)?( [ap]m)?(( ?)[-+]\d\d(?::?\d\d)?$)?")
_FORMAT = re.compile(r"(?:%[.#]?[a-zA-Z]|[-/.,:_ tTzZ年月日])*")
_RESPELLINGS = {  # rarer ways, as ones that strptime knows
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |utc|gmt|秒|分$": "",
    r"^(\d{4})(\d\d)(\d\d)[t _](\d\d):?(\d\d):?(\d)": "$1-$2-$3 $4:$5:$6",
    r"^(\d{4})(\d\d)(\d\d)[t _](\d\d):?": "$1-$2-$3 $4:",
    r"[时分]": ":",
    r"(:\d\d:\d\d)[,:](\d)": "$1.$2",
    r"(:[\d.]+ ?[-+])(\d(?::\d\d)?)$": "${1}0$2",
    r"上午 ?(.*)|(\d) ?a\.?m\b\.?": "$1$2 am",
    r"下午 ?(.*)|(\d) ?p\.?m\b\.?": "$1$2 pm",
    r"([a-z]{3})[a-z]+": "$1",
    r"^(\d\d?:[\d:.]+(?: [ap]m)?(?:z|[-+][\d:]+)?) ?$": "1970-01-01 $1",
}
_EARLIEST = datetime(1000, 1, 1)  # %Y also takes a year of two digits
_MOST_SPELLINGS = 16
_RANGE_END = r"(:\d\d) ?[-–~] ?((?:\d+[-/.]\d+[-/.]\d+ )?\d\d?:\d\d(?::\d\d)?)$"
_HALF_DAY_US = 12 * 3600 * 10**6
_EXCEL_EPOCH_DAYS = 25569


def parse_times(
    cells: pl.Series, lines: pl.Series, order: str | None, remarks: list[str]
) -> pl.Series:
    """`STAMP`, null where a cell is no time. A time of day alone falls on 1970-01-01."""
    # A period such as 10:00-10:59 is its start. A zone looks alike, but has a date and few values.
    probe = cells.gather_every(len(cells) // 50 + 1).append(cells.head(50)).drop_nulls()
    is_bare = probe.str.contains(r"^\s*\d\d?:\d\d ?[-–~]| [-–~] ").any()
    if is_bare or probe.str.extract(r"[ T]\d\d?:\d\d[-–~](.*)").drop_nulls().n_unique() > 2:
        cells = cells.str.replace(_RANGE_END, "$1")
    dmy = _read(cells, order or "dmy")
    first = next(iter(cells.filter(dmy.is_not_null()) if dmy.has_nulls() else cells[:1]), "")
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
    if only_dmy.any() or only_mdy.any() or (is_settled and "." in first[:3]):
        return mdy if only_mdy.any() else dmy
    # Every date reads both ways. It matters if the two put the rows in different orders.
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
    remarks.append(f"{cells[row]!r} is read with the {first} first; --dates {other} changes that")
    return mdy if american else dmy


def _read(cells: pl.Series, order: str) -> pl.Series:
    stamps = _parsed(cells, cells.head(50).drop_nulls().head(1), order)
    rest = (stamps.is_null() & cells.is_not_null()).arg_true()
    if rest.is_empty():
        return stamps
    text = cells.gather(rest).str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    for rare, usual in _RESPELLINGS.items():
        text = text.str.replace_all(rare, usual)
    late = text.str.contains(r"(?:^|[ t])24:00").cast(pl.Int64) * 2 * _HALF_DAY_US
    text = text.str.replace(r"(^|[ t])24:00", "${1}00:00").str.strip_chars()
    examples = text.filter(text.str.replace_all(r"\d", "0").is_first_distinct())
    return stamps.scatter(rest, _parsed(text, examples.head(1000), order) + late.cast(pl.Duration))


def _parsed(cells: pl.Series, examples: pl.Series, order: str) -> pl.Series:
    stamps = cells.clear(len(cells)).cast(STAMP)
    spellings = dict.fromkeys(filter(None, (_spelling(cell, order) for cell in examples)))
    for spelling in list(spellings)[:_MOST_SPELLINGS]:
        read = cells.str.strptime(STAMP, spelling, strict=False, cache=False).cast(STAMP)
        if not stamps.count() and not (read < _EARLIEST).any():
            stamps = read
            continue
        stamps = read.zip_with((read >= _EARLIEST).fill_null(False) & stamps.is_null(), stamps)
    return stamps


def _spelling(cell: str, order: str) -> str | None:
    """The format for `strptime` that `cell` has."""

    def day(found: re.Match[str]) -> str:
        a, gap, b, other_gap, c = found.groups()
        is_ymd = len(a) == 4 or (order == "ymd" and len(c) <= 2 and a.isdigit())
        is_mdy = a.isalpha() or (order == "mdy" and b.isdigit())
        y, m = "%Y" if 4 in (len(a), len(c)) else "%y", "%m" if (a + b).isdigit() else "%b"
        first, second, third = (y, m, "%d") if is_ymd else (m, "%d", y) if is_mdy else ("%d", m, y)
        return first + gap + second + other_gap + third

    def clock(found: re.Match[str]) -> str:
        seconds = ":%S" * bool(found[1]) + "%.f" * bool(found[2])
        zone = f"{found[5]}%#z" if found[4] else ""
        return f"%I:%M{seconds} %p{zone}" if found[3] else f"%H:%M{seconds}{zone}"

    spelling = _DAY.sub(day, _CLOCK.sub(clock, cell[:80], count=1), count=1)
    is_whole = _FORMAT.fullmatch(spelling) and "%" not in cell
    return spelling if is_whole and "%d" in spelling else None


def from_serial(numbers: pl.Series) -> pl.Series | None:
    """Spreadsheet day numbers, or Unix seconds or milliseconds, if all fall in 1982 to 2100."""
    known = numbers.fill_nan(None)
    for days in (known - _EXCEL_EPOCH_DAYS, known / 86400, known / 86400e3):
        if known.count() and days.is_between(4400, 47500).all():
            return ((days * 86400e3).round() * 1000).cast(pl.Int64).cast(STAMP)
    return None
