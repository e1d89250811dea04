"""Spectra for the eye: a sine of RMS a shows as a line of height a."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edge.pump.measures import centre
from trainer.console.curves import Array


def mean_square_spectrum(signal: Array, segment: int) -> Array:
    """Welch's average over half-overlapping Hann segments, at `rfftfreq(segment)`."""
    hann = np.hanning(segment + 1)[:-1]
    segments = sliding_window_view(signal, segment)[:: segment // 2]
    power = (np.abs(np.fft.rfft(centre(segments) * hann)) ** 2).mean(axis=0)
    power[1 : (segment + 1) // 2] *= 2  # the negative frequencies' share
    spectrum: Array = power / hann.sum() ** 2
    return spectrum


def envelope(signal: Array, rate_hz: float, band_hz: tuple[float, float]) -> Array:
    """The magnitude of the analytic signal in a band, where impacts show at their own rate."""
    length = len(signal)
    bins = np.fft.rfft(centre(signal))
    hz = np.fft.rfftfreq(length, 1 / rate_hz)
    bins[(hz < band_hz[0]) | (hz > band_hz[1])] = 0
    return np.abs(np.fft.ifft(2 * bins, length))
