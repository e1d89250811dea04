"""Whether one model is clearly better than another on the same held-out examples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import t

_LEVEL = 0.05  # one-sided
_FEWEST_UNITS = 3  # mistakes are counts, so two units often agree exactly by chance


class Gain(NamedTuple):
    standard_error: float  # of the difference in mean loss
    clear: bool


def gain(
    loss: NDArray[np.floating],
    rival: NDArray[np.floating],
    units: NDArray[np.intp],
    level: float = _LEVEL,
) -> Gain:
    """A paired t-test that `loss` is below `rival`, (n,) each.

    Examples of one unit, such as a recording, err together, so its total is one observation.
    """
    totals = np.bincount(np.unique(units, return_inverse=True)[1], rival - loss)
    count = len(totals)
    error = float(totals.std(ddof=1) * count**0.5) if count > 1 else np.nan  # of their sum
    clear = count >= _FEWEST_UNITS and totals.sum() > t.isf(level, count - 1) * error
    return Gain(error / len(units), bool(clear))
