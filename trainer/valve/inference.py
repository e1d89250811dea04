"""Runs a compiled valve model over a table, with the gateway's own code."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edge.decision import Verdicts
from edge.errors import ValvewatchError
from edge.names import fold
from edge.valve.encoding import LARGEST, encoder
from edge.valve.history import with_histories
from edge.valve.model import ValveModel
from trainer.readers import Column, Table

_CHUNK_VALUES = 2**17


def diagnose_table(model: ValveModel, table: Table) -> Verdicts:
    """A verdict for each row, in the table's order."""
    spec = model.spec
    raw = np.empty((table.rows, len(spec.columns)), np.float32)
    for at, column in enumerate(spec.columns):
        raw[:, at] = encoded(matching(table, column.name, column.unit), column.levels)
    order = oldest_first(table) if spec.rolling else slice(None)
    group = table.find(spec.group) if spec.group else None
    sequences = np.unique(group.values if group else np.zeros(table.rows), return_inverse=True)[1]
    features = with_histories(raw[order], sequences[order], spec.rolling, spec.history)[order]
    step = 1 + _CHUNK_VALUES // model.familiarity.centre.size
    parts = [model.judge(features[start : start + step]) for start in range(0, table.rows, step)]
    return Verdicts(
        model.class_names,
        np.concatenate([part.quality for part in parts]),
        np.concatenate([part.predicted for part in parts]),
        np.concatenate([part.probabilities for part in parts]),
    )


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
