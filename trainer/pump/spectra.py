"""Spectra for an analyst's eye, and the line that may be the shaft."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import median_filter
from scipy.signal import find_peaks, periodogram

from codegen.ensemble.store import RunningStretch
from edge.basics.arrays import Floats
from edge.domain.channels import unit_factor
from edge.machinery.speed import WANDER
from edge.pump.model import Signal
from trainer.pump.windows import tile
from trainer.sensitivity import evenly_spaced

_SEGMENT_S = 1.0
_MOST_SEGMENTS = 40
_SEARCHED_HZ = (5.0, 130.0)  # from 300 rpm to twice the speed of a two-pole motor
_LEAST_TURNS = 8  # in a segment
_FLOOR_BINS = 21
_ABOVE_FLOOR, _ABOVE_OTHERS = 10.0, 4.0  # in power: 10 dB and 6 dB
_STEADY_SHARE = 0.9
_HUM_HZ, _HUM_WIDTH = (50.0, 60.0, 100.0, 120.0), 0.004  # a loaded motor slips by more


@dataclass(frozen=True)
class Spectra:
    """Of evenly spaced Hann segments. A sine of RMS a is a line of height a²."""

    hz: Floats  # (bins,) without 0
    mean_square: Floats  # (segments, channels, bins)

    @classmethod
    def of(cls, stretches: Sequence[RunningStretch], rate_hz: float, segment: int) -> Self:
        windows = tile(stretches, segment)
        samples = windows.samples(evenly_spaced(np.arange(len(windows)), _MOST_SEGMENTS))
        hz, mean_square = periodogram(samples, rate_hz, "hann", scaling="spectrum")
        return cls(hz[1:], mean_square[..., 1:])

    @property
    def rms(self) -> Floats:
        """(channels, bins)"""
        return np.asarray(np.sqrt(self.mean_square.mean(axis=0)))


def segment_length(sets: Sequence[Sequence[RunningStretch]], rate_hz: float) -> int:
    """A second's samples, or as many as each set of stretches has in one piece."""
    longest = (max(stretch.samples.shape[1] for stretch in stretches) for stretches in sets)
    return min(round(_SEGMENT_S * rate_hz), *longest)


def shaft_line_hz(
    stretches: Sequence[RunningStretch], speeds_rpm: Floats, signal: Signal
) -> float | None:
    """From their windows' measured speeds, unless those differ. It is guessed if all are NaN."""
    known = speeds_rpm[~np.isnan(speeds_rpm)]
    if not len(known):
        return strongest_line_hz(stretches, signal)
    usual = float(np.median(known))
    is_steady = np.mean(np.abs(known / usual - 1) <= WANDER) >= _STEADY_SHARE
    return usual / 60 if is_steady else None


def strongest_line_hz(stretches: Sequence[RunningStretch], signal: Signal) -> float | None:
    """The strongest line of velocity among shaft speeds, if it could be the shaft's.

    None unless it stands well above the others, stays put, and is neither hum nor a harmonic.
    """
    spectra = Spectra.of(stretches, signal.rate_hz, segment_length([stretches], signal.rate_hz))
    searched = (spectra.hz >= _SEARCHED_HZ[0]) & (spectra.hz <= _SEARCHED_HZ[1])
    hz, bin_hz = spectra.hz[searched], spectra.hz[0]
    if len(hz) < _FLOOR_BINS:
        return None
    # Without a unit a channel is taken for an accelerometer. Each channel counts the same.
    power = spectra.mean_square[..., searched] / np.array(
        [hz ** (0 if unit_factor(channel.unit, "m/s") else 2) for channel in signal.channels]
    )
    power = (power / power.sum(axis=(0, 2))[:, None]).sum(axis=1)
    mean = power.mean(axis=0)
    lines = find_peaks(mean, height=_ABOVE_FLOOR * median_filter(mean, _FLOOR_BINS))[0]
    if not len(lines):
        return None
    top, *others = lines[np.argsort(-mean[lines])]
    lobe = slice(max(top - 2, 0), top + 3)
    line_hz = float(np.average(hz[lobe], weights=mean[lobe]))

    def near(found_hz: Floats, wanted_hz: float) -> Floats:
        return np.asarray(np.abs(found_hz - wanted_hz) <= max(WANDER * wanted_hz, bin_hz))

    clear = (
        line_hz >= _LEAST_TURNS * bin_hz
        and all(mean[top] >= _ABOVE_OTHERS * mean[others])
        and near(hz[lines][power[:, lines].argmax(axis=1)], line_hz).mean() >= _STEADY_SHARE
        and not any(near(hz[others], line_hz / order).any() for order in (2, 3))
        and not np.isclose(line_hz, _HUM_HZ, rtol=_HUM_WIDTH).any()
    )
    return line_hz if clear else None
