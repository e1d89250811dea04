"""The order front end: velocity and envelope spectra against multiples of the shaft's speed."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from edge.basics.arrays import Bins, Floats, fast_length, padded
from edge.domain.channels import Channel, unit_factor
from edge.machinery.lines import TINY, floor, hann, sample, sound_rows

TURNS = 32  # in a piece of signal: enough to tell 3.05 from 3, and few for a speed that wanders
FEWEST_TURNS = 12
USUAL_RPM = 1500.0  # sets the spectra's span and resolution where no speed is given
STEPS = 2 * TURNS  # of the grid in one order
ORDERS = np.arange(32 * STEPS) / STEPS
_UNMEASURED_DOUBT = 0.035  # of a speed that is only stated: an induction motor's slip
_NARROWEST_BAND = 12  # orders: three harmonics of an outer race
_WHITENING_ORDERS = 4
_TALLEST_TONE = 30  # times the floor's power: tones left taller would beat with each other
_ENVELOPE_REACH = 0.8  # of a band's width; it cannot carry faster changes
_FLOOR_ORDERS = 2
_ENVELOPE_POINTS = 12  # kept in a cycle of the highest order, whose depth then falls by 1%
AVERAGED_PIECES = 8  # real noise is not steady enough for more to make a line surer

Band = tuple[float, float]  # in Hz


@dataclass(frozen=True)
class Spectra:
    """Power on the grid `ORDERS`, which is 0 where the signal cannot show it."""

    velocity: Floats  # (channels, orders): (mm/s RMS)^2 of a tone, if the unit is known
    envelope: Floats  # (channels, bands, orders): the depth of modulation, squared
    bands: tuple[Band, ...]
    speed_rpm: float
    turns: float  # in each piece, so a line is 4 / turns orders wide
    pieces: int = 1
    speed_is_measured: bool = False

    @property
    def doubt(self) -> float:
        """The share by which the speed may be wrong."""
        return 0.005 if self.speed_is_measured else _UNMEASURED_DOUBT

    @cached_property
    def envelope_floor(self) -> Floats:
        return floor(self.envelope, _FLOOR_ORDERS * STEPS)

    @cached_property
    def envelope_above_floor(self) -> Floats:
        return np.asarray(np.maximum(self.envelope - self.envelope_floor, 0))

    @cached_property
    def velocity_floor(self) -> Floats:
        return floor(self.velocity, STEPS)

    def chance_ratio(self, deviations: float) -> float:
        """How far above its median noise stands that rarely, by Wilson and Hilferty's formula."""
        spread = 1 / (9 * min(self.pieces, AVERAGED_PIECES))
        return float((1 + deviations * math.sqrt(spread) / (1 - spread)) ** 3)

    def clearest_bands(self) -> list[int]:
        """For each channel, the band whose envelope has the most in lines."""
        lines = self.envelope > self.chance_ratio(4) * self.envelope_floor
        in_lines = (self.envelope * lines)[..., 2 * STEPS :].sum(axis=-1)
        return [int(band) for band in in_lines.argmax(axis=-1)]


def envelope_bands(rate_hz: float, speed_rpm: float) -> tuple[Band, ...]:
    """The whole band, its halves, and the lowest four of its quarters, eighths and so on.

    Impacts ring whichever resonance is near, so all are tried.
    """
    bands, parts = [(0.0, rate_hz / 2)], 2
    while (width_hz := rate_hz / 2 / parts) >= _NARROWEST_BAND * speed_rpm / 60 and parts <= 64:
        bands += [(i * width_hz, (i + 1) * width_hz) for i in range(min(parts, 4))]
        parts *= 2
    return tuple(bands)


