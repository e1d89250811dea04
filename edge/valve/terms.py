"""The operating point as the terms of a regression, at once and through thermal lags."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge.basics.arrays import Doubles
from edge.valve.arrays import clipped, side_by_side, some
from edge.valve.lag import accumulate, lag_weights

FURTHEST = 1e6  # half ranges; it keeps a wild value's square finite
POSITIONS = np.array([-FURTHEST, *np.linspace(-1, 1, 33), FURTHEST])
NOT_A_LEVEL = -2
_BELIEVED = 4.0  # half ranges; one wild value must not stay in a lag, so it counts as a gap


@dataclass(frozen=True)
class Terms:
    """A factor is a given number, from -1 to 1 over its range, or 1 for one level of a category."""

    columns: NDArray[np.intp]  # (factors,) the column behind each
    levels: NDArray[np.intp]  # (factors,) the category's level, or NOT_A_LEVEL
    middle: Doubles  # (factors,)
    half_range: Doubles  # (factors,)
    curves_to: Doubles  # (factors,) beyond this size, a term goes on as a straight line
    pairs: NDArray[np.intp]  # (2, terms) factors to multiply; -1 stands for the number 1
    lags: Doubles  # (lags,) time constants, in paces

    def factors(self, raw: NDArray[np.float32]) -> Doubles:
        """(n, factors), NaN for a gap."""
        values = raw[:, self.columns]
        factors = clipped((values - self.middle) / self.half_range, -FURTHEST, FURTHEST)
        if some(flags := self.levels != NOT_A_LEVEL):
            factors[:, flags] = (values[:, flags] == self.levels[flags]) + 0 * values[:, flags]
        return factors

    def steady(self, factors: Doubles) -> Doubles:
        """(n, terms). A gap counts as the middle of its range."""
        x, (a, b) = np.empty((len(self.columns) + 1, len(factors))), self.pairs
        x[:-1], x[-1] = factors.T, 1
        x[np.isnan(x)] = 0
        if not some(np.abs(factors) > self.curves_to):
            return np.asarray(x.take(a, axis=0) * x.take(b, axis=0)).T
        # The tangent plane of x_a x_b at the nearest point within the ranges.
        edge = x.copy()
        edge[:-1] = clipped(x[:-1].T, -self.curves_to, self.curves_to).T
        x_a, x_b, edge_a, edge_b = (own.take(at, axis=0) for own in (x, edge) for at in (a, b))
        return np.asarray(edge_a * (x_b - edge_b) + x_a * edge_b).T


class LaggedTerms:
    """Remembers one machine's recent operating point."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._past: Doubles | float = 0.0
        self._known: Doubles | float = 0.0

    def advance(self, factors: Doubles, steps: Doubles) -> tuple[Doubles, Doubles]:
        """The terms (n, 1 + lags, terms), and the share of each lag's past that is unknown.

        That share, (n, lags), is taken to have been as the present.
        """
        now = self._terms.steady(factors)[:, None]
        if not len(self._terms.lags):
            return now, np.empty((len(now), 0))
        kept, taken = (own.T[..., None] for own in lag_weights(steps, self._terms.lags[:, None]))
        if some(believed := np.abs(factors) <= _BELIEVED) < factors.size:
            taken[~believed.all(axis=1)] = 0
        past = accumulate(kept, taken * now, self._past)
        known = accumulate(kept, taken, self._known)
        self._past, self._known, unknown = past[-1], known[-1], 1 - known
        return side_by_side(now, past + unknown * now), unknown[..., 0]
