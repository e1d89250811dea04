"""Whether diagnoses add up to an alarm, given what the model does on a healthy machine.

This is Page's cumulative sum. Each diagnosis adds the log of how much likelier it is from a
faulty machine than from a healthy one, so strong ones count for more and healthy ones count
against. A healthy machine passes a sum of h at most once in exp(h) diagnoses.
"""

import math
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from edge.basics.clock import DAY_S
from edge.domain.calibration import Calibration, fault_strength
from edge.domain.decision import Quality, Verdict
from edge.domain.symptoms import CRITICAL, HIGH, LOW, MEDIUM, NO_CHANGE

_QUIET_S = 365 * DAY_S  # the least mean time between false alarms that the sum aims for
_LEAST_SUM, _MOST_OVERSHOOT = 1.0, 1.5
_SHORTEST_INTERVAL_S = 0.01
_LASTING_S, _FEWEST_TO_LAST = 3600.0, 4
_HOLD, _LONGEST_HOLD_S = 24, 7 * DAY_S  # an hour at a severity holds it for a day
_MENDED, _NEAR = 0.25, 0.6  # of the deviation that last showed a change
_FADING = 2  # times faster does a hold run out where no change shows at all
_FAULTY_SHARE = 0.3  # of the input, for the intermittent fault that the sum is tuned to
# Limits are set so that at most 3% of healthy input is unfamiliar. Half of it is a change.
_UNFAMILIAR_WEIGHT, _FAMILIAR_WEIGHT = math.log(0.5 / 0.03), math.log(0.5 / 0.97)
# But another healthy load or mounting may sit at the limit, so input there must mostly be beyond.
_MARGINAL_WEIGHT = 0.3
_MARGINAL_DISTANCE, _SURE_DISTANCE, _CLEAR_DISTANCE = 1.15, 1.5, 3.0


class Confidence(Enum):
    NONE = "none"  # the diagnosis shows nothing
    DOUBTED = "doubted"  # a healthy machine gives such diagnoses too
    LASTING = "lasting"  # so it does, but not for this long
    PROVEN = "proven"


@dataclass(frozen=True, slots=True)
class Indication:
    """What one diagnosis says about one alarm."""

    shows: bool
    weight: float
    sure: bool = False  # beyond what healthy input gave, so that even its repeats count
    clear: bool = False  # and it needs no second one


def fault_indication(verdict: Verdict, calibration: Calibration) -> Indication | None:
    """None where the verdict says nothing either way."""
    if verdict.predicted <= 0 or not len(verdict.probabilities):
        healthy = verdict.predicted == 0 and verdict.quality is Quality.GOOD
        return Indication(False, math.log(1 - _FAULTY_SHARE)) if healthy else None
    strength = float(fault_strength(verdict.probabilities[0]))
    # Just beyond what healthy data showed, its tail may well go on.
    counted = strength if strength >= calibration.beyond else min(strength, calibration.sure)
    odds = math.exp(counted - calibration.usual)
    sure = strength >= calibration.sure
    clear = sure and verdict.predicted_name not in calibration.confused
    return Indication(True, math.log(1 - _FAULTY_SHARE + _FAULTY_SHARE * odds), sure, clear)


def change_indication(
    verdict: Verdict, severity: int, proven: int = NO_CHANGE
) -> Indication | None:
    """Whether the machine has changed by at least this `severity`.

    One step more is far likelier of a machine that is `proven` to be ill than of a healthy one.
    """
    distance, steps = verdict.distance, verdict.grade - severity
    if steps < 0:
        would_show = _is_judged(verdict) and (severity >= HIGH or not verdict.coarse)
        return Indication(False, _FAMILIAR_WEIGHT) if would_show else None
    if severity > LOW and verdict.evidence.symptoms:
        weight = _UNFAMILIAR_WEIGHT * (1 + steps + (proven >= max(severity - 1, MEDIUM)))
        return Indication(True, weight, steps >= 1, steps >= 2)
    sure, clear = distance >= _SURE_DISTANCE, distance >= _CLEAR_DISTANCE
    ramp = (_MARGINAL_DISTANCE, _SURE_DISTANCE), (_MARGINAL_WEIGHT, _UNFAMILIAR_WEIGHT)
    return Indication(True, float(np.interp(distance, *ramp)), sure, clear)


def unlearned_indication(verdict: Verdict) -> Indication | None:
    if verdict.evidence.unlearned:
        return Indication(True, _UNFAMILIAR_WEIGHT, sure=True)
    return Indication(False, _FAMILIAR_WEIGHT) if _is_judged(verdict) else None


def _is_judged(verdict: Verdict) -> bool:
    return verdict.quality in (Quality.GOOD, Quality.UNFAMILIAR) and verdict.distance >= 0


def needed_sum(interval_s: float) -> float:
    """About 17 for a diagnosis a second, 11 for one in ten minutes, and 2.5 for one a month."""
    return max(math.log(_QUIET_S / max(interval_s, _SHORTEST_INTERVAL_S)), _LEAST_SUM)


