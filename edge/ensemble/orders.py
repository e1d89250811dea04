"""Views of a window against multiples of the shaft's speed.

A fault keeps its orders at another speed and on another mounting, where a spectrum in Hz changes.
"""

import math
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from edge.basics.arrays import Floats
from edge.domain.symptoms import Finding
from edge.machinery.lines import TINY
from edge.machinery.spectra import ORDERS, STEPS, TURNS, Spectra, average, order_spectra
from edge.machinery.strengths import fault_strengths, highest_step
from edge.pump.measures import mean
from edge.pump.model import Signal

VIEWED_ORDERS = 16  # three harmonics of most races
_VIEWED = VIEWED_ORDERS * STEPS
_BINS = 8  # in an order: about as wide as a bearing's slip at its third harmonic
_LEAST_DEPTH = 0.02  # of modulation; noise reaches this, so less is all the same
_VELOCITY_RANGE = 1e-8  # of the whole power, which orders above half the rate then have
_PARTS = (Finding.OUTER_RACE, Finding.INNER_RACE, Finding.ROLLING_ELEMENT, Finding.CAGE)


class OrderViews(NamedTuple):
    """Each is (channels, ...), in natural logarithms. The last two are empty with no bearing."""

    orders: Floats  # (2, bins) the envelope spectrum in its deepest band, and in the mean of all
    velocity: Floats  # (bands,) around each half order
    speed: Floats  # (1,)
    faults: Floats  # (6 * parts,) each part's three harmonics and their sidebands
    parts: Floats  # (2 * parts,) each race's and the balls' mean depth, and that over another's


class OrderViewer:
    def __init__(self, signal: Signal):
        self._signal, faults = signal, signal.machine.faults()
        self._steps = min(max(_VIEWED, highest_step(signal.machine)) + STEPS, len(ORDERS))
        parts = [part for part in _PARTS if any(own.finding is part for own in faults)]
        self._parts, self._part_of = len(parts), [parts.index(own.finding) for own in faults]
        self._part_before = np.arange(min(len(parts), 3)) - 1

    def views(self, wave: Floats, speed_rpm: float) -> OrderViews:
        """Of (channels, samples) at the model's rate."""
        channels, spectra = len(wave), self._spectra(wave, speed_rpm)
        above, pooled = spectra.envelope_above_floor, STEPS // _BINS
        depth = np.sqrt(reduce(np.maximum, (above[..., i:_VIEWED:pooled] for i in range(pooled))))
        orders = np.empty((channels, 2, depth.shape[-1]), np.float32)
        orders[:, 0] = depth.max(axis=1) + _LEAST_DEPTH  # the deepest is deeper by chance too
        orders[:, 1] = mean(depth.swapaxes(1, 2))[..., 0]
        velocity = spectra.velocity[:, STEPS // 4 :][:, :_VIEWED].reshape(channels, -1, STEPS // 2)
        velocity = mean(velocity)[..., 0]
        velocity += _VELOCITY_RANGE * velocity.sum(axis=-1, keepdims=True) + TINY
        depths = self._part_depths(spectra)
        means = np.log(mean(depths[:, :3, :3])[..., 0] + _LEAST_DEPTH)
        return OrderViews(
            orders=np.log(orders + _LEAST_DEPTH),
            velocity=np.log(velocity),
            speed=np.full((channels, 1), math.log(speed_rpm), np.float32),
            faults=np.log(depths + _LEAST_DEPTH).reshape(channels, -1),
            parts=np.concatenate([means, means - means[:, self._part_before]], axis=-1),
        )

    def _spectra(self, wave: Floats, speed_rpm: float) -> Spectra:
        """Over many turns, lines would be narrow enough to fall between the grid's points."""
        rate_hz, channels, n = self._signal.rate_hz, self._signal.channels, wave.shape[1]
        length = n // math.ceil(speed_rpm / 60 * n / rate_hz / (2 * TURNS))
        each = [
            order_spectra(wave[:, i : i + length], rate_hz, speed_rpm, channels, steps=self._steps)
            for i in range(0, n - length + 1, length)
        ]
        # Any wider search than a bearing's slip confuses the races.
        return replace(average(each) if each[1:] else each[0], speed_is_measured=True)

    def _part_depths(self, spectra: Spectra) -> Floats:
        """(channels, parts, 6), each the most of all the bearings."""
        depths = np.zeros((len(spectra.velocity), self._parts, 6), np.float32)
        strengths = fault_strengths(spectra, self._signal.machine)
        for part, own in zip(self._part_of, strengths, strict=True):
            most = depths[:, part]
            np.maximum(most, np.concatenate([own.harmonics, own.sidebands], axis=-1), out=most)
        return depths
