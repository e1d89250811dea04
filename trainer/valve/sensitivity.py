"""How far each column must move before a baseline notices."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edge.forest.judge import Judge
from edge.forest.spec import ForestSpec
from edge.valve.model import RowTable
from edge.valve.residuals import LIMIT, scored_parts
from trainer.sensitivity import LEAST_TRIED, NOTICED_SHARE, Sensitivity, evenly_spaced

_LARGE_RANGES = 5  # a steady column needs one or two
_MOST_ROWS = 500


def column_sensitivity(
    tested: Judge, saved: Judge, table: RowTable, held_out: NDArray[np.intp]
) -> list[Sensitivity]:
    """From the residuals of the rows `held_out` from `tested`, at the limits of the `saved` model.

    A lasting shift of one column moves its own residuals, and their averages, by as much.
    """
    model, final, spec = tested.expectation, saved.expectation, saved.spec
    assert model and final
    if len(held_out) < LEAST_TRIED or model.scale.shape != final.scale.shape:
        return []
    wanted, needed = evenly_spaced(held_out, _MOST_ROWS), []
    for rows, scores in scored_parts(model, tested.spec, table):
        own = np.isin(rows, wanted)
        residuals, average = scores.residuals[own], (scores.lasting * scores.lasting_spread)[own]
        now, lasting = (
            LIMIT * final.scale,
            LIMIT * final.lasting_scale if spec.memory_rows else np.inf,
        )
        shifts = [np.minimum(now - way * residuals, lasting - way * average) for way in (1, -1)]
        needed.append(np.min(shifts, axis=2))
    sizes = dict(zip(model.judged.tolist(), np.hstack(needed).transpose(2, 0, 1), strict=True))
    found = []
    for at, column in enumerate(spec.columns):
        if at in sizes and (present := ~np.isnan(sizes[at][0])).sum() >= LEAST_TRIED:
            rise, fall = np.quantile(sizes[at][:, present], NOTICED_SHARE, axis=1).tolist()
            found.append(
                Sensitivity(column.name, column.unit, _rounded_up(rise), _rounded_up(fall))
            )
        elif column.levels is None and at not in spec.given and not np.ptp(column.seen):
            found.append(Sensitivity(column.name, column.unit, 0.0, 0.0))
    return found


def insensitive_columns(spec: ForestSpec, sensitivity: Sequence[Sensitivity]) -> list[str]:
    """Those that must rise by many times their healthy range."""
    ranges = {c.name: np.ptp(c.normal) or np.inf for c in spec.columns if not c.is_ambient}
    return [s.where for s in sensitivity if s.exceeds(_LARGE_RANGES * ranges.get(s.where, np.inf))]


def _rounded_up(size: float) -> float:
    """To two digits."""
    if size <= 0:
        return 0.0
    step = 10.0 ** (math.floor(math.log10(size)) - 1)
    return float(f"{math.ceil(size / step) * step:.2g}")
