"""Shelving for maintenance. It always ends, whatever the wall clock does."""

from edge.basics.clock import DAY_S, Clock
from edge.basics.records import Record

MAX_SHELF_S = 90 * DAY_S  # a planned outage of a pole
_SAVE_EVERY_S = 60.0


class SavedShelf(Record):
    until: str | None = None
    left_s: float = 0.0
    reason: str = ""


class Shelf:
    def __init__(self, saved: SavedShelf, clock: Clock, now: float) -> None:
        self._clock = clock
        self.until: str | None = None
        self.reason = saved.reason
        self._ends_at = self._save_at = now
        if (by_wall_clock := clock.instant(saved.until)) is not None:
            # A clock that was set back must not lengthen it, so the time left is kept as well.
            self._ends_at, self.until = min(by_wall_clock, now + saved.left_s), saved.until

    def set(self, duration_s: float, reason: str, now: float) -> None:
        self._ends_at, self.reason = now + duration_s, reason if duration_s else ""
        self.until = self._clock.text(self._ends_at) if duration_s else None

    def has_expired(self, now: float) -> bool:
        return self.until is not None and now >= self._ends_at

    def needs_saving(self, now: float) -> bool:
        return self.until is not None and now >= self._save_at

    def save(self, now: float) -> SavedShelf:
        self._save_at = now + _SAVE_EVERY_S
        return SavedShelf(
            until=self.until, left_s=max(self._ends_at - now, 0.0), reason=self.reason
        )
