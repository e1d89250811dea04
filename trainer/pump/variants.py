"""The recordings as they might have been on another day.

Held-out recordings are mostly like the training ones, and every member gets them right. They cannot
show the coach whom to believe once the machine or its sensors have changed.
"""

import math

import numpy as np

from edge.basics.arrays import Bins, Floats, fast_length
from edge.pump.measures import centre
from trainer.pump.augment import GAIN_DB, ripples

_SPEED_RATIO = 1.3  # either way: enough to bridge two speeds that are 1.7 times apart
_RIPPLE_DB = (1.0, 10.0)  # from a sensor refitted to another machine
_CURVE_POINTS = 256
_SPEED_ERRORS = (0.03, 0.12)  # from a motor's slip to more than the signal can correct


def at_another_speed(
    samples: Floats, window: int, rng: np.random.Generator
) -> tuple[Floats, float]:
    """A window of (channels, n) played faster or more slowly, and the ratio of the speeds."""
    bins, ratio = _played(samples, window, rng)
    return np.fft.irfft(bins, window, norm="forward").astype(np.float32), ratio


def remounted(samples: Floats, window: int, rng: np.random.Generator) -> tuple[Floats, float]:
    """The same, with other resonances and another gain."""
    bins, ratio = _played(samples, window, rng)
    size_db = math.exp(rng.uniform(*np.log(_RIPPLE_DB)))
    curve_db = size_db * ripples((len(samples),), _CURVE_POINTS, rng) + rng.normal(0, GAIN_DB)
    # Resonances lie closer together at low frequencies.
    at = np.rint(np.linspace(0, 1, bins.shape[1]) ** 0.5 * (_CURVE_POINTS - 1)).astype(np.intp)
    bins *= (10 ** (curve_db / 20)).astype(np.float32).take(at, axis=1)
    return np.fft.irfft(bins, window, norm="forward").astype(np.float32), ratio


def _played(samples: Floats, window: int, rng: np.random.Generator) -> tuple[Bins, float]:
    length = min(fast_length(round(window * _SPEED_RATIO ** rng.uniform(-1, 1))), samples.shape[1])
    start, count = rng.integers(samples.shape[1] - length + 1), window // 2 + 1
    bins = np.fft.rfft(centre(samples[:, start : start + length]), norm="forward")[:, :count]
    # Played more slowly, a signal leaves the top of the band empty, as no machine does.
    bins = np.pad(bins, ((0, 0), (0, count - bins.shape[1])), "reflect")
    ratio = length / window
    return bins * ratio**2, ratio  # forces grow as the speed squared


def misstated(speeds_rpm: Floats, rng: np.random.Generator) -> Floats:
    """Speeds that are wrong enough to put a fault at another order."""
    errors = rng.uniform(*_SPEED_ERRORS, len(speeds_rpm)) * rng.choice([-1, 1], len(speeds_rpm))
    return np.asarray(speeds_rpm * (1 + errors))
