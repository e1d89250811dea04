"""Fits the familiarity model, and its limit on windows that it was not fitted on."""

from dataclasses import replace

import numpy as np

from edge.ensemble.familiarity import BandFamiliarity
from edge.pump.arrays import Floats, Indices
from trainer.familiarity import LIMIT_FOLDS, LIMIT_QUANTILE, held_out_distances, whitening

LEAST_WINDOWS = 3
_LEAST_HEADROOM = 1.18  # over the median: a steady pump's few windows understate their own tail
_ENOUGH_RECORDINGS = 5
_MOST_WIDENING = 2.0
_LEAST_DEVIATION = 0.02  # 0.1 dB


def fit_familiarity(levels: Floats, recording: Indices, margin: float = 1.0) -> BandFamiliarity:
    """From (windows, channels, bands), in time order within each recording.

    The limit comes from stretches of time held out in turn. With enough recordings it widens to
    take in a new one, but only so far: one odd recording must not blind the model.
    """
    index = np.unique(recording, return_inverse=True)[1]
    counts = np.bincount(index)
    place = np.argsort(np.argsort(index, kind="stable")) - (np.cumsum(counts) - counts)[index]
    limit = _limit(levels, (place * LIMIT_FOLDS // counts[index] + index) % LIMIT_FOLDS)
    if len(counts) >= _ENOUGH_RECORDINGS:
        limit = float(
            np.clip(_limit(levels, index % (2 * LIMIT_FOLDS)), limit, _MOST_WIDENING * limit)
        )
    fitted = _fit(levels)
    return replace(fitted, whitening=fitted.whitening / np.float32(margin * limit))


def _limit(levels: Floats, folds: Indices) -> float:
    found = held_out_distances(lambda held: _fit(levels[~held]).distance(levels[held]), folds)
    typical, high = np.quantile(found, (0.5, LIMIT_QUANTILE))
    return float(max(high, _LEAST_HEADROOM * typical))


def _fit(levels: Floats) -> BandFamiliarity:
    levels = levels.reshape(len(levels), -1)
    mean = levels.mean(axis=0, dtype=np.float64)
    deviation = np.maximum(levels.std(axis=0, dtype=np.float64), _LEAST_DEVIATION)
    matrix = whitening((levels - mean) / deviation) / deviation[:, None]
    return BandFamiliarity(mean.astype(np.float32), matrix.astype(np.float32))
