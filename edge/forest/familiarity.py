"""Whether a row is like the training data."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge.valve.arrays import rows_of, some

# Scores and whitening lie on binary grids, so that their product is exact in any order of
# summation, and a row gets the same answer alone, in a batch and on any processor.
SCORE_GRID = 2.0**10
WHITENING_GRID = 2.0**16
_KNEE = 3.0
_MOST_SCORE = 1000.0
_JUST_OUTSIDE, _PER_WIDTH = 1.01, 4.0  # the ratio at a bound, and its rise beyond
_MOST_RATIO = 1000.0
_TINY = 1e-30


def standard_scores(
    features: NDArray[np.float32], centre: NDArray[np.float64], scale: NDArray[np.float64]
) -> NDArray[np.float64]:
    """(..., n, measures) deviations. Past 3 they grow as a square root, which tames heavy tails.

    A gap scores 0, and a level over a part-filled window counts for less.
    """
    n_measures = centre.shape[-1]
    scores = features.T[:n_measures] - centre[..., None]
    scores /= scale[..., None]
    if n_rolling := features.shape[1] - n_measures:
        scores[..., -2 * n_rolling : -n_rolling, :] *= np.sqrt(features.T[n_measures:])
    size = np.abs(scores)
    size[np.isnan(size)] = 0
    if some(far := size > _KNEE):
        size[far] = np.minimum(np.sqrt(_KNEE * size[far]), _MOST_SCORE)
    size *= SCORE_GRID
    np.rint(size, out=size)
    size *= 1 / SCORE_GRID
    return np.asarray(np.copysign(size, scores, out=size).swapaxes(-1, -2))


@dataclass(frozen=True)
class RowFamiliarity:
    """A row is familiar if each column is within bounds and the whole is near some class."""

    bounds: NDArray[np.float64]  # (2, columns); a constant column's are equal
    centre: NDArray[np.float64]  # (classes, measures); normal is first; a baseline needs none
    scale: NDArray[np.float64]  # (classes, measures)
    whitening: NDArray[np.float64]  # (classes, measures, measures)
    limit: NDArray[np.float64]  # () the greatest familiar distance

    def distances(
        self, features: NDArray[np.float32], classes: slice = slice(None)
    ) -> NDArray[np.float64]:
        """(classes, n) Mahalanobis distances, squared, in the 4-norm.

        That norm lets one straying column show among many quiet ones.
        """
        scores = standard_scores(features, self.centre[classes], self.scale[classes])
        white = self.whitening[classes].swapaxes(1, 2) @ scores.swapaxes(1, 2)
        white *= white
        white *= white
        return np.asarray(np.sqrt(np.add.reduce(white, axis=1)))

    def outside(self, features: NDArray[np.float32]) -> NDArray[np.bool_]:
        """(n, columns)"""
        values = features[:, : self.bounds.shape[1]]
        return np.asarray((values < self.bounds[0]) | (values > self.bounds[1]))

    def ratios(self, features: NDArray[np.float32], exact: bool = True) -> NDArray[np.float64]:
        """(n,) the distance to the nearest class over the limit, or more if out of bounds.

        Unless `exact`, the first class that is within the limit stands for the nearest.
        """
        found, limit = np.zeros(len(features)), max(float(self.limit), _TINY)
        if len(self.centre):
            first = self.distances(features, slice(None if exact else 1))
            found = np.minimum.reduce(first) / limit
            for label in range(len(first), len(self.centre)):
                rest = np.flatnonzero(found > 1)
                own = self.distances(rows_of(features, rest), slice(label, label + 1))
                found[rest] = np.minimum(found[rest], own[0] / limit)
        if some(outside := self.outside(features)):
            rows = outside.any(axis=1)
            values, (low, high) = features[rows, : self.bounds.shape[1]], self.bounds
            # Constants and categories have no width, so any step out of them is the greatest.
            width = np.nan_to_num(high - low, posinf=0) + _TINY
            excess = np.fmax.reduce(np.fmax(low - values, values - high) / width, axis=1)
            found[rows] = np.maximum(found[rows], _JUST_OUTSIDE + _PER_WIDTH * excess)
        return np.asarray(np.minimum(found, _MOST_RATIO))
