"""Sampling rates: as files state them, and as the steps of a time column give them."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge.basics.names import fold
from edge.errors import ValvewatchError

SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds", "秒"), 1.0),
    **dict.fromkeys(("ms", "msec", "毫秒"), 1e-3),
    **dict.fromkeys(("us", "μs", "usec"), 1e-6),
    "ns": 1e-9,
    "min": 60.0,
}
_HERTZ = {"hz": 1.0, "s/s": 1.0, "sps": 1.0, "khz": 1e3, "ks/s": 1e3, "ksps": 1e3}
_RATE = (
    r"sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?)|scan[ _]?rate|rate|fs|sr|srate|f_s"
    r"|abtastrate|abtastfrequenz|采样率|采样频率"
)
_STEP = (
    r"sampl(?:e|ing)[ _]?(?:interval|period)|dt|delta[ _]?[tx]|time[ _]?step|采样间隔"
    r"|[xt]?[ _]?increment|[xt]incr?|hresolution"
)
_UNIT = "|".join(sorted((*SECONDS, *_HERTZ), key=len, reverse=True))
_STATEMENT = re.compile(
    rf"(?:^|[^\w ] *|(?=sampl|采样|fs\b)\b)(?:(?P<rate>{_RATE})|{_STEP})"
    rf"[ _]?[\[(]?(?P<before>{_UNIT})?[\])]?"
    rf"[ :=,;]*(?P<number>\d+(?:[.,]\d+)?(?:e[-+]?\d{{1,2}})?) ?(?P<after>{_UNIT})?(?![\w.:/])"
)
_GAP_STEPS = 1.5
_ROUNDING_STEPS = 2.5  # stamps rounded to a coarse unit advance by one unit or by two


def rate_in_line(line: str, decimal: str = ".") -> float | None:
    """The rate in Hz in `Sample rate: 25.6 kHz`, `fs=2000` or `Delta_X 0.0005`."""
    if not (found := _STATEMENT.search(fold(line[:300]))):
        return None
    number, unit = found["number"], found["after"] or found["before"]
    if found["rate"] and _HERTZ.get(unit, 1) == 1 and re.fullmatch(r"[1-9]\d?\d?[.,]\d{3}", number):
        number = number.replace("," if decimal == "." else ".", "")  # a thousands mark
    value = float(number.replace(",", "."))
    if not 0 < value < math.inf:
        return None
    if found["rate"] and unit not in SECONDS:
        return value * _HERTZ.get(unit, 1.0)
    return None if unit in _HERTZ else rate_of_step(value * SECONDS.get(unit, 1.0))


def rate_of_step(step_s: float, error: float = 5e-6) -> float | None:
    """The roundest rate within the relative `error`; by default that of a step of six digits."""
    if not 1e-12 < step_s < math.inf:
        return None
    exact = 1 / step_s
    rounded = (float(f"{exact:.{digits}g}") for digits in range(1, 18))
    return next(rate for rate in rounded if abs(rate - exact) <= error * exact)


@dataclass(frozen=True)
class Axis:
    """In the column's own unit."""

    start: float
    step: float
    error: float  # of `step`, relative, from the rounding of the stamps
    gaps: NDArray[np.int64]  # the samples that come after a jump
    is_whole: bool  # every value is an integer


def even_rate(name: str, times_s: NDArray[np.float64]) -> float | None:
    if (axis := measure_axis([times_s])) is None or len(axis.gaps):
        raise ValvewatchError(f"{name!r} is not evenly sampled; export it at a fixed rate")
    return rate_of_step(axis.step, axis.error)


def measure_axis(blocks: Iterable[NDArray[np.float64]]) -> Axis | None:
    """None unless the values rise evenly, apart from rounding and a few jumps."""
    start, span, steps, spread, is_whole = np.nan, 0.0, 0, 0.0, True
    position, usual = 0, np.inf
    last, last_row, gaps = np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64)
    for block in blocks:
        known = np.flatnonzero(np.isfinite(block))
        values, rows = np.append(last, block[known]), np.append(last_row, known + position)
        position += len(block)
        if not len(values):
            continue
        start = values[0] if np.isnan(start) else start
        last, last_row = values[-1:], rows[-1:]
        is_whole = is_whole and not (values % 1).any()
        counts, advances = np.diff(rows), np.diff(values)
        each = advances / counts
        rising = each[each > 0]
        if len(rising) > 50 or (len(rising) and usual == np.inf):
            median, usual = np.quantile(rising, [0.5, 0.98], method="lower")
            if usual > _ROUNDING_STEPS * median:
                return None
        jumps = (each < 0) | (each > _GAP_STEPS * usual)
        gaps = np.append(gaps, rows[1:][jumps])
        if not jumps.all():
            span += advances[~jumps].sum()
            steps += int(counts[~jumps].sum())
            spread = max(spread, float(np.ptp(each[~jumps])))
    if span <= 0 or len(gaps) > max(1, position // 50):
        return None
    error = spread * (len(gaps) + 1) / span + 1e-7
    return Axis(float(start), float(span / steps), float(error), gaps, bool(is_whole))
