"""What each column of a healthy machine should read, and how far it is from that."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from edge.basics.arrays import Doubles
from edge.valve.arrays import clipped, product, side_by_side, some
from edge.valve.terms import NOT_A_LEVEL, POSITIONS, Terms

STEPS = (4.5, 9.0, 18.0)  # deviations that are medium, high and critical
UNLEARNED_RANGES = 1.0


@dataclass(frozen=True)
class Expectation:
    """Of the `judged` columns, which have one residual in each view.

    With given columns there is one view: against the operating point. Without, the first is
    against the other columns and the second against the column's usual value.
    """

    terms: Terms
    judged: NDArray[np.intp]  # (m,) columns
    load: NDArray[np.intp]  # () the factor that heats the machine; -1 if there is none
    intercept: Doubles  # (m,)
    coefficients: Doubles  # (1 + lags, terms, m)
    offsets: Doubles  # (machines + 1, 2, m) a constant, and a slope in the load; 0 for POOLED
    precision: Doubles  # (m, m) the inverse of the columns' covariance; empty with one view
    scale: Doubles  # (views, m) the deviation of a held-out residual
    lasting_scale: Doubles  # (views, m) and of its moving average
    weights: Doubles  # (views, m) how much of a deviation counts towards medium and above
    # What makes an expected value less sure. All but `unseen` and `bend` are in the columns' units.
    between: Doubles  # (views, m) the spread of the machines' offsets
    unsettled: Doubles  # (lags, m) the error of taking a lag's past as the present
    if_missing: Doubles  # (factors, m) and of taking a missing factor as the middle of its range
    response: Doubles  # (factors, m) the change across a factor's range that may not go on so
    unseen: Doubles  # (factors, positions) ranges from each of POSITIONS to a learned value
    bend: Doubles  # (2, factors) the doubt for each such range, and its square, over `response`

    @classmethod
    def from_arrays(cls, **arrays: Any) -> Self:
        # Indices are stored in 64 bits, which `take` refuses on a 32-bit gateway.
        arrays = {k: a.astype(np.intp) if a.dtype.kind == "i" else a for k, a in arrays.items()}
        return cls(Terms(*(arrays.pop(field.name) for field in fields(Terms))), **arrays)

    def arrays(self) -> Mapping[str, Any]:
        return {name: array for name, array in vars(self).items() if name != "terms"} | vars(
            self.terms
        )

    @property
    def medium_shares(self) -> Doubles:
        """(m,) how much of the way to a medium change a residual of 1 is."""
        return np.asarray((self.weights / self.scale).max(axis=0) / STEPS[0])

    def residuals(
        self, values: NDArray[Any], factors: Doubles, terms: Doubles, machines: NDArray[np.intp]
    ) -> Doubles:
        """(n, views, m) of the judged columns' `values`; NaN for a gap. `machines` may be (1,)."""
        residuals = values - self.intercept
        if terms.size:
            flat = self.coefficients.reshape(terms[0].size, len(self.judged))
            residuals -= product(terms.reshape(len(terms), -1), flat)
        if len(self.offsets) > 1:
            offsets = self.offsets.T.take(machines, axis=2).T
            residuals -= offsets[:, 0]
            if (at := int(self.load)) >= 0:
                load = factors[:, at, None]
                residuals -= offsets[:, 1] * np.where(np.isnan(load), 0, load)
        if not self.precision.size:
            return np.asarray(residuals[:, None])
        return side_by_side(against_others(residuals, self.precision)[:, None], residuals[:, None])

    def room(self, factors: Doubles, terms: Doubles) -> tuple[Doubles, Doubles]:
        """(n, 1, m) from the expected value to two others, which may be as true beyond the ranges.

        A fan or a bypass may hold a column at its value at their end. Or it goes on at its mean
        slope, without the squares: a fitted curve's slope is least sure at its ends.
        """
        back = self.terms.steady(clipped(factors, -1, 1)) - terms[:, 0]
        steady, (a, b) = np.add.reduce(self.coefficients), self.terms.pairs
        return product(back, steady)[:, None], product(back, steady * (a == b)[:, None])[:, None]

    def ranges_away(self, factors: Doubles) -> Doubles:
        """(n, factors) from the nearest learned value; NaN for a gap."""
        away = np.empty_like(factors)
        for at, distances in enumerate(self.unseen):
            if self.terms.levels[at] == NOT_A_LEVEL:
                away[:, at] = np.interp(factors[:, at], POSITIONS, distances)
            else:
                same = self.terms.columns == self.terms.columns[at]
                away[:, at] = 2 * UNLEARNED_RANGES * (1 - factors[:, same].sum(axis=1))
        return away

    def doubts(self, away: Doubles, unknown: Doubles, trust: Doubles | float) -> Doubles:
        """(n, 1, m) the variance that these operating points add to that of held-out rows.

        `trust` scales what comes of being `away`.
        """
        shares = away * (self.bend[0] + self.bend[1] * np.minimum(away, 1))
        other = np.square(product(unknown, self.unsettled))
        if some(gaps := np.isnan(away)):
            shares[gaps] = 0
            other += product(gaps, self.if_missing**2)
        beyond = product(np.square(shares), np.square(self.response))
        return np.asarray(beyond[:, None] / (trust * trust) + other[:, None])


def against_others(offsets: Doubles, precision: Doubles) -> Doubles:
    """(n, m) each offset less what the others predict for it: (P x)_j / P_jj.

    A gap takes the value that the others predict, which makes no residual larger.
    """
    if not some(gaps := np.isnan(offsets)):
        return np.asarray(product(offsets, precision) / precision.diagonal())
    filled, counts = np.where(gaps, 0, offsets), gaps.sum(axis=1)
    pull = filled @ precision
    for count in np.unique(counts[counts > 0]):
        every = np.flatnonzero(counts == count)
        for rows in np.array_split(every, 1 + len(every) * count**2 // 2**20):
            missing = np.nonzero(gaps[rows])[1].reshape(len(rows), count)
            among = precision[missing[:, :, None], missing[:, None]]
            at = rows[:, None], missing
            filled[at] = -np.linalg.solve(among, pull[at][..., None])[..., 0]
    return np.where(gaps, np.nan, product(filled, precision) / precision.diagonal())
