"""The shaft's speed, window by window: as stated, refined from the signal, steady or changing."""

import math
from collections import deque
from statistics import median

from edge.domain.observations import OperatingPoint
from edge.machinery.speed import shown_speed_rpm
from edge.pump.arrays import Floats

SAME_SPEED = 1.03  # an induction motor slips by about this much
LONGEST_WAIT_S = 60.0  # for a steady speed; a drive's ramp is shorter
_SETTLE_S = 10.0  # a stated speed may lead or trail the shaft by this long
_REMEMBERED = 8  # windows, over which one that shows no speed borrows the others' correction


class SpeedTracker:
    """Only the stated speed can be changing, since a fault may upset the measured one."""

    def __init__(self, rate_hz: float):
        self._rate_hz = rate_hz
        self._corrections: deque[float | None] = deque(maxlen=_REMEMBERED)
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
        shown_rpm = shown_speed_rpm(centred, self._rate_hz, stated_rpm)
        self._corrections.append(shown_rpm and shown_rpm / stated_rpm)
        correction = median([own for own in self._corrections if own] or [1.0])
        speed_rpm = shown_rpm or correction * stated_rpm
        if changing:
            changing = min(changing[0], speed_rpm), max(changing[1], speed_rpm)
        return OperatingPoint(speed_rpm, changing)

    def _changing(self, stated_rpm: float | None, length_s: float) -> tuple[float, float] | None:
        while self._stated and self._stated[0][0] < self._elapsed_s - _SETTLE_S:
            self._stated.popleft()
        self._elapsed_s += length_s
        if stated_rpm is not None:
            self._stated.append((self._elapsed_s, stated_rpm))
        speeds = [rpm for _, rpm in self._stated]
        low, high = min(speeds, default=math.inf), max(speeds, default=0.0)
        return (low, high) if high > SAME_SPEED * low else None
