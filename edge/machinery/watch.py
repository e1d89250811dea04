"""Follows one stream of windows, and says what has risen over the machine's baseline."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edge.basics.arrays import Floats, resample
from edge.domain.channels import Channel
from edge.machinery.baseline import Baseline
from edge.machinery.findings import Sign, examine
from edge.machinery.runs import cut, piece_length, run_spectra, shows_orders
from edge.machinery.spectra import AVERAGED_PIECES, Spectra, average, order_spectra
from edge.machinery.speed import WANDER, settle_speeds, shown_speed_rpm

REST_S = 10.0  # of signal between two looks, once the average is full; damage grows over days
_ENOUGH = 0.75  # of a piece, so that one window serves where it nearly does
_NEW = 0.5  # of a piece, since the last one; its taper leaves the rest unused
_LONGEST_S = 12.0  # a shaft too slow to show orders in this time is not looked at
_PATIENCE = 3  # looks that must miss a finding before it ends, so that a marginal one stays
STEP_DB = 4.0  # a healthy deviation strays by less; after more, the average is of the past
# Looks that need no rest, so that a level which keeps stepping cannot take up the processor.
_MOST_SPARE, _EARNED_S = 3.0 * AVERAGED_PIECES, 5.0


class Watch:
    """`channels` are the baseline's, in its order and units, under the names for the texts."""

    def __init__(self, baseline: Baseline, rate_hz: float, channels: Sequence[Channel]):
        self._baseline, self._rate_hz, self._channels = baseline, rate_hz, tuple(channels)
        self.forget()

    def forget(self) -> None:
        """Start anew, when the machine has stopped: it may have been mended."""
        self.signs: tuple[Sign, ...] = ()  # what stands, the strongest first
        self._stated_rpm: float | None = None
        self._deviation_db = 0.0  # at the last look
        self._spare = _MOST_SPARE
        self._start_average()
        self._drop_held()

    def gap(self) -> None:
        """The next window does not follow on. A stretch too short for a piece is looked at now."""
        if not self._has_looked and shows_orders(self._count, self._rate_hz, self._rpm):
            self._look()
        self._drop_held()

    def feed(
        self, window: Floats, stated_rpm: float | None, deviation_db: float = 0.0
    ) -> tuple[Sign, ...]:
        """Take (channels, samples), NaN where a channel is broken, and return `signs`.

        A step in the window's `deviation_db` from healthy has it looked at without delay.
        """
        stated_rpm = stated_rpm if self._baseline.has_speed else None
        if not _is_same(self._stated_rpm, stated_rpm):
            self._stated_rpm = stated_rpm
            self._start_average()
            self._drop_held()
        if not shows_orders(_LONGEST_S * self._rate_hz, self._rate_hz, self._rpm):
            return self.signs
        length = self._length
        self._held.append((window, deviation_db))
        self._count += window.shape[1]
        self._new += window.shape[1]
        while self._count - self._held[0][0].shape[1] >= length:
            self._count -= self._held.popleft()[0].shape[1]
        self._spare = min(self._spare + window.shape[1] / self._rate_hz / _EARNED_S, _MOST_SPARE)
        is_hurried = self._spare >= 1 and (not self._is_full or self._has_stepped)
        is_resting = self._has_looked and not is_hurried
        if (
            self._new >= (REST_S * self._rate_hz if is_resting else _NEW * length)
            and self._count >= _ENOUGH * length
            and shows_orders(self._count, self._rate_hz, self._rpm)
        ):
            self._look()
        return self.signs

    def look_once(self, signal: Floats, stated_rpm: float | None) -> Sequence[Sign]:
        """At the whole of a short, sound (channels, samples). It rests on nothing before it."""
        baseline, has_speed = self._baseline, bool(stated_rpm and self._baseline.has_speed)
        rpm = stated_rpm if stated_rpm and has_speed else baseline.grid_rpm
        signal, rate_hz = self._in_band(signal)
        if not shows_orders(signal.shape[1], rate_hz, rpm):
            return ()
        pieces = cut(signal, rate_hz, rpm)
        spectra = run_spectra(pieces, rate_hz, rpm, self._channels, baseline.bands, has_speed)
        return self._risen(spectra, has_speed)

    def _in_band(self, signal: Floats) -> tuple[Floats, float]:
        """With its new rate."""
        kept = self._baseline.band_length(signal.shape[1], self._rate_hz)
        return resample(signal, kept), self._rate_hz * kept / signal.shape[1]

    def _start_average(self) -> None:
        self._shown_rpm: deque[float | None] = deque(maxlen=AVERAGED_PIECES)
        self._recent: deque[Spectra] = deque(maxlen=AVERAGED_PIECES)
        self._misses = 0

    def _drop_held(self) -> None:
        self._held: deque[tuple[Floats, float]] = deque()  # each window, with its deviation
        self._count = self._new = 0  # samples: held, and since the last look
        self._has_looked = False

    @property
    def _is_full(self) -> bool:
        return len(self._recent) == AVERAGED_PIECES

    @property
    def _rpm(self) -> float:
        return self._baseline.grid_rpm if self._stated_rpm is None else self._stated_rpm

    @property
    def _length(self) -> int:
        return piece_length(self._rate_hz, self._rpm, self._baseline.turns)

    @property
    def _held_db(self) -> float:
        return max(deviation_db for _, deviation_db in self._held)

    @property
    def _has_stepped(self) -> bool:
        return abs(self._held_db - self._deviation_db) > STEP_DB

    def _look(self) -> None:
        if self._has_stepped:
            self._start_average()
        self._deviation_db, self._new, self._has_looked = self._held_db, 0, True
        self._spare = max(self._spare - 1, 0.0)
        piece = np.concatenate([window for window, _ in self._held], axis=1)[:, -self._length :]
        is_full = self._is_full  # until then, each look knows more than the last
        signs = self._find(*self._in_band(piece))
        has_lost = {s.symptom.finding for s in self.signs} - {s.symptom.finding for s in signs}
        self._misses = self._misses + 1 if has_lost and is_full else 0
        if self._misses in (0, _PATIENCE):
            self.signs, self._misses = signs, 0

    def _find(self, piece: Floats, rate_hz: float) -> tuple[Sign, ...]:
        baseline, channels, speeds = self._baseline, self._channels, None
        if self._stated_rpm:
            self._shown_rpm.append(shown_speed_rpm(piece, rate_hz, self._stated_rpm))
            speeds = settle_speeds(self._shown_rpm)
        rpm = speeds[-1] if speeds else self._rpm
        self._recent.append(order_spectra(piece, rate_hz, rpm, channels, baseline.bands))
        spectra = replace(average(self._recent), speed_is_measured=speeds is not None)
        return self._risen(spectra, bool(self._stated_rpm))

    def _risen(self, spectra: Spectra, has_speed: bool) -> tuple[Sign, ...]:
        baseline = self._baseline
        return examine(spectra, baseline.machine, self._channels, baseline, has_speed).signs


def _is_same(rpm: float | None, other_rpm: float | None) -> bool:
    if rpm is None or other_rpm is None:
        return rpm is other_rpm
    return math.isclose(rpm, other_rpm, rel_tol=WANDER)
