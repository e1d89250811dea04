"""The shaft's speed, window by window: as stated, refined from the signal, steady or changing."""

import math
from collections import deque

from edge.basics.arrays import Floats
from edge.domain.observations import OperatingPoint
from edge.machinery.speed import shown_speed_rpm

SAME_SPEED = 1.03  # an induction motor slips by about this much
LONGEST_WAIT_S = 60.0  # for a steady speed; a drive's ramp is shorter
_SETTLE_S = 10.0  # a stated speed may lead or trail the shaft by this long
_MEASURE_EVERY_S = 4.0  # slip follows the load, which is slow, and measuring is not cheap
_CORRECTION_LASTS_S = 15.0  # where the signal then shows no speed
_MOVED = 0.01  # of the stated speed, which is then measured at once


class SpeedTracker:
    """Only the stated speed can be changing, since a fault may upset the measured one."""

    def __init__(self, rate_hz: float):
        self._rate_hz = rate_hz
        self._correction, self._tried_rpm = 1.0, 0.0
        self._tried_s = self._shown_s = -math.inf
        self._stated: deque[tuple[float, float]] = deque()  # (seconds of signal, rpm)
        self._elapsed_s = self._waited_s = 0.0

    def take(self, centred: Floats, stated_rpm: float | None) -> OperatingPoint:
        """The operating point of the next window, (channels, samples).

        A speed of 0 says nothing about a machine that vibrates, and counts as unknown.
        """
        length_s = centred.shape[1] / self._rate_hz
        changing = self._changing(stated_rpm, length_s)
        # Steady running earns the wait back, so a drive that hunts is judged half the time or more.
        if changing and self._waited_s < LONGEST_WAIT_S:
            self._waited_s += length_s
        elif changing:
            changing = None
        else:
            self._waited_s = max(self._waited_s - length_s, 0.0)
        if not stated_rpm:
            return OperatingPoint(None, changing)
        speed_rpm = stated_rpm * self._refine(centred, stated_rpm)
        if changing:
            changing = min(changing[0], speed_rpm), max(changing[1], speed_rpm)
        return OperatingPoint(speed_rpm, changing)

    def _refine(self, centred: Floats, stated_rpm: float) -> float:
        """The shaft's speed over the stated one."""
        now_s, has_moved = self._elapsed_s, abs(self._tried_rpm / stated_rpm - 1) > _MOVED
        if has_moved or now_s - self._tried_s >= _MEASURE_EVERY_S:
            self._tried_s, self._tried_rpm = now_s, stated_rpm
            if shown_rpm := shown_speed_rpm(centred, self._rate_hz, stated_rpm):
                self._correction, self._shown_s = shown_rpm / stated_rpm, now_s
        return self._correction if now_s - self._shown_s <= _CORRECTION_LASTS_S else 1.0

    def _changing(self, stated_rpm: float | None, length_s: float) -> tuple[float, float] | None:
        while self._stated and self._stated[0][0] < self._elapsed_s - _SETTLE_S:
            self._stated.popleft()
        self._elapsed_s += length_s
        if stated_rpm is not None:
            self._stated.append((self._elapsed_s, stated_rpm))
        speeds = [rpm for _, rpm in self._stated]
        low, high = min(speeds, default=math.inf), max(speeds, default=0.0)
        return (low, high) if high > SAME_SPEED * low else None
