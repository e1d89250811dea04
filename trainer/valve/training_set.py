"""The labelled rows of a data set, ready to be split."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from edge.domain.decision import NO_CLASS, Classes
from edge.forest.history import with_histories
from edge.forest.spec import feature_names
from trainer.folds import NO_GROUP, split_units, stretches
from trainer.valve.dataset import Dataset
from trainer.valve.hyperparameters import Hyperparameters
from trainer.valve.options import ValveOptions
from trainer.valve.preparation import Preparation, first_copies, prepare
from trainer.valve.strays import sentinels, strays

TIME_BLOCKS = 12
_ROWS_FOR_OFFSETS = 20


@dataclass(frozen=True)
class TrainingSet:
    """Arrays cover all rows of the data set; `rows` are those to learn from."""

    data: Dataset
    classes: Classes
    options: ValveOptions
    raw: NDArray[np.float32]  # a sentinel is a gap
    ordinary: NDArray[np.float32]  # and here a stray value too
    names: list[str]  # of the features, fills aside
    rolling: tuple[int, ...]
    given: tuple[int, ...]
    n_levels: dict[int, int]  # of each category column that is not given
    labels: NDArray[np.intp]
    groups: NDArray[np.intp]
    units: NDArray[np.intp]  # equal for rows that no split may part
    rows: NDArray[np.intp]
    features: NDArray[np.float32]  # of `raw`; with given columns, of the residuals once known

    @classmethod
    def of(cls, data: Dataset, classes: Classes, options: ValveOptions) -> Self:
        columns = data.layout.columns
        names = [column.name for column in columns]
        given = tuple(map(names.index, data.layout.given))
        n_levels = {at: len(c.levels) for at, c in enumerate(columns) if c.levels is not None}
        raw = _blanked(data.raw, sentinels, n_levels)
        ordinary = _blanked(raw, partial(strays, labels=data.labels), n_levels)
        rolling = tuple(
            at
            for at, values in enumerate(raw.T if options.history > 1 else ())
            if at not in (*n_levels, *given) and len(np.unique(values[~np.isnan(values)])) > 2
        )
        features = with_histories(raw, data.sequences, rolling, options.history)
        rows = np.flatnonzero(data.labels != NO_CLASS)
        baseline = len(classes.names) == 1
        if not baseline:
            rows = rows[first_copies(features, data.labels)[rows]]
        groups = data.groups if np.ptp(data.groups[rows]) else np.full_like(data.groups, NO_GROUP)
        units = np.zeros_like(groups)
        blocks = TIME_BLOCKS if data.layout.timed or baseline else 0
        units[rows] = split_units(data.labels[rows], groups[rows], blocks)
        if baseline and learned_machines(data):  # it is for those machines at other times
            own = data.machines != NO_GROUP
            units[own] = units.max() + 1 + stretches(data.machines[own], TIME_BLOCKS)
        return cls(
            data,
            classes,
            options,
            raw,
            ordinary,
            feature_names(names, rolling),
            rolling,
            given,
            {at: n for at, n in n_levels.items() if at not in given},
            data.labels,
            groups,
            units,
            rows,
            features,
        )

    @property
    def defaults(self) -> Hyperparameters:
        """Many rows of one machine or stretch are near copies, so a leaf then needs several."""
        clustered = len(np.unique(self.units[self.rows])) < len(self.rows) / 10
        leaf = max(size for size in (1, 2, 4) if size == 1 or len(self.rows) >= 1000 * size)
        return Hyperparameters(min_samples_leaf=leaf if clustered else 1)

    def prepare(self, rows: NDArray[np.intp]) -> Preparation:
        return prepare(
            self.features, self.labels, rows, self.names, self.n_levels, self.options.seed
        )


def learned_machines(
    data: Dataset, rows: NDArray[np.intp] | slice = slice(None)
) -> tuple[str, ...]:
    """Those with enough healthy `rows` to show their offsets, if they are several and have most."""
    machines = data.machines[rows][data.labels[rows] == 0]
    counts = np.bincount(machines[machines != NO_GROUP]).tolist()
    pairs = zip(data.layout.machine_names, counts, strict=False)
    learned = {name: count for name, count in pairs if count >= _ROWS_FOR_OFFSETS}
    return tuple(learned) if len(learned) > 1 and 2 * sum(learned.values()) > sum(counts) else ()


def _blanked(
    raw: NDArray[np.float32],
    find: Callable[[NDArray[np.float32]], NDArray[np.bool_]],
    categories: Container[int],
) -> NDArray[np.float32]:
    """With gaps for what `find` finds in each number column; `raw` itself if that is nothing."""
    blanked = raw
    for at, values in enumerate(raw.T):
        if at not in categories and (found := find(values)).any():
            blanked = raw.copy() if blanked is raw else blanked
            blanked[found, at] = np.nan
    return blanked
