"""Exports with one tag a row, turned into one row for each time."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import polars as pl

from edge.basics.names import fold
from edge.errors import ValvewatchError
from trainer.readers import limits, quality
from trainer.readers.alignment import align, forward_fill
from trainer.readers.columns import Column, Interpreter, is_measurement
from trainer.readers.dates import from_serial, parse_times
from trainer.readers.grid import as_text
from trainer.readers.headings import Heading, split_unit
from trainer.readers.log import ReadLog
from trainer.readers.options import ReadOptions
from trainer.readers.rates import SECONDS

VALUE = re.compile(
    r"(?:v|var|tag|real|point|int|float|string|numeric|mess)? ?(?:value|wert)|val|reading"
    r"|valor[e]?|valeur|值|数值|测量值|测点值"
)
_TAG = re.compile(
    r"(?:tag|var|variable|point|signal|item|parameter|sensor|metric|series|field|measurement)"
    r" ?(?:name|id|path)?|(?:value|node) ?id|name|点名|测点|测点名称?|位号|变量名?|标签名"
)
_UNIT = re.compile(r"units?(?: ?abbreviation)?|uom|eu|eng(?:ineering)? ?units?|单位")
_STATE = re.compile(r"(?:.* )?(?:label|state|class|condition|fault)|状态")
_HEALTHY = frozenset({"normal", "healthy", "ok", "good", "none", "正常"})
_MOST_OTHER_NUMBERS = 3  # with more, "value" is one measurement among many
_MOST_COLUMNS = 50
_FEWEST_TURNS = 8  # fewer come about by chance
_RUNTIME_MARK = re.compile(r"\$RT_\w+\$")  # WinCC logs its own starts and stops as tags
_ORDERS: tuple[Literal["dmy", "mdy"], ...] = ("dmy", "mdy")

Pieces = Mapping[Column, Sequence[pl.Series]]
Roles = dict[str, list[Column]]


def has_tags(headings: Sequence[Heading]) -> bool:
    return all(any(names.fullmatch(h.words) for h in headings) for names in (_TAG, VALUE))


def date_order(heads: Mapping[str, pl.Series], lines: pl.Series) -> Literal["dmy", "mdy"] | None:
    """WinCC's Time_ms, the spreadsheet day number times a million, tells day from month."""
    if {"timestring", "time ms"} <= set(heads):
        serial = as_text(heads["time ms"]).str.replace(",", ".").cast(pl.Float64, strict=False)
        for order in _ORDERS if (true := from_serial(serial / 1e6)) is not None else ():
            apart = parse_times(as_text(heads["timestring"]), lines, order, []) - true
            if (apart.dt.total_hours().abs() < 24).all():
                return order
    return None


