"""The ranking that `report` gives, for the console's first page."""

import time
from dataclasses import dataclass, replace

from polars.exceptions import PolarsError

from edge.domain.summaries import Level
from edge.errors import ValvewatchError
from trainer.console import labelling
from trainer.console.cache import cached
from trainer.console.timeline import history_files
from trainer.field import history
from trainer.field.folder import AssetFolder, FieldFolder
from trainer.outlook.history import read_history
from trainer.outlook.ranking import Standing, ranked, standing

_ANSWER_S = 0.4  # then what has been read so far is shown


@dataclass(frozen=True)
class Sketch:
    """The deviation in a few points."""

    x: list[float]
    y: list[float]
    levels: tuple[Level, ...]


@dataclass(frozen=True)
class StandingView:
    """Times are Unix milliseconds."""

    key: str  # STATION/GATEWAY/ASSET
    severity: int
    reason: str
    finding: str | None
    where: str | None
    forecast: str  # or why there is none
    has_forecast: bool
    sketch: Sketch | None
    model: str | None
    last: float | None


@dataclass(frozen=True)
class Ranking:
    standings: list[StandingView]  # the most urgent first
    to_label: dict[str, int]
    problems: dict[str, str]  # of the assets that cannot be read
    read: int
    total: int


def ranking(field: FieldFolder, read_before: int) -> Ranking:
    """Of as many assets as can be read soon, and always of more than were `read_before`."""
    assets, deadline = list(field.assets()), time.monotonic() + _ANSWER_S
    standings, to_label, problems, read = [], {}, {}, 0
    for address, name in assets:
        if read > read_before and time.monotonic() > deadline:
            break
        read, key = read + 1, f"{address}/{name}"
        try:
            standings.append(standing_of(folder := field.asset(address, name)))
            to_label[key] = labelling.waiting_count(folder)
        except (ValvewatchError, OSError, PolarsError) as error:
            problems[key] = str(error).partition("\n")[0]  # one must not hide the rest
    views = list(map(standing_view, ranked(standings)))
    return Ranking(views, to_label, problems, read, len(assets))


@cached(labelling.CACHED_ASSETS, history_files)
def standing_of(folder: AssetFolder) -> Standing:
    station, gateway, name = folder.path.parts[-3:]
    found = standing(f"{station}/{gateway}", name, read_history(folder))
    # A replay, or a journal that has been pruned, has no event that names the model.
    return found if found.model else replace(found, model=history.newest_model(folder))


def standing_view(own: Standing) -> StandingView:
    alarm, sketch = next(iter(own.alarms), None), None
    if course := own.sketch:
        x = (1000 * course.time_s).tolist()
        sketch = Sketch(x, course.values.tolist(), course.quantity.levels)
    return StandingView(
        key=f"{own.address}/{own.asset}",
        severity=own.severity,
        reason=own.reason,
        finding=alarm.finding if alarm else None,
        where=alarm.where if alarm else None,
        forecast=own.outlook.text if own.outlook else str(own.no_forecast),
        has_forecast=own.outlook is not None,
        sketch=sketch,
        model=own.model,
        last=own.last_s and 1000 * own.last_s,
    )
