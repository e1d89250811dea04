"""Repeating impacts in the envelope spectra."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edge.basics.arrays import Floats
from edge.machinery.lines import Lines, decibels, find_lines, sample
from edge.machinery.spectra import STEPS, Spectra
from edge.machinery.speed import REACH, WANDER

RISE_DB = 6.0  # healthy runs at another time or load have differed by up to 4 dB
_DEVIATIONS = 4.0  # one bin of noise in 30,000 passes for a line
_HARMONICS = np.arange(1, 6)
_SIDES = np.array([-2, -1, 1, 2])
_CAGE_ORDERS = np.linspace(0.36, 0.46, 7)  # of nearly all bearings


@dataclass(frozen=True)
class Impacts:
    """A family of lines at an order and its multiples, in one band of one channel."""

    row: int
    band: int
    order: float  # on the spectra's grid
    shaft: float  # where this band shows the shaft on that grid: 1, unless the speed was off
    multiples: tuple[int, ...]  # of the order, whose lines count
    depth: float  # of modulation, at the two deepest lines: one alone may be two tones beating
    weight: float  # the depths of the first three, added up
    sidebands: float  # the depth one order to either side, over the lines' own
    neighbours: float  # the same for the deepest of those within two orders
    cage_sidebands: float  # the same a cage's order away, on the weaker side
    slower: float  # the depth at a half or a third of its order, over its deepest line's
    rise_db: float | None  # over the baseline

    @property
    def per_turn(self) -> float:
        return self.order / self.shaft


def find_impacts(
    spectra: Spectra, least_depth: float, healthy: Spectra | None = None
) -> list[Impacts]:
    """Every family with two lines that deep, and risen if there is a baseline; strongest first."""
    least = counted = np.maximum(
        spectra.chance_ratio(_DEVIATIONS) * spectra.envelope_floor, (least_depth / 3) ** 2
    )
    if healthy:
        counted = np.maximum(counted, 10 ** (RISE_DB / 10) * healthy.envelope)
    found = [
        impacts
        for row, band in np.argwhere((spectra.envelope > counted).sum(axis=-1) >= 2).tolist()
        for impacts in _families(spectra, row, band, least[row, band], healthy)
        if impacts.depth >= least_depth
    ]
    return sorted(found, key=lambda impacts: -impacts.weight)


def _families(
    spectra: Spectra, row: int, band: int, least: Floats, healthy: Spectra | None
) -> Iterator[Impacts]:
    power = spectra.envelope[row, band]
    lines = find_lines(decibels(power), decibels(least))
    if len(lines.at) < 2:
        return
    depth = np.sqrt(np.maximum(power - spectra.envelope_floor[row, band], 0))
    depths = depth[np.rint(lines.at).astype(np.intp)]
    rises_db = lines.height - decibels(
        sample(healthy.envelope[row, band], lines.at) if healthy else np.zeros(1)
    )
    shaft = _shaft(lines, spectra)
    # The taper's own lobe fills the first bins.
    first = lines.at[(lines.at > 4 * STEPS / spectra.turns) & (lines.at < len(power) / 2)]
    expected = first[:, None] * _HARMONICS
    nearest = lines.nearest(expected)
    # Noise moves each line by a part of a bin, and the first one's error grows with the harmonic.
    reach = STEPS / spectra.turns * (0.3 + 0.15 * _HARMONICS)
    counts = (np.abs(lines.at[nearest] - expected) <= reach) & (rises_db[nearest] >= RISE_DB)
    for i in np.flatnonzero(counts[:, :3].sum(axis=1) >= 2):
        own, multiples = nearest[i, counts[i]], _HARMONICS[counts[i]]
        weights = depths[own] * multiples
        beside, below, above = (
            sample(depth, lines.at[own, None] + STEPS * orders).sum(axis=0) / depths[own].sum()
            for orders in (shaft * _SIDES, -_CAGE_ORDERS, _CAGE_ORDERS)
        )
        slower = sample(depth, first[i] / np.array([2, 3])).max() / depths[own].max()
        yield Impacts(
            row,
            band,
            order=float(weights @ lines.at[own] / (weights @ multiples) / STEPS),
            shaft=shaft,
            multiples=tuple(multiples.tolist()),
            depth=float(np.sort(depths[own])[-2:].mean()),
            weight=float(depths[own[multiples <= 3]].sum()),
            sidebands=float(beside[1:3].mean()),
            neighbours=float(beside.max()),
            cage_sidebands=float(np.minimum(below, above).max()),
            slower=float(slower),
            rise_db=float(rises_db[own].max()) if healthy else None,
        )


def _shaft(lines: Lines, spectra: Spectra) -> float:
    """From the envelope's lines at 1x and 2x, which damage gives where the spectrum has none."""
    once, twice = (lines.at[lines.nearest(np.array([1.0, 2.0]) * STEPS)] / STEPS).tolist()
    agree = abs(twice - 2 * once) <= 0.5 / spectra.turns
    reach = WANDER if spectra.speed_is_measured else REACH
    return float(once + 2 * twice) / 5 if agree and abs(once - 1) <= reach else 1.0
