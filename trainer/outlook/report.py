"""The report on a field folder, as records, text and JSON."""

import json
import math
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from enum import StrEnum
from pathlib import Path

from edge.domain.messages import SEVERITY_NAMES
from edge.domain.summaries import HOUR_S
from edge.errors import ValvewatchError
from trainer.field.folder import FieldFolder
from trainer.outlook import wording
from trainer.outlook.history import Course, read_history, title
from trainer.outlook.inspection import Inspection, inspection
from trainer.outlook.outlooks import Outlook
from trainer.outlook.period import Period, period_of
from trainer.outlook.ranking import Standing, standing
from trainer.outlook.siblings import Siblings, siblings

_SILENT_SHARE = 0.02  # of the period: data that ends sooner than that before its end is old
_END_OF_DAY = time(23, 59, 59, 999_000)


class Due(StrEnum):
    """Where a forecast's range lies against a date."""

    BEFORE = "before"
    POSSIBLY = "possibly before"
    AFTER = "after"


@dataclass(frozen=True)
class AssetReport:
    name: str  # with its gateway, if another has an asset of that name
    standing: Standing
    period: Period
    inspection: Inspection | None
    deviation: Course | None


@dataclass(frozen=True)
class Report:
    """Times are Unix seconds."""

    field: Path
    from_s: float
    to_s: float
    until_s: float | None
    assets: tuple[AssetReport, ...]  # the most urgent first

    @property
    def siblings(self) -> list[Siblings]:
        heard = (asset for asset in self.assets if not self.is_silent(asset))
        return siblings({asset.name: asset.period.changes for asset in heard})

    @property
    def span_s(self) -> float:
        return self.to_s - self.from_s

    def due(self, outlook: Outlook) -> Due | None:
        if self.until_s is None:
            return None
        if outlook.forecast.late_s <= self.until_s:
            return Due.BEFORE
        return Due.POSSIBLY if outlook.forecast.early_s <= self.until_s else Due.AFTER

    def availability(self, asset: AssetReport) -> float:
        """The share of the period with sound input, or with the machine known to be stopped."""
        known_s = asset.period.sound_s + asset.period.stopped_s
        return min(known_s / self.span_s, 1.0) if self.span_s else 1.0

    def is_silent(self, asset: AssetReport) -> bool:
        """Whether its data ends well before the period does, so that its state is not known."""
        last_s = asset.standing.last_s
        return last_s is None or self.to_s - last_s > max(_SILENT_SHARE * self.span_s, 2 * HOUR_S)

    def reason(self, asset: AssetReport) -> str:
        own = asset.standing
        if own.last_s is None or not self.is_silent(asset):
            return own.reason
        return f"{own.reason}; no data since {wording.date(own.last_s, self.span_s)}"

    def text(self, most: int | None = None) -> str:
        """Of the `most` urgent assets, or of all."""
        lines = [f"{self.field}, {wording.dates(self.from_s, self.to_s, self.span_s)} UTC"]
        width = max(len(asset.name) for asset in self.assets)
        for asset in self.assets[:most]:
            own = asset.standing
            said = f"{asset.name:{width}}  {SEVERITY_NAMES[own.severity]:8}  {self.reason(asset)}"
            if not own.outlook:
                lines.append(f"{said} (forecast: {own.no_forecast})")
                continue
            lines += [said, f"{'':{width + 12}}{own.outlook.text}"]
            if self.until_s is not None:
                lines[-1] += f", {self.due(own.outlook)} {wording.date(self.until_s, self.span_s)}"
        return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)

    def json(self) -> str:
        times = {"from": self.from_s, "to": self.to_s, "until": self.until_s}
        stamps = {key: None if at is None else wording.stamp(at) for key, at in times.items()}
        assets = [self._asset_json(asset) for asset in self.assets]
        return json.dumps({**stamps, "assets": assets}, indent=2, ensure_ascii=False)

    def _asset_json(self, asset: AssetReport) -> dict[str, object]:
        own = asset.standing
        forecasts = [self._forecast_json(outlook) for outlook in own.outlooks]
        return {
            "asset": own.asset,
            "gateway": own.address,
            "severity": own.severity,
            "reason": self.reason(asset),
            "forecast": forecasts[0] if forecasts else None,
            "no_forecast": own.no_forecast,
            "other_forecasts": forecasts[1:],
            "inspect": asset.inspection.what if asset.inspection else [],
            "alarms_raised": len(asset.period.raised),
            "availability": round(self.availability(asset), 4),
        }

    def _forecast_json(self, outlook: Outlook) -> dict[str, object]:
        own = outlook.forecast
        return {
            "early": wording.stamp(own.early_s),
            "likely": wording.stamp(own.likely_s),
            "late": wording.stamp(own.late_s),
            "limit": own.level.value,
            "quantity": title(outlook.quantity),
            "unit": outlook.quantity.unit,
            "value": own.value,
            "severity": SEVERITY_NAMES.index(own.level.severity),
            "until": self.due(outlook),
        }


def field_report(
    field: Path | str, start: date | None = None, end: date | None = None, until: date | None = None
) -> Report:
    """The period is the data's own span by default. Forecasts use all history up to its end.

    A date stands for its whole day, and a `datetime` without a zone is in UTC.
    """
    folder = FieldFolder.existing(field := Path(field))
    from_s = _unix_s(start, time.min) if start else -math.inf
    to_s = _unix_s(end, _END_OF_DAY) if end else math.inf
    until_s = _unix_s(until, _END_OF_DAY) if until else None
    if from_s >= to_s:
        raise ValvewatchError(
            f"the period would end on {end}, before it starts; swap --from and --to"
        )
    places = list(folder.assets())
    uses, assets, times_s = Counter(name for _, name in places), [], list[float]()
    for address, name in places:
        history = read_history(folder.asset(address, name), to_s)
        times_s += history.span_s or [event.time_s for event in history.events]
        own, shown = (
            standing(address, name, history),
            f"{address}/{name}" if uses[name] > 1 else name,
        )
        period = period_of(history, from_s)
        assets.append(AssetReport(shown, own, period, inspection(own, until_s), history.deviation))
    if not times_s or max(times_s) < from_s:
        remedy = "widen --from and --to" if start or end else "fill it with pull or replay --out"
        raise ValvewatchError(f"{field} has no history{' then' * bool(start or end)}; {remedy}")
    assets.sort(key=lambda asset: asset.standing.urgency)
    return Report(
        field=field,
        from_s=from_s if start else min(times_s),
        to_s=to_s if end else max(times_s),
        until_s=until_s,
        assets=tuple(assets),
    )


def _unix_s(when: date, time_of_day: time) -> float:
    if not 1900 <= when.year < 3000:
        raise ValvewatchError(f"{when} is not within the years 1900 to 2999; check the date")
    if not isinstance(when, datetime):
        when = datetime.combine(when, time_of_day)
    return (when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp()
