"""When a quantity will reach its next limit, if it goes on as it has. It is no remaining life."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum

import numpy as np
from numpy.typing import ArrayLike

from edge.basics.arrays import Doubles
from edge.basics.clock import DAY_S
from edge.domain.summaries import Level
from trainer.outlook import wear
from trainer.outlook.cleaning import Blocks, jumps, quantile, scatter, without_spikes
from trainer.outlook.load import at_high_load

_RANGE = (0.1, 0.5, 0.9)
_FEWEST_BLOCKS = 12
_SURE = 0.8  # the chance of wear, against all other accounts together
# A spell of weather, which is in no account, can move a bare value by several times its scatter
# from day to day. So a rise of under this many needs more.
_WEATHER, _SURE_IN_WEATHER = 10.0, 0.95
_LEAST_WAY = 1 / 6  # of the way to the limit: nothing is carried on for over five times its rise
_CLEAR = 3.5  # deviations above the lowest fifth, which noise alone is one time in 200
_YEAR_S = 365.25 * DAY_S
_AHEAD = np.append(0, np.geomspace(1e-3, 10, 80))  # in spans of the history
_BAND_POINTS = 48
_FASTER = (wear.POWER, wear.EXPONENTIAL)


class Kind(Enum):
    """What a quantity is says what to expect of it."""

    # It takes much to tell the rise of a bare value from the spring.
    VALUE = wear.Priors(seasons=(0.6, 0.25, 0.15), wear=(0.48, 0.24, 0, 0.28), uneven=0.15)
    # Load and weather have been allowed for.
    RESIDUAL = wear.Priors(seasons=(0.82, 0.15, 0.03), wear=(0.48, 0.24, 0, 0.28), uneven=0.15)
    # An amplitude that grows steadily is a logarithm in dB. Bearings spall by fits.
    DECIBELS = wear.Priors(seasons=(0.82, 0.15, 0.03), wear=(0.3, 0.15, 0.4, 0.15), uneven=0.5)


class NoForecast(StrEnum):
    NO_TREND = "no trend"
    TOO_LITTLE_HISTORY = "too little history"
    PAST_LIMITS = "past its last limit"


@dataclass(frozen=True)
class Band:
    """The trend's 80% range, from where the rise began until the late date. (n,) each."""

    time_s: Doubles
    low: Doubles
    middle: Doubles
    high: Doubles


@dataclass(frozen=True)
class Forecast:
    """Times are Unix seconds. Four times in five, the trend reaches `level` within the range."""

    level: Level
    early_s: float
    likely_s: float
    late_s: float
    value: float  # of the trend, at the end of the history
    is_accelerating: bool
    band: Band
    time_s: Doubles  # of the history
    values: Doubles  # of the history as it was fitted: without spikes, and perhaps at high load
    is_at_high_load: bool


def forecast(
    time_s: ArrayLike,
    values: ArrayLike,
    levels: Sequence[Level],
    kind: Kind = Kind.VALUE,
    conditions: Sequence[ArrayLike] = (),
) -> Forecast | NoForecast:
    """Times rise, and NaN is a gap.

    `conditions` are figures such as the load, at the same times. Where they or the time of day
    move the values, a high day's peak counts.
    """
    known = np.isfinite(values)
    time_s, values = np.asarray(time_s, float)[known], np.asarray(values, float)[known]
    if len(values) < _FEWEST_BLOCKS or time_s[-1] <= time_s[0]:
        return NoForecast.TOO_LITTLE_HISTORY
    blocks, found = Blocks.of(time_s, values), list[Forecast | NoForecast]()
    if len(blocks.mean) < _FEWEST_BLOCKS:
        return NoForecast.TOO_LITTLE_HISTORY
    for sign in (1, -1):
        side = [level for level in levels if level.is_high == (sign > 0)]
        side.sort(key=lambda level: sign * level.value)
        if side and _has_come_far(sign * blocks.mean, [sign * level.value for level in side]):
            given = np.array(conditions, float).reshape(-1, len(known))[:, known]
            found.append(_rising(time_s, sign * values, given, side, kind))
    dated = [own for own in found if isinstance(own, Forecast)]
    undated = (own for own in found if own is not NoForecast.NO_TREND)
    return min(dated, key=lambda own: own.likely_s, default=next(undated, NoForecast.NO_TREND))


