"""How strong the spectra are where each part of the machine would show."""

import math
from dataclasses import dataclass

import numpy as np

from edge.basics.arrays import Floats
from edge.machinery.lines import find_lines, sample
from edge.machinery.machine import Fault, Machine
from edge.machinery.spectra import ORDERS, STEPS, Spectra

SHAFT_HARMONICS = 8
SLIP = 0.02  # a bearing runs up to this far from its geometry
_HARMONICS = np.arange(1, 4)
_HANN_BANDWIDTH_BINS = 1.5


@dataclass(frozen=True)
class Tone:
    """A line of the velocity spectrum, on each channel. All is 0 where there is no line."""

    order: Floats  # where it was found
    velocity_mm_s: Floats  # RMS


@dataclass(frozen=True)
class FaultStrength:
    """Depths of modulation, in each channel's band that shows this fault most."""

    fault: Fault
    harmonics: Floats  # (channels, 3)
    sidebands: Floats  # (channels, 3): the mean of the two beside each harmonic


@dataclass(frozen=True)
class Tones:
    shaft: tuple[Tone, ...]  # 1x first
    vane_pass: Tone | None
    twice_line: Tone | None


def tones(spectra: Spectra, machine: Machine) -> Tones:
    """Each line counts for the nearest of these orders, so hum beside 2x is not taken for it."""
    shaft_hz = spectra.speed_rpm / 60
    orders = [float(k) for k in range(1, max(SHAFT_HARMONICS, machine.vanes or 0) + 1)]
    reaches = [min(k * spectra.doubt, 0.3) for k in orders]
    if machine.line_hz:
        orders.append(2 * machine.line_hz / shaft_hz)
        reaches.append(0.005 * orders[-1])
    places, sizes = np.zeros((2, len(orders), len(spectra.velocity)))
    least = spectra.chance_ratio(3) * spectra.velocity_floor
    for row, power in enumerate(spectra.velocity):
        lines = find_lines(power, least[row])
        misses = np.abs(lines.at[:, None] / STEPS - orders)
        misses[misses > np.add(reaches, 0.5 / spectra.turns)] = np.inf
        for i in np.flatnonzero(np.isfinite(misses).any(axis=1)):
            which, order = misses[i].argmin(), lines.at[i] / STEPS
            size = velocity_mm_s(spectra, row, order)
            if size > sizes[which, row]:
                places[which, row], sizes[which, row] = order, size
    found = list(map(Tone, places, sizes))
    vane_pass = found[machine.vanes - 1] if machine.vanes else None
    return Tones(tuple(found[:SHAFT_HARMONICS]), vane_pass, found[-1] if machine.line_hz else None)


def velocity_mm_s(spectra: Spectra, row: int, order: float) -> float:
    """RMS over the width of a line."""
    return band_velocity_mm_s(spectra, row, order - 2 / spectra.turns, order + 2 / spectra.turns)


def band_velocity_mm_s(spectra: Spectra, row: int, low: float, high: float) -> float:
    """RMS between two orders."""
    power = spectra.velocity[row, max(math.ceil(low * STEPS), 0) : math.floor(high * STEPS) + 1]
    return math.sqrt(power.sum() * spectra.turns / STEPS / _HANN_BANDWIDTH_BINS)


def fault_strengths(spectra: Spectra, machine: Machine) -> list[FaultStrength]:
    """For each of `machine.faults()`, whether or not anything stands out."""
    depth = np.sqrt(np.maximum(spectra.envelope - spectra.envelope_floor, 0))
    rows, reach, found = np.arange(len(depth)), max(SLIP, spectra.doubt), []
    for fault in machine.faults():
        # Steps that move the third harmonic by half a bin.
        tries = 2 * math.ceil(3 * reach * fault.order * STEPS) + 1
        orders = fault.order * np.linspace(1 - reach, 1 + reach, tries)[:, None] * _HARMONICS
        own, below, above = (
            (sample(depth, at * STEPS) * (at <= ORDERS[-1])).reshape(len(rows), -1, len(_HARMONICS))
            for at in (orders, orders - fault.sideband, orders + fault.sideband)
        )
        best = own.sum(axis=-1).argmax(axis=-1)
        found.append(FaultStrength(fault, own[rows, best], (below + above)[rows, best] / 2))
    return found
