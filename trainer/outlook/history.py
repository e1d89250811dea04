"""All that a field folder holds of one asset up to some time, in one form whatever its version."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import ValidationError

from edge.basics.arrays import Doubles
from edge.domain.decision import Quality
from edge.domain.evidence import MEASURES
from edge.domain.messages import SEVERITY_NAMES
from edge.domain.summaries import DEVIATION, HOUR_S, SEVERITY, Tracked
from edge.domain.symptoms import Finding
from edge.errors import ValvewatchError
from trainer.field import history as pulled
from trainer.field.folder import AssetFolder
from trainer.field.hours import Hours, read_hours

_FEW_HOURS = 200  # with fewer, single diagnoses are followed where there are more of them
_MOST_POINTS = 10_000
_LASTING_HOURS = 6
_TIME_S = (pl.col("time").dt.epoch("ms") / 1000).alias("time_s")


class Course(NamedTuple):
    """One quantity over time. NaN is a gap."""

    quantity: Tracked
    time_s: Doubles
    values: NDArray[np.floating]


class Event(NamedTuple):
    """A row of `trainer.field.history.events`."""

    time_s: float
    event: str
    alarm: str | None
    kind: str | None
    severity: str | None
    detail: str | None
    finding: str | None
    where: str | None
    model: str | None

    @property
    def grade(self) -> int:
        """The severity as a number."""
        return SEVERITY_NAMES.index(self.severity) if self.severity in SEVERITY_NAMES else 0


class Coverage(NamedTuple):
    """Stretches of time, (n,) each, with the seconds that had sound input or were stopped."""

    start_s: Doubles
    sound_s: Doubles
    stopped_s: Doubles


@dataclass(frozen=True)
class History:
    courses: dict[tuple[str, str], Course]  # by subject and measure
    events: list[Event]
    coverage: Coverage
    lasting_severity: int  # the least of the last few hours, whatever a shelf held back
    span_s: tuple[float, float] | None  # of the diagnoses

    @property
    def deviation(self) -> Course | None:
        return self.courses.get(("", DEVIATION))


def read_history(folder: AssetFolder, to_s: float = math.inf) -> History:
    """Up to the Unix time `to_s`."""
    try:
        return _read(folder, to_s)
    except (pl.exceptions.PolarsError, ValidationError) as error:
        cause, remedy = str(error).splitlines()[0], "restore it, or pull into a new folder"
        raise ValvewatchError(f"{folder.path} has a damaged history ({cause}); {remedy}") from None


def _read(folder: AssetFolder, to_s: float) -> History:
    courses, coverage, lasting = dict[tuple[str, str], Course](), Coverage(*np.empty((3, 0))), 0
    ends: list[float] = []
    if hours := read_hours(folder):
        time_s = hours.frame.select(_TIME_S).to_series().to_numpy()
        time_s = time_s[: np.searchsorted(time_s, to_s, side="right")]
        hours, ends = (
            Hours(hours.quantities, hours.frame.head(len(time_s))),
            [*time_s[:1], *time_s[-1:]],
        )
        coverage = Coverage(time_s, *hours.frame.select("sound_s", "stopped_s").to_numpy().T)
        for own in hours.quantities:
            if own.measure != SEVERITY:
                courses[own.subject, own.measure] = Course(own, time_s, hours.series(own).mean)
            elif len(least := hours.series(own).least[-_LASTING_HOURS:]) == _LASTING_HOURS:
                lasting = int(np.nan_to_num(least).min())
    if len(coverage.start_s) < _FEW_HOURS and (rows := pulled.trend(folder)) is not None:
        rows = rows.filter(to_s >= _TIME_S)
        said = rows.select(_TIME_S, "quality").collect()
        ends += [*said["time_s"].head(1), *said["time_s"].tail(1)]
        if said.height > len(coverage.start_s):
            courses |= _diagnosed(rows, said["time_s"].to_numpy(), courses)
        coverage = coverage if hours else _covered(said)
    events = []
    if (rows := pulled.events(folder)) is not None:
        frame = rows.select(_TIME_S, *Event._fields[1:]).filter(pl.col("time_s") <= to_s).collect()
        events = [Event(*row) for row in frame.iter_rows()]
    span_s = (float(min(ends)), float(max(ends))) if ends else None
    return History(courses, events, coverage, lasting, span_s)


def title(quantity: Tracked) -> str:
    """Such as "heatsink_c residual" or "casing velocity"."""
    measure = quantity.measure
    if measure in MEASURES:
        words = MEASURES[measure].title
        words = words if words.isupper() else words.lower()
    else:
        words = "" if measure == "value" else measure.replace("_", " ")
    return f"{quantity.subject} {words}{' deviation' * (measure in set(Finding))}".strip()


def _diagnosed(
    rows: pl.LazyFrame, time_s: Doubles, hourly: dict[tuple[str, str], Course]
) -> dict[tuple[str, str], Course]:
    """The quantities of single diagnoses that say more than their hours do."""
    wanted = [own for own in pulled.quantities(rows) if own.measure != pulled.PROBABILITY]
    every, found = len(time_s) // _MOST_POINTS + 1, {}
    for own, column in zip(wanted, pulled.values(rows.gather_every(every), wanted), strict=True):
        subject, measure = key = ("", DEVIATION) if own == pulled.DEVIATION else tuple(own)
        if key in hourly:
            quantity, known = hourly[key].quantity, np.isfinite(hourly[key].values).sum()
        else:
            unit = MEASURES[measure].unit if measure in MEASURES else None
            quantity, known = Tracked(subject=subject, measure=measure, unit=unit), 0
        if column.count() > known:
            found[subject, measure] = Course(quantity, time_s[::every], column.to_numpy())
    return found


def _covered(said: pl.DataFrame) -> Coverage:
    """Each diagnosis stands until the next: a journal keeps every change, and one an hour."""
    time_s = said["time_s"].to_numpy()
    waits = np.diff(time_s, append=time_s[-1:])
    waits = np.minimum(waits, 2 * max(HOUR_S, np.median(waits) if len(waits) else 0))
    is_sound = said["quality"].is_in([Quality.GOOD.value, Quality.UNFAMILIAR.value]).to_numpy()
    is_stopped = (said["quality"] == Quality.STOPPED.value).to_numpy()
    return Coverage(time_s, waits * is_sound, waits * is_stopped)
