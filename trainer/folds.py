"""Folds in which each group or recording stays whole, and samples that keep every class."""

import numpy as np
from numpy.typing import NDArray

NO_GROUP = -1
ALWAYS_TRAINS = -1


def split_units(
    labels: NDArray[np.intp], groups: NDArray[np.intp], blocks: int
) -> NDArray[np.intp]:
    """(n,) equal for rows that no split may part.

    A group is a unit. Each class's other rows make `blocks` consecutive stretches, or with 0 are
    units by themselves.
    """
    units = groups.copy()
    for label in np.unique(labels):
        loose = np.flatnonzero((labels == label) & (groups == NO_GROUP))
        place = np.arange(len(loose))
        units[loose] = units.max() + 1 + (place * blocks // max(len(loose), 1) if blocks else place)
    return np.unique(units, return_inverse=True)[1]


def stretches(sequences: NDArray[np.intp], count: int) -> NDArray[np.intp]:
    """(n,) which of `count` consecutive parts of its own sequence each example lies in."""
    index = np.unique(sequences, return_inverse=True)[1]
    sizes = np.bincount(index)
    place = np.argsort(np.argsort(index, kind="stable")) - (np.cumsum(sizes) - sizes)[index]
    return np.asarray(place * count // sizes[index])


def lone_classes(labels: NDArray[np.intp], units: NDArray[np.intp]) -> list[int]:
    """The classes that lie within one unit, and so cannot be both learned and tested."""
    return [int(label) for label in np.unique(labels) if np.ptp(units[labels == label]) == 0]


def assign_folds(
    labels: NDArray[np.intp], units: NDArray[np.intp], folds: int, seed: int
) -> NDArray[np.intp]:
    """(n,) each example's fold, with every class spread as evenly as the units allow.

    A unit that holds all of some class is in no fold: it ALWAYS_TRAINS.
    """
    rng = np.random.default_rng(seed)
    units = np.unique(units, return_inverse=True)[1]
    n_units, n_classes = units.max() + 1, labels.max() + 1
    free = ~np.isin(np.arange(n_units), units[np.isin(labels, lone_classes(labels, units))])
    order = rng.permutation(np.flatnonzero(free))
    fold_of = np.full(n_units, ALWAYS_TRAINS)
    if n_units == len(labels):
        label_of = labels[np.argsort(units)]
        fold_of[order[np.argsort(label_of[order], kind="stable")]] = np.arange(len(order)) % folds
        return fold_of[units]
    counts = np.bincount(units * n_classes + labels, minlength=n_units * n_classes)
    shares = counts.reshape(n_units, n_classes) / np.maximum(np.bincount(labels), 1)
    # Weighty units go first, roughly, so that the seed still matters.
    weight = shares[order].max(axis=1) * rng.uniform(0.5, 1, len(order))
    held = np.zeros((folds, n_classes))
    for unit in order[np.argsort(-weight)]:  # to the fold with least of its classes, then of all
        fold_of[unit] = np.argmin(held @ (shares[unit] + 1e-9))
        held[fold_of[unit]] += shares[unit]
    used = np.unique(fold_of[free])
    fold_of[free] = rng.permutation(len(used))[np.searchsorted(used, fold_of[free])]
    return fold_of[units]


def sample(labels: NDArray[np.intp], most: int, seed: int) -> NDArray[np.intp]:
    """Sorted indices of about `most` rows in the classes' shares, with some of every class."""
    if len(labels) <= most:
        return np.arange(len(labels))
    rng = np.random.default_rng(seed)
    members = (np.flatnonzero(labels == label) for label in np.unique(labels))
    parts = [
        rng.choice(rows, -(-len(rows) * most // len(labels)), replace=False) for rows in members
    ]
    return np.sort(np.concatenate(parts))


def capped(
    labels: NDArray[np.intp], rows: NDArray[np.intp], most: int, seed: int
) -> NDArray[np.intp]:
    """At most `most` of `rows` from each class, each class in its order."""
    members = [rows[labels[rows] == label] for label in np.unique(labels[rows])]
    return np.concatenate([part[sample(labels[part], most, seed)] for part in members])
