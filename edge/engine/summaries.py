"""Sums an asset's figures up by the hour."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from edge.config.asset import Limit
from edge.domain.decision import Quality
from edge.domain.summaries import HOUR_S, SEVERITY, Level, Summaries, Tracked
from edge.valve.encoding import LARGEST

Keep = Callable[[Summaries], None]
_SEVERITY = Tracked(subject="", measure=SEVERITY)
_SOUND, _STOPPED = [Quality.GOOD.code, Quality.UNFAMILIAR.code], Quality.STOPPED.code
_BATCH = 32  # diagnoses that are summed together, which is cheaper than one by one
_KEEP_EVERY_S = 600.0  # the most of an hour's summary that a power cut can cost


def levels_of(limits: Iterable[Sequence[Limit]]) -> tuple[Level, ...]:
    sides = (
        (value, own, high)
        for own in chain(*limits)
        for value, high in ((own.high, 1), (own.low, 0))
    )
    return tuple(
        Level(value=value, severity=own.severity, is_high=bool(high))
        for value, own, high in sides
        if value is not None
    )


class Summariser:
    """`keep` may be given an hour several times as it grows, always with the same start."""

    def __init__(self, keep: Keep) -> None:
        self._keep = keep
        self._quantities: tuple[Tracked, ...] = ()
        self._waiting: list[Sequence[float]] = []
        self._open: NDArray[np.float64] | None = None  # the newest hour's totals
        self._due_s = math.inf

    def add(
        self,
        quantities: tuple[Tracked, ...],
        unix_s: float,
        interval_s: float,
        quality: Quality,
        severity: int,
        values: Sequence[float],
    ) -> None:
        self._use(quantities)
        self._waiting.append([unix_s, interval_s, quality.code, severity, *values])
        self._due_s = min(self._due_s, unix_s + _KEEP_EVERY_S)
        if len(self._waiting) >= _BATCH:
            self._sum_waiting()

    def add_many(self, quantities: tuple[Tracked, ...], rows: NDArray[np.float64]) -> None:
        """Each of `rows` holds the numbers that `add` takes."""
        self._use(quantities)
        self._due_s = min(self._due_s, rows[0, 0] + _KEEP_EVERY_S)
        self._sum(rows)

    def tick(self, unix_s: float) -> None:
        if unix_s >= self._due_s:
            self.flush()

    def flush(self) -> None:
        """Keep the hour so far, if it has grown."""
        self._sum_waiting()
        if self._open is not None and self._due_s < math.inf:
            self._hand_over(self._open)
        self._due_s = math.inf

    def _use(self, quantities: tuple[Tracked, ...]) -> None:
        if quantities is not self._quantities and quantities != self._quantities:
            self.flush()
            self._open = None
        self._quantities = quantities

    def _sum_waiting(self) -> None:
        if self._waiting:
            rows, self._waiting = np.array(self._waiting, np.float64), []
            self._sum(rows)

    def _sum(self, rows: NDArray[np.float64]) -> None:
        """Totals are (hours, 4, 4 + quantities): sums, counts, least and greatest."""
        (unix_s, interval_s, quality), values = rows[:, :3].T, rows[:, 3:]
        stopped = quality == _STOPPED  # a machine at rest would hide the trend of its running
        seconds = [interval_s * np.isin(quality, _SOUND), interval_s * stopped]
        cells = np.column_stack([unix_s, *seconds, np.where(stopped[:, None], np.nan, values)])
        present = ~np.isnan(cells)
        totals = np.stack([np.where(present, cells, 0), present, cells, cells], axis=1)
        if self._open is not None:
            totals = np.concatenate([self._open, totals])
        starts = np.flatnonzero(np.diff(totals[:, 2, 0] // HOUR_S, prepend=np.nan))
        reducers = np.add, np.add, np.fmin, np.fmax
        totals = np.stack([own.reduceat(totals[:, i], starts) for i, own in enumerate(reducers)], 1)
        self._open = totals[-1:].copy()
        if len(totals) > 1:
            self._hand_over(totals[:-1])

    def _hand_over(self, totals: NDArray[np.float64]) -> None:
        sums, counts, least, greatest = totals.transpose(1, 0, 2)
        means = sums / np.where(counts, counts, np.nan)
        figures = np.stack([means, least, greatest], axis=1)[..., 3:].clip(-LARGEST, LARGEST)
        self._keep(
            Summaries(
                (_SEVERITY, *self._quantities),
                least[:, 0],
                counts[:, 0].astype(np.int64),
                sums[:, 1:3],
                figures.astype(np.float32),
            )
        )
