"""One channel of a vibration capture, beside its baseline."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.signal import welch

from edge.domain.channels import Channel, unit_factor
from edge.errors import ValvewatchError
from edge.machinery.machine import Machine
from edge.machinery.speed import measure_speed_rpm
from edge.pump.measures import VELOCITY_BAND_HZ, Meter, centre
from edge.pump.model import STOPPED_SHARE
from trainer.analysis.marks import Mark, envelope_marks, velocity_marks
from trainer.console.baseline import Baseline
from trainer.console.cache import cached
from trainer.console.curves import Array, Buckets, Curve, Zoom, measure_title
from trainer.field.folder import AssetFolder, Pulled
from trainer.field.history import TRENDED
from trainer.readers import read_recording

Plot = Literal["waveform", "spectrum", "envelope"]
# The signal as recorded against Hz, its velocity against Hz, or that against the shaft's orders.
Axes = Literal["recorded", "velocity", "orders"]
# Shares of the Nyquist frequency. Bearing impacts ring high, above the shaft's orders.
BANDS = ((0.5, 0.9), (0.1, 0.3), (0.3, 0.5), (0.5, 0.7), (0.7, 0.9))
_SEGMENT_S = 2.0
_LEVEL_S = 0.25
_FEWEST_SAMPLES = 16
_ENVELOPE_TOP_HZ = 1000.0
_SHOWN_ORDERS = 12  # or as many as the marks need
_LOWEST_HZ = 2.0  # below it, integration blows up the sensor's drift
_SPEED_S = 10.0  # of signal is plenty to measure a speed from


@dataclass(frozen=True)
class _Analysis:
    spectrum: Array  # mean squares
    envelope: Array
    extremes: tuple[float, float]
    measures: dict[str, float]
    speed_rpm: float | None


@dataclass(frozen=True)
class Marker:
    name: str
    colour: str
    x: list[float]


class Vibration:
    """The waveform has the context too. All else is of the span that a label is about."""

    def __init__(
        self,
        folder: AssetFolder,
        shown: Pulled,
        baseline: Baseline,
        channel: int,
        band: int,
        axes: Axes = "recorded",
        machine: Machine | None = None,
    ) -> None:
        info = shown.info
        self.channel = channel = min(channel, len(info.channels) - 1)  # sensors come and go
        self._machine = machine = machine or Machine()
        self._rate_hz = rate_hz = info.rate_hz or 1.0
        self.bands_hz = [(low * rate_hz / 2, high * rate_hz / 2) for low, high in BANDS]
        self._band_hz = self.bands_hz[band]
        self.span_s = (info.span[0] / rate_hz, info.span[1] / rate_hz)
        self._whole = _samples(folder.resolve(shown.whole), len(info.channels))[:, channel]
        self._segment = min(round(_SEGMENT_S * rate_hz), info.span[1] - info.span[0])

        def analyse(pulled: Pulled, running_only: bool) -> _Analysis | None:
            source = (folder.resolve(pulled.whole), pulled.info.span, info.channels, rate_hz)
            stated_rpm = pulled.info.speed_rpm or machine.speed_rpm
            return _analyse(
                *source, channel, self._segment, self._band_hz, running_only, stated_rpm
            )

        self._own = analyse(shown, running_only=False)
        # A gateway with no model or units, or one before 0.2.0, may leave standstill in a span.
        others = [
            own for pulled in baseline.captures if (own := analyse(pulled, running_only=True))
        ]
        still_rms = STOPPED_SHARE * max((own.measures.get("rms", 0) for own in others), default=0)
        self._others = [own for own in others if own.measures.get("rms", 0) >= still_rms]

        self.speed_rpm = self._own.speed_rpm if self._own else None
        unit = info.channels[channel].unit
        self._to_mm_s, self._to_m_s2 = unit_factor(unit, "mm/s"), unit_factor(unit, "m/s2")
        has_velocity = self._to_mm_s or self._to_m_s2
        offered: dict[Axes, object] = {
            "recorded": True,
            "velocity": has_velocity,
            "orders": self.speed_rpm,
        }
        self.offered = [name for name, is_possible in offered.items() if is_possible]
        self.axes: Axes = axes if axes in self.offered else "recorded"
        self.is_velocity = bool(has_velocity) and self.axes != "recorded"

    def measures(self) -> list[tuple[str, float, float | None]]:
        """Each one's title, its value, and its median in the baseline."""
        own = self._own.measures if self._own else {}
        return [
            (measure_title(name), own[name], self._usual(name)) for name in own if name in TRENDED
        ]

    def _usual(self, measure: str) -> float | None:
        values = [other.measures[measure] for other in self._others if measure in other.measures]
        return float(np.median(values)) if values else None

    def baseline_extremes(self) -> tuple[float, float] | None:
        if not self._others:
            return None
        lows, highs = zip(*(other.extremes for other in self._others), strict=True)
        return min(lows), max(highs)

    def curves(self, plot: Plot, zoom: Zoom) -> list[Curve]:
        if plot == "waveform":
            time_s = np.arange(len(self._whole)) / self._rate_hz
            return [Buckets(time_s, zoom).curve("capture", self._whole)]
        if self._own is None:
            return []
        hz = np.fft.rfftfreq(self._segment, 1 / self._rate_hz)
        shown = (hz > 0) & (hz <= self._top_hz(plot))
        weights = np.ones(len(hz))
        if plot == "spectrum" and self.is_velocity:
            shown &= hz >= _LOWEST_HZ
            omega = 2 * np.pi * np.maximum(hz, _LOWEST_HZ)
            weights *= (self._to_mm_s or 1e3 * (self._to_m_s2 or 1) / omega) ** 2

        def aligned(own: _Analysis) -> Array:
            """Against orders, another capture's lines move to where they would be at this speed."""
            ratio = (own.speed_rpm or self._axis_rpm) / self._axis_rpm if self._axis_rpm else 1
            power = getattr(own, plot) * weights
            return np.asarray(np.interp(hz[shown] * ratio, hz, power, right=np.nan))

        buckets = Buckets(hz[shown] / self._hz_per_step, zoom)
        return [
            buckets.curve(name, np.sqrt(np.mean(list(map(aligned, own)), axis=0)))
            for name, own in (("baseline", self._others), ("capture", [self._own]))
            if own
        ]

    def markers(self, plot: Plot) -> list[Marker]:
        scale = (self.speed_rpm or 0) / 60 / self._hz_per_step
        return [
            Marker(mark.name, mark.colour, [scale * order for order in mark.orders])
            for mark in self._marks(plot)
        ]

    def _marks(self, plot: Plot) -> list[Mark]:
        if plot == "waveform" or not self.speed_rpm:
            return []
        if plot == "envelope":
            return envelope_marks(self._machine)
        return velocity_marks(self._machine, self.speed_rpm / 60)

    @property
    def _axis_rpm(self) -> float | None:
        return self.speed_rpm if self.axes == "orders" else None

    @property
    def _hz_per_step(self) -> float:
        """Of the x axis."""
        return self._axis_rpm / 60 if self._axis_rpm else 1.0

    def _top_hz(self, plot: Plot) -> float:
        top_hz = VELOCITY_BAND_HZ[1] if self.is_velocity else self._rate_hz
        if plot == "envelope":
            top_hz = _ENVELOPE_TOP_HZ
        if self._axis_rpm:
            marks = self._marks("spectrum") + self._marks("envelope")
            orders = max([_SHOWN_ORDERS, *(order for mark in marks for order in mark.orders)])
            top_hz = (orders + 0.5) * self._hz_per_step
        # An envelope holds nothing faster than its band is wide.
        return min(top_hz, self._band_hz[1] - self._band_hz[0]) if plot == "envelope" else top_hz


