"""An asset's pulled history, cut down to a screen, with its levels and forecasts."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from edge.basics.clock import DAY_S
from edge.domain.evidence import MEASURES, Quantity
from edge.domain.summaries import DEVIATION, RESIDUAL, VALUE, Level
from edge.domain.symptoms import Finding
from trainer.console.curves import Buckets, Zoom, measure_title
from trainer.console.points import Course, Points
from trainer.console.ranking import StandingView, standing_of, standing_view
from trainer.console.timeline import CONDITIONS, Timeline, read_points, read_timeline
from trainer.field.folder import AssetFolder
from trainer.field.history import PROBABILITY
from trainer.outlook.outlooks import Outlook
from trainer.outlook.ranking import Standing

_MOST_EVENTS = 200
_DAY_MS, _MANY_DAYS = 1000 * DAY_S, 100
# In the order offered. Each column's own plot follows.
_TITLES = {
    DEVIATION: "Deviation from expected",
    **dict.fromkeys(Finding, "Findings"),
    **{name: measure_title(name) for name in MEASURES},
    PROBABILITY: "Class probability",
}


@dataclass(frozen=True)
class Stretch:
    start: float
    stop: float
    condition: str


@dataclass(frozen=True)
class ForecastView:
    text: str
    level: Level
    early: float
    late: float
    band: Course


@dataclass(frozen=True)
class Panel:
    title: str
    curves: list[Course]
    expected: Course | None
    levels: list[Level]
    forecast: ForecastView | None


@dataclass(frozen=True)
class Trend:
    """Times are Unix milliseconds."""

    standing: StandingView
    quantities: list[str]
    quantity: str | None
    extent: tuple[float, float]  # of the history
    start: float
    stop: float
    panels: list[Panel]  # a column's residual has its own, below its value
    stretches: list[Stretch]
    alarm_times: list[float]
    model_times: list[float]
    events: list[dict[str, Any]]  # the newest in view
    event_count: int


def trend_view(folder: AssetFolder, normal: str, quantity: str | None, zoom: Zoom) -> Trend | None:
    """None if nothing has been pulled. With no `quantity` that it has, the most telling one."""
    if (timeline := read_timeline(folder, normal)) is None:
        return None
    plots, standing = _plots(timeline.quantities), standing_of(folder)
    choices = (quantity, *_telling(standing), *plots)
    quantity = next((title for title in choices if title in plots), None)
    shown = plots[quantity] if quantity else []
    parts = [[own for own in shown if (own.measure == RESIDUAL) == below] for below in (0, 1)]
    forecasts = {tuple(part): _forecast(standing.outlooks, part) for part in parts if part}

    times = timeline.events["time"]
    ends = [*timeline.conditions.time_ms[[0, -1]].tolist(), *times.head(1), *times.tail(1)]
    first, last = min(ends), max(ends)
    start, stop = zoom.start, zoom.stop
    if start is None or stop is None:
        late = max([last, *(own.late + 0.02 * (last - first) for own in forecasts.values() if own)])
        start, stop = first, min(late, 2 * last - first)  # the history keeps half of the plot
    zoom = Zoom(start=start, stop=stop, buckets=zoom.buckets)
    in_days = _in_days(start, stop, zoom.buckets)
    events = timeline.events.filter(pl.col("time").is_between(start, stop))

    def marks(event: str) -> list[float]:
        times = events.filter(pl.col("event") == event)["time"].to_numpy()
        first: list[float] = Buckets(times, zoom).first.tolist()
        return first

    return Trend(
        standing=standing_view(standing),
        quantities=list(plots),
        quantity=quantity,
        extent=(first, last),
        start=start,
        stop=stop,
        panels=[_panel(timeline, part, own, in_days) for part, own in forecasts.items()],
        stretches=_stretches(timeline.conditions, zoom),
        alarm_times=marks("raised"),
        model_times=marks("model"),
        events=events.tail(_MOST_EVENTS).reverse().to_dicts(),
        event_count=events.height,
    )


def _in_days(start: float, stop: float, most: int) -> Zoom:
    """Buckets of whole days if there are many. Shorter ones would blur it with the daily cycle."""
    if (days := (stop - start) / _DAY_MS) < _MANY_DAYS:
        return Zoom(start=start, stop=stop, buckets=most)
    each = math.ceil(days / most)
    count = math.ceil(days / each)
    return Zoom(start=start, stop=start + count * each * _DAY_MS, buckets=count)


def _plot_title(subject: str, measure: str) -> str:
    if measure in (VALUE, RESIDUAL):
        return subject
    return _TITLES.get(measure) or measure.replace("_", " ").capitalize()


def _plots(quantities: Iterable[Quantity]) -> dict[str, list[Quantity]]:
    plots: dict[str, list[Quantity]] = {title: [] for title in _TITLES.values()}
    for quantity in quantities:
        plots.setdefault(_plot_title(*quantity), []).append(quantity)
    return {title: own for title, own in plots.items() if own}


def _telling(standing: Standing) -> Iterable[str | None]:
    """The plots that may show why an asset is ranked as it is."""
    for alarm in standing.alarms:
        limited = (alarm.alarm or "").removeprefix("limit:").rpartition(":")[0]
        yield alarm.where or _TITLES.get(limited, limited)
    yield from (_plot_title(o.quantity.subject, o.quantity.measure) for o in standing.outlooks)


def _panel(
    timeline: Timeline, quantities: Sequence[Quantity], forecast: ForecastView | None, zoom: Zoom
) -> Panel:
    subject, measure = quantities[0]
    tracked = [own for key, own in timeline.tracked.items() if key in quantities]
    title = _plot_title(subject, measure) + " less expected" * (measure == RESIDUAL)
    if tracked and tracked[0].unit and measure not in MEASURES:
        title += f", {tracked[0].unit}"
    expected = timeline.expected(subject) if measure == VALUE else None
    return Panel(
        title=title,
        curves=[read_points(timeline, own).course(_curve_name(*own), zoom) for own in quantities],
        expected=expected.course("expected", zoom) if expected else None,
        levels=list(dict.fromkeys(level for own in tracked for level in own.levels)),
        forecast=forecast,
    )


def _curve_name(subject: str, measure: str) -> str:
    if measure in (VALUE, RESIDUAL):
        return "measured" if measure == VALUE else measure
    words = measure.replace("_", " ")
    return f"{subject} {words}".strip() if measure in set(Finding) else subject or words


def _forecast(outlooks: Iterable[Outlook], quantities: Sequence[Quantity]) -> ForecastView | None:
    """The one that matters most, of those for these `quantities`."""
    for outlook in outlooks:
        if (outlook.quantity.subject, outlook.quantity.measure) in quantities:
            own, band = outlook.forecast, outlook.forecast.band
            rows = (1000 * band.time_s, band.low, band.high, band.middle)
            x, low, high, mean = (row.tolist() for row in rows)
            course = Course("forecast, 80%", x, low, high, mean, breaks=[])
            early, late = 1000 * own.early_s, 1000 * own.late_s
            return ForecastView(outlook.text, own.level, early, late, course)
    return None


def _stretches(conditions: Points, zoom: Zoom) -> list[Stretch]:
    """Runs of one condition."""
    found: list[Stretch] = []
    for start, stop, index in zip(*(own.tolist() for own in conditions.peaks(zoom)), strict=True):
        condition = CONDITIONS[int(index)]
        if found and (found[-1].stop, found[-1].condition) == (start, condition):
            start = found.pop().start
        found.append(Stretch(start, stop, condition))
    return found
