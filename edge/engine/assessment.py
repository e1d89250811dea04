"""What the input checks and the model made of one row or window."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from edge.domain.decision import Verdict


class Motion(Enum):
    UNKNOWN = "unknown"
    STILL = "still"
    FAINT = "faint"  # more than still, yet perhaps only a neighbour's vibration
    RUNNING = "running"


@dataclass(frozen=True, slots=True)
class Reading:
    """A quantity that a limit watches, over all its channels. NaN where none has a value."""

    highest: float = math.nan
    lowest: float = math.nan
    whole: bool = False  # if not, it can show that a limit is passed and never that it is kept


@dataclass(slots=True)  # a frozen one takes three times as long to make
class Assessment:
    verdict: Verdict
    at: float
    readings: Mapping[str, Reading] = field(default_factory=dict)
    defect: str | None = None  # what is wrong with an instrument, in words
    motion: Motion = Motion.UNKNOWN
    shadow: Verdict | None = None
    interval_s: float = 0.0  # the time that it speaks for: a window's length, or since the last row
    stands: bool = True  # until the next one, as a row does; a window speaks only for its own time
    span: tuple[int, int] | None = None  # its place in the recorder; None if it is no new input
    content: object = None  # equal for the same input again; by default the deviation stands in
    sparseness: float = 1.0  # for a window of a snapshot: how many times its length it speaks for
