"""Takes out of a history what is not wear: spikes, repairs and steps."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from edge.basics.arrays import Doubles
from edge.basics.clock import DAY_S

_SPIKE = 5.0  # deviations from the running median
_JUMP = 6.0  # deviations; chance gives 4 somewhere in a year of days
_JUMP_BLOCKS = (2, 5, 12)  # short ones find a large jump soon, and long ones a small jump
_FEWEST_BENDS = 12


class Blocks(NamedTuple):
    """Means over equal stretches, counted back from the newest value. Empty ones are left out."""

    first: NDArray[np.intp]  # the position of each one's first value
    mean: Doubles

    @classmethod
    def of(cls, time_s: Doubles, values: Doubles) -> "Blocks":
        """Whole days once there is a month, so that a daily cycle cancels."""
        span_s = time_s[-1] - time_s[0]
        width_s = DAY_S * np.ceil(span_s / DAY_S / 400) if span_s > 30 * DAY_S else span_s / 128
        first = firsts(time_s, np.arange(0, span_s, width_s))
        return cls(first, means(values, first))


class Jump(NamedTuple):
    at: int  # the position of the first value after it
    is_rise: bool


def firsts(time_s: Doubles, ages_s: Doubles) -> NDArray[np.intp]:
    """Where each stretch that holds a value begins, when a history is cut at those ages."""
    cuts = np.searchsorted(time_s, time_s[-1] - ages_s, side="right")
    return np.unique(np.append(cuts[cuts < len(time_s)], 0))


def means(values: Doubles, first: NDArray[np.intp]) -> Doubles:
    return np.asarray(np.add.reduceat(values, first, axis=-1) / sizes(first, values.shape[-1]))


def sizes(first: NDArray[np.intp], total: int) -> NDArray[np.intp]:
    return np.diff(np.append(first, total))


def scatter(values: Doubles) -> float:
    """The deviation of values about zero, unmoved by a fifth of them being far out."""
    return quantile(np.abs(values), 0.8) / 1.28


def quantile(values: NDArray[np.floating], share: float) -> float:
    """The nearest value, in a twentieth of the time that `np.quantile` takes."""
    at = round(share * (len(values) - 1))
    return float(np.partition(values, at)[at])


def without_spikes(values: Doubles) -> Doubles:
    usual = median_filter(values, 7, mode="nearest")
    # Noise may grow with wear, so a spike must also stand out among its neighbours.
    steps = np.abs(np.diff(values, prepend=values[0]))
    noise = np.maximum(scatter(steps), median_filter(steps, 15, mode="mirror"))
    return np.where(np.abs(values - usual) > _SPIKE * noise, usual, values)


def noise_profile(values: Doubles) -> Doubles:
    """How noisy each value is beside the others, about 1. Noise often grows with wear.

    It is measured over the older half, the next quarter and so on, and drawn towards 1 as far as
    their differences could be chance.
    """
    bends = np.abs(np.diff(values, 2))
    halvings = np.arange(min(np.log2(len(bends) / _FEWEST_BENDS), 6))
    if len(halvings) < 2 or not bends.any():
        return np.ones_like(values)
    first = (len(bends) * (1 - 0.5**halvings)).astype(np.intp)
    counts, logs = sizes(first, len(bends)), np.log(means(bends, first) / bends.mean() + 0.1)
    logs -= logs @ counts / len(bends)
    real = max(np.mean(logs**2 - 2 / counts), 0)  # by chance, a log's variance is under 2 / count
    drawn = logs * real / (real + 2 / counts)
    return np.asarray(np.exp(np.interp(np.arange(len(values)), first + counts / 2, drawn)))


def jumps(values: Doubles, blocks: Blocks) -> list[Jump]:
    """Sudden lasting changes, oldest first.

    Of four stretches in a row, the middle two must differ by more than noise, and by more than
    twice what the outer pairs do. Wear changes all three pairs alike, however fast it is.
    """
    found: dict[int, Jump] = {}  # by block
    sums, profile = np.append(0, blocks.mean.cumsum()), noise_profile(blocks.mean)
    for width in _JUMP_BLOCKS:
        if len(blocks.mean) < 8 * width:
            break
        level = (sums[width:] - sums[:-width]) / width
        change = level[width:] - level[:-width]  # across the start of block `position + width`
        padded, sign = np.pad(change, width, constant_values=np.nan), np.sign(change)
        before, after = sign * padded[: -2 * width], sign * padded[2 * width :]
        # A fall counts at once. A rise at the very end may yet be the start of wear.
        after = np.where(np.isnan(after), np.where(sign > 0, np.inf, 0), after)
        local = profile[width : width + len(change)]
        noise = local * scatter((change[width:] - change[:-width]) / local[width:]) / 3**0.5
        excess = np.abs(change) - 2 * np.fmax(np.fmax(before, after), 0) - _JUMP * noise
        for position in sorted(
            np.flatnonzero(excess > 0).tolist(), key=lambda own: -abs(change[own])
        ):
            if all(abs(position + width - other) > width for other in found):
                start, stop = np.append(blocks.first, len(values))[[position, position + 2 * width]]
                at = start + _split(values[start:stop])
                found[position + width] = Jump(int(at), bool(change[position] > 0))
    return sorted(found.values())


def _split(values: Doubles) -> int:
    """Where two levels fit best."""
    before = np.arange(1, len(values))
    sums = (values - values.mean()).cumsum()[:-1]
    return int((sums**2 / (before * before[::-1])).argmax()) + 1
