"""Runs a compiled valve model over a table, with the gateway's own code."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edge.basics.names import fold
from edge.domain.decision import Verdicts
from edge.errors import ValvewatchError
from edge.valve.columns import MACHINE_COLUMN
from edge.valve.encoding import LARGEST, encoder
from edge.valve.model import RowModel, RowTable
from trainer.readers import Column, Table


def raw_rows(model: RowModel, table: Table) -> NDArray[np.float32]:
    """(rows, the model's columns)"""
    columns = model.spec.columns
    table = with_empty_columns(table, [column.name for column in columns if column.optional])
    raw = np.empty((table.rows, len(columns)), np.float32, "F")
    for at, column in enumerate(columns):
        raw[:, at] = encoded(matching(table, column.name, column.unit), column.levels)
    model.columns.blank_sentinels(raw)
    return raw


def diagnose_table(model: RowModel, table: Table) -> Verdicts:
    """A verdict for each row, in the table's order."""
    spec, raw = model.spec, raw_rows(model, table)
    if spec.history and (problem := spec.wrong_pace(pace_s(table, spec.group))):
        raise ValvewatchError(f"{table.path}: {problem}")
    order, times = oldest_first(table), times_of(table)
    machines, names = machines_of(table, spec.group)
    rows = RowTable(raw[order], machines[order] + 1, unix_s(times)[order], machines[order], names)
    return replace(model.judge_table(rows).take(order), time=times)


def with_empty_columns(table: Table, names: Iterable[str]) -> Table:
    """With one for each of `names` that it lacks."""
    lacking = (name for name in names if table.find(name) is None)
    empty = [Column(name, None, "number", np.full(table.rows, np.nan)) for name in lacking]
    return replace(table, columns=(*table.columns, *empty))


def matching(table: Table, name: str, unit: str | None) -> Column:
    """The table's column of that name, unless it is in another unit."""
    column = table.column(name)
    if unit and column.unit and fold(unit) != fold(column.unit):
        raise ValvewatchError(
            f"{table.path}: column {name!r} is in {column.unit}, where {unit} is needed; "
            "convert it, or correct its header"
        )
    return column


def encoded(column: Column, levels: Sequence[str] | None) -> NDArray[np.float32]:
    """(rows,) the column's part of the raw rows, whichever kind this file made it."""
    if column.kind == "number" and levels is None:
        return np.clip(
            column.values, -LARGEST, LARGEST, out=np.empty(len(column.values), np.float32)
        )
    if column.kind == "category":
        distinct, codes = [*column.categories, None], column.values
    else:
        values, codes = np.unique(column.values, return_inverse=True)
        distinct = values.tolist()
    return np.asarray(np.array(list(map(encoder(levels), distinct)), np.float32)[codes])


def times_of(table: Table) -> NDArray[np.datetime64]:
    """(rows,) from the first time column; NaT if there is none."""
    column = next((column for column in table.columns if column.kind == "time"), None)
    return column.values if column else np.full(table.rows, np.datetime64("NaT", "us"))


def unix_s(times: NDArray[np.datetime64]) -> NDArray[np.float64]:
    seconds = times.astype("datetime64[us]", copy=False).view(np.int64) / 1e6
    seconds[np.isnat(times)] = np.nan
    return seconds


def oldest_first(table: Table) -> slice:
    """The file's order, or its reverse where the first time column only ever falls."""
    times = (times := times_of(table))[~np.isnat(times)]
    falls = len(times) > 1 and times[0] > times[-1] and (times[:-1] >= times[1:]).all()
    return slice(None, None, -1 if falls else 1)


def machines_of(table: Table, group: str | None) -> tuple[NDArray[np.intp], tuple[str, ...]]:
    """(rows,) indices into the names in the column `group`, or in a capture's own; -1 for none."""
    if not (group and (column := table.find(MACHINE_COLUMN) or table.find(group))):
        return np.full(table.rows, -1), ()
    coded = column.as_category()
    return coded.values.astype(np.intp), coded.categories


def pace_s(table: Table, group: str | None) -> float | None:
    """The usual time between one machine's rows, if the table has times."""
    times, machines = unix_s(times_of(table)), machines_of(table, group)[0]
    order = np.lexsort((times, machines))
    steps = np.diff(times[order])[np.diff(machines[order]) == 0].round(6)
    steps = steps[~np.isnan(steps)]
    # Where most rows share their time, it is too coarse or the machines are not told apart.
    return (float(np.median(steps)) or None) if len(steps) else None
