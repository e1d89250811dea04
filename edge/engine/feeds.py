"""What the engine knows of each source: its newest values, and whether they are current."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import repeat

from edge.basics.clock import CLOCK_SLACK_S, DAY_S, Clock, TokenBucket
from edge.basics.names import fold
from edge.domain.observations import MAX_COLUMNS, TIME_KEYS, Row
from edge.sources.base import SourceSettings
from edge.valve.encoding import encode_number

_LATEST_S = 1e11  # a larger Unix time is in milliseconds, or finer
PACES_TO_STALE = 3
_START_PATIENCE_S = 60.0


@dataclass(slots=True)  # a frozen one takes three times as long to make
class Value:
    name: str
    value: object
    at: float
    number: float  # NaN if it is none


class Feed:
    """Values go by folded name. Those of a source that sends only changes last as long as it."""

    def __init__(
        self,
        settings: SourceSettings,
        saved: Sequence[tuple[str, object, str]],
        clock: Clock,
        now: float,
    ) -> None:
        self.settings, self.name, self.max_age_s = settings, settings.name, settings.max_age
        self.values: dict[str, Value] = {}
        self.at: float | None = None  # of its last delivery
        self.stamp_at: float | None = None  # the instant that its last row's own time names
        self.lags = False  # whether that time is old, or has stopped
        self.dropped: Counter[str] = Counter()  # input that got no diagnosis, by cause
        self.seen: Mapping[str, tuple[float, float]] = {}  # each column's range in training
        self.unsaved = False
        self._clock, self._started_at = clock, now
        self._stamp: object = None
        self._stamp_moved_at = now
        self._saving = TokenBucket(per_s=1 / 60, burst=5)  # slow values at once, fast ones rarely
        for name, value, time in saved:
            at = clock.instant(time)
            if at is not None and at <= now + CLOCK_SLACK_S:  # else the clock was set back
                self.values[fold(name)] = Value(name, value, at, encode_number(value))
                self.at = max(at, self.at or at)
        if self.at is not None:
            self._read_stamp(self.at)

    def expect_pace(self, pace_s: float | None) -> None:
        """Unless the config sets `max_age`, it follows the pace of a model's training rows."""
        follows = not self.settings.interval_s and "max_age" not in self.settings.model_fields_set
        slowest_s = PACES_TO_STALE * pace_s if pace_s and follows else 0.0
        self.max_age_s = max(self.settings.max_age, slowest_s)

    def take(self, row: Row) -> bool:
        """Whether it is newer than what was held."""
        if row.at is None or (not row.live and self.at is not None and row.at < self.at):
            return False
        names, values = row.values.keys(), row.values.values()
        found = map(Value, names, values, repeat(row.at), map(encode_number, values))
        new = dict(zip(map(fold, names), found, strict=True))
        for name in row.sentinels:
            low, high = self.seen.get(fold(name), (math.inf, -math.inf))
            if not low <= encode_number(row.values[name]) <= high:
                new[fold(name)] = Value(name, None, row.at, math.nan)
        merges = self.settings.merges and len(self.values.keys() | new.keys()) <= MAX_COLUMNS
        self.values, self.at, self.unsaved = {**self.values, **new} if merges else new, row.at, True
        if not (merges and new.keys().isdisjoint(TIME_KEYS)):
            self._read_stamp(row.at)
        return True

    def delivers(self, now: float) -> bool:
        return self.at is not None and now - self.at <= self.max_age_s

    def is_current(self, now: float) -> bool:
        return self.delivers(now) and not self.lags

    def problem(self, now: float, patience_s: float | None = None) -> str | None:
        """Why it is stale. After a start it gets a chance to deliver, of `patience_s` if given."""
        if self.delivers(now):
            return f"the time in {self.name} is old or stands still" if self.lags else None
        if patience_s is None:
            heard = self.at is not None
            patience_s = min(self.max_age_s, _START_PATIENCE_S) if heard else self.max_age_s
        return f"no input from {self.name}" if now - self._started_at > patience_s else None

    def save(self, now: float, force: bool) -> str | None:
        """The text to restore from, if it is due."""
        if not (self.unsaved and (force or self._saving.take(now))):
            return None
        self.unsaved = False
        return json.dumps([(v.name, v.value, self._clock.text(v.at)) for v in self.values.values()])

    def _read_stamp(self, at: float) -> None:
        stamp = next((self.values[key].value for key in TIME_KEYS if key in self.values), None)
        unix_s = None if stamp is None else _unix_s(stamp)
        stamp_at = None if unix_s is None else self._clock.instant(unix_s)
        went_back = unix_s is not None and isinstance(self._stamp, float) and unix_s < self._stamp
        stamp = stamp if unix_s is None else unix_s
        if stamp is None or (stamp != self._stamp and not went_back):
            self._stamp_moved_at = at
        self._stamp, self.stamp_at = stamp, stamp_at
        # A day is more than any zone or summer time that a sender may have wrong.
        is_old = stamp_at is not None and at - stamp_at > max(DAY_S, self.max_age_s)
        self.lags = is_old or at - self._stamp_moved_at > self.max_age_s


def _unix_s(stamp: object) -> float | None:
    """Only good to a day: a time with no zone is taken as this machine's."""
    if math.isnan(number := encode_number(stamp)):
        try:
            return max(datetime.fromisoformat(str(stamp)).timestamp(), 0.0)
        except (ValueError, OverflowError, OSError):
            return None
    while number >= _LATEST_S:
        number /= 1000
    return max(number, 0.0)


def newest_values(feeds: Sequence[Feed], now: float) -> dict[str, Value]:
    """By folded name, of the sources that still deliver. The newer of two wins."""
    newest: dict[str, Value] = {}
    for feed in feeds:
        if feed.delivers(now):
            newer = (
                {k: v for k, v in feed.values.items() if k not in newest or v.at >= newest[k].at}
                if newest
                else feed.values
            )
            newest |= newer
    return newest
