"""What sources deliver, and what a model is given."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from edge.domain.channels import Channel

T = TypeVar("T")
MAX_COLUMNS = 2000
TIME_KEYS = ("time", "timestamp")  # the folded names of a row's own time
FASTEST_RPM = 1e6


class InputType(StrEnum):
    """What an asset reads, named for the machine that is usually watched so."""

    ROWS = "valve"
    VIBRATION = "pump"


@dataclass(frozen=True, slots=True)
class OperatingPoint:
    """What the machine is asked to do, which explains its input and is never its fault."""

    speed_rpm: float | None = None
    changing_rpm: tuple[float, float] | None = None  # its least and most of late, unless steady


@dataclass(frozen=True, slots=True)
class Observation(Generic[T]):
    """One row or window."""

    input: T
    point: OperatingPoint = OperatingPoint()
    at: float = 0.0  # in seconds, on a clock that only rises


@dataclass(frozen=True, slots=True)
class Samples:
    values: NDArray[np.float32]  # (n, channels) in the channels' units
    at: float  # when the last sample arrived, on the monotonic clock
    channels: tuple[Channel, ...] | None = None  # where the device tells more than the config
    speed_rpm: float | None = None  # likewise
    sparseness: float = 1.0  # the time that each second of a snapshot speaks for
    is_snapshot: bool = False  # the whole of a short recording


@dataclass(frozen=True, slots=True)
class Row:
    values: Mapping[str, object]
    at: float | None  # None if its age is unknown
    live: bool = True  # a retained row, or a late one, gives its values and triggers no diagnosis
    sentinels: frozenset[str] = frozenset()  # values that were a sentinel before they were scaled


@dataclass(frozen=True, slots=True)
class Gap:
    """Input was lost here."""

    presumed: bool = False  # from silence alone, so the input may only be late or slow


Delivery = Samples | Row | Gap
