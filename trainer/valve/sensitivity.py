"""How far each column must move before a baseline notices."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from edge.forest.familiarity import RowFamiliarity
from edge.forest.spec import ForestSpec
from edge.valve.columns import InputColumn
from trainer.sensitivity import (
    LEAST_TRIED,
    MOST_TRIED,
    Sensitivity,
    evenly_spaced,
    smallest_noticed,
)
from trainer.valve.familiarity import unfamiliar_rows

_SPAN, _STEPS = (1e-3, 256), 255  # of a column's training range, in steps of 5%
_LARGE_RANGES = 5  # a steady column needs one or two
_MOST_WORK = 40_000  # columns tried, times the features that each trial runs through


def column_sensitivity(
    spec: ForestSpec, models: Sequence[RowFamiliarity], held_out: NDArray[np.float32]
) -> list[Sensitivity]:
    """Shift one number column at a time in the `held_out` features. All `models` must notice.

    The shift is a lasting one, so it moves a column's level too, but not its trend.
    """

    def shifted(
        rows: NDArray[np.intp], step: NDArray[np.float32], size: float
    ) -> NDArray[np.bool_]:
        changed = held_out[rows] + size * step
        return np.asarray(np.all([unfamiliar_rows(model, changed) for model in models], axis=0))

    quiet, found = ~np.any([unfamiliar_rows(model, held_out) for model in models], axis=0), []
    numbers = [at for at, column in enumerate(spec.columns) if column.levels is None]
    for at in numbers[: _MOST_WORK // len(spec.sources)]:
        column = spec.columns[at]
        rows = evenly_spaced(np.flatnonzero(quiet & ~np.isnan(held_out[:, at])), MOST_TRIED)
        if len(rows) < LEAST_TRIED:
            continue
        step = np.zeros(held_out.shape[1], np.float32)
        step[np.flatnonzero(np.array(spec.sources) == at)[:2]] = 1  # the value and its level
        sizes = _sizes(column)
        both = (smallest_noticed(sizes, partial(shifted, rows, way)) for way in (step, -step))
        rise, fall = (0.0 if size == sizes[0] else size for size in both)
        found.append(Sensitivity(column.name, column.unit, rise, fall))
    return found


def insensitive_columns(spec: ForestSpec, sensitivity: Sequence[Sensitivity]) -> list[str]:
    """Those that must rise by many times their healthy range."""
    ranges = {column.name: np.ptp(column.normal) or np.inf for column in spec.columns}
    return [own.where for own in sensitivity if own.exceeds(_LARGE_RANGES * ranges[own.where])]


def _sizes(column: InputColumn) -> list[float]:
    """Rising round numbers, so that the figure shown is one that was tried."""
    width = float(np.ptp(column.seen)) or abs(column.typical) or 1.0
    return sorted({float(f"{width * share:.2g}") for share in np.geomspace(*_SPAN, _STEPS)})
