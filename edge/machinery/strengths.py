"""How strong the spectra are where each part of the machine would show."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from edge.basics.arrays import Floats, Indices
from edge.machinery.lines import find_lines
from edge.machinery.machine import Fault, Machine
from edge.machinery.spectra import STEPS, Spectra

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
    faults, places = _fault_places(machine, max(SLIP, spectra.doubt))
    if not faults:
        return []
    above = spectra.envelope_above_floor
    depth = np.sqrt(above.take(places, axis=-1, mode="clip")) * (places < above.shape[-1])
    # (channels, faults, bands * tries, own and the two sidebands, harmonics)
    depth = depth.swapaxes(1, 2).reshape(len(above), len(faults), -1, 3, len(_HARMONICS))
    best = (depth[..., 0, :] @ np.ones(len(_HARMONICS), depth.dtype)).argmax(axis=-1)
    depth = depth[np.arange(len(above))[:, None], np.arange(len(faults)), best]
    sidebands = (depth[:, :, 1] + depth[:, :, 2]) / 2
    return [FaultStrength(own, depth[:, i, 0], sidebands[:, i]) for i, own in enumerate(faults)]


def highest_step(machine: Machine) -> int:
    """Of the grid, for `fault_strengths` at a measured speed."""
    return int(_fault_places(machine, SLIP)[1].max(initial=0))


@lru_cache(maxsize=16)
def _fault_places(machine: Machine, reach: float) -> tuple[list[Fault], Indices]:
    """Steps of the grid: (faults, tries, own and the two sidebands, harmonics)."""
    faults = machine.faults()
    orders, sides = np.array([(own.order, own.sideband) for own in faults]).reshape(-1, 2).T
    # Tries that move the highest third harmonic by one step.
    tries = 2 * math.ceil(3 * reach * orders.max(initial=0) * STEPS) + 1
    tried = np.outer(orders, np.linspace(1 - reach, 1 + reach, tries))[..., None, None]
    at = tried * _HARMONICS + np.outer(sides, [0, -1, 1])[:, None, :, None]
    return faults, np.rint(np.abs(at) * STEPS).astype(np.intp)
