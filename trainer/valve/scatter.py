"""How far a healthy machine's residuals scatter, going by held-out ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from edge.basics.arrays import Doubles
from edge.valve.columns import MOST_GRADES
from edge.valve.lag import accumulate, lag_weights
from edge.valve.residuals import LIMIT
from trainer.familiarity import LIMIT_QUANTILE

_TAIL = 0.8 * LIMIT  # deviations at which the 99th percentile lies, at most
_MOST_WIDENING = 3.0  # by the errors of a fit on half the rows, which may lack a whole regime
_LEAST_SHARE = 0.02  # of a column's own spread; no regression is trusted more finely
# Relations between columns shift with the season. In shares of a column's own scatter, these are
# the least deviation from the others that counts when it lasts, at once, and towards medium.
_LASTING_SHARE, _ALONE_SHARE, _MEDIUM_SHARE = 0.1, 0.1, 0.25
_TOGETHER = 0.5  # a column that moves with the others may only be following the load
_LEAST_LASTING = 0.25  # of the deviation that counts towards medium
_CONFIDENCE, _NEW_MACHINE_CONFIDENCE = 0.9999, 0.999
_MOST_DRIFT = 0.01  # of a column's size; drifting in training buys no wider deviation than this
_WEATHER = 3.0  # times its scatter within training, for an ambient temperature over a year


class Scatter(NamedTuple):
    """(views, m) each, as `Expectation` has them."""

    scale: Doubles
    lasting_scale: Doubles
    weights: Doubles


def scatter(
    values: Doubles, near: Doubles, far: Doubles, memory_rows: int, is_ambient: NDArray[np.bool_]
) -> Scatter:
    """Of columns with these `values` (n, m).

    `near` (n, views, m) are the residuals of fifths held out, and `far` those of halves, which
    may lie in different seasons.
    """
    scale = np.maximum(_wider(near, far), least_scale(values))
    weights, least_lasting = np.ones_like(scale), np.zeros_like(scale)
    if related := len(scale) > 1:
        scale[0], least_lasting[0] = (
            np.maximum(scale[0], _ALONE_SHARE * scale[1]),
            _LASTING_SHARE * scale[1],
        )
        weights[0], weights[1] = np.minimum(scale[0] / (_MEDIUM_SHARE * scale[1]), 1), _TOGETHER
    # Among many columns, or with heavy tails, some column would be off in too many rows.
    worst = np.fmax.reduce(np.abs(near / scale), axis=(1, 2), initial=0)
    scale *= max(1, np.quantile(worst, LIMIT_QUANTILE) / LIMIT) if len(worst) else 1
    lasting = scale.copy()
    if memory_rows and len(near):
        kept, taken = lag_weights(np.ones((len(near), 1, 1)), memory_rows / 2)
        bounded = (
            np.clip(np.nan_to_num(own), -LIMIT * scale, LIMIT * scale) for own in (near, far)
        )
        averages = [accumulate(kept, taken * own, 0.0) for own in bounded]
        lasting = _wider(*averages) * _for_few_stretches(averages[0], memory_rows)
        sizes = np.abs(np.nanmedian(values, axis=0))
        scale = np.maximum(scale, np.minimum(lasting, _MOST_DRIFT * sizes))
        least_lasting = np.maximum(least_lasting, _LEAST_LASTING * scale / weights)
        lasting = np.clip(lasting, least_lasting, scale / weights)
    if related:  # the weather explains the other columns, and is no fault of the machine
        scale[:, is_ambient] = lasting[:, is_ambient] = _WEATHER * scale[1, is_ambient]
        weights[:, is_ambient] = 0
    return Scatter(scale, lasting, weights)


def deviation(residuals: Doubles) -> Doubles:
    """The root mean square along the first axis, but more for a heavy tail and not for outliers."""
    sizes = np.sort(np.abs(residuals), axis=0)  # gaps go last
    if not len(sizes):
        return np.zeros(sizes.shape[1:])
    counts = np.maximum((~np.isnan(sizes)).sum(axis=0), 1)
    tail = np.take_along_axis(sizes, (LIMIT_QUANTILE * counts).astype(np.intp)[None], axis=0)[0]
    rms = np.sqrt(np.nansum(np.minimum(sizes, tail) ** 2, axis=0) / counts)
    return np.asarray(np.fmax(rms, tail / _TAIL))


def least_scale(values: Doubles) -> Doubles:
    """(m,) so that no step of a coarse sensor alarms, nor any grade that a healthy machine had."""
    floors = []
    for column in values.T:
        distinct = np.unique(column[~np.isnan(column)])
        graded = np.ptp(distinct) / 4 if len(distinct) <= MOST_GRADES else 0
        floors.append(max(_LEAST_SHARE * np.nanstd(column), np.diff(distinct).min() / 3, graded))
    return np.array(floors)


def between_machines(offsets: Doubles, scale: Doubles) -> Doubles:
    """(views, m) what a new machine adds to a residual, from the known ones' (machines, views, m).

    It differs from their mean by their spread and that mean's error, and may scatter more too.
    """
    if (n := len(offsets)) < 2:
        return np.zeros_like(scale)
    spread = np.sqrt((offsets**2).sum(axis=0) * (n + 1) / (n * (n - 1)))
    few = min(
        stdtrit(n - 1, _NEW_MACHINE_CONFIDENCE) / ndtri(_NEW_MACHINE_CONFIDENCE), _MOST_WIDENING
    )
    return np.asarray(np.hypot(few * spread, scale))


def _wider(near: Doubles, far: Doubles) -> Doubles:
    return np.asarray(np.clip(deviation(far), (own := deviation(near)), _MOST_WIDENING * own))


def _for_few_stretches(averages: Doubles, memory_rows: int) -> Doubles:
    """How much wider a limit must be for resting on few independent averages, by Student's t."""
    later, earlier = averages[memory_rows:], averages[: max(len(averages) - memory_rows, 0)]
    alike = (later * earlier).sum(axis=0) / np.maximum((later**2).sum(axis=0), 1e-300)
    alike = np.clip(alike, 0, 1)
    count = np.maximum(len(averages) / memory_rows * (1 - alike) / (1 + alike), 1)
    return np.asarray(stdtrit(count, _CONFIDENCE) / ndtri(_CONFIDENCE))
