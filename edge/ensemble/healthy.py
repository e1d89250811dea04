"""Compares a window with healthy running at its speed: fine bands notice, and wide ones grade."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from edge.basics.arrays import Floats
from edge.domain.observations import OperatingPoint
from edge.domain.symptoms import HIGH, LOW, Symptom, Unlearned
from edge.ensemble.familiarity import HEALTHY, BandFamiliarity
from edge.ensemble.frontend import FrontEnd
from edge.pump.bands import BANDS
from edge.pump.expected import STEPS_DB, SURE_DB, ExpectedLevels, band_name, graded
from edge.pump.speed import SAME_SPEED

_SCOPES = HEALTHY, "other"
_DB = 10 / math.log(10)  # in one unit of a fine level
_STEEPEST = 8  # the power of an unbalance's acceleration goes with speed to this
_LINE_BANDS = 3  # to either side, over which a line moves and leaks
_LINE_HEIGHT = 10 / _DB
_SPEED_NOISE = 0.0005  # of its measurement, over which no line moves far


@dataclass(frozen=True)
class Reference:
    """What the healthy recordings with a speed showed, or those without one."""

    fine: BandFamiliarity
    ranges_rpm: Floats  # (speeds, 2) behind each fine mean; empty if the speed was not known
    expected: ExpectedLevels

    def arrays(self, scope: str) -> dict[str, Any]:
        own = {"ranges_rpm": self.ranges_rpm, **vars(self.expected)}
        return self.fine.arrays(scope) | {f"{scope}_{name}": array for name, array in own.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], scope: str) -> Self:
        expected = (arrays[f"{scope}_{own.name}"] for own in fields(ExpectedLevels))
        fine = BandFamiliarity.from_arrays(arrays, scope)
        return cls(fine, arrays[f"{scope}_ranges_rpm"], ExpectedLevels(*expected))


class Comparison(NamedTuple):
    """As the fields of `Verdict` and `Evidence` with these names."""

    distance: float
    deviation: float
    symptoms: tuple[Symptom, ...] = ()
    unlearned: Unlearned | None = None
    coarse: bool = False

    @property
    def differs(self) -> bool:
        return self.distance > 1 or self.unlearned is not None


class Healthy:
    """A window is as healthy as the reference that it is most like."""

    def __init__(self, references: Sequence[Reference], front_end: FrontEnd, names: Sequence[str]):
        self.references, self._front_end, self._names = references, front_end, names
        self._fine = lru_cache(maxsize=4)(self._fine_of)

    def arrays(self) -> dict[str, Any]:
        parts = (own.arrays(scope) for own, scope in zip(self.references, _SCOPES, strict=False))
        return {name: array for part in parts for name, array in part.items()}

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, Any], front_end: FrontEnd, names: Sequence[str]
    ) -> Self:
        scopes = (scope for scope in _SCOPES if f"{scope}_mean" in arrays)
        return cls([Reference.from_arrays(arrays, scope) for scope in scopes], front_end, names)

    def compare(
        self, power: Floats, point: OperatingPoint, usable: tuple[bool, ...] | None = None
    ) -> Comparison:
        """Of one window's `tapered_power`, by its `usable` channels or else by all."""
        found = [self._compare(i, power, point, usable) for i in range(len(self.references))]
        # Recordings without a speed may have had this one, so they judge where the others cannot.
        return min(found, key=lambda own: (own.unlearned is not None, own.distance))

    def _compare(
        self, index: int, power: Floats, point: OperatingPoint, usable: tuple[bool, ...] | None
    ) -> Comparison:
        reference, bands = self.references[index], self._front_end.bands
        kept = slice(None) if usable is None else np.flatnonzero(usable).tolist()
        names = self._names if isinstance(kept, slice) else [self._names[row] for row in kept]
        speed_rpm = point.speed_rpm if len(reference.ranges_rpm) else None
        levels_db = bands.levels_db(bands.cells(power[kept]), speed_rpm)
        departure = reference.expected.departure(levels_db, point, kept)
        coarse = point.changing_rpm is not None or not departure.learned
        if not np.isfinite(levels_db[:, :BANDS]).all():
            return Comparison(math.nan, math.nan)
        deviation_db = float(departure.rise.max(initial=0))
        largest_db = deviation_db if coarse else max(deviation_db, departure.graded_fall.max())
        distance = float(largest_db) / STEPS_DB[1 if coarse else 0]
        symptoms: tuple[Symptom, ...] = ()
        if distance >= 1:
            at = _at_speed(point, reference.ranges_rpm, departure.learned)
            deviation_db, symptoms = graded(departure, names, bands.edges_hz, at)
            symptoms = tuple(own for own in symptoms if own.severity >= HIGH or not coarse)
            distance = float(largest_db) / SURE_DB
        if not coarse:
            fine = self._fine(index, usable)
            offsets, size = self._offsets(fine, reference, power[kept], speed_rpm)
            distance = max(distance, size)
            if size > 1 and not symptoms:
                symptoms = (self._slight_change(fine, offsets, names, reference, speed_rpm),)
        unlearned = None
        if speed_rpm and not departure.learned and not point.changing_rpm:
            unlearned = _unlearned(speed_rpm, reference.ranges_rpm)
        return Comparison(distance, deviation_db, symptoms, unlearned, coarse)

    def _fine_of(self, index: int, usable: tuple[bool, ...] | None) -> BandFamiliarity:
        fine = self.references[index].fine
        return fine.of_channels(usable) if usable else fine

    def _offsets(
        self, fine: BandFamiliarity, reference: Reference, power: Floats, speed_rpm: float | None
    ) -> tuple[Floats, float]:
        """The fine levels less their nearest mean, and that distance; 0 far from every speed."""
        levels = self._front_end.levels_of(power).ravel()
        offsets, trust = levels - fine.mean, fine.trust
        if speed_rpm:
            ratios = speed_rpm / np.clip(speed_rpm, *reference.ranges_rpm.T)
            near = np.flatnonzero(np.abs(np.log(ratios)) <= math.log(SAME_SPEED))
            if not len(near):
                return levels, 0.0
            offsets, trust = offsets[near], trust[near]
            for own, mean, ratio in zip(offsets, fine.mean[near], ratios[near], strict=True):
                if abs(ratio - 1) > _SPEED_NOISE:
                    own[:] = _allow_for_speed(levels, mean, ratio, len(power))
        sizes = fine.size(offsets) * trust
        return offsets[sizes.argmin()], float(sizes.min())

    def _slight_change(
        self,
        fine: BandFamiliarity,
        offsets: Floats,
        names: Sequence[str],
        reference: Reference,
        speed_rpm: float | None,
    ) -> Symptom:
        shares = offsets * (fine.whitening @ (offsets @ fine.whitening))  # of the squared distance
        shares, offsets = shares.reshape(len(names), -1), offsets.reshape(len(names), -1)
        channel = int(shares.sum(axis=1).argmax())
        band = int(shares[channel].argmax())
        text = (
            f"the spectrum on {names[channel]} has changed, most at "
            f"{band_name(*self._front_end.fine_edges_hz[band : band + 2])} "
            f"({_DB * offsets[channel, band]:+.1f} dB)"
        )
        if speed_rpm:
            text += f", at {speed_rpm:.0f} rpm"
        elif len(reference.ranges_rpm):
            text += "; the speed is not known, and may be new"
        return Symptom(severity=LOW, where=names[channel], text=text)


