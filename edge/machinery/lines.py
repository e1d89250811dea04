"""Power spectra, their floors, and the lines that stand above them."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from edge.basics.arrays import Floats

TINY = 1e-30
_LARGEST = 1e12


@dataclass(frozen=True)
class Lines:
    at: Floats  # in bins, with a fraction
    height: Floats

    def nearest(self, at: Floats) -> NDArray[np.intp]:
        """The index of the line nearest to each place."""
        return np.searchsorted((self.at[1:] + self.at[:-1]) / 2, at)


@lru_cache(maxsize=8)
def hann(n: int) -> Floats:
    return (0.5 - 0.5 * np.cos(2 * np.pi * np.arange(n) / n)).astype(np.float32)


def sound_rows(window: Floats) -> NDArray[np.bool_]:
    """Which of (channels, samples) are finite, of a size that a sensor reads, and not flat."""
    tops, bottoms = window.max(axis=1), window.min(axis=1)
    return np.asarray((bottoms > -_LARGEST) & (bottoms < tops) & (tops < _LARGEST))


def power_spectrum(signal: Floats, bins: int | None = None) -> Floats:
    """(..., n) -> the first `bins` of (..., n / 2 + 1), as the mean square of a tone on a bin."""
    n = signal.shape[-1]
    tapered = (signal - signal.mean(axis=-1, keepdims=True)) * hann(n)
    return np.asarray(8 * (np.abs(np.fft.rfft(tapered)[..., :bins]) / n) ** 2)


def floor(power: Floats, width: int) -> Floats:
    """What lies between the lines: the medians of stretches of `width` bins, joined smoothly."""
    *lead, n = power.shape
    half = min(width, n) // 2
    halves = power[..., : n // half * half].reshape(*lead, -1, half)
    stretches = np.concatenate([halves[..., :-1, :], halves[..., 1:, :]], axis=-1)
    stretches.sort()
    logs = np.log(stretches[..., half : half + 1] + TINY)
    logs = np.concatenate([logs[..., :1, :], logs, logs[..., -1:, :], logs[..., -1:, :]], axis=-2)
    joined = (logs[..., 1:, :] - logs[..., :-1, :]) * (np.arange(half, dtype=logs.dtype) / half)
    joined += logs[..., :-1, :]
    return np.asarray(np.exp(joined, out=joined).reshape(*lead, -1)[..., :n])


def sample(values: Floats, at: Floats) -> Floats:
    """(..., n) between its bins, by straight lines. `at` is held to the ends."""
    below = np.floor(at).astype(np.intp)
    low, found = (values.take(each, axis=-1, mode="clip") for each in (below, below + 1))
    found -= low
    found *= (at - below).astype(values.dtype)
    found += low
    return found


def decibels(power: Floats) -> Floats:
    return np.asarray(10 * np.log10(power + TINY))


def find_lines(height: Floats, least: float | Floats) -> Lines:
    """The peaks of (bins,). A parabola through three bins places each between them."""
    left, middle, right = height[:-2], height[1:-1], height[2:]
    at = np.flatnonzero((middle > left) & (middle >= right) & (height >= least)[1:-1])
    left, middle, right = left[at], middle[at], right[at]
    return Lines(at + 1 + 0.5 * (left - right) / (left - 2 * middle + right), middle)
