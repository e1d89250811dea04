"""Follows one stream of windows, and says what has risen over the machine's baseline."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edge.basics.arrays import Floats
from edge.domain.channels import Channel
from edge.domain.symptoms import Symptom
from edge.machinery.baseline import Baseline
from edge.machinery.findings import find_signs
from edge.machinery.runs import piece_length, shows_orders
from edge.machinery.spectra import AVERAGED_PIECES, Spectra, average, order_spectra
from edge.machinery.speed import WANDER, settle_speeds, shown_speed_rpm

_REST_S = 10.0  # of signal between two looks, once the average is full; damage grows over days
_ENOUGH = 0.75  # of a piece, so that one window serves where it nearly does
_LONGEST_S = 12.0  # a shaft too slow to show orders in this time is not looked at
_PATIENCE = 3  # looks that must miss a finding before it ends, so that a marginal one stays


class Watch:
    """`channels` are the baseline's, in its order and units, under the names for the texts."""

    def __init__(self, baseline: Baseline, rate_hz: float, channels: Sequence[Channel]):
        self._baseline, self._rate_hz, self._channels = baseline, rate_hz, tuple(channels)
        self.forget()

    def forget(self) -> None:
        """Start anew, when the machine has stopped: it may have been mended."""
        self._stated_rpm = 0.0
        self._shown_rpm: deque[float | None] = deque(maxlen=AVERAGED_PIECES)
        self._recent: deque[Spectra] = deque(maxlen=AVERAGED_PIECES)
        self._symptoms: tuple[Symptom, ...] = ()
        self._misses = 0
        self.gap()

    def gap(self) -> None:
        """The next window does not follow on from the last."""
        self._held: list[Floats] = []
        self._resting = 0.0  # samples

    def feed(self, window: Floats, stated_rpm: float) -> tuple[Symptom, ...]:
        """Take sound (channels, samples), and return what now stands, the strongest first."""
        if not abs(self._stated_rpm - stated_rpm) <= WANDER * stated_rpm:
            self._stated_rpm = stated_rpm
            self._shown_rpm.clear()
            self._recent.clear()
            self.gap()
        if self._resting > 0:
            self._resting -= window.shape[1]
        elif shows_orders(_LONGEST_S * self._rate_hz, self._rate_hz, stated_rpm):
            self._held.append(window)
            length = piece_length(self._rate_hz, stated_rpm, self._baseline.turns)
            if sum(held.shape[1] for held in self._held) >= _ENOUGH * length:
                self._look(np.concatenate(self._held, axis=1)[:, -length:], stated_rpm)
                self._held = []
                if len(self._recent) == AVERAGED_PIECES:
                    self._resting = _REST_S * self._rate_hz
        return self._symptoms

    def _look(self, piece: Floats, stated_rpm: float) -> None:
        baseline, channels = self._baseline, self._channels
        self._shown_rpm.append(shown_speed_rpm(piece, self._rate_hz, stated_rpm))
        speeds = settle_speeds(self._shown_rpm)
        rpm = speeds[-1] if speeds else stated_rpm
        self._recent.append(order_spectra(piece, self._rate_hz, rpm, channels, baseline.bands))
        spectra = replace(average(self._recent), speed_is_measured=speeds is not None)
        signs = find_signs(spectra, baseline.machine, channels, *baseline.at(spectra.speed_rpm))
        symptoms = tuple(sign.symptom for sign in signs)
        has_lost = {s.finding for s in self._symptoms} - {s.finding for s in symptoms}
        self._misses = self._misses + 1 if has_lost else 0
        if self._misses in (0, _PATIENCE):
            self._symptoms, self._misses = symptoms, 0
