"""Historian exports with one tag a row, turned into one row for each time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edge.errors import ValvewatchError
from edge.names import fold
from trainer.readers import limits
from trainer.readers.account import Account, counted
from trainer.readers.columns import Column, Interpreter, join_stamps
from trainer.readers.dates import from_serial, parse_times
from trainer.readers.grid import as_text
from trainer.readers.headings import Heading, split_unit, words

_TAG = re.compile(
    r"(?:tag|var|variable|point|signal|item|parameter|sensor|metric) ?(?:name|id|path)?|name"
    r"|点名|测点|测点名称?|位号|变量名?|标签名"
)
_VALUE = re.compile(r"(?:var|tag|real|point)? ?value|val|reading|wert|值|数值|测量值|测点值")
_QUALITY = re.compile(r"validity|valid|quality(?: ?code)?|status(?: ?code)?|质量码?|品质|有效性")
_QUALITY_OF = re.compile(r"(.+?) ?(?:quality|validity|质量码)")
_MOST_OTHER_COLUMNS = 3  # with more, "value" is one measurement among many
_OPC_GOOD = 192
_UNIT = re.compile(r"units?|uom|eu|eng(?:ineering)? ?units?|单位")
_GOOD = re.compile(r"good.*|ok|valid|true|yes|gut|好|良好|有效|正常")
_POOR = re.compile(r"bad.*|uncertain.*|questionable|invalid|false|no|坏|无效|可疑")
_RUNTIME_MARK = r"^\$RT_\w+\$$"  # WinCC logs its own starts and stops as tags


@dataclass(frozen=True)
class Roles:
    """Column positions."""

    tag: int
    value: int
    times: tuple[int, ...]
    quality: int | None
    unit: int | None


def find_roles(headings: Sequence[Heading]) -> Roles | None:
    """None for an ordinary table."""

    def first(pattern: re.Pattern[str]) -> int | None:
        return next((i for i, h in enumerate(headings) if pattern.fullmatch(h.words)), None)

    tag, value = first(_TAG), first(_VALUE)
    times = tuple(i for i, heading in enumerate(headings) if heading.is_time)
    if tag is None or value is None or not times:
        return None
    roles = Roles(tag, value, times, first(_QUALITY), first(_UNIT))
    others = set(range(len(headings))) - {tag, value, *times, roles.quality, roles.unit}
    return roles if len(others) <= _MOST_OTHER_COLUMNS else None


def pivot(
    roles: Roles,
    headings: Sequence[Heading],
    pieces: Sequence[Sequence[pl.Series]],
    lines: pl.Series,
    interpreter: Interpreter,
) -> tuple[tuple[Heading, ...], list[list[pl.Series]], pl.Series]:
    """The headings, pieces and lines of the wide table, in order of time."""
    account = interpreter.account
    cells = [pl.concat([as_text(piece) for piece in column]) for column in pieces]
    unusable = cells[roles.tag].str.contains(_RUNTIME_MARK).fill_null(True)
    if unusable.any():
        account.skip("no tag, or a runtime mark", lines.filter(unusable)[0], int(unusable.sum()))
        cells, lines = [column.filter(~unusable) for column in cells], lines.filter(~unusable)
    if lines.is_empty():
        raise ValvewatchError("has no tag with a value; check the export")
    columns = {
        i: interpreter.column(heading, [cells[i]], lines)
        for i, heading in enumerate(headings)
        if i != roles.value and i not in roles.times
    }
    time = _time_column([(headings[i], cells[i]) for i in roles.times], lines, interpreter)
    tags = columns.pop(roles.tag)
    names, tag_codes = _levels(tags)
    limits.check_columns(len(names))
    units = columns.pop(roles.unit).texts() if roles.unit is not None else None

    values = cells[roles.value]
    if roles.quality is not None and (invalid := _invalid(columns[roles.quality])) is not None:
        del columns[roles.quality]
        values = values.set(pl.Series(invalid), None)
        if invalid.any():
            account.remark(
                f"{counted(int(invalid.sum()), 'value')} marked invalid taken as missing"
            )

    usable = ~time.missing() & (tag_codes >= 0)
    if not usable.all():
        account.skip("no time or tag", lines[int(usable.argmin())], int((~usable).sum()))
    long = (
        pl.DataFrame(
            {"time": time.values, "tag": tag_codes, "value": values, "line": lines}
            | {str(i): pl.Series(column.texts(), dtype=pl.String) for i, column in columns.items()}
        )
        .with_row_index("source")
        .filter(usable)
    )
    keys, carried = _other_columns(long, [str(i) for i in columns])
    for i in (i for i in columns if str(i) not in carried):
        account.remark(f"column {headings[i].name!r} differs from tag to tag and is left out")
    repeated = ~long.select(pl.struct(*keys, "tag").is_last_distinct()).to_series()
    if repeated.any():
        first_line = long["line"].filter(repeated)[0]
        account.skip("a later row has the same tag and time", first_line, int(repeated.sum()))
        long = long.filter(~repeated)

    long = long.sort(keys, maintain_order=True).with_columns(row=pl.struct(keys).rle_id())
    wide = long.group_by("row", maintain_order=True).agg(
        pl.col("time", "line", *carried).drop_nulls().first()
    )
    limits.check_cells(wide.height, len(names))
    new_headings, new_pieces = [Heading(time.name)], [[wide["time"]]]
    empty = pl.Series(dtype=pl.String).extend_constant(None, wide.height)
    for (code,), part in sorted(long.partition_by("tag", as_dict=True).items()):
        heading = split_unit(names[code])
        unit = heading.unit or (units[part["source"][0]] if units else headings[roles.value].unit)
        new_headings.append(Heading(heading.name, unit))
        new_pieces.append([empty.clone().scatter(part["row"], part["value"])])
    account.facts["pivoted_rows"] = long.height
    return (
        (*new_headings, *(headings[int(key)] for key in carried)),
        new_pieces + [[wide[key]] for key in carried],
        wide["line"],
    )


def _time_column(
    candidates: Sequence[tuple[Heading, pl.Series]], lines: pl.Series, interpreter: Interpreter
) -> Column:
    (heading, cells), *_ = candidates
    serial = next((c for h, c in candidates if h.words == "time ms"), None)
    if serial is not None and interpreter.date_order is None:
        interpreter = replace(interpreter, date_order=_date_order(cells, serial, lines))
    columns = join_stamps([interpreter.column(h, [c], lines) for h, c in candidates])
    for kind in ("time", "number"):
        if found := [column for column in columns if column.kind == kind]:
            return found[0]
    raise ValvewatchError(
        f"column {heading.name!r}: line {lines[0]}: {cells[0]!r} is not a time, so the tags "
        "cannot be put in rows; write times as 2024-03-31 14:00:00"
    )


def _date_order(cells: pl.Series, serial: pl.Series, lines: pl.Series) -> str | None:
    """WinCC's Time_ms, the spreadsheet day number times a million, tells day from month."""
    true = from_serial(serial.str.replace(",", ".").cast(pl.Float64, strict=False) / 1e6)
    for order in ("dmy", "mdy") if true is not None else ():
        apart = (parse_times(cells, lines, order, lambda _: None) - true).dt.total_hours().abs()
        if (apart < 24).fill_null(False).all():
            return order
    return None


