"""Runs a compiled valve model over a table, with the gateway's own code."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edge.basics.names import fold
from edge.domain.decision import Verdicts
from edge.errors import ValvewatchError
from edge.valve.encoding import LARGEST, encoder
from edge.valve.model import RowModel
from trainer.readers import Column, Table


def diagnose_table(model: RowModel, table: Table) -> Verdicts:
    """A verdict for each row, in the table's order."""
    spec = model.spec
    raw = np.empty((table.rows, len(spec.columns)), np.float32)
    for at, column in enumerate(spec.columns):
        if column.optional and table.find(column.name) is None:
            raw[:, at] = np.nan
        else:
            raw[:, at] = encoded(matching(table, column.name, column.unit), column.levels)
    model.columns.blank_sentinels(raw)
    order = oldest_first(table) if spec.history else slice(None)
    sequences = machines_of(table, spec.group)
    if spec.history and (problem := spec.wrong_pace(pace_s(table, spec.group))):
        raise ValvewatchError(f"{table.path}: {problem}")
    return model.judge_table(raw[order], sequences[order]).take(order)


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
        return np.asarray(np.clip(column.values, -LARGEST, LARGEST), np.float32)
    if column.kind == "category":
        distinct, codes = [*column.categories, None], column.values
    else:
        values, codes = np.unique(column.values, return_inverse=True)
        distinct = values.tolist()
    return np.asarray(np.array(list(map(encoder(levels), distinct)), np.float32)[codes])


def oldest_first(table: Table) -> slice:
    """The file's order, or its reverse where the first time column only ever falls."""
    times = next((c.values[~c.missing()] for c in table.columns if c.kind == "time"), np.empty(0))
    falls = len(times) > 1 and times[0] > times[-1] and (times[:-1] >= times[1:]).all()
    return slice(None, None, -1 if falls else 1)


def machines_of(table: Table, group: str | None) -> NDArray[np.intp]:
    """(rows,) equal for the rows that have one value in the column `group`."""
    column = table.find(group) if group else None
    return np.unique(column.values if column else np.zeros(table.rows), return_inverse=True)[1]


def pace_s(table: Table, group: str | None) -> float | None:
    """The usual time between one machine's rows, if the table has times."""
    times = next((column.values for column in table.columns if column.kind == "time"), None)
    if times is None:
        return None
    machines = machines_of(table, group)
    order = np.lexsort((times, machines))
    steps = np.diff(times[order])[np.diff(machines[order]) == 0] / np.timedelta64(1, "s")
    steps = steps[~np.isnan(steps)]
    # Where most rows share their time, it is too coarse or the machines are not told apart.
    return (float(np.median(steps)) or None) if len(steps) else None
