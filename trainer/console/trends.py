"""An asset's pulled history, cut down to a screen."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from edge.domain.decision import UNKNOWN, Quality
from edge.domain.evidence import Quantity
from edge.errors import ValvewatchError
from trainer.classes import NORMAL_NAMES
from trainer.console.cache import cached
from trainer.console.curves import Array, Buckets, Curve, Zoom, measure_title
from trainer.field import history
from trainer.field.folder import AssetFolder

# By rising gravity. A bucket shows its gravest.
CONDITIONS = ("stopped", "normal", "no diagnosis", "unfamiliar", "fault")
_PROBABILITY = "Class probability"
_MOST_EVENTS = 200
_SHORTEST_GAP_MS = 60_000.0


@dataclass(frozen=True)
class Stretch:
    start: float
    stop: float
    condition: str


@dataclass(frozen=True)
class Trend:
    """Times are Unix milliseconds."""

    quantities: list[str]
    quantity: str | None
    extent: tuple[float, float]
    start: float
    stop: float
    curves: list[Curve]
    longest_step: float  # a longer one is a gap, over which nothing is drawn
    stretches: list[Stretch]
    alarm_times: list[float]
    model_times: list[float]
    events: list[dict[str, Any]]  # the newest in view
    event_count: int


@dataclass(frozen=True)
class _Timeline:
    time_ms: Array
    conditions: Array  # indices in CONDITIONS
    usual_step_ms: float
    plots: dict[str, tuple[Quantity, ...]]  # by title


def trend_view(folder: AssetFolder, normal: str, quantity: str | None, zoom: Zoom) -> Trend | None:
    """None if no diagnosis has been pulled."""
    if (timeline := _timeline(folder, normal)) is None:
        return None
    time_ms, plots = timeline.time_ms, timeline.plots
    quantity = quantity or next(iter(plots), None)
    if quantity and quantity not in plots:
        raise ValvewatchError(f"there is no trend of {quantity!r}")
    events = _events(folder)
    ends = [*time_ms[[0, -1]].tolist(), *events["time"].head(1), *events["time"].tail(1)]
    if zoom.start is None or zoom.stop is None:
        zoom = Zoom(start=min(ends), stop=max(ends), buckets=zoom.buckets)
    buckets = Buckets(time_ms, zoom)
    bucket_ms = (buckets.stop - buckets.start) / zoom.buckets
    longest_step = max(3 * timeline.usual_step_ms, _SHORTEST_GAP_MS) + 2 * bucket_ms
    values = _values(folder, plots[quantity]) if quantity else {}
    events = events.filter(pl.col("time").is_between(buckets.start, buckets.stop))

    def marks(event: str) -> list[float]:
        times = events.filter(pl.col("event") == event)["time"].to_numpy()
        first: list[float] = Buckets(times, zoom).first.tolist()
        return first

    return Trend(
        quantities=list(plots),
        quantity=quantity,
        extent=(min(ends), max(ends)),
        start=buckets.start,
        stop=buckets.stop,
        curves=[buckets.curve(name, own) for name, own in values.items()],
        longest_step=longest_step,
        stretches=_stretches(buckets, timeline.conditions, longest_step),
        alarm_times=marks("raised"),
        model_times=marks("model"),
        events=events.tail(_MOST_EVENTS).reverse().to_dicts(),
        event_count=events.height,
    )


def _files(folder: AssetFolder) -> list[Path]:
    return sorted(folder.path.glob("history/*/*.parquet"))


@cached(2, _files)
def _timeline(folder: AssetFolder, normal: str) -> _Timeline | None:
    if (rows := history.trend(folder)) is None:
        return None
    plots = _plots(history.quantities(rows))
    # A model lists its normal class first.
    healthy = [*NORMAL_NAMES, normal, *(name for name, _ in plots.get(_PROBABILITY, ())[:1])]
    healthy += [spell(name) for name in NORMAL_NAMES for spell in (str.upper, str.title)]
    state, quality = pl.col("state"), pl.col("quality")
    condition = (
        pl.when(state.is_in(healthy))
        .then(CONDITIONS.index("normal"))
        .when(state != UNKNOWN)
        .then(CONDITIONS.index("fault"))
        .when(quality == Quality.UNFAMILIAR.value)
        .then(CONDITIONS.index("unfamiliar"))
        .when(quality == Quality.STOPPED.value)
        .then(CONDITIONS.index("stopped"))
        .otherwise(CONDITIONS.index("no diagnosis"))
    )
    frame = rows.select(_unix_ms(), condition.cast(pl.Int8).alias("condition")).collect()
    time_ms = frame["time"].to_numpy()
    steps = np.diff(time_ms)[:: len(time_ms) // 10_000 + 1]
    usual_step_ms = float(np.percentile(steps, 90, method="lower")) if len(steps) else 0.0
    return _Timeline(time_ms, frame["condition"].to_numpy(), usual_step_ms, plots)


@cached(3, _files)
def _values(folder: AssetFolder, wanted: tuple[Quantity, ...]) -> dict[str, Array]:
    rows = history.trend(folder)
    columns = () if rows is None else history.values(rows, wanted)
    return {name: own.to_numpy() for (name, _), own in zip(wanted, columns, strict=False)}


@cached(2, _files)
def _events(folder: AssetFolder) -> pl.DataFrame:
    if (rows := history.events(folder)) is None:
        return pl.DataFrame(schema={"time": pl.Float64, "event": pl.String})
    return rows.select(_unix_ms(), "event", "alarm", "severity", "detail", "model").collect()


def _unix_ms() -> pl.Expr:
    return pl.col("time").dt.epoch("ms").cast(pl.Float64)


def _plots(quantities: list[Quantity]) -> dict[str, tuple[Quantity, ...]]:
    """A plot for each measure, for the probabilities and the deviation, and then each column."""
    titles = {name: measure_title(name) for name in history.TRENDED}
    titles[history.PROBABILITY] = _PROBABILITY
    titles[history.DEVIATION.measure] = "Deviation from expected"
    plots: dict[str, list[Quantity]] = {title: [] for title in titles.values()}
    for quantity in quantities:
        plots.setdefault(titles.get(quantity.measure, quantity.subject), []).append(quantity)
    return {title: tuple(own) for title, own in plots.items() if own}


def _stretches(buckets: Buckets, conditions: Array, longest_step: float) -> list[Stretch]:
    """Runs of one condition. Each lasts until the next diagnosis, unless that is long in coming."""
    gravest = buckets.reduce(np.maximum, conditions)
    waits = buckets.first[1:] - buckets.last[:-1]
    stops = buckets.last + np.append(np.where(waits <= longest_step, waits, 0), 0)
    found: list[Stretch] = []
    for start, stop, index in zip(buckets.first.tolist(), stops.tolist(), gravest, strict=True):
        if found and (found[-1].stop, found[-1].condition) == (start, CONDITIONS[index]):
            start = found.pop().start
        found.append(Stretch(start, stop, CONDITIONS[index]))
    return found
