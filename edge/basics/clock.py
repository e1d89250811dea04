"""Timers run on the monotonic clock. The wall clock, which may jump, only labels things."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from edge.errors import ValvewatchError

DAY_S = 86400
CLOCK_SLACK_S = 5.0  # a time stamp further ahead than this has no known age
_UNIT_S = {"s": 1, "m": 60, "h": 3600, "d": DAY_S}


@dataclass(frozen=True)
class Clock:
    """Labels instants of the monotonic clock, or of a simulated one, with UTC times."""

    offset_s: Callable[[], float]  # Unix time minus the instant

    def text(self, at: float) -> str:
        """In ISO 8601."""
        moment = datetime.fromtimestamp(at + self.offset_s(), UTC)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def instant(self, stamp: object) -> float | None:
        """The instant of Unix seconds or an ISO time with a zone; None if it is neither."""
        if isinstance(stamp, str):
            try:
                moment = datetime.fromisoformat(stamp)
            except ValueError:
                return None
            stamp = moment.timestamp() if moment.tzinfo else None
        if isinstance(stamp, int | float) and 0 <= stamp < 1e11:
            return stamp - self.offset_s()
        return None


SYSTEM_CLOCK = Clock(lambda: time.time() - time.monotonic())
instant = SYSTEM_CLOCK.instant


def utc_text(at: float | None = None) -> str:
    """The UTC time of the monotonic instant `at`, by default now."""
    return SYSTEM_CLOCK.text(time.monotonic() if at is None else at)


def parse_duration(text: str) -> float:
    """Seconds, from `90s`, `15m`, `4h`, `2d` or a sum such as `1h30m`."""
    part = r"(\d+(?:\.\d+)?)([smhd])"
    if text != "0" and not re.fullmatch(f"(?:{part})+", text):
        raise ValvewatchError(f"{text!r} is not a duration; write it like 90s, 15m, 4h or 2d")
    return sum(float(number) * _UNIT_S[unit] for number, unit in re.findall(part, text))


class TokenBucket:
    """A token bucket: `per_s` uses a second, and at most `burst` at once."""

    def __init__(self, per_s: float, burst: float) -> None:
        self._per_s, self._burst = per_s, burst
        self._tokens = burst
        self._at: float | None = None

    def take(self, now: float) -> bool:
        elapsed_s = 0.0 if self._at is None else max(now - self._at, 0.0)
        self._tokens, self._at = min(self._burst, self._tokens + elapsed_s * self._per_s), now
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True