class Weigher:
    def __init__(self) -> None:
        self._sum = self._lasted_s = 0.0

    def weigh(
        self, indication: Indication | None, interval_s: float, repeated: bool
    ) -> Confidence | None:
        """A `repeated` diagnosis is of the same input again, which proves nothing new."""
        if indication is None:
            return None
        needed = needed_sum(interval_s)
        weight = (
            min(indication.weight, 0.0) if repeated and not indication.sure else indication.weight
        )
        self._sum = min(max(self._sum + weight, 0.0), _MOST_OVERSHOOT * needed)
        lasted_s = self._lasted_s + (
            min(interval_s, _LASTING_S / _FEWEST_TO_LAST) if indication.shows else -interval_s / 2
        )
        self._lasted_s = min(max(lasted_s, 0.0), _LASTING_S)
        if not indication.shows:
            return Confidence.NONE
        if indication.clear or (indication.weight > 0 and self._sum >= needed):
            return Confidence.PROVEN
        return Confidence.LASTING if self._lasted_s >= _LASTING_S else Confidence.DOUBTED

    @property
    def is_empty(self) -> bool:
        return not (self._sum or self._lasted_s)

    def lingers(self, interval_s: float) -> bool:
        """Whether much is left of the sum that proved something."""
        return self._sum > needed_sum(interval_s) / 2


class WeighedChange(NamedTuple):
    confidence: Confidence | None  # that the machine has changed at all
    severity: int  # the gravest that is proven


class ChangeWeigher:
    """A sum for each severity, so that a worsening machine proves one after another.

    Heat and vibration fall with the load, which mends nothing. So a proven severity holds while
    any change is left, for a time that grows with how long it has shown.
    """

    def __init__(self) -> None:
        self._start_anew()

    def _start_anew(self) -> None:
        self._last_deviation = math.nan
        self._weighers = {severity: Weigher() for severity in range(LOW, CRITICAL + 1)}
        self._proven = self._last_grade = NO_CHANGE
        self._holds_s = dict.fromkeys(self._weighers, 0.0)

    def resume(self, severity: int, shown_s: float) -> None:
        """After a restart, of an alarm that has stood for `shown_s`."""
        self._proven = self._last_grade = severity
        held_s = min(_HOLD * shown_s, _LONGEST_HOLD_S)
        self._holds_s |= dict.fromkeys(range(LOW, severity + 1), held_s)

    @property
    def is_empty(self) -> bool:
        return not self._proven and all(own.is_empty for own in self._weighers.values())

    def weigh(self, verdict: Verdict, interval_s: float, repeated: bool) -> WeighedChange:
        grade = verdict.grade
        if not grade and self.is_empty:
            is_seen = change_indication(verdict, LOW) is not None
            return WeighedChange(Confidence.NONE if is_seen else None, NO_CHANGE)
        if (
            self._last_grade >= HIGH
            and 0 < grade < MEDIUM
            and verdict.deviation < _MENDED * self._last_deviation
        ):
            self._start_anew()  # what still shows is only the tail of an average
        found = {
            severity: weigher.weigh(
                change_indication(verdict, severity, self._proven), interval_s, repeated
            )
            for severity, weigher in self._weighers.items()
            if severity <= max(grade, LOW) or not weigher.is_empty
        }
        shown = max((s for s in found if found[s] is Confidence.PROVEN), default=NO_CHANGE)
        if found[LOW] is Confidence.LASTING:
            shown = max(shown, LOW)
        if found[LOW] is Confidence.NONE:
            return self._without_a_change(verdict.deviation, interval_s)
        if grade:
            self._last_grade = grade if verdict.evidence.symptoms else CRITICAL
            self._last_deviation = verdict.deviation
            self._follow(shown, grade, interval_s)
        severity = self._proven if grade else NO_CHANGE
        is_weak = severity == LOW and found[LOW] is Confidence.LASTING
        return WeighedChange(
            Confidence.PROVEN if severity and not is_weak else found[LOW], severity
        )

    def _follow(self, shown: int, grade: int, interval_s: float) -> None:
        self._proven = max(self._proven, shown)
        for severity, holds_s in self._holds_s.items():
            holds_s += interval_s * (_HOLD if severity <= min(grade, self._proven) else -1)
            self._holds_s[severity] = min(max(holds_s, 0.0), _LONGEST_HOLD_S)
        while self._proven > shown and not (
            self._holds_s[self._proven] or self._weighers[self._proven].lingers(interval_s)
        ):
            self._proven -= 1

    def _without_a_change(self, deviation: float, interval_s: float) -> WeighedChange:
        """A large change that is gone at once was mended. A slight one may only be out of sight."""
        self._holds_s = {s: max(own - _FADING * interval_s, 0) for s, own in self._holds_s.items()}
        if self._last_grade == MEDIUM and deviation > _NEAR * self._last_deviation:
            self._last_grade = LOW
        has_faded = self._last_grade == LOW and self._holds_s[LOW]
        lingers = any(weigher.lingers(interval_s) for weigher in self._weighers.values())
        if self._proven and (has_faded or (lingers and self._last_grade < HIGH)):
            return WeighedChange(Confidence.DOUBTED, NO_CHANGE)
        self._proven, self._holds_s = NO_CHANGE, dict.fromkeys(self._holds_s, 0.0)
        return WeighedChange(Confidence.NONE, NO_CHANGE)
