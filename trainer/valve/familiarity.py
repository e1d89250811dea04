"""Fits the familiarity model that edge/forest/familiarity.py applies."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge.forest.familiarity import WHITENING_GRID, RowFamiliarity, standard_scores
from trainer.familiarity import LIMIT_FOLDS, LIMIT_QUANTILE, held_out_distances, whitening
from trainer.folds import ALWAYS_TRAINS, NO_GROUP, assign_folds, capped, split_units
from trainer.valve.training_set import TrainingSet

_MOST_ROWS_A_CLASS = 5000
_PRIOR_ROWS = 5  # a small class borrows this many rows' worth of the pooled spread
# A baseline has no other way to alarm, so its limit is the tighter.
_BASELINE_MARGIN, _CLASSIFIER_MARGIN = 1.2, 1.5
_WINDOWS_TO_DOUBLE = 8
_TREND_ALLOWANCE = 3.0  # a trend is noisy, and also marks the return to normal
_RAW_ALLOWANCE = 1.5  # beside its level, a single reading adds mostly noise
_MOST_DRIFT_ALLOWANCE = 100.0


def fit_familiarity(training: TrainingSet, rows: NDArray[np.intp]) -> RowFamiliarity:
    """Fit on `rows`. The limit comes from groups or stretches that a fit has not seen."""
    seed, baseline = training.options.seed, len(training.classes.names) == 1
    some = capped(training.labels, rows, _MOST_ROWS_A_CLASS, seed)
    values, labels = training.without_strays[some], training.labels[some]
    for groups in (training.groups[some], np.full_like(some, NO_GROUP)):
        folds = assign_folds(labels, split_units(labels, groups, LIMIT_FOLDS), LIMIT_FOLDS, seed)
        if folds.max() >= 2:  # else the groups are too few, and stretches stand in
            break
    rolling = list(training.rolling)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a column may be all gaps in some rows
        drift = np.ones(len(training.names) - 2 * len(rolling))
        if baseline:
            drift[rolling] = _drift(values[:, rolling].astype(np.float64))
        bounds = _bounds(training, rows, drift)
        allowance = np.concatenate([drift, drift[rolling], np.full(len(rolling), _TREND_ALLOWANCE)])
        allowance[rolling] *= _RAW_ALLOWANCE
        model = _fit(values, labels, allowance, bounds)
        seen = _nearest(model, values)
        unseen = held_out_distances(
            lambda held: _nearest(
                _fit(values[~held], labels[~held], allowance, bounds), values[held]
            ),
            folds,
        )
    unseen = np.append(unseen, seen[folds == ALWAYS_TRAINS])
    limit = np.quantile([seen, unseen], LIMIT_QUANTILE, axis=1).max()
    margin = _BASELINE_MARGIN if baseline else _CLASSIFIER_MARGIN
    if rolling:  # few separate windows show little of a level's range
        margin = max(margin, 1 + _WINDOWS_TO_DOUBLE * training.options.history / len(rows))
    return replace(model, limit=np.array(margin * limit))


def unfamiliar_rows(model: RowFamiliarity, features: NDArray[np.float32]) -> NDArray[np.bool_]:
    return np.concatenate([model.unfamiliar(part) for part in _chunks(model, features)])


def _chunks(model: RowFamiliarity, items: NDArray[Any]) -> list[NDArray[Any]]:
    return np.array_split(items, 1 + len(items) * model.centre.size // 2**18)


def _nearest(model: RowFamiliarity, values: NDArray[np.float32]) -> NDArray[np.float64]:
    return np.concatenate([model.distances(part).min(axis=0) for part in _chunks(model, values)])


def _drift(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """(columns,) how much further than in training each may go.

    One that differs mostly between long stretches, such as a warming temperature, has not shown
    its range, and is judged mainly by its trend.
    """
    means = [np.nanmean(part, axis=0) for part in np.array_split(values, LIMIT_FOLDS)]
    between = np.nan_to_num(np.nanvar(means, axis=0) / np.nanvar(values, axis=0))
    return np.asarray(np.minimum(np.maximum(1 - between, 1e-3) ** -2.0, _MOST_DRIFT_ALLOWANCE))


def _bounds(
    training: TrainingSet, rows: NDArray[np.intp], drift: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The range seen, and as much again on each side. A new category is outside it."""
    bounds = np.empty((2, len(drift)))
    for at, allowance in enumerate(drift):
        values = training.without_strays[rows, at]
        low, high = np.nan_to_num(np.array([np.nanmin(values), np.nanmax(values)], np.float64))
        room = (high - low) * allowance
        bounds[:, at] = (0, np.inf) if at in training.n_levels else (low - room, high + room)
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
