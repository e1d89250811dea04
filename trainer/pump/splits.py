"""Which data is held out from which. Windows of one group or recording stay together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from codegen.ensemble.store import RunningStretch
from edge.basics.arrays import Indices
from trainer.folds import ALWAYS_TRAINS, assign_folds, lone_classes
from trainer.pump.windows import tile

TEST = -2  # never used for a choice
_FOLDS = 4


@dataclass(frozen=True)
class Split:
    by: str  # "group", "recording" or "time"
    stretches: Sequence[RunningStretch]
    part: Indices  # for each stretch, the fold that holds it out, or ALWAYS_TRAINS or TEST
    unvalidated: tuple[str, ...]  # classes seen in one group or recording only

    @property
    def folds(self) -> list[int]:
        return sorted(set(self.part[self.part >= 0].tolist()))

    @property
    def has_test(self) -> bool:
        return TEST in self.part

    def listing(self) -> list[dict[str, object]]:
        """Each stretch's recording and part, for the model directory."""
        names = {ALWAYS_TRAINS: "training", TEST: "test"}
        return [
            {**stretch.origin.model_dump(), "part": names.get(part, f"fold {part + 1}")}
            for stretch, part in zip(self.stretches, self.part.tolist(), strict=True)
        ]

    def warnings(self) -> list[str]:
        parts = zip(self.stretches, self.part, strict=True)
        held_out = {stretch.origin.label for stretch, part in parts if part != ALWAYS_TRAINS}
        return [self.describe()] * (self.by == "time" or not self.folds) + [
            f"{name} was seen in one event only, so it stayed in training and is unvalidated."
            for name in self.unvalidated
            if name not in held_out
        ]

    def describe(self) -> str:
        if not self.folds:
            return "Nothing could be held out, so there is no measure of accuracy."
        if self.by == "time":
            return (
                "There is one recording a class, so stretches of it were held out in turn, with a "
                "gap of one window. The figures are optimistic: they say nothing about another "
                "day, speed or machine."
            )
        if self.has_test:
            return (
                f"Split 3:1:1 by {self.by}. Four fifths took turns as validation data; the figures "
                "are of the last fifth, on which nothing was chosen."
            )
        return (
            f"Split by {self.by} into {len(self.folds)} parts, each left out in turn. The few "
            "choices of training were made on the same held-out predictions."
        )


def split_stretches(stretches: Sequence[RunningStretch], window: int, seed: int) -> Split:
    """By group if a class recurs in another, else by recording, else by time."""
    origins = [stretch.origin for stretch in stretches]
    names, labels = np.unique([origin.label for origin in origins], return_inverse=True)
    grouped = len({o.group for o in origins if not o.event}) > 1
    for by in ("group", "recording") if grouped else ("recording",):
        keys = [
            o.group if o.group is not None and (by == "group" or o.event) else o.number
            for o in origins
        ]
        codes = {key: code for code, key in enumerate(dict.fromkeys(keys))}
        units = np.array([codes[key] for key in keys])
        lone = lone_classes(labels, units)
        unvalidated = tuple(names[lone].tolist())
        if len(lone) < len(names):
            return Split(by, stretches, _parts(labels, units, lone, seed), unvalidated)
    return Split("time", *_by_time(stretches, window), unvalidated)


def _parts(labels: Indices, units: Indices, lone: Sequence[int], seed: int) -> Indices:
    """Groups are few, so one that holds a `lone` class is still held out, without that class."""
    usual, part_of = ~np.isin(labels, lone), np.full(units.max() + 1, ALWAYS_TRAINS)
    fewest = min(len(set(units[labels == label])) for label in np.unique(labels[usual]))
    count = _FOLDS + int(fewest > _FOLDS)
    part_of[units[usual]] = assign_folds(labels[usual], units[usual], count, seed)
    part = part_of[units]
    part[part == _FOLDS] = TEST
    # Every class stays in training: one that a fold would remove whole is never held out.
    for label in np.unique(labels):
        if len(set(part[labels == label]) - {TEST}) < 2:
            part[labels == label] = ALWAYS_TRAINS
    return part


def _by_time(
    stretches: Sequence[RunningStretch], window: int
) -> tuple[list[RunningStretch], Indices]:
    """Each recording in up to four stretches, with one window left out between them."""
    pieces: list[RunningStretch] = []
    part: list[int] = []
    for origin, own in groupby(stretches, lambda stretch: stretch.origin):
        windows = tile(list(own), window)
        count = min(_FOLDS, (len(windows) + 1) // 2)
        if origin.event or count < 2:
            pieces += windows.stretches
            part += [ALWAYS_TRAINS] * len(windows.stretches)
            continue
        for fold, rows in enumerate(np.array_split(np.arange(len(windows) + 1), count)):
            for stretch in np.unique(windows.stretch[rows[:-1]]):
                starts = windows.start[rows[:-1]][windows.stretch[rows[:-1]] == stretch]
                samples = windows.stretches[stretch].samples[:, starts[0] : starts[-1] + window]
                pieces.append(RunningStretch(origin, samples))
                part.append(fold)
    return pieces, np.array(part)