def _has_come_far(blocks: Doubles, limits: Sequence[float]) -> bool:
    """Whether the newest block, or mean of blocks, is well on its way and clear of the older noise.

    This cheap test spares nearly all healthy quantities the fit.
    """
    for width in {1, min(len(blocks) // _FEWEST_BLOCKS, 8)}:
        pooled = blocks[len(blocks) % width :].reshape(-1, width).mean(axis=1)
        start, now = quantile(pooled, 0.2), pooled[-1]
        limit = next((own for own in limits if own > now), now)
        if now - start >= _LEAST_WAY * (limit - start):
            older, apart = pooled[: len(pooled) * 2 // 3], len(pooled) // 32 + 1
            changes = older[apart:] - older[:-apart]
            if now == limit or now - start > _CLEAR * scatter(changes - changes.mean()) / 2**0.5:
                return True
    return False


def _rising(
    time_s: Doubles, values: Doubles, conditions: Doubles, levels: Sequence[Level], kind: Kind
) -> Forecast | NoForecast:
    """For values that were mirrored if `levels` are low ones, which come nearest first."""
    sign = 1 if levels[0].is_high else -1
    limits = np.array([sign * level.value for level in levels])
    loaded = at_high_load(time_s, values, conditions)
    whole_s, whole = time_s, without_spikes(values if loaded is None else loaded)
    found = jumps(whole, Blocks.of(whole_s, whole))
    repaired = max((jump.at for jump in found if not jump.is_rise), default=0)
    steps_s = time_s[[jump.at for jump in found if jump.at > repaired]]
    time_s, values = whole_s[repaired:], whole[repaired:]
    now_s, span_s = time_s[-1], time_s[-1] - time_s[0]
    if not span_s or len(blocks := Blocks.of(time_s, values).mean) < _FEWEST_BLOCKS:
        return NoForecast.TOO_LITTLE_HISTORY
    start, now = quantile(blocks, 0.1), blocks[-3:].min()
    if now >= limits[-1]:
        return NoForecast.PAST_LIMITS
    if blocks[-3:].mean() <= quantile(blocks[: len(blocks) // 2], 0.85):  # it has been here before
        return NoForecast.NO_TREND

    way = limits[limits > now][0] - min(start, now)
    futures = wear.futures(
        (time_s - now_s) / span_s,
        (values - start) / way,
        (steps_s - now_s) / span_s,
        _YEAR_S / span_s,
        kind.value,
    )
    is_slight = now - start < _WEATHER * scatter(np.diff(blocks)) / 2**0.5
    if futures.chance < (_SURE_IN_WEATHER if kind is Kind.VALUE and is_slight else _SURE):
        return NoForecast.NO_TREND
    courses = start + way * futures.at(_AHEAD)
    now = np.median(courses[:, 0])
    if (following := int(np.searchsorted(limits, now, side="right"))) == len(limits):
        return NoForecast.PAST_LIMITS
    waits = np.quantile(_waits(courses, limits[following]), _RANGE, method="nearest")
    if np.isinf(waits[-1]):
        return NoForecast.NO_TREND
    shown = np.linspace(-min(np.median(futures.curves.age), 1), waits[-1], _BAND_POINTS)
    band = np.quantile(sign * (start + way * futures.at(shown)), _RANGE, axis=0)
    early_s, likely_s, late_s = (now_s + span_s * waits).tolist()
    return Forecast(
        level=levels[following],
        early_s=early_s,
        likely_s=likely_s,
        late_s=late_s,
        value=float(sign * now),
        is_accelerating=bool(np.isin(futures.curves.kind, _FASTER).mean() > _SURE),
        band=Band(now_s + span_s * shown, *band),
        time_s=whole_s,
        values=sign * whole,
        is_at_high_load=loaded is not None,
    )


def _waits(courses: Doubles, limit: float) -> Doubles:
    """When each of `courses` (draws, times in `_AHEAD`) first reaches the limit, or infinity."""
    after = (reached := courses >= limit).argmax(axis=1)
    before, draws = np.maximum(after - 1, 0), np.arange(len(courses))
    low, high = courses[draws, before], courses[draws, after]
    share = (limit - low) / np.where(after > 0, high - low, np.inf)
    waits = _AHEAD[before] + share * (_AHEAD[after] - _AHEAD[before])
    return np.where(reached.any(axis=1), waits, np.inf)
