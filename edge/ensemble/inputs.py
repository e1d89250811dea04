"""The graph's input: the views that its members see, side by side."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from edge.basics.arrays import Floats, fast_length
from edge.ensemble.frontend import FrontEnd, Spectrum, Views
from edge.ensemble.orders import OrderViewer, OrderViews
from edge.pump.model import SHORTEST_WINDOW, Signal

SPEEDLESS = "speedless"  # a view of one value: 1 if the window has no views in orders
# Accelerometers are true to about 10 kHz. Above that they ring with their mounting, which a member
# would learn in place of the fault. Views in orders are whitened, and take the whole band.
_FASTEST_RATE_HZ = 25600.0
_FEWEST_TURNS = 3  # with fewer, one line covers the orders of both races
_FEWEST_SAMPLES_A_TURN = 8


class Place(NamedTuple):
    """Where a view lies among the features, and its shape."""

    columns: slice
    shape: tuple[int, ...]


def shows_orders(signal: Signal, speed_rpm: float, fewest_turns: float = _FEWEST_TURNS) -> bool:
    turns = speed_rpm / 60 * signal.window / signal.rate_hz
    return fewest_turns <= turns <= signal.window / _FEWEST_SAMPLES_A_TURN


class Inputs:
    """With no `views` named, those of version 1: all that are in Hz, over the whole band."""

    def __init__(self, signal: Signal, views: Sequence[str] = ()):
        self.signal, self.views = signal, tuple(views) or Views._fields
        self.front_end = self._viewer = FrontEnd.of(signal)
        self._orders = OrderViewer(signal)
        kept = math.ceil(signal.window * _FASTEST_RATE_HZ / signal.rate_hz)
        kept = fast_length(max(kept, SHORTEST_WINDOW))
        if views and kept < signal.window:
            rate_hz = signal.rate_hz * kept / signal.window
            self._viewer = FrontEnd(rate_hz, kept, len(signal.channels))

    @cached_property
    def layout(self) -> dict[str, Place]:
        places, start = {}, 0
        views = self._views(self.front_end.spectrum(self._silence[None]), [math.nan])
        for name, (view,) in zip(self.views, views, strict=True):
            places[name] = Place(slice(start, start + view.size), view.shape)
            start += view.size
        return places

    def of_windows(self, centred: Floats, speeds_rpm: Sequence[float] | Floats) -> Floats:
        """(n, channels, samples) -> (n, features). An unknown speed is NaN."""
        views = self._views(self.front_end.spectrum(centred), speeds_rpm)
        return np.concatenate([v.reshape(len(centred), -1) for v in views], 1, dtype=np.float32)

    def of_spectrum(self, spectrum: Spectrum, speed_rpm: float | None) -> Floats:
        """(features,) of one window."""
        batch = Spectrum(spectrum.wave[None], spectrum.bins[None], spectrum.power[None])
        views = self._views(batch, [speed_rpm or math.nan])
        return np.concatenate(views, axis=None, dtype=np.float32)

    def _views(self, spectrum: Spectrum, speeds_rpm: Sequence[float] | Floats) -> list[Floats]:
        waves = spectrum.wave
        if self._viewer is not self.front_end:
            spectrum = self._viewer.spectrum(waves)
        views = self._viewer.views_of(spectrum)._asdict()
        if SPEEDLESS in self.views:
            shown = [shows_orders(self.signal, rpm) for rpm in speeds_rpm]
            each = [
                self._orders.views(wave, float(rpm)) if is_shown else self._no_orders
                for wave, rpm, is_shown in zip(waves, speeds_rpm, shown, strict=True)
            ]
            views |= zip(OrderViews._fields, map(np.array, zip(*each, strict=True)), strict=True)
            views[SPEEDLESS] = 1 - np.array(shown, np.float32).reshape(-1, 1, 1)
        return [views[name] for name in self.views]

    @property
    def _silence(self) -> Floats:
        return np.zeros((len(self.signal.channels), self.signal.window), np.float32)

    @cached_property
    def _no_orders(self) -> OrderViews:
        """Only their shapes matter: the graph gives no weight to the members that see them."""
        speed_rpm = 60 * _FEWEST_TURNS * self.signal.rate_hz / self.signal.window
        return self._orders.views(self._silence, speed_rpm)
