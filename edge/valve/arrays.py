"""Array operations that are quick both on one row and on a table.

Rows are the first axis, and lie next to each other in memory, so that numpy's inner loop runs down
a long column and not across a few values. Arithmetic keeps that order, and so do these.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge.basics.arrays import Doubles

some = np.count_nonzero  # on one row, a quarter of the time of `any`


def product(rows: NDArray[Any], matrix: Doubles) -> Doubles:
    """rows @ matrix"""
    return np.asarray((matrix.T @ rows.T).T)


def side_by_side(first: Doubles, second: Doubles) -> Doubles:
    """(n, a + b, m) of (n, a, m) and (n, b, m)."""
    return np.concatenate([first.transpose(1, 2, 0), second.transpose(1, 2, 0)]).transpose(2, 0, 1)


def rows_of(table: NDArray[Any], rows: NDArray[np.intp]) -> NDArray[Any]:
    """table[rows]"""
    return np.asarray(table.T.take(rows, axis=1).T if table.flags.f_contiguous else table[rows])


def clipped(values: Doubles, low: ArrayLike, high: ArrayLike) -> Doubles:
    """On one row, a third of the time of `clip`."""
    return np.asarray(np.minimum(np.maximum(values, low), high))


def greatest(cells: NDArray[Any]) -> NDArray[Any]:
    """(n,) of (n, views, columns), none of them negative."""
    return np.asarray(np.maximum.reduce(cells, axis=(1, 2), initial=0))
