"""The points of an asset, where each stands, and what each reads."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from edge.domain.decision import Quality
from edge.domain.evidence import MEASURES
from edge.domain.messages import Code, State
from edge.domain.symptoms import Finding

SLOT_SIZE = 100  # a point's address is 100 times its asset's slot, plus its place
MAX_SLOT = 2**16 // SLOT_SIZE - 1  # the last that Modbus registers reach
COLUMN_PLACES = range(40, SLOT_SIZE, 2)  # a float takes two registers

# Control rooms have imported these numbers. Add to them, and never change one.
FINDING_NUMBERS = {
    Finding.OUTER_RACE: 1,
    Finding.INNER_RACE: 2,
    Finding.ROLLING_ELEMENT: 3,
    Finding.CAGE: 4,
    Finding.BEARING: 5,
    Finding.SHAFT_1X: 10,
    Finding.SHAFT_2X: 11,
    Finding.LOOSENESS: 12,
    Finding.VANE_PASS: 13,
    Finding.BROADBAND: 14,
    Finding.ELECTRICAL: 15,
    Finding.ABOVE_EXPECTED: 20,
    Finding.BELOW_EXPECTED: 21,
}
QUALITY_NUMBERS = {
    Quality.GOOD: 1,
    Quality.UNFAMILIAR: 2,
    Quality.STOPPED: 3,
    Quality.SENSOR_FAULT: 4,
    Quality.STALE: 5,
}
MEASURE_PLACES = {
    "velocity_mm_s": 12,
    "acceleration_m_s2": 14,
    "rms": 16,
    "crest_factor": 18,
    "kurtosis": 20,
    "amplitude_1x_mm_s": 22,
    "amplitude_2x_mm_s": 24,
}
_LARGEST_FLOAT = 3.4e38  # of 32 bits


class PointType(StrEnum):
    """Named as IEC 104 sends a change of one."""

    FLAG = "M_SP_TB_1"
    INTEGER = "M_ME_TE_1"
    FLOAT = "M_ME_TF_1"


class Point(NamedTuple):
    name: str
    place: int
    type: PointType
    meaning: str


class Value(NamedTuple):
    number: float
    invalid: bool = False
    not_topical: bool = False


def _legend(numbers: Mapping[str, int] | Mapping[Finding, int] | Mapping[Quality, int]) -> str:
    return "; ".join(f"{number} {name}" for name, number in numbers.items())


HEARTBEAT = Point(
    "heartbeat", 1, PointType.INTEGER, "Counts to 32767 and round while the gateway works"
)
CODE = Point("code", 1, PointType.INTEGER, _legend({c.name.lower(): c.value for c in Code}))
SEVERITY = Point(
    "severity", 2, PointType.INTEGER, "0 none or shelved; 1 low; 2 medium; 3 high; 4 critical"
)
MACHINE_ALARM = Point("machine_alarm", 3, PointType.FLAG, "An alarm on the machine is active")
INSTRUMENT_ALARM = Point(
    "instrument_alarm", 4, PointType.FLAG, "An alarm on its sensors or the gateway is active"
)
SHELVED = Point("shelved", 5, PointType.FLAG, "Its alarms are held back")
FINDING = Point("finding", 6, PointType.INTEGER, f"0 none; {_legend(FINDING_NUMBERS)}")
QUALITY = Point("quality", 7, PointType.INTEGER, _legend(QUALITY_NUMBERS))
DEVIATION = Point(
    "deviation",
    10,
    PointType.FLOAT,
    "From expected: dB for vibration; residual deviations for rows",
)
ALARM_POINTS = (CODE, SEVERITY, MACHINE_ALARM, INSTRUMENT_ALARM, SHELVED, FINDING)


@dataclass(frozen=True)
class Block:
    """One slot's points. Slot 0, with no asset, is the gateway's own."""

    asset: str
    slot: int
    points: tuple[Point, ...]

    def address(self, point: Point) -> int:
        """Its information object address in IEC 104, and its first register in Modbus."""
        return self.slot * SLOT_SIZE + point.place


GATEWAY = Block("", 0, (HEARTBEAT,))


@dataclass(frozen=True, slots=True)
class Update:
    """The values of all of a block's points."""

    block: Block
    values: Mapping[Point, Value]
    unix_s: float
    alarms: str = ""  # the names of those that are active


def measure_points() -> Iterator[Point]:
    for name, place in MEASURE_PLACES.items():
        title, unit, _ = MEASURES[name]
        meaning = f"{title} of the highest channel{f', in {unit}' if unit else ''}"
        yield Point(name, place, PointType.FLOAT, meaning)


def column_point(column: str, place: int) -> Point:
    return Point(column_point_name(column), place, PointType.FLOAT, f"The column {column}")


def column_point_name(column: str) -> str:
    """The prefix keeps a column from being taken for another point, or for a formula."""
    return f"column:{column}"


def asset_values(
    points: Sequence[Point], state: State, finding: Finding | None, measures: Mapping[str, float]
) -> dict[Point, Value]:
    """What rests on the input is invalid when that is. What sounds the horn never is."""
    is_old = state.quality is Quality.STALE
    is_bad = is_old or state.quality is Quality.SENSOR_FAULT
    values = {
        CODE: Value(state.code.value, is_bad, is_old),
        SEVERITY: Value(state.severity),
        # Bad input can show a fault, but never that there is none.
        MACHINE_ALARM: Value(1) if state.machine_alarm else Value(0, is_bad, is_old),
        INSTRUMENT_ALARM: Value(int(state.instrument_alarm)),
        SHELVED: Value(int(state.shelved)),
        FINDING: Value(FINDING_NUMBERS[finding]) if finding else Value(0, is_bad, is_old),
        QUALITY: Value(QUALITY_NUMBERS[state.quality]),
    }
    for point in points:
        if point.type is PointType.FLOAT:
            number = measures.get(point.name, math.nan)
            is_known = abs(number) <= _LARGEST_FLOAT
            values[point] = Value(number if is_known else 0.0, is_bad or not is_known, is_old)
    return values
