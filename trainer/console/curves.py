"""Thins a long signal to what a screen can show, without losing a peak."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from edge.basics.records import Record
from edge.domain.evidence import MEASURES

Array = NDArray[Any]


def measure_title(name: str) -> str:
    title, unit, _ = MEASURES[name]
    return f"{title}, {unit} RMS" if unit else title


class Zoom(Record):
    """The part of the x axis to show, by default all."""

    start: float | None = None
    stop: float | None = None
    buckets: int = Field(default=1000, ge=1, le=5000)


@dataclass(frozen=True)
class Curve:
    """The least and the greatest value in each bucket that has one."""

    name: str
    x: list[float]
    low: list[float]
    high: list[float]


class Buckets:
    """Equal steps over a rising `x`. One more point is kept on each side, to draw a line to."""

    def __init__(self, x: Array, zoom: Zoom) -> None:
        first, last = (float(x[0]), float(x[-1])) if len(x) else (0.0, 0.0)
        self.start = first if zoom.start is None else zoom.start
        self.stop = max(last if zoom.stop is None else zoom.stop, self.start)
        self.width = (self.stop - self.start) / zoom.buckets
        edges = np.searchsorted(x, np.linspace(self.start, self.stop, zoom.buckets + 1))
        edges[-1] = np.searchsorted(x, self.stop, side="right")
        edges = np.unique(np.clip([edges[0] - 1, *edges, edges[-1] + 1], 0, len(x)))
        self._starts, self._end = edges[:-1], edges[-1]
        self.first, self.last = x[self._starts], x[edges[1:] - 1]

    def reduce(self, pick: np.ufunc, values: Array) -> Array:
        reduced: Array = pick.reduceat(values[: self._end], self._starts)
        return reduced

    def mean(self, values: Array) -> Array:
        sums = np.add.reduceat(values[: self._end], self._starts, dtype=np.float64)
        return np.asarray(sums / np.diff(self._starts, append=self._end))

    def curve(self, name: str, values: Array) -> Curve:
        low, high = self.reduce(np.fmin, values), self.reduce(np.fmax, values)
        known = np.isfinite(low) & np.isfinite(high)
        x = (self.first + self.last) / 2
        return Curve(name, x[known].tolist(), low[known].tolist(), high[known].tolist())
