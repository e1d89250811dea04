"""The paper's section 4.1: repeats, constant columns, Pearson screening and Gini importance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from trainer.folds import capped
from trainer.valve.forest import CSERFClassifier

_SCREENING_VALUES = 500_000
_REDUNDANT_PEARSON = 0.995
_SIGNIFICANT_Z = 3.0
_SHADOW_MARGIN = 1.15
_LUCKY_SHADOWS = 8  # about so many useless columns outrank the bar, however wide the table
_CHANCE_REPEATS = 0.01
_PRIOR_ROWS = 2


@dataclass(frozen=True)
class Preparation:
    """From features to the forest's inputs, fitted on training rows alone."""

    inputs: tuple[int, ...]
    level_orders: dict[int, NDArray[np.intp]]  # a category's levels, from healthiest to worst
    dropped: dict[int, str]  # feature -> why

    def apply(self, features: NDArray[np.float32], rows: NDArray[np.intp]) -> NDArray[np.float32]:
        """(rows, inputs)"""
        inputs: NDArray[np.float32] = features[np.ix_(rows, np.array(self.inputs))]
        for at, feature in enumerate(self.inputs):
            if feature in self.level_orders:
                inputs[:, at] = recoded(inputs[:, at], self.level_orders[feature])
        return inputs


def recoded(codes: NDArray[np.float32], order: NDArray[np.intp]) -> NDArray[np.float32]:
    """Category codes as places in `order`. Gaps stay."""
    places = np.append(np.argsort(order), np.nan).astype(np.float32)
    return np.asarray(places[np.nan_to_num(codes, nan=-1).astype(np.intp)])


def first_copies(features: NDArray[np.float32], labels: NDArray[np.intp]) -> NDArray[np.bool_]:
    """(n,) false for a row that repeats an earlier one by more than chance.

    Coarse findings coincide all the time, and how often is what the forest must learn, so a
    repeat stays if independent columns would be expected to produce it.
    """
    digest, log_chance = labels.astype(np.uint64), np.zeros(len(labels))
    for values in features.T:
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        digest = (digest ^ digest >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)
        digest += codes.astype(np.uint64) * np.uint64(0xBF58476D1CE4E5B9)
        log_chance += np.log(counts / len(labels))[codes]
    keep = log_chance > np.log(_CHANCE_REPEATS / len(labels))
    keep[np.unique(digest, return_index=True)[1]] = True
    return np.asarray(keep)


def prepare(
    features: NDArray[np.float32],
    labels: NDArray[np.intp],
    rows: NDArray[np.intp],
    names: Sequence[str],
    n_levels: dict[int, int],
    seed: int,
) -> Preparation:
    """Fit on `rows`. `names` has one entry a feature, and `n_levels` one a category."""
    orders = {at: by_severity(features[rows, at], labels[rows], n) for at, n in n_levels.items()}
    varying = tuple(at for at in range(len(names)) if _varies(features[rows, at]))
    dropped = dict.fromkeys(sorted(set(range(len(names))) - set(varying)), "constant")
    if len(varying) > 1:
        # Every class gets an equal part of the sample, so that a rare fault keeps its columns.
        most = max(_SCREENING_VALUES // len(varying) // (labels.max() + 1), 500)
        some = capped(labels, rows, most, seed)
        values = Preparation(varying, orders, {}).apply(features, some)
        screened = _screen(values, labels[some], [names[at] for at in varying], seed)
        dropped |= {varying[at]: why for at, why in screened.items()}
    inputs = tuple(at for at in varying if at not in dropped) or varying or (0,)
    return Preparation(inputs, orders, {at: why for at, why in dropped.items() if at not in inputs})


def _varies(values: NDArray[np.float32]) -> bool:
    gaps = np.isnan(values)
    return not gaps.all() and bool(gaps.any() or values.min() < values.max())


def by_severity(codes: NDArray[np.float32], labels: NDArray[np.intp], n: int) -> NDArray[np.intp]:
    """Levels by their share of faults and then their mean class, so a threshold parts them well."""
    present = ~np.isnan(codes)
    levels, severity = codes[present].astype(np.intp), (labels > 0) + labels / (labels.max() + 1)
    total = np.bincount(levels, severity[present], n) + _PRIOR_ROWS * severity.mean()
    return np.argsort(total / (np.bincount(levels, minlength=n) + _PRIOR_ROWS), kind="stable")


def _screen(
    values: NDArray[np.float32], labels: NDArray[np.intp], names: Sequence[str], seed: int
) -> dict[int, str]:
    """Pearson alone drops nothing: the forest must also find a column no better than chance."""
    ranks = rankdata(values, axis=0, nan_policy="omit")  # so that one outlier sets no correlation
    ranks = _standardised(np.nan_to_num(ranks - np.nanmean(ranks, axis=0)))
    classes = _standardised((labels[:, None] == np.unique(labels)).astype(np.float64))

    def related(columns: NDArray[np.float64]) -> NDArray[np.bool_]:
        pearson = np.abs(_standardised(columns).T @ classes).max(axis=1)  # Eq. 24
        return np.asarray(pearson * np.sqrt(len(labels)) > _SIGNIFICANT_Z)

    dropped: dict[int, str] = {}
    gaps = np.isnan(values)
    for a, b in np.argwhere(np.triu(np.abs(ranks.T @ ranks) > _REDUNDANT_PEARSON, 1)).tolist():
        if a in dropped or b in dropped or (gaps[:, a] & ~gaps[:, b]).any():
            continue
        apart = ranks[:, a] - np.sign(ranks[:, a] @ ranks[:, b]) * ranks[:, b]
        if not related(apart[:, None])[0]:
            dropped[b] = f"redundant: it follows {names[a]}"

    others = [at for at in range(len(names)) if at not in dropped]
    shadows = np.random.default_rng(seed).permuted(values[:, others], axis=0)
    forest = CSERFClassifier(
        max_features=min(max(len(others) // 2, 2), 32),
        min_samples_leaf=3 + len(labels) // 2000,
        random_state=seed,
    ).fit(np.hstack([values[:, others], shadows]), labels)
    real, shuffled = forest.feature_importances_.reshape(2, -1)
    # Half of all useless columns beat their own copy, and hundreds of them would crowd a useful
    # one out of the candidate splits. So a column must also rank with the best of all copies.
    bar = np.sort(shuffled)[-_LUCKY_SHADOWS] if len(others) >= _LUCKY_SHADOWS else 0
    useless = (real <= np.maximum(_SHADOW_MARGIN * shuffled, bar)) & ~related(ranks[:, others])
    why = "no correlation with the state, and no more important than shuffled columns"
    return dropped | {others[at]: why for at in np.flatnonzero(useless)}


def _standardised(columns: NDArray[np.float64]) -> NDArray[np.float64]:
    """Centred and of length 1, so that a dot product is Pearson's coefficient."""
    centred = columns - columns.mean(axis=0)
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9))
