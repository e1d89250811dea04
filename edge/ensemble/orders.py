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
from edge.pump.model import Signal

VIEWED_ORDERS = 16  # three harmonics of most races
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


def order_views(wave: Floats, speed_rpm: float, signal: Signal) -> OrderViews:
    """Of (channels, samples) at the model's rate."""
    channels, spectra = len(wave), _spectra(wave, speed_rpm, signal)
    viewed = VIEWED_ORDERS * STEPS
    above, pooled = spectra.envelope_above_floor, STEPS // _BINS
    depth = np.sqrt(reduce(np.maximum, (above[..., i:viewed:pooled] for i in range(pooled))))
    # The deepest of several bands is deeper by chance too.
    orders = np.stack([depth.max(axis=1) + _LEAST_DEPTH, depth.mean(axis=1)], axis=1)
    velocity = spectra.velocity[:, STEPS // 4 :][:, :viewed].reshape(channels, -1, STEPS // 2)
    velocity = velocity.mean(axis=-1)
    velocity += _VELOCITY_RANGE * velocity.sum(axis=-1, keepdims=True) + TINY
    depths = _part_depths(spectra, signal)
    means = np.log(depths[:, :3, :3].mean(axis=-1) + _LEAST_DEPTH)
    return OrderViews(
        orders=np.log(orders + _LEAST_DEPTH),
        velocity=np.log(velocity),
        speed=np.full((channels, 1), math.log(speed_rpm), np.float32),
        faults=np.log(depths + _LEAST_DEPTH).reshape(channels, -1),
        parts=np.concatenate([means, means - np.roll(means, 1, axis=-1)], axis=-1),
    )


def _spectra(wave: Floats, speed_rpm: float, signal: Signal) -> Spectra:
    """Over many turns, lines would be narrow enough to fall between the grid's points."""
    count = math.ceil(speed_rpm / 60 * wave.shape[1] / signal.rate_hz / (2 * TURNS))
    pieces = np.split(wave[:, : wave.shape[1] // count * count], count, axis=1)
    steps = min(max(VIEWED_ORDERS * STEPS, highest_step(signal.machine)) + STEPS, len(ORDERS))
    each = [
        order_spectra(piece, signal.rate_hz, speed_rpm, signal.channels, steps=steps)
        for piece in pieces
    ]
    # Any wider search than a bearing's slip confuses the races.
    return replace(average(each) if count > 1 else each[0], speed_is_measured=True)


def _part_depths(spectra: Spectra, signal: Signal) -> Floats:
    """(channels, parts, 6), each the most of all the bearings."""
    strengths = fault_strengths(spectra, signal.machine)
    parts = [part for part in _PARTS if any(own.fault.finding is part for own in strengths)]
    depths = np.zeros((len(spectra.velocity), len(parts), 6), np.float32)
    for own in strengths:
        most = depths[:, parts.index(own.fault.finding)]
        np.maximum(most, np.concatenate([own.harmonics, own.sidebands], axis=-1), out=most)
    return depths
