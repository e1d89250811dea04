"""A first-order lag over rows, the same for one row at a time as for a whole table."""

import math

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]
_LONGEST_STEP = 2.0  # paces that one row speaks for; of the rest of a gap nothing is known


def lag_weights(steps: Doubles, time_constants: Doubles | float) -> tuple[Doubles, Doubles]:
    """What is kept of the past, and what is taken of a row that comes `steps` paces later."""
    taken = np.where(steps > _LONGEST_STEP, 1.0, steps)
    return np.exp(-steps / time_constants), -np.expm1(-taken / time_constants)


def accumulate(kept: Doubles, added: Doubles, before: Doubles | float) -> Doubles:
    """y[t] = kept[t] y[t - 1] + added[t] along the first axis, from y[-1] = `before`.

    About √n blocks advance side by side, and each then gets what the earlier ones left.
    """
    if (n := len(added)) == 1:
        return kept * before + added
    length = math.isqrt(n) + 1
    sums, shares = (_in_blocks(array, length) for array in (added, kept))
    for step in range(1, length):
        sums[:, step] += shares[:, step] * sums[:, step - 1]
        shares[:, step] *= shares[:, step - 1]
    for block, share in zip(sums, shares, strict=True):
        block += share * before
        before = block[-1]
    return sums.reshape(-1, *added.shape[1:])[:n]


def _in_blocks(array: Doubles, length: int) -> Doubles:
    padding = np.zeros((-len(array) % length, *array.shape[1:]))
    padded = np.concatenate([array, padding])
    return padded.reshape(len(padded) // length, length, *array.shape[1:])
