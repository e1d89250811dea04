"""The quantization gate: int8 must decide as float does."""

from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from edge.basics.arrays import Floats
from edge.domain.decision import cheapest

CHECK_WINDOWS = 1200
LEAST_AGREEMENT = 0.99
NEAR_TIE = 0.02


def disturb(windows: Floats, rng: np.random.Generator) -> Floats:
    """Every other of (n, channels, samples) as another mounting gives it: gain, tilt and noise."""
    some = windows[::2]
    spectrum = np.fft.rfft(some)
    slope = np.linspace(-1, 1, spectrum.shape[-1])
    gain_db = rng.normal(0, 4, (len(some), 1, 1)) + rng.normal(0, 2, (len(some), 1, 1)) * slope
    noise = some.std(axis=-1, keepdims=True) * rng.uniform(0, 0.2, (len(some), 1, 1))
    disturbed = windows.copy()
    disturbed[::2] = np.fft.irfft(spectrum * 10 ** (gain_db / 20), some.shape[-1])
    disturbed[::2] += noise * rng.standard_normal(some.shape, np.float32)
    return disturbed


def agreement(exact: Floats, quantized: Floats, costs: NDArray[np.float64]) -> tuple[float, float]:
    """The share of (n, classes) probabilities that decide alike, with near-ties and without.

    A near-tie is one where moving NEAR_TIE of float's probability from one class to another gives
    int8's decision.
    """
    decided = cheapest(quantized, costs)
    same = cheapest(exact, costs) == decided
    excused = same.copy()
    for giver, taker in permutations(range(len(costs)), 2):
        moved = exact[~same].astype(np.float64)
        amount = np.minimum(moved[:, giver], NEAR_TIE)
        moved[:, giver] -= amount
        moved[:, taker] += amount
        excused[~same] |= cheapest(moved, costs) == decided[~same]
    return float(excused.mean()), float(same.mean())
