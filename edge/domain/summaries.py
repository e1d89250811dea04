"""An hour of one asset's figures, as the gateway keeps them for years."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge.basics.records import Part
from edge.domain.messages import SEVERITIES, Severity

HOUR_S = 3600
# Beside the names in MEASURES, and each `Finding` for its own deviation.
VALUE, RESIDUAL, DEVIATION, SEVERITY = "value", "residual", "deviation", "severity"


class Level(Part):
    """A value at which a quantity alarms: a limit of the config, or a step of the model."""

    value: float
    severity: Severity
    is_high: bool = True


def graded_levels(steps: Sequence[float], is_high: bool = True) -> tuple[Level, ...]:
    """Of the values that are medium, high and critical."""
    pairs = zip(steps, SEVERITIES[1:], strict=False)
    return tuple(Level(value=step, severity=severity, is_high=is_high) for step, severity in pairs)


class Tracked(Part):
    """A quantity that is followed over time."""

    subject: str  # the column or channel; empty for the whole machine
    measure: str
    unit: str | None = None
    levels: tuple[Level, ...] = ()


@dataclass(frozen=True)
class Summaries:
    """Stretches of time, each within one hour and oldest first, that share their quantities."""

    quantities: tuple[Tracked, ...]
    start_s: NDArray[np.float64]  # (n,) Unix time of each one's first diagnosis
    count: NDArray[np.int64]  # (n,) its diagnoses
    # (n, 2) the time that they speak for, which can be days for a slow row: with sound input, and
    # stopped. The rest of the time had no input, or broken input.
    seconds: NDArray[np.float64]
    figures: NDArray[np.float32]  # (n, 3, quantities) mean, least and greatest; NaN for none
