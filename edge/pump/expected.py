"""What a healthy machine's levels should be at each speed, and how a window departs from that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.basics.arrays import Floats
from edge.domain.observations import OperatingPoint
from edge.domain.symptoms import LOW, MEDIUM, Finding, Symptom, grades, names_a_part
from edge.machinery.findings import usual_causes
from edge.pump.bands import BANDS, ORDERS

STEPS_DB = (6.0, 12.0, 18.0)  # the least rises that are medium, high and critical
SURE_DB = 4.0  # a distance of 1 for a graded change; healthy wide bands stray by less
_STANDS_OUT_DB = 3.0  # a line has risen by itself if it leads most bands by this much
_MOST_SYMPTOMS = 4
_LINES = {1: Finding.SHAFT_1X, 2: Finding.SHAFT_2X}


class Departure(NamedTuple):
    """In dB. Each is negative where a level keeps within what is expected, and 0 if unknown."""

    rise: Floats  # (channels, bands + orders)
    fall: Floats  # (channels, bands); a shaft line that falls is no fault
    learned: bool  # if not, the expected levels are only generous guesses

    @property
    def graded_fall(self) -> Floats:
        """(channels,). One band falls when a single tone fades, so it takes two steps more."""
        second, largest = np.sort(self.fall)[:, -2:].T
        return np.asarray(np.maximum(second, largest - STEPS_DB[1]))


@dataclass(frozen=True)
class ExpectedLevels:
    """A table over closely spaced speeds. With one row, it holds at any."""

    speeds_rpm: Floats  # (speeds,) rising
    high_db: Floats  # (speeds, channels, bands + orders), from which rises count
    low_db: Floats  # (speeds, channels, bands), from which falls count
    learned: NDArray[np.bool_]  # (speeds,)

    def departure(
        self, levels_db: Floats, point: OperatingPoint, channels: Sequence[int] | slice
    ) -> Departure:
        """Of (channels, bands + orders). With no speed, from the learned one that fits best."""
        if point.speed_rpm is None:
            high, low = (own[self.learned][:, channels] for own in (self.high_db, self.low_db))
            bands = levels_db[:, :BANDS]
            best = np.maximum(bands - high[..., :BANDS], low - bands).max(axis=(1, 2)).argmin()
            high, low, learned = high[best], low[best], True
        else:
            first, last = map(self._row, point.changing_rpm or (point.speed_rpm,) * 2)
            rows = slice(first, last + 1)
            high, low = self.high_db[rows, channels].max(0), self.low_db[rows, channels].min(0)
            learned = bool(self.learned[rows].all())
        rise = levels_db - high
        rise[np.isnan(rise)] = 0
        return Departure(rise, low - levels_db[:, :BANDS], learned)

    def _row(self, speed_rpm: float) -> int:
        return int(np.abs(self.speeds_rpm - speed_rpm).argmin())


class _Change(NamedTuple):
    deviation_db: float  # negative for a fall
    symptom: Symptom


def graded(
    departure: Departure, names: Sequence[str], edges_hz: Floats, at: str
) -> tuple[float, tuple[Symptom, ...]]:
    """Of a departure of a step or more: the deviation in dB, and the symptoms, gravest first.

    `at` tells the speed, at the end of a sentence.
    """
    found = sorted(
        _changes(departure, names, edges_hz, at),
        key=lambda own: (own.symptom.severity, names_a_part(own.symptom.finding), own.deviation_db),
        reverse=True,
    )
    gravest = (own for own in found if own.symptom.severity == found[0].symptom.severity)
    symptoms = tuple(own.symptom for own in found[:_MOST_SYMPTOMS])
    return max(own.deviation_db for own in gravest), symptoms


def _changes(
    departure: Departure, names: Sequence[str], edges_hz: Floats, at: str
) -> Iterator[_Change]:
    """Each channel's risen lines, largest rise and largest fall."""
    levels = (own.tolist() for own in (departure.rise, departure.fall, departure.graded_fall))
    for name, rise, fall, fall_db in zip(names, *levels, strict=True):
        band, usual_db = rise.index(max(rise[:BANDS])), median(rise[:BANDS])
        risen: list[tuple[float, str, Finding | None, str]]
        risen = [(rise[band], band_name(*edges_hz[band : band + 2]), None, "")]
        if usual_db >= STEPS_DB[0]:
            risen = [(*risen[0][:2], Finding.BROADBAND, ", and most other bands are up too")]
        for order, line_db in zip(ORDERS, rise[BANDS:], strict=True):
            if line_db >= usual_db + _STANDS_OUT_DB:
                risen.append((line_db, f"{order}x", _LINES[order], usual_causes(_LINES[order])))
            elif line_db > rise[band]:
                risen.append((line_db, f"{order}x", *risen[0][2:]))
        for size_db, what, found, more in risen:
            if size_db >= STEPS_DB[0]:
                severity = int(grades(size_db, STEPS_DB))
                text = f"{what} on {name} is {size_db:.1f} dB above expected{at}{more}"
                symptom = Symptom(severity=severity, finding=found, where=name, text=text)
                yield _Change(float(size_db), symptom)
        band = fall.index(max(fall))
        if fall_db >= STEPS_DB[0]:  # nothing is being shaken apart, so it is never urgent
            text = (
                f"{band_name(*edges_hz[band : band + 2])} on {name} is {fall[band]:.1f} dB below "
                f"expected{at}; check the sensor's mounting and gain, and that the pump delivers"
            )
            severity = MEDIUM if fall_db >= STEPS_DB[1] else LOW
            yield _Change(-float(fall[band]), Symptom(severity=severity, where=name, text=text))


def band_name(low_hz: float, high_hz: float) -> str:
    low, high = (float(f"{hz:.3g}") for hz in (low_hz, high_hz))
    return f"{low:g} to {high:g} Hz"
