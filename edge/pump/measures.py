"""The numbers that a vibration analyst reads. They need no model."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from edge.basics.arrays import Floats, fast_length, padded
from edge.domain.channels import Channel, unit_factor
from edge.machinery.lines import hann

VELOCITY_BAND_HZ = (10.0, 1000.0)
ZONE_LIMITS_MM_S = (2.5, 4.0, 6.6)  # ISO 10816-7, category I, up to 200 kW
_SPEED_TOLERANCE = 0.03  # an induction motor slips by about this much
_HANN_LOBE_BINS = 2


def zone(velocity_mm_s: float) -> str:
    """A: as new. B: fit for long-term running. C: for a limited time. D: damaging."""
    return "ABCD"[bisect_left(ZONE_LIMITS_MM_S, velocity_mm_s)]


def velocity_band_hz(rate_hz: float) -> tuple[float, float]:
    """The part of the standard's band that this rate covers."""
    return VELOCITY_BAND_HZ[0], min(VELOCITY_BAND_HZ[1], rate_hz / 2)


def line_reach_hz(line_hz: float, bin_hz: float) -> float:
    """How far to either side the power of a shaft order may lie."""
    return _SPEED_TOLERANCE * line_hz + _HANN_LOBE_BINS * bin_hz


def mean(signal: Floats) -> Floats:
    """(..., samples) -> (..., 1). A product with a column is several times quicker than a sum."""
    return signal @ _even_weights(signal.shape[-1], signal.dtype)


def centre(signal: Floats) -> Floats:
    """(..., samples) without its mean."""
    return signal - mean(signal)


@lru_cache(maxsize=64)
def _even_weights(n: int, dtype: "np.dtype[np.floating]") -> Floats:
    return np.full((n, 1), 1 / n, np.result_type(dtype, np.float32))


def dot(a: Floats, b: Floats) -> Floats:
    """The sum of a * b over the last axis, without a temporary."""
    product: Floats = (a[..., None, :] @ b[..., None])[..., 0, 0]
    return product


class Meter:
    """Measures each channel of one source, in so far as its unit and the speed are known."""

    def __init__(self, rate_hz: float, channels: Sequence[Channel]):
        self._rate_hz = rate_hz
        self._to_m_s2 = [unit_factor(channel.unit, "m/s2") for channel in channels]
        self._to_mm_s = [unit_factor(channel.unit, "mm/s") for channel in channels]
        self.knows_units = any(self._to_m_s2) or any(self._to_mm_s)

    def waveform(self, centred: Floats) -> list[dict[str, float]]:
        """RMS, crest factor (peak / RMS) and kurtosis (3 for noise) of (channels, samples)."""
        n = centred.shape[1]
        squares = centred * centred
        powers = dot(centred, centred).tolist()
        peaks, fourths = squares.max(axis=1).tolist(), dot(squares, squares).tolist()
        found: list[dict[str, float]] = []
        for power, peak, fourth, to_m_s2 in zip(powers, peaks, fourths, self._to_m_s2, strict=True):
            if not (power > 0 and fourth < math.inf):
                found.append({})
                continue
            rms = math.sqrt(power / n)
            crest_factor, kurtosis = math.sqrt(peak) / rms, n * fourth / power**2
            found.append({"rms": rms, "crest_factor": crest_factor, "kurtosis": kurtosis})
            if to_m_s2:
                found[-1]["acceleration_m_s2"] = rms * to_m_s2
        return found

    def spectral(self, centred: Floats, speed_rpm: float | None = None) -> list[dict[str, float]]:
        """RMS velocity in the band and at 1x and 2x, of (channels, a second or more)."""
        n = centred.shape[1]
        hz, weights = _integrator(n, self._rate_hz)
        sizes = np.abs(np.fft.rfft(padded(centred * hann(n), fast_length(n)), norm="ortho"))
        power, bands_hz = sizes * sizes, {"velocity_mm_s": velocity_band_hz(self._rate_hz)}
        for order in (1, 2):
            if speed_rpm and (line_hz := order * speed_rpm / 60) < self._rate_hz / 2:
                reach_hz = line_reach_hz(line_hz, self._rate_hz / n)
                bands_hz[f"amplitude_{order}x_mm_s"] = line_hz - reach_hz, line_hz + reach_hz
        bands = (
            slice(hz.searchsorted(low), hz.searchsorted(high, "right"))
            for low, high in bands_hz.values()
        )
        parts = [*(power[:, band] @ weights[band, :2] for band in bands), power @ weights[:, 2:]]
        names, sums = list(bands_hz), np.sqrt(np.concatenate(parts, axis=1)).tolist()
        found: list[dict[str, float]] = []
        for row, to_m_s2, to_mm_s in zip(sums, self._to_m_s2, self._to_mm_s, strict=True):
            if to_m_s2:
                found.append({name: 1e3 * to_m_s2 * row[2 * i] for i, name in enumerate(names)})
            elif to_mm_s:
                found.append({name: to_mm_s * row[2 * i + 1] for i, name in enumerate(names)})
                found[-1]["acceleration_m_s2"] = 1e-3 * to_mm_s * row[-1]
            else:
                found.append({})
        return found


@lru_cache(maxsize=16)
def _integrator(n: int, rate_hz: float) -> tuple[Floats, Floats]:
    """Each bin's frequency, and what turns a Hann window's power spectrum into mean squares.

    The first column of that integrates (1 / omega^2), and the third differentiates.
    """
    hz = np.fft.rfftfreq(fast_length(n), 1 / rate_hz)
    omega_squared = (2 * np.pi * np.maximum(hz, hz[1])) ** 2
    weights = omega_squared[:, None] ** np.array([-1, 0, 1]) * 2 / (hann(n) ** 2).sum()
    return hz, weights.astype(np.float32)
