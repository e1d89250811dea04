"""An asset's diagnoses, hourly summaries and events, held ready for plotting."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from edge.domain.decision import UNKNOWN, Quality
from edge.domain.evidence import Quantity
from edge.domain.messages import SEVERITIES
from edge.domain.summaries import DEVIATION, RESIDUAL, SEVERITY, VALUE, Tracked
from edge.domain.symptoms import HIGH, MEDIUM
from trainer.classes import NORMAL_NAMES
from trainer.console.cache import cached
from trainer.console.curves import Array
from trainer.console.points import Points
from trainer.field import history
from trainer.field.folder import AssetFolder
from trainer.field.hours import Hours, read_hours

# By rising gravity. A bucket shows its gravest.
CONDITIONS = ("stopped", "normal", "no diagnosis", *SEVERITIES)
_STOPPED, _NORMAL, _NO_DIAGNOSIS = range(3)
_WHOLE_DEVIATION = Quantity("", DEVIATION)  # as the summaries name it
_UNIX_MS = pl.col("time").dt.epoch("ms").cast(pl.Float64)
_NOTHING = Points.single(np.empty(0), np.empty(0, np.float32))
_CACHED_CURVES = 8  # two plots of four channels; a year of one can take 60 MB


def history_files(folder: AssetFolder) -> list[Path]:
    return sorted(folder.path.glob("history/*/*.parquet"))


@dataclass(frozen=True, eq=False)
class Timeline:
    folder: AssetFolder
    diagnosed: dict[Quantity, Quantity]  # the trend's name for each of its quantities
    time_ms: Array  # of the diagnoses
    hours: Hours | None
    conditions: Points  # indices in CONDITIONS
    events: pl.DataFrame

    @property
    def tracked(self) -> dict[Quantity, Tracked]:
        listed = self.hours.quantities if self.hours else ()
        return {Quantity(own.subject, own.measure): own for own in listed}

    @property
    def quantities(self) -> list[Quantity]:
        return [own for own in self.tracked | self.diagnosed if own.measure != SEVERITY]

    def expected(self, column: str) -> Points | None:
        """Hourly means, since a diagnosis does not keep what was expected."""
        value, residual = (self.tracked.get(Quantity(column, own)) for own in (VALUE, RESIDUAL))
        if not (self.hours and value and residual):
            return None
        means = self.hours.series(value).mean - self.hours.series(residual).mean
        return Points.single(_times_ms(self.hours), means)


@cached(2, history_files)
def read_timeline(folder: AssetFolder, normal: str) -> Timeline | None:
    """None if there is no diagnosis and no summary."""
    conditions, diagnosed = _NOTHING, {}
    if (rows := history.trend(folder)) is not None:
        diagnosed = {own: own for own in history.quantities(rows) if own != history.DEVIATION}
        classes = [own.subject for own in diagnosed if own.measure == history.PROBABILITY]
        # A model lists its normal class first.
        condition = _condition([normal, *classes[:1]]).cast(pl.Int8).alias("condition")
        frame = rows.select(_UNIX_MS, condition, pl.col("deviation").is_not_null()).collect()
        conditions = Points.single(frame["time"].to_numpy(), frame["condition"].to_numpy())
        if frame["deviation"].any():
            diagnosed[_WHOLE_DEVIATION] = history.DEVIATION
    time_ms = conditions.time_ms
    if hours := read_hours(folder):
        conditions = _filled(conditions, hours, *[_hourly_conditions(hours)] * 3)
    if not len(conditions.time_ms):
        return None
    return Timeline(folder, diagnosed, time_ms, hours, conditions, _events(folder))


@lru_cache(_CACHED_CURVES)  # a pull makes a new timeline
def read_points(timeline: Timeline, quantity: Quantity) -> Points:
    found, hours = _NOTHING, timeline.hours
    if quantity in timeline.diagnosed and (rows := history.trend(timeline.folder)) is not None:
        values = history.values(rows, [timeline.diagnosed[quantity]]).to_series()
        found = Points.single(timeline.time_ms, values.to_numpy())
    if hours and (tracked := timeline.tracked.get(quantity)):
        return _filled(found, hours, *hours.series(tracked))
    return found


def _times_ms(hours: Hours) -> Array:
    return hours.frame.select(_UNIX_MS).to_series().to_numpy()


def _filled(points: Points, hours: Hours, *figures: Array) -> Points:
    return points.filled(Points(_times_ms(hours), *figures), hours.frame["count"].to_numpy())


def _events(folder: AssetFolder) -> pl.DataFrame:
    if (rows := history.events(folder)) is None:
        return pl.DataFrame(schema={"time": pl.Float64, "event": pl.String})
    said = ("event", "alarm", "severity", "detail", "model", "finding", "where", "deviation")
    return rows.select(_UNIX_MS, *said).collect()


def _condition(healthy: list[str]) -> pl.Expr:
    """Of each diagnosis. One of version 1 has no severity, and gets that of its alarm."""
    healthy += [spell(name) for name in NORMAL_NAMES for spell in (str, str.upper, str.title)]
    state, quality, severity = pl.col("state"), pl.col("quality"), pl.col("severity")
    return (
        pl.when(quality == Quality.STOPPED.value)
        .then(_STOPPED)
        .when((state == UNKNOWN) & (quality != Quality.UNFAMILIAR.value))
        .then(_NO_DIAGNOSIS)
        .when(severity > 0)
        .then(_NO_DIAGNOSIS + severity)
        .when((severity == 0) | state.is_in(healthy))
        .then(_NORMAL)
        .when(state == UNKNOWN)
        .then(_NO_DIAGNOSIS + MEDIUM)
        .otherwise(_NO_DIAGNOSIS + HIGH)
    )


def _hourly_conditions(hours: Hours) -> Array:
    """By each hour's greatest severity. With no model there is no deviation, and no diagnosis."""
    greatest = {
        own.measure: hours.series(own).greatest for own in hours.quantities if not own.subject
    }
    unknown = np.full(hours.frame.height, np.nan)
    severity, deviation = (greatest.get(name, unknown) for name in (SEVERITY, DEVIATION))
    is_sound, has_stopped = (hours.frame[name].to_numpy() > 0 for name in ("sound_s", "stopped_s"))
    cases = [is_sound & (severity > 0), is_sound & np.isfinite(deviation), has_stopped]
    return np.select(cases, [_NO_DIAGNOSIS + severity, _NORMAL, _STOPPED], _NO_DIAGNOSIS)
