"""A first-order lag over rows, the same for one row at a time as for a whole table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge.basics.arrays import Doubles

_LONGEST_STEP = 2.0  # paces that one row speaks for; of the rest of a gap nothing is known


def lag_weights(steps: Doubles, time_constants: Doubles | float) -> tuple[Doubles, Doubles]:
    """What is kept of the past, and what is taken of a row that comes `steps` paces later."""
    taken = np.where(steps > _LONGEST_STEP, 1.0, steps)
    return np.exp(steps / -time_constants), -np.expm1(taken / -time_constants)


def accumulate(kept: NDArray[Any], added: NDArray[Any], before: Any) -> NDArray[Any]:
    """y[t] = kept[t] y[t - 1] + added[t] along the first axis, from y[-1] = `before`.

    Each pair of rows is one step of a series half as long. For booleans, read `and` and `or`.
    """
    if len(added) == 1:
        return np.asarray(kept * before + added)
    sums, second = np.empty_like(added), kept[1::2]
    sums[0] = kept[0] * before + added[0]
    sums[1::2] = accumulate(second * kept[:-1:2], second * added[:-1:2] + added[1::2], before)
    sums[2::2] = kept[2::2] * sums[1:-1:2] + added[2::2]
    return sums
