"""How a machine differs from what is expected of it, and how much that matters."""

from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from edge.basics.records import Part

NO_CHANGE, LOW, MEDIUM, HIGH, CRITICAL = range(5)


class Finding(StrEnum):
    """What was measured. Its causes may be several."""

    OUTER_RACE = "outer_race"
    INNER_RACE = "inner_race"
    ROLLING_ELEMENT = "rolling_element"
    CAGE = "cage"
    BEARING = "bearing"  # impacts, part unknown
    SHAFT_1X = "shaft_1x"
    SHAFT_2X = "shaft_2x"
    LOOSENESS = "looseness"
    VANE_PASS = "vane_pass"
    BROADBAND = "broadband"
    ELECTRICAL = "electrical"
    ABOVE_EXPECTED = "above_expected"
    BELOW_EXPECTED = "below_expected"


def names_a_part(finding: Finding | None) -> bool:
    """Whether it says more than that a level has changed."""
    return finding not in (None, Finding.BROADBAND, Finding.ABOVE_EXPECTED, Finding.BELOW_EXPECTED)


def steady(finding: Finding | None) -> Finding | None:
    """For telling one cause from another: a risen band is `broadband` or not by a hair."""
    return None if finding is Finding.BROADBAND else finding


class Symptom(Part):
    severity: int = Field(description="1 low, 2 medium, 3 high, 4 critical.")
    finding: Finding | None = None
    where: str | None = Field(default=None, description="The column or channel.")
    text: str


class Unlearned(Part):
    """An operating point too far from training to judge."""

    where: str = Field(description="The given column, or speed_rpm.")
    text: str


def grades(deviation: ArrayLike, steps: tuple[float, float, float]) -> NDArray[Any]:
    """`steps` are the least deviations that are medium, high and critical. NaN is no change."""
    passed = np.searchsorted(steps, np.fmax(deviation, 0), side="right")
    return np.asarray(passed + (passed > 0))
