"""Brings a history to one load, so that a busy week is no jump and a quiet one no repair."""

import numpy as np

from edge.basics.arrays import Doubles
from edge.basics.clock import DAY_S
from trainer.outlook.cleaning import firsts, means, quantile

HIGH_DAY = 0.9  # a limit is passed at a peak: that of a day in ten is taken
_FEWEST_DAYS = 3
_APART_S = DAY_S / 4  # longer than a thermal lag, and shorter than most noise lasts
_LEAST_SHARE, _LEAST_F = 0.1, 4.0  # what must be explained: enough to matter, and beyond chance
_STRETCHES = 24


def at_high_load(time_s: Doubles, values: Doubles, conditions: Doubles) -> Doubles | None:
    """What would have been read at a high day's peak, or None if load makes no difference.

        value = start + a · z + wear · (1 + b · z)

    z is the time of day and `conditions` (k, n). A fouled cooler's excess grows with load, by b.
    Both are fitted to changes over a few hours, in which a trend has no part.
    """
    span_s, days = (
        time_s[-1] - time_s[0],
        firsts(time_s, np.arange(0, time_s[-1] - time_s[0], DAY_S)),
    )
    if len(days) < _FEWEST_DAYS:
        return None
    z = conditions[np.isfinite(conditions).mean(axis=1) > 0.5]
    if len(values) >= 4 * len(days):
        angles = np.outer([1, 2], 2 * np.pi * (time_s / DAY_S % 1)).astype(np.float32)
        z = np.vstack([z, np.cos(angles), np.sin(angles)])
    apart = max(round(_APART_S / max(quantile(np.diff(time_s), 0.5), 1)), 1)
    count = len(values) // apart
    if not len(z) or count < 8 * len(z):
        return None
    z = np.nan_to_num(z - np.nanmean(z, axis=1, keepdims=True))
    z /= z.std(axis=1, keepdims=True) + 1e-12
    first = firsts(time_s, np.linspace(0, span_s, _STRETCHES, endpoint=False))
    change, steady = values[apart:] - values[:-apart], values
    for _ in range(2):  # wear is first taken from values that still hold the load
        levels = means(steady, first)
        start, size = quantile(levels, 0.1), np.ptp(levels) + 1e-12
        wear = np.interp(time_s, means(time_s, first), levels - start) / size
        terms = np.vstack([z, z * wear])
        changes = terms[:, apart:] - terms[:, :-apart]
        effects = np.linalg.lstsq(changes @ changes.T, changes @ change, rcond=1e-5)[0]
        steady = values - effects @ terms
        left = np.var(change - effects @ changes)
        explained = change.var() - left
        if explained <= max(_LEAST_SHARE * change.var(), _LEAST_F * left * len(terms) / count):
            return None
    added, gained = effects.reshape(2, -1) @ z
    now = added + gained * wear[-1]
    high = np.abs(now - quantile(np.maximum.reduceat(now, days), HIGH_DAY)).argmin()
    return np.asarray(steady + added[high] + (steady - start) / size * gained[high])
