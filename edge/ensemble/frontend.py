"""The views of a window in Hz and seconds. Training and gateways run this same code.

No one view transfers to every speed and machine, so there are several, all from one FFT a channel.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.basics.arrays import Bins, Floats, Indices, fast_length, padded, resample
from edge.pump.bands import Bands
from edge.pump.measures import centre, dot, mean
from edge.pump.model import Signal

FRAMES = 12  # an envelope's length is a multiple of this, for the recurrent members
_USABLE_BAND = 0.9  # of Nyquist; above it, converters' anti-alias filters differ
_SPECTRUM_BANDS = 120
_PHASE_BANDS = 24
_LEVEL_BANDS, _MOST_LEVELS = 60, 240  # a channel, and in all
_ENVELOPE_BANDS = 8
_SEQUENCE_POINTS = 144
_SEQUENCE_S = 0.15  # a few shaft turns; longer spans would blur the impacts
_MODULATION_BINS = 128
_MODULATION_HZ = 400.0  # bearing fault frequencies and their first harmonics
_TAPERED = 0.02  # of the window, at each end
_TAPERED_MORE = 0.1  # a Hann window would leak less still, and make each level noisier
_QUANTILES = (0.1, 0.5, 0.75, 0.9, 0.97, 1.0)
_PAIRS = np.flatnonzero(np.tri(_ENVELOPE_BANDS))
_MEAN_OF_BANDS = np.full(_ENVELOPE_BANDS, 1 / _ENVELOPE_BANDS, np.float32)
_TINY = 1e-30


class Views(NamedTuple):
    """Each is (..., channels, ...). Powers and envelopes are in natural logarithms."""

    shape: Floats  # (bands,) the spectrum without its level
    phase: Floats  # (3 * bands,) a coarse shape, and the complex coherence with the channel before
    statistics: Floats  # (n,) of the waveform and of the envelopes
    envelopes: Floats  # (bands, points) each band's envelope over its mean
    modulation: Floats  # (bins,) the spectrum of the mean envelope
    levels: Floats  # (bands,) narrow among the shaft orders and wide above
    condition: Floats  # (bands,) a coarse spectrum, for the coach


class Spectrum(NamedTuple):
    """Each is (..., channels, ...)."""

    wave: Floats  # tapered, at the model's rate
    bins: Bins  # the usable ones, from the first above 0 Hz
    power: Floats


class FrontEnd:
    """All sizes follow from the rate, the window and the number of channels.

    Its input is (..., channels, samples) without a mean, one window long at this rate or a higher.
    """

    def __init__(self, rate_hz: float, window: int, channels: int):
        self.rate_hz, self.window, self.channels = rate_hz, window, channels
        self._padded = fast_length(window)
        window_s = self._padded / rate_hz
        band_bins = int(_USABLE_BAND * self._padded / 2) // _ENVELOPE_BANDS
        self._bands = _Pool(band_bins * _ENVELOPE_BANDS, _SPECTRUM_BANDS)
        most_levels = max(1, min(_LEVEL_BANDS, _MOST_LEVELS // channels))
        self._levels = _Pool(self._bands.size, most_levels, narrowest=3, widening=2.0)
        self._coarse = _Pool(self._bands.size, _PHASE_BANDS, narrowest=6, widening=1.5)
        self._before = np.arange(channels) - 1
        self.band_hz = (self._bands.centres + 1) / window_s
        self.fine_edges_hz = (self._levels.edges + 0.5) / window_s
        self.bands = Bands(1 / window_s, self._bands.size)
        self._condition = _averager(len(self.band_hz), _ENVELOPE_BANDS)

        self._points = fast_length(math.ceil(1.1 * band_bins))
        rim = round(_TAPERED * self._points)
        inner = round(self._points * window / self._padded) - 2 * rim
        self._inner = slice(rim, rim + inner)
        self._ranks = np.array([round(share * (inner - 1)) for share in _QUANTILES])

        length = min(_SEQUENCE_POINTS, inner // FRAMES * FRAMES)
        wanted = round(_SEQUENCE_S / window_s * self._points / length)
        self._step = min(max(1, wanted), inner // length)
        start = (inner - length * self._step) // 2
        self._sequence = slice(start, start + length * self._step)
        reach = max(_SEQUENCE_POINTS // 2, round(_MODULATION_HZ * window_s))
        self._lines = _Pool(min(reach, self._points // 2), _MODULATION_BINS)

    @classmethod
    def of(cls, signal: Signal) -> "FrontEnd":
        return cls(signal.rate_hz, signal.window, len(signal.channels))

    def levels_of(self, power: Floats) -> Floats:
        return self._levels.log_mean(power)

    def tapered_power(self, transformed: Spectrum) -> Floats:
        """For comparing with healthy running.

        Under the light taper a strong line leaks far, and differently at each speed.
        """
        wave = transformed.wave * _taper(self.window, _TAPERED_MORE)
        return np.abs(self._bins(wave)) ** 2

    def views_of(self, transformed: Spectrum) -> Views:
        wave, bins, power = transformed
        spectrum = self._bands.log_mean(power)
        # A band's bins, moved down to zero frequency, are its analytic signal.
        bands = bins.reshape(*bins.shape[:-1], _ENVELOPE_BANDS, -1)
        analytic = np.fft.ifft(padded(bands, self._points))
        envelopes = np.abs(analytic)[..., self._inner]
        envelopes = envelopes / (mean(envelopes) + _TINY)
        logs = np.log(envelopes + 0.05)
        sequence = logs[..., self._sequence]
        if self._step > 1:
            sequence = sequence.reshape(*logs.shape[:-1], -1, self._step).mean(axis=-1)
        lines = np.fft.rfft(padded(_MEAN_OF_BANDS @ envelopes, self._points), norm="ortho")[
            ..., 1 : self._lines.size + 1
        ]
        line_power = self._lines.mean(np.abs(lines) ** 2)
        return Views(
            shape=centre(spectrum),
            phase=self._phase(bins, power),
            statistics=self._statistics(wave, logs),
            envelopes=sequence,
            modulation=np.log(line_power + 0.02),
            levels=self.levels_of(power),
            condition=spectrum @ self._condition,
        )

    def spectrum(self, centred: Floats) -> Spectrum:
        wave = resample(centred * _taper(centred.shape[-1], _TAPERED), self.window)
        bins = self._bins(wave)
        return Spectrum(wave, bins, np.abs(bins) ** 2)

    def _bins(self, wave: Floats) -> Bins:
        return np.fft.rfft(padded(wave, self._padded), norm="ortho")[..., 1 : self._bands.size + 1]

    def _phase(self, bins: Bins, power: Floats) -> Floats:
        """How the sensors move together, which changes less with speed than a spectrum does."""
        levels = self._coarse.mean(power) + _TINY
        sizes = np.sqrt(levels)
        cross = self._coarse.mean(bins * bins.take(self._before, axis=-2).conj())
        coherence = cross / (sizes * sizes.take(self._before, axis=-2))
        outline = 0.3 * centre(np.log(levels))  # about as wide as a coherence
        return np.concatenate([outline, coherence.real, coherence.imag], axis=-1)

    def _statistics(self, wave: Floats, logs: Floats) -> Floats:
        """The envelopes' quantiles and covariances; kurtosis, crest factor and skew."""
        lead = wave.shape[:-1]
        quantiles = np.sort(logs).take(self._ranks, axis=-1).reshape(*lead, -1)
        # An impact lifts all bands at once, and flow noise does not.
        swings = centre(logs)
        together = (swings @ swings.swapaxes(-1, -2)).reshape(*lead, -1).take(_PAIRS, axis=-1)
        unit = wave * (dot(wave, wave) / self.window + _TINY)[..., None] ** -0.5
        squares = unit * unit
        whole = np.empty((*lead, 3), np.float32)
        whole[..., 0] = dot(squares, squares) / self.window
        whole[..., 1] = squares.max(axis=-1)
        whole[..., 2] = np.abs(dot(squares, unit)) / self.window
        return np.concatenate([quantiles, together / logs.shape[-1], np.log1p(whole)], axis=-1)


