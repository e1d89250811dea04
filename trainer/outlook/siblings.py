"""Compares assets that measure the same things."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from edge.domain.summaries import Tracked
from trainer.outlook.period import Change, material

_APART = 4.5  # robust deviations of the siblings


class Reading(NamedTuple):
    value: float
    name: str
    is_apart: bool


@dataclass(frozen=True)
class Comparison:
    quantity: Tracked
    median: float
    readings: tuple[Reading, ...]  # the lowest first

    @property
    def apart(self) -> list[Reading]:
        """The furthest first."""
        found = (own for own in self.readings if own.is_apart)
        return sorted(found, key=lambda own: -abs(own.value - self.median))

    @cached_property
    def scale(self) -> float:
        """The size of the figures, which sets their digits."""
        least = material(self.quantity, self.median)
        return max([abs(own.value) for own in self.readings] + [least] * (least < np.inf))

    def place(self, reading: Reading) -> float:
        """From 0 to 100. Figures that hardly differ stay together."""
        low, high = self.readings[0].value, self.readings[-1].value
        return 50 + 100 * (reading.value - (low + high) / 2) / (max(high - low, self.scale) or 1)


@dataclass(frozen=True)
class Siblings:
    names: tuple[str, ...]
    comparisons: tuple[Comparison, ...]  # those with an asset apart first


def siblings(changes: Mapping[str, Sequence[Change]]) -> list[Siblings]:
    """`changes` are by the assets' names. Each quantity is compared as the period ends."""
    groups = defaultdict[frozenset[str], list[str]](list)
    for name, own in changes.items():
        if subjects := frozenset(change.quantity.subject for change in own) - {""}:
            groups[subjects].append(name)
    found = []
    for names in (sorted(own) for own in groups.values() if len(own) > 1):
        by_quantity = defaultdict[tuple[str, str, str | None], dict[str, Change]](dict)
        for name in names:
            for change in changes[name]:
                quantity = change.quantity
                by_quantity[quantity.subject, quantity.measure, quantity.unit][name] = change
        compared = [_compare(own) for own in by_quantity.values() if len(own) > 1]
        found.append(Siblings(tuple(names), tuple(sorted(compared, key=lambda own: not own.apart))))
    return found


def _compare(changes: Mapping[str, Change]) -> Comparison:
    values = np.array([change.last for change in changes.values()])
    quantity, median = next(iter(changes.values())).quantity, float(np.median(values))
    distances = np.abs(values - median)
    least = max(_APART * 1.48 * float(np.median(distances)), material(quantity, median))
    readings = map(Reading, values.tolist(), changes, (distances > least).tolist())
    return Comparison(quantity, median, tuple(sorted(readings)))
