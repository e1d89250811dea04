"""What a model records about each input column, for the gateway's checks and its evidence."""

import numpy as np
from numpy.typing import NDArray

from edge.forest.spec import ForestSpec
from edge.valve.columns import MOST_GRADES, SPEC_VERSION, InputColumn
from trainer.valve.training_set import TrainingSet, learned_machines

_USUAL_SHARE = 0.95
_MEMORY_ROWS = 16  # their mean scatters a quarter as much as one row
_OFTEN_EMPTY = 0.1  # of the healthy rows


def describe_inputs(training: TrainingSet, rows: NDArray[np.intp]) -> ForestSpec:
    """For a model that learns from `rows`."""
    data = training.data
    # Repeated rows count here: they show how long a value may stay the same.
    healthy = np.flatnonzero(training.labels == 0)
    healthy = healthy[np.argsort(data.sequences[healthy], kind="stable")]
    return ForestSpec(
        version=SPEC_VERSION,
        columns=tuple(_column(training, at, healthy) for at in range(data.raw.shape[1])),
        history=training.options.history if training.rolling else 0,
        rolling=training.rolling,
        group=training.options.group,
        machines=learned_machines(data, rows),
        given=training.given,
        pace_s=data.layout.pace_s,
        memory_rows=(training.options.history or _MEMORY_ROWS) * data.layout.timed,
    )


def _column(training: TrainingSet, at: int, healthy_rows: NDArray[np.intp]) -> InputColumn:
    layout = training.data.layout
    column, values = layout.columns[at], training.raw[:, at]
    ordinary = training.ordinary[training.rows, at]
    present = ~np.isnan(ordinary)
    seen = ordinary[present] if present.any() else np.zeros(1, np.float32)
    is_healthy = present & (training.labels[training.rows] == 0)
    healthy = ordinary[is_healthy] if is_healthy.any() else seen
    low, typical, high = np.quantile(healthy, (0.005, 0.5, 0.995), method="nearest")
    usual: tuple[str, ...] = ()
    if column.levels:
        counts = np.bincount(healthy.astype(np.intp))
        commonest = np.argsort(-counts, kind="stable")
        enough = np.searchsorted(counts[commonest].cumsum(), _USUAL_SHARE * len(healthy)) + 1
        typical, usual = commonest[0], tuple(column.levels[at] for at in commonest[:enough])
    # Through str, a float32 keeps its shortest decimal.
    low, high, least, most = (float(str(value)) for value in (low, high, seen.min(), seen.max()))
    often_empty = bool(np.isnan(values[healthy_rows]).mean() >= _OFTEN_EMPTY)
    return InputColumn(
        **column.model_dump(),
        optional=often_empty or column.name in layout.optional,
        still_rows=None if column.levels is not None else _longest_still(values[healthy_rows]),
        typical=float(typical),
        seen=(least, most),
        normal=(low, high),
        usual=usual,
    )


def _longest_still(values: NDArray[np.float32]) -> int | None:
    """The most equal values in a row. None for a flag, grade or constant, which may stay."""
    values = values[~np.isnan(values)]
    if len(np.unique(values)) <= MOST_GRADES:
        return None
    changes = np.flatnonzero(np.diff(values))
    return int(np.diff(changes, prepend=-1, append=len(values) - 1).max())