def _levels(column: Column) -> tuple[list[str], NDArray[np.int64]]:
    """The distinct values as text, and the position of each row's among them; -1 if missing."""
    if column.kind == "category":
        return list(column.categories), column.values
    texts = column.texts()
    names = sorted({text for text in texts if text is not None})
    codes = {name: code for code, name in enumerate(names)}
    return names, np.array([codes.get(text or "", -1) for text in texts])


def _invalid(quality: Column) -> NDArray[np.bool_] | None:
    """None if the column turns out not to be about the quality of values."""
    name = fold(quality.name)
    if quality.kind == "category":
        folded = [fold(category) for category in quality.categories]
        if "status" in name and not all(_GOOD.fullmatch(w) or _POOR.fullmatch(w) for w in folded):
            return None
        # "Bad" and "Invalid" are themselves words for a missing value, and so have the code -1.
        poor = np.array([*(not _GOOD.fullmatch(word) for word in folded), True])
        return np.asarray(poor[quality.values])
    codes = quality.values
    if "valid" in name:
        good = codes == 1
    elif ((codes >= 128) & (codes < 256)).any():  # OPC DA and WinCC quality bytes
        good = (codes >= 128) & (codes < 256)
    elif "status" in name or (codes >= 2**30).any():  # OPC UA status codes
        good = codes < 2**30 if (codes >= 2**30).any() else codes == 0
    else:
        good = codes > 0
    return np.asarray(~good)


def apply_quality_columns(columns: Sequence[Column], account: Account) -> list[Column]:
    """In a wide export, `T1 quality` says which values of `T1` hold, and is then done with."""
    kept = {words(column.name) or column.name: column for column in columns}
    if len(kept) < len(columns):
        return list(columns)
    for name, quality in list(kept.items()):
        found = _QUALITY_OF.fullmatch(name)
        tag = found and next((t for t in (found[1], f"{found[1]} value") if t in kept), None)
        if not tag or kept[tag].kind != "number" or not _holds_quality(quality):
            continue
        if (invalid := _invalid(kept.pop(name))) is not None and invalid.any():
            kept[tag] = replace(kept[tag], values=np.where(invalid, np.nan, kept[tag].values))
            marked = counted(int(invalid.sum()), "value")
            account.remark(f"column {kept[tag].name!r}: {marked} marked invalid taken as missing")
    return list(kept.values())


def _holds_quality(column: Column) -> bool:
    """As against a measurement such as `water quality`."""
    if column.kind == "category":
        return all(_GOOD.fullmatch(w) or _POOR.fullmatch(w) for w in map(fold, column.categories))
    return column.kind == "number" and bool(
        (column.values == _OPC_GOOD).any() or column.missing().all() or "valid" in fold(column.name)
    )


def _other_columns(long: pl.DataFrame, others: list[str]) -> tuple[list[str], list[str]]:
    """The columns that identify a row, and all that the wide table keeps besides time and tags."""
    keys = ["time"]
    for name in others:  # an asset column tells apart readings of one tag at one time
        distinct = long.n_unique([*keys, "tag"])
        if long.n_unique([*keys, "tag", name]) >= 1.5 * distinct:
            keys.append(name)
    rows = long.n_unique(keys)
    return keys, [
        name for name in others if long.drop_nulls(name).n_unique(list({*keys, name})) <= rows
    ]
