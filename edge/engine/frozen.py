"""Input that keeps coming but has stopped measuring: a stuck value, or a looping sample buffer."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edge.basics.arrays import Floats

LEAST_FROZEN_S = 120.0
_TIMES_LONGEST = 10  # of a column's longest still run in training
_SNIPPET = 32  # samples; no real signal repeats so many exactly
_REMEMBERED = 512  # windows, which bounds the longest loop that is seen
_NEW_WINDOWS = 5  # in a row, which end a loop


@dataclass(frozen=True, slots=True)
class StillLimit:
    """How long a value may stay the same."""

    rows: int
    seconds: float

    @classmethod
    def of(cls, still_rows: int, pace_s: float | None) -> "StillLimit":
        """Where training had times they count, so polling a slow value quickly freezes nothing."""
        if pace_s is None:
            return cls(_TIMES_LONGEST * still_rows, LEAST_FROZEN_S)
        return cls(_TIMES_LONGEST, max(_TIMES_LONGEST * still_rows * pace_s, LEAST_FROZEN_S))


@dataclass(slots=True)
class _Run:
    value: float
    since: float
    rows: float


class FrozenValues:
    """Watches one source's columns, by folded name. `frozen` is what a restart must not forget."""

    def __init__(self, frozen: Mapping[str, float]) -> None:
        self._runs = {key: _Run(value, -math.inf, math.inf) for key, value in frozen.items()}
        self.frozen = dict(frozen)

    def take(
        self,
        values: Mapping[str, float],
        patience: Mapping[str, StillLimit],
        together: bool,
        at: float,
    ) -> None:
        """`values` has the row's watched numbers. If `together`, only all of them can freeze."""
        frozen = {}
        for key, value in values.items():
            run = self._runs.get(key)
            if run is None:
                self._runs[key] = _Run(value, at, 1)
            elif run.value != value:
                run.value, run.since, run.rows = value, at, 1
            else:
                run.rows += 1
                if run.rows > patience[key].rows and at - run.since >= patience[key].seconds:
                    frozen[key] = value
        self.frozen = {} if together and len(frozen) < len(values) else frozen

    def forget(self) -> None:
        self._runs, self.frozen = {}, {}


class LoopingBuffer:
    """Remembers the samples that follow each window's peak.

    A loop's peaks come round again however the windows cut it, and a real signal's never do.
    """

    def __init__(self, loop: Sequence[int]) -> None:
        self._seen = np.full(_REMEMBERED, -1, np.int64)
        self._seen[: len(loop)] = loop
        self._count, self._new = len(loop), 0
        self._since = -math.inf if loop else math.inf
        self.is_looping = bool(loop)

    @property
    def loop(self) -> list[int]:
        """What a restart must not forget: the marks of the loop, if there is one."""
        return self._seen[self._seen >= 0].tolist() if self.is_looping else []

    def take(self, signal: Floats, at: float) -> None:
        """One channel of a window."""
        peak = int(signal[:-_SNIPPET].argmax())
        mark = zlib.crc32(signal[peak : peak + _SNIPPET].tobytes())
        if (self._seen == mark).any():
            self._new, self._since = 0, min(self._since, at)
        else:
            self._seen[self._count % _REMEMBERED] = mark
            self._count, self._new = self._count + 1, self._new + 1
            if self._new >= _NEW_WINDOWS:
                self._since = math.inf
        self.is_looping = at - self._since >= LEAST_FROZEN_S

    def forget(self) -> None:
        self._since, self.is_looping = math.inf, False