def pivot(
    columns: list[Column], pieces: Pieces, lines: pl.Series, reader: Interpreter, log: ReadLog
) -> list[Column] | None:
    """The wide table in order of time, or None. `pieces` are the cells of the value columns."""
    roles: Roles = defaultdict(list)
    for column in columns if len(columns) <= _MOST_COLUMNS else ():
        roles[_role(column, log.options)].append(column)
    if (log.options.tag and not roles["tag"]) or not (found := _time_tag_values(roles)):
        if log.options.tag not in (None, "none"):
            raise ValvewatchError("--tag needs that column, one of times, and one named `value`")
        return None
    time, tag, values = found
    kinds = ("tag", "word", "number", "state", "needed", "quality")
    qualities = [c for c in roles["quality"] if c.heading.words != "status" or quality.grades(c)]
    others = [c for kind in kinds for c in roles[kind] if c not in (tag, *values, *qualities)]
    about, tags = {str(i): column for i, column in enumerate(others)}, tag.as_category()
    limits.check_columns(len(tags.categories))
    marks = [code for code, name in enumerate(tags.categories) if _RUNTIME_MARK.fullmatch(name)]
    is_tagged = ~np.isin(tags.values, [-1, *marks])
    unit_s = 1e-6 if time.kind == "time" else SECONDS.get(time.heading.time_unit or "", 1.0)
    times_s = (time.values - np.nanmin(time.values)).astype(np.float64) * unit_s
    codes = {n: pl.Series(c.as_category().values).replace(-1, None) for n, c in about.items()}
    long = (
        pl.DataFrame({"time": times_s, "tag": tags.values, **codes})
        .with_columns(source=pl.int_range(pl.len()), nth=pl.int_range(pl.len()).over("tag"))
        .filter(is_tagged & ~time.missing())
        .sort("time", maintain_order=True)
    )
    if not (roles["tag"] and (roles["value"] or log.options.tag)):
        # Tags share the label of their time, and a second number may be a second measurement.
        labels = [name for name in about if about[name] in roles["state"]]
        is_named = bool(roles["tag"] or roles["value"])
        is_alone = bool(roles["value"]) or roles["number"] == values
        if not (is_alone and _is_interleaved(long, is_named) and _follows(long, labels, "time")):
            log.remark(f"if column {tag.name!r} names each row's tag, say so with --tag")
            return None
    if long.is_empty():
        raise ValvewatchError("has no tag with a time; check the export, or give --tag none")
    log.skip("no tag, or a runtime mark", lines.filter(~is_tagged))
    log.skip("no time", lines.filter(is_tagged & time.missing()))
    long = align(long.with_columns(asset=_assets(long, about, roles)), log)
    is_last = (long["row"].cast(pl.Int64) * limits.MAX_COLUMNS + long["tag"]).is_last_distinct()
    repeats = long["source"].filter(~is_last).sort()
    log.skip("a later row has the same tag and time", lines[repeats])
    long = long.filter(is_last)
    log.facts["pivoted_rows"] = long.height
    rows = long.group_by("row", maintain_order=True).agg(
        pl.first("source", "time", "asset"),
        *(pl.col("source").filter(pl.col(n).is_not_null()).last().alias(n) for n in about),
    )
    limits.check_table(rows.height, len(tags.categories))

    carried = []
    for name, column in about.items():
        describes_tag = long.n_unique(name) > 1 and _follows(long, [name], "tag")
        if _follows(long.drop_nulls(name), [name], "row", slack=1.1) and not describes_tag:
            carried.append(column.take(rows[name].fill_null(-1).to_numpy()))
        elif column in roles["quality"]:  # a status that is not the machine's is the value's
            qualities.append(column)
        else:
            log.remark(f"column {column.name!r} differs from tag to tag and is left out")
    if qualities:
        used = [column.take(long["source"].to_numpy()) for column in qualities]
        good = pl.Series(quality.good_rows(used, log))
        long = long.with_columns(nth=pl.when(good).then("nth").otherwise(-1))

    wide = [time.take(rows["source"].to_numpy())]
    own_lines = _by_tag([lines], tags)
    split = [_by_tag(pieces.get(c, [pl.Series(c.values)]), tags) for c in values]
    units = roles["unit"][0].texts() if roles["unit"] else None
    for (code,), readings in sorted(long.partition_by("tag", as_dict=True).items()):
        heading = split_unit(tags.categories[code])
        unit = heading.unit or (units[readings["source"][0]] if units else values[0].unit)
        # Ignition has a column for each type of value, and fills one.
        cells = max((each[code] for each in split), key=lambda own: sum(p.count() for p in own))
        column = reader.column(Heading(heading.name, unit), cells, own_lines[code][0])
        wide.append(column.take(forward_fill(readings, rows, log)))
    order = np.argsort(rows["time"].to_numpy(), kind="stable")
    return [column.take(order) for column in wide + carried]


