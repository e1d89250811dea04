"""Times, spans and amounts as a manager reads them. Times are UTC."""

import math
from datetime import UTC, datetime

import numpy as np

from edge.basics.clock import DAY_S

_SHORT_S = 7 * DAY_S  # within this, the time of day matters


def moment(time_s: float) -> datetime:
    return datetime.fromtimestamp(time_s, UTC)


def stamp(time_s: float) -> str:
    return f"{moment(time_s):%Y-%m-%dT%H:%M:%SZ}"


def date(time_s: float, scale_s: float = np.inf) -> str:
    """With the time of day if `scale_s`, the span that it belongs to, is short."""
    when = moment(time_s)
    return f"{when.day} {when:%b %Y}" + f" {when:%H:%M}" * bool(scale_s < _SHORT_S)


def dates(first_s: float, last_s: float, scale_s: float) -> str:
    """Such as "3 to 19 Mar 2026"."""
    first, last = (date(own, scale_s).split() for own in (first_s, last_s))
    if first == last:
        return " ".join(first)
    if first[:3] == last[:3]:
        last = last[3:]
    elif len(first) == 3 and first[2] == last[2]:
        first = first[: 1 if first[1] == last[1] else 2]
    return f"{' '.join(first)} to {' '.join(last)}"


def duration(seconds: float) -> str:
    for unit, size_s in (("days", DAY_S), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size_s:
            return f"{seconds / size_s:.0f} {unit}"
    return f"{seconds:.0f} s"


def amount(value: float, unit: str | None, scale: float = 0.0) -> str:
    """To three significant digits of the value, or of `scale` if that is larger."""
    decimals = 2 - math.floor(math.log10(max(abs(value), scale) or 1))
    number = np.format_float_positional(round(value, max(decimals, 0)) + 0.0, trim="-")
    return f"{number} {unit or ''}".strip()