def order_spectra(
    piece: Floats,
    rate_hz: float,
    speed_rpm: float,
    channels: Sequence[Channel],
    bands: tuple[Band, ...] | None = None,
    steps: int = len(ORDERS),
) -> Spectra:
    """Of (channels, samples), best about `TURNS` turns long. A broken channel gives zeros.

    A channel is taken as acceleration unless its unit is one of velocity. Only so many `steps` of
    the grid are given.
    """
    bands = bands or envelope_bands(rate_hz, speed_rpm)
    n = piece.shape[1]
    length = fast_length(n)
    piece = np.where(sound_rows(piece)[:, None], piece, 0).astype(np.float32, copy=False)
    tapered = (piece - piece.mean(axis=1, keepdims=True)) * hann(n)
    bins = np.fft.rfft(padded(tapered, length), norm="forward")
    power = np.abs(bins) ** 2
    per_order = speed_rpm / 60 * length / rate_hz  # bins

    at = ORDERS[:steps] * per_order
    velocity = sample(power, at)
    velocity[:, np.searchsorted(at, power.shape[1] - 1) :] = 0
    omega = (2 * np.pi * speed_rpm / 60 * np.maximum(ORDERS[:steps], 1 / STEPS)).astype(np.float32)
    for row, channel in zip(velocity, channels, strict=True):
        to_m_s2 = unit_factor(channel.unit, "m/s2") or 1
        row *= (unit_factor(channel.unit, "mm/s") or 1e3 * to_m_s2 / omega) ** 2
    velocity *= 8 * (length / n) ** 2

    level = floor(power, max(round(_WHITENING_ORDERS * per_order), 8))
    white = bins * (1 / np.sqrt(np.maximum(level, power / _TALLEST_TONE)))
    envelope = np.zeros((len(piece), len(bands), steps), np.float32)
    by_width = defaultdict(list)  # like bands go through each transform together
    for i, (low_hz, high_hz) in enumerate(bands):
        low = round(low_hz * length / rate_hz)
        width = min(int((high_hz - low_hz) * length / rate_hz), white.shape[1] - low)
        if low_hz < rate_hz / 2:
            by_width[width].append((i, low))
    for width, alike in by_width.items():
        reached = at[: math.ceil(_ENVELOPE_REACH * width / per_order * STEPS)]
        size = fast_length(width + math.ceil(reached[-1]) + 8)
        shifted = np.zeros((len(piece), len(alike), size), white.dtype)
        for place, (_, low) in enumerate(alike):
            shifted[:, place, :width] = white[:, low : low + width]
        rows = [i for i, _ in alike]
        envelope[:, rows, : len(reached)] = _envelope_spectrum(shifted, n / length, reached)
    return Spectra(velocity, envelope, bands, speed_rpm, per_order * n / length)


def _envelope_spectrum(bands: Bins, filled: float, at: Floats) -> Floats:
    """At those bins, of (..., bins) of a tapered signal that has `filled` so much of its time."""
    length = bands.shape[-1]
    size = np.abs(np.fft.ifft(bands))
    if (pooled := int(length / (_ENVELOPE_POINTS * at[-1]))) > 1:
        size = size[..., : length // pooled * pooled].reshape(*size.shape[:-1], -1, pooled)
        size = size @ np.ones(pooled, size.dtype)
    points = length / max(pooled, 1)
    size = size[..., : round(filled * points)]
    change = size / (size.sum(axis=-1, keepdims=True) + TINY)
    change -= change.sum(axis=-1, keepdims=True) * (hann(size.shape[-1]) * (2 / size.shape[-1]))
    # Padded to twice its length, so that a line between two bins keeps its height.
    longer = fast_length(math.ceil(2 * points))
    at = at * (longer / points)
    depth = 2 * np.abs(np.fft.rfft(padded(change, longer))[..., : math.ceil(at[-1]) + 2])
    return sample(depth * depth, at)


def average(parts: Iterable[Spectra]) -> Spectra:
    """Of one or more single pieces with the same bands. Lines that follow the shaft stay put."""
    total = reduce(_added, parts)
    velocity, envelope, n = total.velocity, total.envelope, total.pieces
    return Spectra(velocity / n, envelope / n, total.bands, total.speed_rpm / n, total.turns / n, n)


def _added(a: Spectra, b: Spectra) -> Spectra:
    return Spectra(
        a.velocity + b.velocity,
        a.envelope + b.envelope,
        a.bands,
        a.speed_rpm + b.speed_rpm,
        a.turns + b.turns,
        a.pieces + b.pieces,
    )
