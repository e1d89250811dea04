"""Windows as features, with what is known of each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from codegen.ensemble.store import random_places
from edge.basics.arrays import Floats, Indices
from edge.domain.decision import Classes
from edge.ensemble.graph import Scaling
from edge.ensemble.inputs import SPEEDLESS, Inputs, Place
from trainer.pump.splits import Split
from trainer.pump.variants import at_another_speed, misstated, remounted
from trainer.pump.windows import Windows, tile

# What an example is. Members train on the first two kinds, and the coach on all.
RECORDED, CROPPED, VARIED = range(3)
_CROPS, _AT_OTHER_SPEEDS, _REMOUNTED, _MISSTATED = 300, 300, 450, 150
_CROPS_IN_TIME = 1500  # views in time cost a fifth as much, and differ more from crop to crop
_SLIDING = ("envelopes", "modulation", "orders")  # nets slide along these, so points scale alike
_LEAST_DEVIATION = 0.01
_LEAST_SPEED_DEVIATION = 0.1  # so that a motor's slip is not magnified into a cue

_Play = Callable[[Floats, int, np.random.Generator], tuple[Floats, float]]


@dataclass(frozen=True)
class Examples:
    """First come the split's windows end to end, as a gateway cuts them."""

    features: Floats  # (n, features), unscaled
    labels: Indices
    recording: Indices
    part: Indices  # of the split
    kind: Indices

    @classmethod
    def of(
        cls,
        split: Split,
        inputs: Inputs,
        speeds_rpm: Floats,
        classes: Classes,
        rng: np.random.Generator,
    ) -> Self:
        """`speeds_rpm` has one for each of those windows."""
        stretches, window = split.stretches, inputs.signal.window
        tiles = tile(stretches, window)
        firsts = np.searchsorted(tiles.stretch, np.arange(len(stretches)))

        def crops(count: int) -> tuple[Windows, Floats]:
            stretch, start = random_places(stretches, window, count, rng)
            found = Windows(stretches, window, stretch, start)
            return found, speeds_rpm[firsts[stretch] + start // window]

        def columns(windows: Windows, features: Sequence[Floats], kind: int) -> tuple[Any, ...]:
            known = windows.labels(classes), windows.recordings(), split.part[windows.stretch]
            return np.concatenate(features), *known, np.full(len(windows), kind)

        def as_cut(windows: Windows, speeds: Floats, kind: int) -> tuple[Any, ...]:
            batches = windows.batches()
            features = [inputs.of_windows(windows.samples(rows), speeds[rows]) for rows in batches]
            return columns(windows, features, kind)

        def as_played(windows: Windows, speeds: Floats, play: _Play, kind: int) -> tuple[Any, ...]:
            features = []
            for rows in windows.batches():
                each = [play(stretches[i].samples, window, rng) for i in windows.stretch[rows]]
                waves, ratios = map(np.array, zip(*each, strict=True))
                features.append(inputs.of_windows(waves, speeds[rows] * ratios))
            return columns(windows, features, kind)

        parts = [as_cut(tiles, speeds_rpm, RECORDED), as_cut(*crops(_CROPS), CROPPED)]
        parts.append(as_played(*crops(_REMOUNTED), remounted, VARIED))
        if SPEEDLESS in inputs.views:
            # Otherwise a spectrum between two recorded speeds passes for a fault at one of them.
            parts.append(as_played(*crops(_AT_OTHER_SPEEDS), at_another_speed, CROPPED))
            windows, speeds = crops(_MISSTATED)
            parts.append(as_cut(windows, misstated(speeds, rng), VARIED))
        else:  # a change of speed would move the fault frequencies, unknown to the members
            parts.append(as_cut(*crops(_CROPS_IN_TIME), CROPPED))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def fit_scaling(features: Floats, layout: Mapping[str, Place]) -> Scaling:
    """Spectra are centred by bin but share one deviation, so that quiet bins stay quiet."""
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    for name, (columns, _) in layout.items():
        if name in _SLIDING:
            mean[columns], deviation[columns] = mean[columns].mean(), features[:, columns].std()
        if name != "statistics":
            deviation[columns] = np.sqrt(np.mean(deviation[columns] ** 2))
        if name == "speed":
            deviation[columns] = np.maximum(deviation[columns], _LEAST_SPEED_DEVIATION)
    return Scaling(mean, 1 / np.maximum(deviation, _LEAST_DEVIATION))


def split_views(features: Any, layout: Mapping[str, Place], ops: Any = np) -> dict[str, Any]:
    """(n, features) -> each view, (n, channels, ...). With `keras.ops` it builds graph layers."""
    parts = ops.split(features, [place.columns.start for place in layout.values()][1:], axis=1)
    return {
        name: ops.reshape(part, (-1, *place.shape))
        for (name, place), part in zip(layout.items(), parts, strict=True)
    }


def join_views(views: Mapping[str, Any], names: Sequence[str], ops: Any = np) -> Any:
    return ops.concatenate([views[n] for n in names], axis=-1) if names[1:] else views[names[0]]


def balanced_batches(labels: Indices, shape: tuple[int, int], rng: np.random.Generator) -> Indices:
    """Rows drawn so that every class is as likely."""
    chance = 1 / np.bincount(labels)[labels]
    return rng.choice(len(labels), shape, p=chance / chance.sum())
