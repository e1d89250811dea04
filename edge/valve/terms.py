"""The operating point as the terms of a regression, at once and through thermal lags."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge.valve.lag import Doubles, accumulate, lag_weights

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
        values = raw[:, self.columns].astype(np.float64)
        flags = (values == self.levels) + 0 * values
        scaled = np.clip((values - self.middle) / self.half_range, -FURTHEST, FURTHEST)
        return np.where(self.levels == NOT_A_LEVEL, scaled, flags)

    def steady(self, factors: Doubles) -> Doubles:
        """(n, terms). A gap counts as the middle of its range."""
        x, edge = np.ones((2, len(factors), factors.shape[1] + 1))
        x[:, :-1] = np.where(np.isnan(factors), 0, factors)
        edge[:, :-1] = np.clip(x[:, :-1], -self.curves_to, self.curves_to)
        a, b = self.pairs
        # The tangent plane of x_a x_b at the nearest point within the ranges.
        return np.asarray(edge[:, a] * (x[:, b] - edge[:, b]) + x[:, a] * edge[:, b])


class LaggedTerms:
    """Remembers one machine's recent operating point."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._past: Doubles | float = 0.0

    def advance(self, factors: Doubles, steps: Doubles) -> tuple[Doubles, Doubles]:
        """The terms (n, 1 + lags, terms), and the share of each lag's past that is unknown.

        That share, (n, lags), is taken to have been as the present.
        """
        now = self._terms.steady(factors)[:, None]
        if not len(self._terms.lags):
            return now, np.empty((len(now), 0))
        kept, taken = lag_weights(steps[:, None, None], self._terms.lags[:, None])
        taken[~(np.abs(factors) <= _BELIEVED).all(axis=1)] = 0
        past = accumulate(kept, taken * np.dstack([now, np.ones(len(now))[:, None]]), self._past)
        self._past, unknown = past[-1], 1 - past[..., -1:]
        return np.hstack([now, past[..., :-1] + unknown * now]), unknown[..., 0]
