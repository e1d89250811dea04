"""A quantity over time, from single diagnoses and from the hours that they do not cover."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge.domain.summaries import HOUR_S
from trainer.console.curves import Array, Buckets, Curve, Zoom

_HOUR_MS = HOUR_S * 1000
_ENOUGH_DIAGNOSES = 6  # in an hour; an old journal has kept only one, and its changes
_SHORTEST_GAP_MS = 60_000.0
_GAP_STEPS = 3  # usual steps without a value; one or two lost diagnoses are no gap
_NEIGHBOURS = np.arange(1, 6)  # the steps on one side that tell the usual one


@dataclass(frozen=True)
class Course(Curve):
    """A curve over time."""

    mean: list[float]
    breaks: list[int]  # the points that no line leads to


@dataclass(frozen=True)
class Points:
    """(n,) each, by rising time. NaN says that there was no value then."""

    time_ms: Array
    mean: Array
    least: Array
    greatest: Array

    @classmethod
    def single(cls, time_ms: Array, values: Array) -> "Points":
        return cls(time_ms, values, values, values)

    def filled(self, hours: "Points", counts: Array) -> "Points":
        """With the `hours`, each of `counts` diagnoses, in place of too few of those."""
        starts, of_hour = np.unique(hours.time_ms // _HOUR_MS * _HOUR_MS, return_inverse=True)
        first, end = (np.searchsorted(self.time_ms, at) for at in (starts, starts + _HOUR_MS))
        known_before = np.append(0, np.cumsum(np.isfinite(self.mean), dtype=np.int32))
        known = known_before[end] - known_before[first]
        enough = np.minimum(np.bincount(of_hour, counts), _ENOUGH_DIAGNOSES)
        # A diagnosis has a column's value only while it names that column as evidence.
        is_thin = (known < enough) | (2 * known < end - first)
        if not is_thin.any():
            return self
        edges = np.column_stack([first, end])[is_thin].ravel()
        lengths = np.diff([0, *edges, len(self.time_ms)])
        kept, added = np.repeat(np.arange(len(lengths)) % 2 == 0, lengths), is_thin[of_hour]
        places = np.searchsorted(self.time_ms[kept], hours.time_ms[added])
        pairs = zip(self._arrays, hours._arrays, strict=True)
        return Points(*(np.insert(own[kept], places, more[added]) for own, more in pairs))

    @property
    def _arrays(self) -> tuple[Array, ...]:
        return self.time_ms, self.mean, self.least, self.greatest

    @cached_property
    def _known(self) -> "Points":
        is_known = np.isfinite(self.mean)
        return self if is_known.all() else Points(*(own[is_known] for own in self._arrays))

    @cached_property
    def _gaps_ms(self) -> Array:
        """The times after which comes no value, or a step that is long for the pace around it.

        The pace is local: a journal thins with age, and a route of snapshots may quicken.
        """
        steps = np.diff(self.time_ms)
        long = np.flatnonzero(steps > _SHORTEST_GAP_MS)
        padded, at = np.pad(steps, len(_NEIGHBOURS)), long[:, None] + len(_NEIGHBOURS)
        before, after = (np.median(padded[at + way * _NEIGHBOURS], axis=1) for way in (-1, 1))
        is_gap = np.isnan(self.mean[1:]) & ~np.isnan(self.mean[:-1])
        is_gap[long] |= steps[long] > _GAP_STEPS * np.maximum(before, after)
        return np.asarray(self.time_ms[:-1][is_gap])

    def course(self, name: str, zoom: Zoom) -> Course:
        known = self._known
        buckets = Buckets(known.time_ms, zoom)
        return Course(
            name,
            x=((buckets.first + buckets.last) / 2).tolist(),
            low=buckets.reduce(np.fmin, known.least).tolist(),
            high=buckets.reduce(np.fmax, known.greatest).tolist(),
            mean=buckets.mean(known.mean).tolist(),
            breaks=(np.flatnonzero(self._is_broken(buckets)) + 1).tolist(),
        )

    def peaks(self, zoom: Zoom) -> tuple[Array, Array, Array]:
        """Each bucket's start, its end, and its greatest. It lasts to the next, but for a gap."""
        buckets = Buckets(self._known.time_ms, zoom)
        reach = np.where(self._is_broken(buckets), buckets.last[:-1], buckets.first[1:])
        ends = np.append(reach, buckets.last[-1:])
        return buckets.first, ends, buckets.reduce(np.fmax, self._known.greatest)

    def _is_broken(self, buckets: Buckets) -> Array:
        """For each bucket but the last, whether a gap follows that is wide enough to see."""
        is_wide = buckets.first[1:] - buckets.last[:-1] > buckets.width
        return np.asarray(is_wide & np.isin(buckets.last[:-1], self._gaps_ms))
