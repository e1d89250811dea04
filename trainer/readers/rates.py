"""Sampling rates as files state them, in a preamble or a named scalar."""

import math
import re

from edge.names import fold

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
_STEP = r"sampl(?:e|ing)[ _]?(?:interval|period)|dt|delta[ _]?[tx]|time[ _]?step|采样间隔"
_UNIT = "|".join(sorted((*SECONDS, *_HERTZ), key=len, reverse=True))
_STATEMENT = re.compile(
    rf"(?:^|[^\w ] *|(?=sampl|采样|fs\b)\b)(?:(?P<rate>{_RATE})|{_STEP})"
    rf"[ _]?[\[(]?(?P<before>{_UNIT})?[\])]?"
    rf"[ :=,;]*(?P<number>\d+(?:[.,]\d+)?(?:e[-+]?\d{{1,2}})?) ?(?P<after>{_UNIT})?(?![\w.:/])"
)


def rate_in_line(line: str) -> float | None:
    """The rate in Hz in `Sample rate: 25.6 kHz`, `fs=2000` or `Delta_X 0.0005`."""
    found = _STATEMENT.search(fold(line[:300]))
    if found is None:
        return None
    number, unit = found["number"], found["after"] or found["before"]
    if found["rate"] and _HERTZ.get(unit, 1) == 1 and re.fullmatch(r"[1-9]\d*[.,]\d00", number):
        number = re.sub("[.,]", "", number) if float(number[:-4]) < 200 else number[:-4]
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
