"""The newest value of each column, from sources that deliver at their own pace."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from edge.clock import CLOCK_SLACK_S, Allowance, instant, utc_text
from edge.names import fold
from edge.sources.base import MAX_COLUMNS, Row, SourceSettings


@dataclass(frozen=True, slots=True)
class _Value:
    name: str
    value: object
    at: float


class SourceValues:
    """One source's standing values, by folded name."""

    def __init__(self, settings: SourceSettings, saved: str | None, now: float) -> None:
        self.settings = settings
        self.values: dict[str, _Value] = {}
        self.at: float | None = None
        self.unsaved = False
        self._saving = Allowance(per_s=1 / 60, burst=5)  # slow values at once, fast ones rarely
        for name, value, time in json.loads(saved or "[]"):
            at = instant(time)
            if at is not None and at <= now + CLOCK_SLACK_S:  # else the clock was set back
                self.values[fold(name)] = _Value(name, value, at)
                self.at = max(at, self.at or at)

    def take(self, row: Row) -> None:
        if row.at is None or (not row.live and self.at is not None and row.at < self.at):
            return
        new = {fold(name): _Value(name, value, row.at) for name, value in row.values.items()}
        if self.settings.merges and len(self.values.keys() | new.keys()) <= MAX_COLUMNS:
            new = {**self.values, **new}
        self.values, self.at, self.unsaved = new, row.at, True

    def save(self, now: float, force: bool) -> str | None:
        """The text to restore from, if it is due."""
        if not (self.unsaved and (force or self._saving.take(now))):
            return None
        self.unsaved = False
        return json.dumps([(v.name, v.value, utc_text(v.at)) for v in self.values.values()])


def newest_values(sources: Sequence[SourceValues], now: float) -> dict[str, object]:
    """Every value that is not too old, by its source's name for it. The newer of two wins."""
    newest: dict[str, _Value] = {}
    for source in sources:
        oldest = now - source.settings.max_age
        for key, held in source.values.items():
            if held.at >= oldest and (key not in newest or held.at >= newest[key].at):
                newest[key] = held
    return {held.name: held.value for held in newest.values()}


def number(values: Mapping[str, object], column: str) -> float:
    """A column's finite value, or NaN."""
    key = fold(column)
    for name, value in values.items():
        if fold(name) == key and isinstance(value, int | float | str):
            try:
                return found if math.isfinite(found := float(value)) else math.nan
            except ValueError:
                break
    return math.nan
