"""Windows as features, with what is known of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from edge.basics.arrays import Floats, Indices
from edge.domain.decision import Classes
from edge.ensemble.frontend import FrontEnd, Place
from edge.ensemble.graph import Scaling
from trainer.pump.windows import Windows


@dataclass(frozen=True)
class Examples:
    features: Floats  # (n, features), unscaled
    labels: Indices
    recording: Indices
    part: Indices  # of the split

    @classmethod
    def of(cls, windows: Windows, part: Indices, front_end: FrontEnd, classes: Classes) -> Self:
        features = windows.map(lambda batch: front_end.views(batch).features())
        return cls(features, windows.labels(classes), windows.recordings(), part[windows.stretch])


def fit_scaling(features: Floats, layout: Mapping[str, Place]) -> Scaling:
    """Spectra are centred by bin but share one deviation, so that quiet bins stay quiet."""
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    for name, (columns, _) in layout.items():
        if name == "envelopes":  # a point in time has no statistics of its own
            mean[columns] = mean[columns].mean()
        if name != "statistics":
            deviation[columns] = np.sqrt(np.mean(deviation[columns] ** 2))
    return Scaling(mean, 1 / np.maximum(deviation, 0.01))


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
