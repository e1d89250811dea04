"""Fits the familiarity model, and its limit on windows that it was not fitted on."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edge.basics.arrays import Floats, Indices
from edge.ensemble.familiarity import BandFamiliarity
from trainer.familiarity import LIMIT_FOLDS, LIMIT_QUANTILE, held_out_distances, whitening
from trainer.folds import stretches

LEAST_WINDOWS = 3
_LEAST_HEADROOM = 1.18  # over the median: a steady pump's few windows understate their own tail
_ENOUGH_RECORDINGS = 5
_MOST_WIDENING = 2.0
_LEAST_DEVIATION = 0.02  # 0.1 dB
# Of the spread between speeds: what speed changes, another day's load and slip change a little too.
_DRIFT = 0.3


def fit_familiarity(
    levels: Floats, recording: Indices, margin: float = 1.0, speed: Indices | None = None
) -> BandFamiliarity:
    """From (windows, channels, bands), in time order within each recording.

    `speed` numbers each window's speed from 0. Speeds have their own means and share the scatter.
    The limit comes from stretches of time held out in turn. With enough recordings it widens to
    take in a new one, but only so far: one odd recording must not blind the model.
    """
    speed = np.zeros_like(recording) if speed is None else speed
    index = np.unique(recording, return_inverse=True)[1]
    limit = _limit(levels, speed, (stretches(index, LIMIT_FOLDS) + index) % LIMIT_FOLDS)
    if index.max() + 1 >= _ENOUGH_RECORDINGS:
        wider = _limit(levels, speed, index % (2 * LIMIT_FOLDS))
        limit = float(np.clip(wider, limit, _MOST_WIDENING * limit))
    fitted = _fit(levels, speed)
    return replace(fitted, whitening=fitted.whitening / np.float32(margin * limit))


def _limit(levels: Floats, speed: Indices, folds: Indices) -> float:
    """0 if no window can be held out from others of its speed."""

    def distances(held: NDArray[np.bool_]) -> Floats:
        known, tried = np.unique(speed[~held]), held & np.isin(speed, speed[~held])
        if not tried.any():
            return np.empty(0)
        found = _fit(levels[~held], speed[~held]).distances(levels[tried])
        return found[np.arange(len(found)), np.searchsorted(known, speed[tried])]

    if not len(found := held_out_distances(distances, folds)):
        return 0.0
    typical, high = np.quantile(found, (0.5, LIMIT_QUANTILE))
    return float(max(high, _LEAST_HEADROOM * typical))


def _fit(levels: Floats, speed: Indices) -> BandFamiliarity:
    levels = levels.reshape(len(levels), -1).astype(np.float64)
    _, own, counts = np.unique(speed, return_inverse=True, return_counts=True)
    mean = np.stack([levels[own == number].mean(axis=0) for number in range(len(counts))])
    offsets = levels - mean[own] + _DRIFT * (mean[own] - levels.mean(axis=0))
    deviation = np.maximum(offsets.std(axis=0), _LEAST_DEVIATION)
    matrix = whitening(offsets / deviation) / deviation[:, None]
    trust = (1 + 1 / counts) ** -0.5
    return BandFamiliarity(*(array.astype(np.float32) for array in (mean, matrix, trust)))
