"""What happened to one asset in a period: its alarms, its data, and the figures that moved."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge.basics.clock import DAY_S
from edge.domain.summaries import DEVIATION, RESIDUAL, VALUE, Tracked
from trainer.outlook.cleaning import quantile
from trainer.outlook.history import Course, Event, History
from trainer.outlook.ranking import active_alarms

_END_SHARE, _LONGEST_END_S = 0.1, 14 * DAY_S  # of a period, for its first and last level
_MATERIAL_SHARE = 0.5  # of the first limit, or of the level where there is none


class Change(NamedTuple):
    """A quantity's median at the start of a period, and at its end."""

    quantity: Tracked
    first: float
    last: float

    @property
    def size(self) -> float:
        return abs(self.last - self.first) / material(self.quantity, self.first)


@dataclass(frozen=True)
class Period:
    first_severity: int  # of the alarms that were active as it began
    raised: tuple[Event, ...]
    actions: tuple[Event, ...]  # changes of model, and shelves
    alarm_s: float  # with any alarm active, until the asset's data ends
    sound_s: float
    stopped_s: float
    longest_gap_s: float  # between data
    changes: tuple[Change, ...]  # of every quantity that is fit to compare

    @property
    def moved(self) -> list[Change]:
        """The changes that are worth a mention, the largest first."""
        return sorted((own for own in self.changes if own.size >= 1), key=lambda own: -own.size)

    @property
    def gravest(self) -> Event | None:
        return max(self.raised, key=lambda event: event.grade, default=None)


def period_of(history: History, from_s: float) -> Period:
    """From that Unix time to the end of the history."""
    within = [event for event in history.events if event.time_s >= from_s]
    before = active_alarms(history.events[: len(history.events) - len(within)])
    start_s, sound_s, stopped_s = (
        own[history.coverage.start_s >= from_s] for own in history.coverage
    )
    spoken_s = sound_s + stopped_s
    # A row speaks for the time before it, and a version 1 diagnosis for that after it.
    gaps_s = np.diff(start_s[spoken_s > 0])
    gaps_s -= np.maximum(spoken_s[spoken_s > 0][1:], spoken_s[spoken_s > 0][:-1])
    changes = (_change(own, from_s) for own in _compared(history))
    return Period(
        first_severity=max((event.grade for event in before), default=0),
        raised=tuple(event for event in within if event.event == "raised"),
        actions=tuple(event for event in within if event.event in ("model", "shelved")),
        alarm_s=_alarm_s(before, within, from_s, history.span_s[1] if history.span_s else from_s),
        sound_s=float(sound_s.sum()),
        stopped_s=float(stopped_s.sum()),
        longest_gap_s=float(gaps_s.max(initial=0)),
        changes=tuple(filter(None, changes)),
    )


def material(quantity: Tracked, usual: float) -> float:
    """The least difference that matters. None does in a bare value, which may be the weather's."""
    if quantity.measure == VALUE:
        return np.inf
    if quantity.measure in (RESIDUAL, DEVIATION):
        usual = min((abs(level.value) for level in quantity.levels), default=np.inf)
    return _MATERIAL_SHARE * abs(usual) or np.inf


def _compared(history: History) -> list[Course]:
    """A column's residual stands for its value, being free of load and season."""
    return [
        course
        for (subject, measure), course in history.courses.items()
        if not (measure == VALUE and (subject, RESIDUAL) in history.courses)
        and measure != "acceleration_m_s2"  # the RMS in another unit
        and (subject or measure == DEVIATION)
    ]


def _change(course: Course, from_s: float) -> Change | None:
    known = np.flatnonzero(np.isfinite(course.values) & (course.time_s >= from_s))
    if not len(known):
        return None
    time_s = course.time_s[known]
    width_s = min(_END_SHARE * (time_s[-1] - time_s[0]), _LONGEST_END_S)
    first = known[: np.searchsorted(time_s, time_s[0] + width_s, side="right")]
    last = known[np.searchsorted(time_s, time_s[-1] - width_s) :]
    return Change(course.quantity, *(quantile(course.values[own], 0.5) for own in (first, last)))


def _alarm_s(before: list[Event], within: list[Event], from_s: float, to_s: float) -> float:
    active, since_s, total_s = {event.alarm for event in before}, from_s, 0.0
    for event in within:
        if active:
            total_s += event.time_s - since_s
        since_s = event.time_s
        if event.event == "raised":
            active.add(event.alarm)
        elif event.event == "cleared":
            active.discard(event.alarm)
    return total_s + (max(to_s - since_s, 0) if active else 0)
