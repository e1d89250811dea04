"""Fits the familiarity model that edge/forest/familiarity.py applies."""

import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edge.forest.familiarity import WHITENING_GRID, RowFamiliarity, standard_scores
from trainer.familiarity import LIMIT_FOLDS, LIMIT_QUANTILE, held_out_distances, whitening
from trainer.folds import ALWAYS_TRAINS, NO_GROUP, assign_folds, capped, split_units
from trainer.valve.training_set import TrainingSet

_MOST_ROWS_A_CLASS = 5000
_PRIOR_ROWS = 5  # a small class borrows this many rows' worth of the pooled spread
_MARGIN = 1.5
_WINDOWS_TO_DOUBLE = 8
_TREND_ALLOWANCE = 3.0  # a trend is noisy, and also marks the return to normal
_RAW_ALLOWANCE = 1.5  # beside its level, a single reading adds mostly noise


def fit_familiarity(
    training: TrainingSet,
    features: NDArray[np.float32],
    rows: NDArray[np.intp],
    judged: NDArray[np.intp],
) -> RowFamiliarity:
    """Fit on `rows`. The limit comes from groups or stretches that a fit has not seen.

    A baseline has only bounds, on the columns that no residual has `judged`.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a column may be all gaps in some rows
        bounds = _bounds(training, features, rows)
        if len(training.classes.names) > 1:
            return _fit_classes(training, features, rows, bounds)
    bounds[:, judged] = [[-np.inf], [np.inf]]
    none = np.empty((0, 0))
    return RowFamiliarity(bounds, none, none, none, np.array(1.0))


def _fit_classes(
    training: TrainingSet,
    features: NDArray[np.float32],
    rows: NDArray[np.intp],
    bounds: NDArray[np.float64],
) -> RowFamiliarity:
    seed, rolling = training.options.seed, list(training.rolling)
    some = capped(training.labels, rows, _MOST_ROWS_A_CLASS, seed)
    values, labels = features[some], training.labels[some]
    for groups in (training.groups[some], np.full_like(some, NO_GROUP)):
        folds = assign_folds(labels, split_units(labels, groups, LIMIT_FOLDS), LIMIT_FOLDS, seed)
        if folds.max() >= 2:  # else the groups are too few, and stretches stand in
            break
    allowance = np.ones(len(training.names))
    allowance[rolling], allowance[len(allowance) - len(rolling) :] = (
        _RAW_ALLOWANCE,
        _TREND_ALLOWANCE,
    )
    model = _fit(values, labels, allowance, bounds)
    seen = _nearest(model, values)
    unseen = held_out_distances(
        lambda held: _nearest(_fit(values[~held], labels[~held], allowance, bounds), values[held]),
        folds,
    )
    unseen = np.append(unseen, seen[folds == ALWAYS_TRAINS])
    limit = np.quantile([seen, unseen], LIMIT_QUANTILE, axis=1).max()
    # Few separate windows show little of a level's range.
    margin = max(
        _MARGIN, 1 + _WINDOWS_TO_DOUBLE * training.options.history * bool(rolling) / len(rows)
    )
    return replace(model, limit=np.array(margin * limit))


def _nearest(model: RowFamiliarity, values: NDArray[np.float32]) -> NDArray[np.float64]:
    parts = np.array_split(values, 1 + len(values) * model.centre.size // 2**18)
    return np.concatenate([model.distances(part).min(axis=0) for part in parts])


def _bounds(
    training: TrainingSet, features: NDArray[np.float32], rows: NDArray[np.intp]
) -> NDArray[np.float64]:
    """The range seen, and as much again on each side. A new category is outside it."""
    bounds = np.empty((2, training.raw.shape[1]))
    for at in range(bounds.shape[1]):
        values = features[rows, at]
        low, high = np.nan_to_num(np.array([np.nanmin(values), np.nanmax(values)], np.float64))
        bounds[:, at] = (0, np.inf) if at in training.n_levels else (2 * low - high, 2 * high - low)
    return bounds


def _fit(
    values: NDArray[np.float32],
    labels: NDArray[np.intp],
    allowance: NDArray[np.float64],
    bounds: NDArray[np.float64],
) -> RowFamiliarity:
    members = [values[labels == label] for label in np.unique(labels)]
    measures = [part[:, : len(allowance)].astype(np.float64) for part in members]
    sizes = np.array([len(part) for part in members])[:, None]
    centre = np.array([np.nanmedian(part, axis=0) for part in measures])
    overall = np.nan_to_num(np.nanmedian(centre, axis=0))
    centre = np.where(np.isnan(centre), overall, centre)
    squares = np.array(
        [np.nansum((m - c) ** 2, axis=0) for m, c in zip(measures, centre, strict=True)]
    )
    pooled = squares.sum(axis=0) / sizes.sum()
    # What never varied within a class takes its scale from the classes' differences or its bounds.
    spare = np.ptp(centre, axis=0) / 10
    spare[: bounds.shape[1]] = np.maximum(
        spare[: bounds.shape[1]], np.nan_to_num(np.ptp(bounds, axis=0), posinf=0) / 30
    )
    pooled = np.where(pooled > 0, pooled, np.where(spare > 0, spare**2, 1.0))
    scale = np.sqrt((squares + _PRIOR_ROWS * pooled) / (sizes + _PRIOR_ROWS)) * allowance
    matrices = [
        whitening(standard_scores(part, middle, spread))
        for part, middle, spread in zip(members, centre, scale, strict=True)
    ]
    on_grid = np.rint(np.array(matrices) * WHITENING_GRID) / WHITENING_GRID
    return RowFamiliarity(bounds, centre, scale, on_grid, np.array(np.inf))
