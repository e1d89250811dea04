"""Which of an asset's quantities are forecast, and against which limits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from edge.basics.clock import DAY_S
from edge.domain.messages import SEVERITY_NAMES
from edge.domain.summaries import DEVIATION, RESIDUAL, VALUE, Level, Tracked
from edge.domain.symptoms import Finding
from trainer.outlook import wording
from trainer.outlook.cleaning import firsts, quantile
from trainer.outlook.forecast import Forecast, Kind, NoForecast, forecast
from trainer.outlook.history import Course, Event, History, title
from trainer.outlook.load import HIGH_DAY

_RECENT_S = 28 * DAY_S  # whose loads and weather are taken to go on
_CURRENT = 0.1  # a quantity that has had no value for this share of its history has ended


@dataclass(frozen=True)
class Outlook:
    """One quantity's forecast."""

    quantity: Tracked
    forecast: Forecast

    @property
    def course(self) -> Course:
        """What the trend was fitted to."""
        return Course(self.quantity, self.forecast.time_s, self.forecast.values)

    @property
    def dates(self) -> str:
        return wording.dates(self.forecast.early_s, self.forecast.late_s, self._wait_s)

    @property
    def likely(self) -> str:
        return wording.date(self.forecast.likely_s, self._wait_s)

    @property
    def _wait_s(self) -> float:
        return float(self.forecast.late_s - self.course.time_s[-1])

    @property
    def way(self) -> str:
        way = "rising" if self.forecast.level.is_high else "falling"
        return f"{way} ever faster" if self.forecast.is_accelerating else way

    @property
    def limit(self) -> str:
        level = self.forecast.level
        return f"{wording.amount(level.value, self.quantity.unit)} ({level.severity})"

    @property
    def text(self) -> str:
        load = " at high load" * self.forecast.is_at_high_load
        return f"{title(self.quantity)} should reach {self.limit}{load}: {self.dates}"


class _Followed(NamedTuple):
    course: Course
    kind: Kind
    conditions: Sequence[ArrayLike] = ()


def outlooks(history: History, alarms: Sequence[Event]) -> list[Outlook] | NoForecast:
    """Every forecast that can be given while `alarms` are active, or why there is none."""
    found, reasons = [], set[NoForecast]()
    for (quantity, time_s, values), kind, conditions in _followed(history):
        levels = _not_in_alarm(quantity, alarms)
        result = (
            forecast(time_s, values, levels, kind, conditions) if levels else NoForecast.PAST_LIMITS
        )
        if isinstance(result, Forecast):
            found.append(Outlook(quantity, result))
        elif quantity.measure not in set(Finding):  # its one level only says that it is there
            reasons.add(result)
    telling = (own for own in (NoForecast.PAST_LIMITS, NoForecast.NO_TREND) if own in reasons)
    return found or next(telling, NoForecast.TOO_LITTLE_HISTORY)


def _not_in_alarm(quantity: Tracked, alarms: Sequence[Event]) -> list[Level]:
    """A peak can raise an alarm before the trend gets there. The limit above is then the next."""
    subject, measure = quantity.subject, quantity.measure
    if measure in (RESIDUAL, DEVIATION):
        own = [it for it in alarms if it.alarm == "unfamiliar" and subject in ("", it.where)]
    else:
        name = subject if measure == VALUE else measure
        own = [it for it in alarms if it.alarm in (f"limit:{name}:high", f"limit:{name}:low")]
    reached = max((alarm.grade for alarm in own), default=0)
    return [level for level in quantity.levels if SEVERITY_NAMES.index(level.severity) > reached]


def _followed(history: History) -> Iterable[_Followed]:
    def measured(wanted: str) -> dict[str, Course]:
        courses = history.courses.items()
        return {
            name: own for (name, measure), own in courses if measure == wanted and _is_current(own)
        }

    values, residuals = measured(VALUE), measured(RESIDUAL)
    # A given column is one without a residual. With none, the season shows in the residuals.
    given = [own for name, own in values.items() if name not in residuals]
    of_residuals = Kind.RESIDUAL if given and residuals else Kind.VALUE
    for (subject, measure), course in history.courses.items():
        if not (course.quantity.levels and _is_current(course)):
            continue
        value, residual = values.get(subject), residuals.get(subject)
        if value and residual and value.time_s is residual.time_s:
            conditions = [own.values for own in given if own.time_s is value.time_s]
            if conditions:  # the expected value holds their lags and squares
                conditions.append(value.values - residual.values)
            courses = _at_recent_peak(value, residual) if measure == VALUE else [course]
            yield from (_Followed(own, of_residuals, conditions) for own in courses)
        elif course.quantity.unit == "dB" and measure != VALUE:
            yield _Followed(course, Kind.DECIBELS)
        elif measure != DEVIATION:
            yield _Followed(course, of_residuals if measure == RESIDUAL else Kind.VALUE)
        # Residuals say all that the largest of them does, and keep their sign.
        elif not any(own.time_s is course.time_s for own in residuals.values()):
            yield _Followed(course, of_residuals)


def _is_current(course: Course) -> bool:
    time_s = course.time_s
    if not len(time_s):
        return False
    recent = np.searchsorted(time_s, time_s[-1] - _CURRENT * (time_s[-1] - time_s[0]))
    return bool(np.isfinite(course.values[recent:]).any())


def _at_recent_peak(value: Course, residual: Course) -> Iterable[Course]:
    """What a column would have read at a high day's peak of recent load and weather."""
    expected = (value.values - residual.values).astype(float)
    if not (known := np.isfinite(expected)).any():
        return
    time_s = value.time_s[known]
    days = firsts(time_s, np.arange(0.0, _RECENT_S + 1, DAY_S))
    for sign in (1, -1):
        if levels := tuple(own for own in value.quantity.levels if own.is_high == (sign > 0)):
            peak = sign * quantile(np.maximum.reduceat(sign * expected[known], days), HIGH_DAY)
            quantity = value.quantity.model_copy(update={"levels": levels})
            yield Course(quantity, value.time_s, residual.values + peak)