@cached(12)
def _samples(path: Path, channels: int) -> Array:
    """(samples, channels)"""
    samples = read_recording(path).read()
    if samples.shape[1] != channels:
        raise ValvewatchError(f"{path} has {samples.shape[1]} channels, and had {channels}")
    return samples


@cached(64)
def _analyse(
    path: Path,
    span: tuple[int, int],
    channels: tuple[Channel, ...],
    rate_hz: float,
    channel: int,
    segment: int,
    band_hz: tuple[float, float],
    running_only: bool,
    stated_rpm: float | None,
) -> _Analysis | None:
    """None if there are too few samples for one segment."""
    raw = _samples(path, len(channels))[slice(*span), channel].astype(np.float64)
    raw = _while_running(raw, round(_LEVEL_S * rate_hz)) if running_only else raw
    known = np.isfinite(raw)
    if not _FEWEST_SAMPLES <= segment <= known.sum():
        return None
    signal = centre(np.where(known, raw, raw[known].mean()))
    meter = Meter(rate_hz, channels[channel : channel + 1])
    (measures,) = meter.waveform(signal[None])
    if measures and len(signal) >= rate_hz:
        # The meter's window weighs the middle, so it gets a second at a time, as on the gateway.
        seconds = signal[: len(signal) // round(rate_hz) * round(rate_hz)]
        each = [meter.spectral(centre(s))[0] for s in seconds.reshape(-1, 1, round(rate_hz))]
        if velocities := [own["velocity_mm_s"] for own in each if own]:
            measures["velocity_mm_s"] = float(np.sqrt(np.mean(np.square(velocities))))
    return _Analysis(
        mean_square_spectrum(signal, segment),
        mean_square_spectrum(envelope(signal, rate_hz, band_hz), segment),
        (float(raw[known].min()), float(raw[known].max())),
        measures,
        stated_rpm
        and measure_speed_rpm(_speed_window(path, span, channels, rate_hz), rate_hz, stated_rpm),
    )


def _speed_window(
    path: Path, span: tuple[int, int], channels: tuple[Channel, ...], rate_hz: float
) -> Array:
    """(channels, samples). All channels, so that the axis is the same whichever is shown."""
    return _samples(path, len(channels))[slice(*span)][: round(_SPEED_S * rate_hz)].T


def mean_square_spectrum(signal: Array, segment: int) -> Array:
    """At `rfftfreq(segment)`. A sine of RMS a shows as a line of height a squared."""
    return np.asarray(welch(signal, nperseg=segment, scaling="spectrum")[1])


def envelope(signal: Array, rate_hz: float, band_hz: tuple[float, float]) -> Array:
    """The magnitude of the analytic signal in a band, where impacts show at their own rate."""
    bins, hz = np.fft.rfft(centre(signal)), np.fft.rfftfreq(len(signal), 1 / rate_hz)
    bins[(hz < band_hz[0]) | (hz > band_hz[1])] = 0
    return np.abs(np.fft.ifft(2 * bins, len(signal)))


def _while_running(samples: Array, block: int) -> Array:
    """The longest stretch with no standstill, less the blocks in which it starts and stops."""
    if len(samples) < 2 * block:
        return samples
    rms = np.nan_to_num(samples[: len(samples) // block * block].reshape(-1, block).std(axis=1))
    still = rms < STOPPED_SHARE * np.sort(rms)[-2]  # the loudest may be a knock
    if not still.any():
        return samples
    near = np.convolve(still, np.ones(3))[1:-1] > 0
    edges = np.flatnonzero(np.diff([True, *near, True])).reshape(-1, 2)
    start, stop = max(edges, key=np.ptp, default=(0, 0))
    return samples[start * block : stop * block]
