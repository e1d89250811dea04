"""Which asset to look at first: by severity, then by growth, with a reason each."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from edge.domain.summaries import DEVIATION, RESIDUAL, VALUE, Tracked
from trainer.field.folder import FieldFolder
from trainer.outlook import wording
from trainer.outlook.cleaning import DAY_S, Doubles, firsts, means, quantile
from trainer.outlook.forecast import Forecast, NoForecast, forecast
from trainer.outlook.history import Course, Event, History, read_history, title
from trainer.outlook.wording import SEVERITY_NAMES

_SKETCH_POINTS = 60
_RECENT_S = 28 * DAY_S  # whose loads and weather are taken to go on
_CURRENT = 0.1  # a quantity that has had no value for this share of its history has ended


@dataclass(frozen=True)
class Outlook:
    """One quantity's forecast, with the course that it was made from."""

    course: Course
    forecast: Forecast

    @property
    def quantity(self) -> Tracked:
        return self.course.quantity

    @property
    def dates(self) -> str:
        own = self.forecast
        return wording.dates(own.early_s, own.late_s, own.likely_s - self.course.time_s[-1])

    @property
    def text(self) -> str:
        level = self.forecast.level
        way = (
            "rising" if level.is_high else "falling"
        ) + " ever faster" * self.forecast.is_accelerating
        limit = f"its {level.severity} limit of {wording.amount(level.value, self.quantity.unit)}"
        return f"{title(self.quantity)} is {way}, and should reach {limit} in {self.dates}"


@dataclass(frozen=True)
class Standing:
    """An asset at the end of its history. Times are Unix seconds."""

    address: str  # STATION/GATEWAY
    asset: str
    severity: int  # 0 to 4
    reason: str
    alarms: tuple[Event, ...]  # active, as last raised; the gravest first
    outlooks: tuple[Outlook, ...]  # the one that matters most first
    no_forecast: NoForecast | None  # why there are none
    growth: float  # of the deviation over the last quarter of the history, in medium steps
    sketch: Course | None  # the deviation in a few points, for a small plot
    model: str | None
    last_s: float | None  # of the newest diagnosis or hour

    @property
    def outlook(self) -> Outlook | None:
        return self.outlooks[0] if self.outlooks else None

    @property
    def urgency(self) -> tuple[float, ...]:
        """Sorts the most urgent first. A machine's alarm goes before an instrument's."""
        is_instrument = bool(self.alarms) and self.alarms[0].kind == "instrument"
        reached_s = self.outlook.forecast.likely_s if self.outlook else math.inf
        is_past = self.no_forecast is NoForecast.PAST_LIMITS
        return -self.severity, is_instrument, not is_past, reached_s, -self.growth


def rank(field: FieldFolder, to_s: float = math.inf) -> list[Standing]:
    """Every asset as it stood at the Unix time `to_s`, the most urgent first."""
    return ranked(
        standing(address, name, read_history(field.asset(address, name), to_s))
        for address, name in field.assets()
    )


def ranked(standings: Iterable[Standing]) -> list[Standing]:
    return sorted(standings, key=lambda own: own.urgency)


def standing(address: str, asset: str, history: History) -> Standing:
    alarms = active_alarms(history.events)
    severity = max([history.lasting_severity, *map(severity_of, alarms)])
    outlooks, no_forecast = _outlooks(history)
    # A limit that would raise the severity matters more than one that would not.
    outlooks.sort(
        key=lambda own: (
            SEVERITY_NAMES.index(own.forecast.level.severity) <= severity,
            own.forecast.likely_s,
        )
    )
    sketch = _sketch(history.deviation)
    models = [event.model for event in history.events if event.event == "model"]
    return Standing(
        address=address,
        asset=asset,
        severity=severity,
        reason=_reason(history, severity, alarms, outlooks),
        alarms=tuple(alarms),
        outlooks=tuple(outlooks),
        no_forecast=None if outlooks else no_forecast,
        growth=_growth(sketch),
        sketch=sketch,
        model=models[-1] if models else None,
        last_s=history.span_s[1] if history.span_s else None,
    )


def severity_of(event: Event) -> int:
    return SEVERITY_NAMES.index(event.severity) if event.severity in SEVERITY_NAMES else 0


