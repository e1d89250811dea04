"""What fitting any family's Mahalanobis distance, and its limit, comes down to."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from trainer.folds import ALWAYS_TRAINS

LIMIT_FOLDS = 5
LIMIT_QUANTILE = 0.99
_SHRINKAGE = 0.3  # of the correlations, towards none


def whitening(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """(measures, measures), which decorrelates the standard `scores` (n, measures).

    No variance counts as less than 1.
    """
    moments = scores.T @ scores / len(scores)
    covariance = (1 - _SHRINKAGE) * moments
    np.fill_diagonal(covariance, np.maximum(moments.diagonal(), 1))
    return np.linalg.inv(np.linalg.cholesky(covariance)).T


def held_out_distances(
    distances: Callable[[NDArray[np.bool_]], NDArray[np.floating]], folds: NDArray[np.intp]
) -> NDArray[np.floating]:
    """Of each fold in turn. `distances(held)` fits on the other examples and measures those."""
    found = [distances(folds == fold) for fold in np.unique(folds[folds != ALWAYS_TRAINS])]
    return np.concatenate([[], *found])