def _role(column: Column, options: ReadOptions) -> str:
    heading, words = column.heading, column.heading.words
    is_state = _STATE.fullmatch(words) or _HEALTHY & set(map(fold, column.categories[:64]))
    tests = {
        "time": column.kind == "time",
        "state": heading.is_(options.label),
        "needed": heading.is_(*options.needed),
        "tag": heading.is_(options.tag) if options.tag else _TAG.fullmatch(words),
        "value": VALUE.fullmatch(words),
        "unused": heading.is_index or column.is_empty,
        "clock": heading.is_time and column.kind == "number",
        "quality": heading.quality_of == "",
        "unit": _UNIT.fullmatch(words),
    }
    other = "state" if is_state else "number" if column.kind == "number" else "word"
    return next((role for role, holds in tests.items() if holds), other)


def _time_tag_values(roles: Roles) -> tuple[Column, Column, list[Column]] | None:
    """By their names, or else by what they hold."""
    times = [c for c in roles["time"] if "server" not in c.heading.words]  # OPC UA has two
    times = times or roles["time"] or roles["clock"]
    numbers = [c for c in roles["number"] + roles["needed"] if c.kind == "number"]
    readings = [c for c in numbers if is_measurement(c.values[:: c.values.size // 10_000 + 1])]
    readings = readings or numbers  # codes beside the readings are no values
    if not times or not (roles["value"] or (len(readings) == 1 and readings[0] in roles["number"])):
        return None
    if sum(bool(np.nanmin(c.values) < np.nanmax(c.values)) for c in numbers) > _MOST_OTHER_NUMBERS:
        return None
    most = min(len(times[0].values) / 3, limits.MAX_COLUMNS)
    words = [c for c in roles["word"] if 1 < len(c.categories) <= most]
    if not (tags := roles["tag"] or sorted(words, key=lambda c: -len(c.categories))):
        return None
    stamps = [pl.Series(c.values).n_unique() for c in times]  # a query's start and stop never vary
    time = next(c for c, count in zip(times, stamps, strict=True) if 2 * count > max(stamps))
    tag = min(tags, key=lambda c: len(c.as_category().categories) < 2)
    return time, tag, roles["value"] or readings


def _is_interleaved(long: pl.DataFrame, is_named: bool) -> bool:
    """Tags change about as often as in a random order, even if one is busiest. A state lasts."""
    rows, shares = long.height, long["tag"].unique_counts().to_numpy() / long.height
    is_even = long["time"].diff().round(3).drop_nulls().n_unique() == 1  # as in a wide table
    usual = rows if is_even else rows * (1 - shares @ shares)
    share, fewest = (0.3, 1) if is_named else (0.8 if is_even else 0.5, _FEWEST_TURNS)
    return bool((long["tag"].diff() != 0).sum() >= max(share * usual, fewest))


def _follows(long: pl.DataFrame, names: list[str], key: str, slack: float = 1.0) -> bool:
    """Whether the columns `names` have one value for each of `key`."""
    return long.n_unique([key, *names]) <= slack * long.n_unique(key)


def _assets(long: pl.DataFrame, about: Mapping[str, Column], roles: Roles) -> pl.Expr:
    """Numbers the machines that have the same tags, whether read at one time or in turn."""
    keys = ["tag"]
    for name in sorted((n for n in about if about[n] not in roles["quality"]), key=long.n_unique):
        at_once = long.n_unique([*keys, "time", name]) >= 1.5 * long.n_unique([*keys, "time"])
        turns = long.select((pl.col(name).diff() != 0).over(keys).mean()).item() or 0
        is_name = about[name].kind == "category" and about[name] not in roles["state"]
        is_name &= 2 * long.n_unique([*keys, name]) <= long.height
        if at_once or (is_name and turns > 0.3 and _follows(long, [name], "time")):
            keys.append(name)
    return pl.struct(keys[1:]).rank("dense") if keys[1:] else pl.lit(0)


def _by_tag(pieces: Sequence[pl.Series], tags: Column) -> dict[int, list[pl.Series]]:
    found, start = defaultdict(list), 0
    for piece in pieces:
        codes = tags.values[start : (start := start + len(piece))]
        for part in pl.DataFrame({"tag": codes, "cells": piece}).partition_by("tag"):
            found[part["tag"][0]].append(part["cells"])
    return found
