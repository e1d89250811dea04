"""The shaft's speed, measured from its harmonics."""

import math
from collections.abc import Sequence
from statistics import median_low

import numpy as np

from edge.basics.arrays import Floats
from edge.machinery.lines import decibels, find_lines, floor, power_spectrum, sound_rows

REACH = 0.09  # a stated speed may be this far off
_HARMONICS = np.arange(1, 11)
_WEIGHTS = _HARMONICS**-0.5  # the higher an order, the likelier that something else is near it
_FEWEST_TURNS = 6  # with fewer, neighbouring harmonics share their bins
_MOST_TURNS = 80  # over more, a wandering speed splits its lines; so pieces are averaged
_FLOOR_BINS = 24
_NOISE_DB = 7.0  # about one bin of noise in thirty stands this far above the median
_SURE_DB = 12.0  # above that, and a line is no surer for being taller
_CLEAR = 1.0  # a sure line at shaft speed, or as much from several harmonics
_OWN = 0.4  # of that, from harmonics that no faster family of lines shares
WANDER = 0.03  # of a speed that counts as steady
_RIVAL = 0.7  # of the best score: another speed is then nearly as likely


def measure_speed_rpm(window: Floats, rate_hz: float, stated_rpm: float) -> float:
    """The speed that (channels, samples) shows within 9% of the stated one, or else that one."""
    return shown_speed_rpm(window, rate_hz, stated_rpm) or stated_rpm


def shown_speed_rpm(window: Floats, rate_hz: float, stated_rpm: float) -> float | None:
    """None unless one speed within 9% of the stated one is clearly the best.

    Channels that are flat or not finite are left out.
    """
    turns = stated_rpm / 60 * window.shape[1] / rate_hz
    if not _FEWEST_TURNS <= turns < window.shape[1] / 4:
        return None
    pieces = math.ceil(turns / _MOST_TURNS)
    n = window.shape[1] // pieces
    seconds = n / rate_hz
    turns = stated_rpm / 60 * seconds  # in a piece, and so the bin of the shaft's line
    window = window[sound_rows(window)]
    if not len(window):
        return None
    bins = math.ceil((_HARMONICS[-1] + 1) * (1 + REACH) * turns)
    power = power_spectrum(window[:, : pieces * n].reshape(-1, pieces, n), bins).mean(axis=1)
    height_db = decibels((power / floor(power, max(_FLOOR_BINS, round(turns)))).mean(axis=0))
    lines = find_lines(height_db, _NOISE_DB)
    sureness = np.minimum((lines.height - _NOISE_DB) / _SURE_DB, 1)

    # Each line, taken as each harmonic, proposes a speed.
    proposed = (lines.at[:, None] / _HARMONICS).ravel()
    proposed = proposed[np.abs(proposed / turns - 1) <= REACH]
    if not len(proposed):
        return None
    expected = proposed[:, None] * _HARMONICS
    nearest = lines.nearest(expected)
    # Noise moves a line by a part of a bin, and a wandering speed by a part of its frequency.
    misses = (lines.at[nearest] - expected) / (0.35 + 0.001 * expected)
    support = sureness[nearest] * np.maximum(1 - misses**2, 0)
    scores = support @ _WEIGHTS
    best = int(scores.argmax())

    # Lines at 2, 4 and 6 alone may be the mains', and at 3, 6 and 9 a bearing's.
    own = min(support[best] @ (_WEIGHTS * (_HARMONICS % step > 0)) for step in (2, 3, 4, 5))
    others = np.abs(proposed - proposed[best]) > 0.25 + 0.005 * turns
    rival = scores[others].max(initial=0)
    if scores[best] < _CLEAR or own < _OWN or rival > _RIVAL * scores[best]:
        return None
    if not support[best, :2].any():  # a race at 4.94 and its sidebands pass for the higher ones
        return None
    weights = support[best] * _HARMONICS
    return float(60 / seconds * (weights @ lines.at[nearest[best]]) / (weights @ _HARMONICS))


def settle_speeds(shown_rpm: Sequence[float | None]) -> list[float] | None:
    """A speed for each piece of a steady run, or None unless a third of them agree on one.

    A piece that shows none, or one far from the others', gets theirs.
    """
    shown = [rpm for rpm in shown_rpm if rpm]
    if not shown:
        return None
    usual = median_low(shown)
    agreed = [rpm if rpm and abs(rpm / usual - 1) <= WANDER else None for rpm in shown_rpm]
    if 3 * sum(rpm is not None for rpm in agreed) < len(agreed):
        return None
    return [rpm or usual for rpm in agreed]