def _allow_for_speed(levels: Floats, mean: Floats, ratio: float, channels: int) -> Floats:
    """The offsets from a mean that was learned at a slightly different speed.

    Lines move between neighbouring bands, so around one only their sum counts. All may grow.
    """
    both = np.stack([levels, mean]).reshape(2, channels, -1)
    places = np.arange(both.shape[-1])[:, None] + np.arange(-_LINE_BANDS, _LINE_BANDS + 1)
    around = both.take(places, axis=-1, mode="clip")
    sums = np.logaddexp.reduce(around, axis=-1)
    at_line = np.ptp(around[1], axis=-1) > _LINE_HEIGHT
    offsets = both[0] - both[1]
    summed = np.where(at_line, sums[0] - sums[1], offsets)
    ways = np.stack([offsets, summed, summed - _STEEPEST * math.log(ratio)])
    return np.asarray(np.clip(0, ways.min(axis=0), ways.max(axis=0)).ravel())


def _at_speed(point: OperatingPoint, ranges_rpm: Floats, learned: bool) -> str:
    if not len(ranges_rpm):
        return ""
    if point.speed_rpm is None:
        return " at any learned speed"
    if point.changing_rpm:
        return " from {:.0f} to {:.0f} rpm".format(*point.changing_rpm)
    return f" at {point.speed_rpm:.0f} rpm" + ("" if learned else ", a speed not yet learned")


def _unlearned(speed_rpm: float, ranges_rpm: Floats) -> Unlearned:
    speeds = ranges_rpm.mean(axis=1)
    beside = speeds[max((at := int(np.searchsorted(speeds, speed_rpm))) - 1, 0) : at + 1]
    nearest = " and ".join(f"{own:.0f}" for own in beside)
    return Unlearned(
        where="speed_rpm",
        text=f"{speed_rpm:.0f} rpm is too far from the learned {nearest} rpm to judge; only clear "
        f"findings and rises of {STEPS_DB[1]:g} dB are seen until a healthy capture at this speed "
        "is retrained on",
    )
