"""The levels by which a change is graded: a few wide bands, and the lines at 1x and 2x."""

import math

import numpy as np

from edge.basics.arrays import Floats
from edge.pump.measures import VELOCITY_BAND_HZ, line_reach_hz

BANDS = 6  # narrower ones move by 6 dB with load and mounting alone
ORDERS = (1, 2)
_CELLS_AN_OCTAVE = 24
_FEWEST_BINS = 16  # of a band; in fewer, noise alone swings by several dB
_FEWEST_TURNS = 6  # in a window; with fewer, 1x and 2x share their bins
_SKIRT = 12  # 36 dB an octave, so that a tone which crosses an edge makes no step
_TINY = 1e-30


class Bands:
    """For spectra of `size` bins, from the first above 0 Hz.

    A spectrum is pooled into narrow cells first, which are few enough to keep and to move.
    """

    def __init__(self, bin_hz: float, size: int):
        steps = np.geomspace(1, size + 1, math.ceil(_CELLS_AN_OCTAVE * math.log2(size)) + 1)
        first_bins = np.array(sorted({round(step) for step in steps.tolist()}))
        self._starts, self._bin_hz = first_bins[:-1] - 1, bin_hz
        self.cell_hz = bin_hz * (first_bins[:-1] + first_bins[1:] - 1) / 2
        top_hz = bin_hz * size
        low_hz = max(min(VELOCITY_BAND_HZ[0], top_hz / 2**BANDS), 2 * bin_hz)
        next_hz = max(low_hz * (top_hz / low_hz) ** (1 / BANDS), low_hz + _FEWEST_BINS * bin_hz)
        self.edges_hz = np.append(low_hz, np.geomspace(next_hz, top_hz, BANDS))
        self._weights = self._weights_at(self.cell_hz)

    def cells(self, power: Floats) -> Floats:
        """(..., size) -> the power in (..., cells)."""
        return np.add.reduceat(power, self._starts, axis=-1)

    def levels_db(self, cells: Floats, speed_rpm: float | None, moved: float = 1.0) -> Floats:
        """(..., cells) -> (..., BANDS + orders), with every frequency `moved` by this factor.

        A line is NaN where the speed is unknown, or too low to resolve it.
        """
        hz = self.cell_hz * moved
        weights = self._weights.copy() if moved == 1 else self._weights_at(hz)
        shaft_hz = speed_rpm / 60 if speed_rpm else 0.0
        for column, order in enumerate(ORDERS, BANDS):
            line_hz = order * shaft_hz
            if shaft_hz >= _FEWEST_TURNS * self._bin_hz and line_hz < self.edges_hz[-1]:
                weights[:, column] = np.abs(hz - line_hz) <= line_reach_hz(line_hz, self._bin_hz)
        return np.asarray(10 * np.log10(cells @ weights + _TINY))

    def _weights_at(self, hz: Floats) -> Floats:
        above = 1 / (1 + (self.edges_hz[:-1] / hz[:, None]) ** _SKIRT)
        lines = np.full((len(hz), len(ORDERS)), np.nan)
        return np.hstack([-np.diff(above, axis=1, append=0), lines])
