"""Power spectra, their floors, and the lines that stand above them."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]

TINY = 1e-30


@dataclass(frozen=True)
class Lines:
    at: Floats  # in bins, with a fraction
    height_db: Floats


@lru_cache(maxsize=8)
def hann(n: int) -> Floats:
    return (0.5 - 0.5 * np.cos(2 * np.pi * np.arange(n) / n)).astype(np.float32)


def power_spectrum(signal: Floats, bins: int | None = None) -> Floats:
    """(..., n) -> the first `bins` of (..., n / 2 + 1), as the mean square of a tone on a bin."""
    n = signal.shape[-1]
    tapered = (signal - signal.mean(axis=-1, keepdims=True)) * hann(n)
    return np.asarray(8 * (np.abs(np.fft.rfft(tapered)[..., :bins]) / n) ** 2)


def floor(power: Floats, width: int) -> Floats:
    """What lies between the lines: the medians of stretches of `width` bins, joined smoothly."""
    n = power.shape[-1]
    width = min(width, n)
    starts = np.append(np.arange(0, n - width, max(width // 2, 1)), n - width)
    medians = np.sort(power[..., starts[:, None] + np.arange(width)])[..., width // 2]
    place = np.interp(np.arange(n), starts + width // 2, np.arange(len(starts)))
    return np.asarray(np.exp(sample(np.log(medians + TINY), place)))


def sample(values: Floats, at: Floats) -> Floats:
    """(..., n) between its bins, by straight lines. `at` is held to the ends."""
    last = values.shape[-1] - 1
    at = np.clip(at, 0, last)
    below = at.astype(np.intp)
    low, high = values[..., below], values[..., np.minimum(below + 1, last)]
    return np.asarray(low + (high - low) * (at - below).astype(values.dtype))


def decibels(power: Floats) -> Floats:
    return np.asarray(10 * np.log10(power + TINY))


def find_lines(height_db: Floats, least_db: float) -> Lines:
    """The peaks of (bins,). A parabola through three bins places each between them."""
    left, middle, right = height_db[:-2], height_db[1:-1], height_db[2:]
    at = np.flatnonzero((middle > left) & (middle >= right) & (middle >= least_db))
    left, middle, right = left[at], middle[at], right[at]
    return Lines(at + 1 + 0.5 * (left - right) / (left - 2 * middle + right), middle)