def active_alarms(events: Iterable[Event]) -> list[Event]:
    last = {event.alarm: event for event in events if event.event in ("raised", "cleared")}
    active = [event for event in last.values() if event.event == "raised"]
    return sorted(active, key=lambda own: (-severity_of(own), own.kind == "instrument"))


def cause(alarm: Event) -> str:
    """In words."""
    if alarm.alarm == "fault":
        return f"diagnosed as {alarm.detail}"
    if alarm.kind == "instrument":
        return f"{(alarm.alarm or '').replace('_', ' ')}: {alarm.detail}"
    return alarm.detail or alarm.alarm or ""


def _reason(history: History, severity: int, alarms: list[Event], outlooks: list[Outlook]) -> str:
    if alarms and severity_of(alarms[0]) == severity:
        return cause(alarms[0])
    if severity:
        return f"its last diagnoses are all {SEVERITY_NAMES[severity]} or worse, with no such alarm"
    if outlooks:
        return f"no alarm yet, but {outlooks[0].text}"
    return "no alarm" if history.span_s else "no diagnosis has been pulled"


def _outlooks(history: History) -> tuple[list[Outlook], NoForecast]:
    found, reasons = [], set[NoForecast]()
    for course, is_explained in _followed(history):
        result = forecast(course.time_s, course.values, course.quantity.levels, is_explained)
        if isinstance(result, Forecast):
            found.append(Outlook(course, result))
        else:
            reasons.add(result)
    telling = (own for own in (NoForecast.PAST_LIMITS, NoForecast.NO_TREND) if own in reasons)
    return found, next(telling, NoForecast.TOO_LITTLE_HISTORY)


def _followed(history: History) -> Iterable[tuple[Course, bool]]:
    """The courses to forecast, and whether load and weather are allowed for in each."""
    residuals = {key[0]: own for key, own in history.courses.items() if key[1] == RESIDUAL}
    for (subject, measure), course in history.courses.items():
        if not course.quantity.levels or not _is_current(course):
            continue
        # The residuals say the same as the largest of them does, and keep their sign.
        if measure == DEVIATION and any(own.time_s is course.time_s for own in residuals.values()):
            continue
        residual = residuals.get(subject)
        if (
            measure == VALUE
            and residual
            and residual.time_s is course.time_s
            and _is_current(residual)
        ):
            yield from ((own, True) for own in _at_recent_peak(course, residual))
        else:
            yield course, measure in (RESIDUAL, DEVIATION)


def _is_current(course: Course) -> bool:
    time_s = course.time_s
    if not len(time_s):
        return False
    recent = np.searchsorted(time_s, time_s[-1] - _CURRENT * (time_s[-1] - time_s[0]))
    return bool(np.isfinite(course.values[recent:]).any())


def _at_recent_peak(value: Course, residual: Course) -> Iterable[Course]:
    """What a column would have read at the usual daily extreme of recent load and weather."""
    expected = (value.values - residual.values).astype(float)
    if not (known := np.isfinite(expected)).any():
        return
    time_s = value.time_s[known]
    days = firsts(time_s, np.arange(0, _RECENT_S + 1, DAY_S))
    for is_high, extreme in ((True, np.maximum), (False, np.minimum)):
        if levels := tuple(own for own in value.quantity.levels if own.is_high == is_high):
            peak = quantile(extreme.reduceat(expected[known], days), 0.5)
            quantity = value.quantity.model_copy(update={"levels": levels})
            yield Course(quantity, value.time_s, residual.values + peak)


def _sketch(course: Course | None) -> Course | None:
    if course is None or (known := np.isfinite(course.values)).sum() < 2:
        return None
    time_s, values = course.time_s[known], course.values[known].astype(float)
    ages_s: Doubles = np.linspace(0, time_s[-1] - time_s[0], _SKETCH_POINTS, endpoint=False)
    first = firsts(time_s, ages_s)
    return Course(course.quantity, means(time_s, first), means(values, first))


def _growth(sketch: Course | None) -> float:
    if sketch is None:
        return 0.0
    quarter = sketch.values[-max(len(sketch.values) // 4, 2) :]
    step = min((level.value for level in sketch.quantity.levels if level.value > 0), default=1.0)
    return float(quarter[-1] - quarter[0]) / step
