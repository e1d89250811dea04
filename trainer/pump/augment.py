"""Changes to a batch of views that leave the fault what it is.

A batch is (windows, channels, ...) in standard deviations, and its targets (windows, classes).
"""

import math
from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np

from edge.basics.arrays import Floats

Batch: TypeAlias = tuple[Floats, Floats]
# The third argument is how many deviations one decibel is.
Augmentation: TypeAlias = Callable[[Floats, Floats, float, np.random.Generator], Batch]

GAIN_DB, _TILT_DB = 6.0, 3.0
_SPEED_RATIO = 1.5
_ALIKE = 8  # windows that share one draw of a speed
_FOREIGN = 18  # windows of a batch
_RIPPLES = np.arange(1, 25)


def ripples(shape: tuple[int, ...], points: int, rng: np.random.Generator) -> Floats:
    """(*shape, points): smooth random curves of about unit size, as resonances give a spectrum."""
    amplitudes = rng.standard_normal((*shape, len(_RIPPLES))) / _RIPPLES**0.5
    return amplitudes @ _cosines(points)


@cache
def _cosines(points: int) -> Floats:
    return np.cos(np.pi * np.outer(_RIPPLES, np.linspace(0, 1, points)))


def mixup(views: Floats, targets: Floats, per_db: float, rng: np.random.Generator) -> Batch:
    """Blends of two windows, for states between those that were recorded."""
    share = rng.beta(0.4, 0.4, (len(views), 1)).astype(np.float32)
    wide = share.reshape(-1, *[1] * (views.ndim - 1))
    return views * wide + views[::-1] * (1 - wide), targets * share + targets[::-1] * (1 - share)


def remount(views: Floats, targets: Floats, per_db: float, rng: np.random.Generator) -> Batch:
    """Another gain and tilt of a spectrum, as a sensor has after it is refitted."""
    gain_db, tilt_db = (rng.normal(0, size, (len(views), 1, 1)) for size in (GAIN_DB, _TILT_DB))
    change_db = gain_db + tilt_db * np.linspace(-1, 1, views.shape[-1])
    change_db[:_FOREIGN] *= 3  # the first windows become foreign spectra, whose level may be any
    return views + (per_db * change_db).astype(np.float32), targets


def foreign_spectra(
    views: Floats, targets: Floats, per_db: float, rng: np.random.Generator
) -> Batch:
    """Some spectra become those of unknown machines, with no class preferred.

    A spectrum is mostly its machine's resonances. A member that has learned to abstain on foreign
    ones leaves the decision to the envelope members instead of outvoting them.
    """
    size_db = np.exp(rng.uniform(math.log(2), math.log(10), (_FOREIGN, 1, 1)))
    views, targets = views.copy(), targets.copy()
    views[:_FOREIGN] *= rng.uniform(0, 1, (_FOREIGN, 1, 1))
    views[:_FOREIGN] += per_db * size_db * ripples((_FOREIGN, views.shape[1]), views.shape[-1], rng)
    targets[:_FOREIGN] = 1 / targets.shape[1]
    return views, targets


def drift(views: Floats, targets: Floats, per_db: float, rng: np.random.Generator) -> Batch:
    """What differs between two windows of one class is running condition, and may befall any."""
    labels, count = targets.argmax(axis=1), len(views)
    classmates = ((labels[:, None] == labels) + rng.random((count, count))).argmax(axis=1)
    differences = (views - views[classmates])[rng.permutation(count)]
    return views + differences * rng.normal(0, 0.7, (count, 1, 1)).astype(np.float32), targets


def change_speed(views: Floats, targets: Floats, per_db: float, rng: np.random.Generator) -> Batch:
    """Envelopes run faster or slower and start elsewhere; their resonances stay where they are."""
    points, changed = views.shape[-1], np.empty_like(views)
    for first in range(0, len(views), _ALIKE):
        middle, speed = rng.uniform(0.2, 0.8) * points, _SPEED_RATIO ** rng.uniform(-1, 1)
        at = np.rint(middle + (np.arange(points) - points / 2) * speed).astype(int)
        mirrored = points - 1 - np.abs(points - 1 - np.abs(at))
        changed[first : first + _ALIKE] = views[first : first + _ALIKE].take(mirrored, axis=-1)
    return changed, targets