class _Pool:
    """Averages `size` values down to at most `most` bands: equal ones, or ever wider ones."""

    def __init__(self, size: int, most: int, narrowest: int = 1, widening: float = 1.0):
        count = min(size // narrowest, most)
        steps = np.arange(count + 1)
        spare = (steps / count) ** widening * (size - narrowest * count)
        edges: Indices = narrowest * steps + np.rint(spare).astype(np.intp)
        self.size, self.edges, self._starts = size, edges, edges[:-1]
        self._widths = np.diff(edges).astype(np.float32)
        self.centres = self._starts + (self._widths - 1) / 2

    def mean(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.size == len(self._starts):
            return values
        return np.add.reduceat(values, self._starts, axis=-1) / self._widths

    def log_mean(self, values: Floats) -> Floats:
        return np.asarray(np.log(self.mean(values) + _TINY))


def _averager(size: int, most: int) -> Floats:
    """A pool as a matrix, which is quicker for few values."""
    return _Pool(size, most).mean(np.eye(size, dtype=np.float32))


@lru_cache(maxsize=16)
def _taper(n: int, share: float) -> Floats:
    """A Tukey window, over this `share` at each end. It is light, so that impacts there count."""
    from_end = np.minimum(np.arange(n) + 0.5, n - 0.5 - np.arange(n)) / (share * n)
    return np.asarray(np.sin(np.pi / 2 * np.minimum(from_end, 1)) ** 2, np.float32)
