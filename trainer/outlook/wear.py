"""Weighs the accounts of a history against each other, and draws futures from those of wear.

    value = constant + known steps + season or run-in + size · curve(time) + noise

The curve is flat until an onset. Then it is straight, a power, a logarithm or an exponential,
which are wear, or it settles at a new level, which is not. Noise is white, plus a part that wanders
and returns (Ornstein-Uhlenbeck), plus uneven wear, which stays (Wiener). The coefficients and the
noise's scale integrate out in closed form, and the rest is summed over grids.

Time is in spans of the history, 0 at its end. Values are 0 where they began and 1 at the limit.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

from edge.basics.arrays import Doubles
from trainer.outlook.cleaning import firsts, means, noise_profile, sizes

STRAIGHT, POWER, LOGARITHM, EXPONENTIAL, SETTLING = range(5)
_FLAT_PRIOR, _SETTLING_PRIOR, _WEAR_PRIOR = 0.5, 0.25, 0.25
# Ages that cut a history into 48 bins, the newest a fiftieth as wide as the oldest.
_AGES = np.expm1(np.linspace(0, 4, 49)[:-1]) / np.expm1(4)
# (correlation time, variance over that of the white noise in a middling bin)
_WANDERS = [
    (1.0, 0.0),
    *product((0.004, 0.016, 0.06), (1.0, 6.0, 100.0)),
]
# Uneven wear: (for how long, the variance that it has added over that of a middling bin).
_UNEVEN = list(product((1.0, 0.4, 0.1), (15.0, 150.0, 1500.0)))
# Deviations of the coefficients of a yearly wave and of a run-in: for neither, a small season, a
# large one, and a run-in.
_BACKGROUNDS = np.array([[0, 0], [0.08, 0], [0.4, 0], [0, 0.5]]).repeat(2, axis=1) + 1e-4
_RUN_IN_PRIOR, _RUN_IN_LAGS = 0.1, np.array([[0.04], [0.15]])
# A rise of under three days is not called wear, unless that is much of the history. Among
# thousands of healthy quantities, one is always having such a spell.
_YOUNG_SPANS, _YOUNG_YEARS = 0.015, 3 / 365
_FREE = 10.0  # the deviation of a coefficient about which nothing is known
_MEDIAN_SQUARE = 0.455  # of a standard normal
_LEAST_VARIANCE = 1e-7  # keeps the matrices invertible
_KEPT_NOISES, _SPLIT_CELLS, _SPLITS = 16, 12, 4
_DRAWS = 600  # the share of them within a range then errs by under 2%
# Nine points spread over a unit square, no two in a row or a column.
_LATTICE = (np.outer(np.arange(9), [1, 4]) + np.array([0, 2])) % 9 / 9 - 4 / 9


class Priors(NamedTuple):
    """Chances, before the history is seen."""

    seasons: tuple[float, float, float]  # none, a small one, and one that can reach the limit
    wear: tuple[float, float, float, float]  # of each curve, if there is wear
    uneven: float


class Curves(NamedTuple):
    """Cells of a grid, (n,) each. `onset` and `bend` run from 0 to 1 with an even prior."""

    kind: NDArray[np.intp]
    onset: Doubles
    bend: Doubles
    width: Doubles  # as a share of a cell of the first grid

    @property
    def age(self) -> Doubles:
        """Recent onsets are likelier, and three in ten are before the history began."""
        return 2 * self.onset**2

    def at(self, time: Doubles) -> Doubles:
        """(n, times), 0 before the onset and about 1 now."""
        kind, bend = self.kind[:, None], self.bend[:, None]
        worn = np.maximum(1 + time / self.age[:, None], 0)
        worn[self.kind == POWER] **= 1 + 3 * bend[self.kind == POWER]
        rate = np.where(kind == SETTLING, -4 / bend**3, 0.5 * 20**bend)
        slow = self.kind == LOGARITHM
        worn[slow] = np.log1p(rate[slow] * worn[slow]) / np.log1p(rate[slow])
        bent = self.kind >= EXPONENTIAL
        worn[bent] = np.expm1(np.minimum(rate[bent] * worn[bent], 50)) / np.expm1(rate[bent])
        return worn

    def prior(self, by_kind: Doubles) -> Doubles:
        return np.asarray(by_kind[self.kind] * self.width**2 / _GRID_SIZE.prod())

    def pick(self, which: NDArray[np.intp]) -> "Curves":
        return Curves(self.kind[which], self.onset[which], self.bend[which], self.width[which])

    def split(self) -> "Curves":
        cells = self.pick(np.arange(len(self.kind)).repeat(9))
        shift = np.tile(_LATTICE, (len(self.kind), 1)) * cells.width[:, None] / _GRID_SIZE
        onset, bend = np.clip(np.array([cells.onset, cells.bend]) + shift.T, 1e-3, 1)
        return Curves(cells.kind, onset, bend, cells.width / 3)


_GRID_SIZE = np.array([12, 4])
_GRID = Curves(
    np.arange(5).repeat(48),
    np.tile((np.arange(48) + 0.5) / 48, 5),
    np.tile((np.arange(48) % 4 + 0.5) / 4, 5),
    np.ones(5 * 48),
)


class Noises(NamedTuple):
    """Accounts of all but the curve, along the first axis, for b bins and c coefficients."""

    precision: Doubles  # (n, b, b) of the bins, with the coefficients integrated out
    log_weight: Doubles  # (n,) the prior, over the root of the covariance's determinant
    gain: Doubles  # (n, c, b) from bins to coefficients
    covariance: Doubles  # (n, c, c) of the coefficients
    uneven: Doubles  # (n,) the variance that a unit of wear adds

    def pick(self, which: NDArray[np.intp]) -> "Noises":
        return Noises(*(own[which] for own in self))


class Fits(NamedTuple):
    """(noises, curves) each."""

    log_weight: Doubles
    size: Doubles
    size_error: Doubles
    variance: Doubles  # of the noise, as a multiple of what its account says


@dataclass(frozen=True)
class Futures:
    """Equally likely courses of wear."""

    chance: float  # that the history is of wear at all
    curves: Curves
    size: Doubles  # (draws,)
    coefficients: Doubles  # (draws, c)
    uneven: Doubles  # (draws,) how far uneven wear takes each from its curve, per root of wear
    steps: Doubles
    year: float

    def at(self, time: Doubles) -> Doubles:
        """(draws, times)"""
        worn = self.curves.at(time)
        ahead = np.sqrt(np.maximum(worn - 1, 0))
        known = self.coefficients @ _terms(time, self.steps, self.year)
        return np.asarray(known + self.size[:, None] * worn + self.uneven[:, None] * ahead)


def futures(time: Doubles, values: Doubles, steps: Doubles, year: float, priors: Priors) -> Futures:
    """`steps` are the times of known steps, and `year` is a year's length."""
    first = firsts(time, _AGES)
    middle, binned = means(time, first), means(values, first)
    # Two points a deviation from the middle give a bin's mean of any parabola exactly.
    spread = np.sqrt(np.maximum(means(time**2, first) - middle**2, 0))
    points = np.append(middle - spread, middle + spread)
    terms, profile = (
        means(own, first) for own in (_terms(time, steps, year), noise_profile(values))
    )
    noises = _noises(time, first, binned, profile, terms, priors)

    def in_bins(curves: Curves) -> Doubles:
        return np.asarray(curves.at(points).reshape(len(curves.kind), 2, -1).mean(axis=1))

    squares = noises.precision @ binned @ binned
    flat = noises.log_weight - (len(first) - 1) / 2 * np.log(squares) + np.log(_FLAT_PRIOR)
    by_kind = np.append(np.multiply(priors.wear, _WEAR_PRIOR), _SETTLING_PRIOR)
    curves = _GRID.pick(np.flatnonzero(by_kind[_GRID.kind]))
    fits = _fit(noises, in_bins(curves), curves.prior(by_kind), binned)
    kept = np.argsort(fits.log_weight.max(axis=1))[-_KEPT_NOISES:]
    noises, fits = noises.pick(kept), Fits(*(own[kept] for own in fits))
    for _ in range(_SPLITS):
        order = np.argsort(-fits.log_weight.max(axis=0))
        finer, rest = curves.pick(order[:_SPLIT_CELLS]).split(), order[_SPLIT_CELLS:]
        added = _fit(noises, in_bins(finer), finer.prior(by_kind), binned)
        curves = Curves._make(map(np.append, curves.pick(rest), finer))
        fits = Fits(*(np.hstack([a[:, rest], b]) for a, b in zip(fits, added, strict=True)))

    is_young = curves.age < min(_YOUNG_SPANS, _YOUNG_YEARS * year)
    wear = np.where((curves.kind == SETTLING) | is_young, -np.inf, fits.log_weight)
    top = max(fits.log_weight.max(), flat.max())
    total = np.exp(fits.log_weight - top).sum() + np.exp(flat - top).sum()
    shares = np.exp(wear - wear.max()).cumsum()
    drawn = np.searchsorted(shares, (np.arange(_DRAWS) + 0.5) / _DRAWS * shares[-1])
    noise, curve = np.unravel_index(drawn, wear.shape)

    rng, freedom = np.random.default_rng(0), len(first) - 2  # the same history, the same dates
    scale = np.sqrt(freedom / rng.chisquare(freedom, _DRAWS))
    size = fits.size.flat[drawn] + fits.size_error.flat[drawn] * scale * rng.normal(size=_DRAWS)
    scale *= np.sqrt(fits.variance.flat[drawn])
    left = binned - size[:, None] * in_bins(curves.pick(curve))
    kicks = scale[:, None] * rng.normal(size=(_DRAWS, noises.gain.shape[1]))
    coefficients = np.einsum("dcb,db->dc", noises.gain[noise], left)
    coefficients += np.einsum("dce,de->dc", np.linalg.cholesky(noises.covariance)[noise], kicks)
    uneven = scale * np.sqrt(noises.uneven[noise]) * rng.normal(size=_DRAWS)
    chance = float(np.exp(wear - top).sum() / total)
    return Futures(chance, curves.pick(curve), size, coefficients, uneven, steps, year)


def _terms(time: Doubles, steps: Doubles, year: float) -> Doubles:
    """(c, times): a yearly wave's two terms, a run-in's, a constant, and 1 before each step."""
    angle, run_in = 2 * np.pi * time / year, np.exp(-(1 + time) / _RUN_IN_LAGS)
    return np.vstack(
        [np.cos(angle), np.sin(angle), run_in, np.ones_like(time), time < steps[:, None]]
    )


def _fit(noises: Noises, shapes: Doubles, prior: Doubles, binned: Doubles) -> Fits:
    """Generalised least squares of each of `shapes` (curves, b). A size's prior is half-normal."""
    weighted = noises.precision @ binned
    information = np.einsum("ncb,cb->nc", shapes @ noises.precision, shapes).clip(1e-9)
    size, freedom = weighted @ shapes.T / information, len(binned) - 1
    total = (weighted @ binned)[:, None]
    squares = np.maximum(total - size**2 * information, 1e-9 * total)
    error = np.sqrt(squares / freedom / information)
    occam = np.log(2 * error / np.hypot(1, error)) - size**2 / (1 + error**2) / 2
    fit = noises.log_weight[:, None] - freedom / 2 * np.log(squares)
    return Fits(
        fit + occam + log_ndtr(size / error) + np.log(prior), size, error, squares / freedom
    )


def _noises(
    time: Doubles,
    first: NDArray[np.intp],
    binned: Doubles,
    profile: Doubles,
    terms: Doubles,
    priors: Priors,
) -> Noises:
    counts = sizes(first, len(time))
    white = np.diag(np.median(counts) / counts)
    lag, variance = np.array(_WANDERS).T[:, :, None, None]
    start, stop = time[first], time[first + counts - 1]
    steady = (white + variance * _wander(start, stop, lag)) / (1 + variance)
    steady *= np.outer(profile, profile)
    # Uneven wear is a random walk, taken back from now so that the constant is today's level.
    age, added = np.array(_UNEVEN).T[:, :, None, None]
    since = np.minimum(-(start + stop) / 2 / age, 1)
    walks = added * np.minimum(since, since.swapaxes(1, 2))
    covariance = np.concatenate([steady, steady[0] + walks, steady[4] + walks])
    uneven = np.append(np.zeros(len(steady)), np.tile(added.ravel(), 2))
    prior = np.where(uneven, priors.uneven / (2 * len(walks)), (1 - priors.uneven) / len(steady))
    # The coefficients' priors are in the values' unit, so each account is scaled to it roughly.
    bends = np.diff(np.eye(len(binned)), 2, axis=0)
    expected = np.einsum("nib,ib->ni", bends @ covariance, bends)
    scale = np.median((bends @ binned) ** 2 / expected, axis=1) / _MEDIAN_SQUARE + _LEAST_VARIANCE
    covariance *= scale[:, None, None]
    inverse = np.linalg.inv(covariance)
    log_weight = np.log(prior) - np.linalg.slogdet(covariance)[1] / 2

    deviations = np.full((len(_BACKGROUNDS), len(terms)), _FREE)
    deviations[:, : _BACKGROUNDS.shape[1]] = _BACKGROUNDS
    weighted = terms @ inverse
    information = weighted @ terms.T + np.eye(len(terms)) / deviations[:, None, None] ** 2
    posterior = np.linalg.inv(information)  # (seasons, n, c, c)
    gain = posterior @ weighted
    log_weight = log_weight - np.linalg.slogdet(information)[1] / 2
    prior = np.append(np.multiply(priors.seasons, 1 - _RUN_IN_PRIOR), _RUN_IN_PRIOR)
    log_weight += (np.log(prior) - np.log(deviations).sum(axis=1))[:, None]
    # Joseph's form stays positive for a history with no noise, where a difference would not.
    left, shrunk = np.eye(len(binned)) - terms.T @ gain, gain / deviations[:, None, :, None]
    precision = left.swapaxes(2, 3) @ inverse @ left + shrunk.swapaxes(2, 3) @ shrunk
    parts = (precision, log_weight, gain, posterior)
    unevens = np.tile(uneven * scale, len(_BACKGROUNDS))
    return Noises._make([*map(np.concatenate, parts), unevens])


def _wander(start: Doubles, stop: Doubles, lag: Doubles) -> Doubles:
    """The covariance of means over stretches, of noise whose correlation is exp(-time / lag)."""
    width = (stop - start) / lag + 1e-4
    kept = -np.expm1(-width) / width
    gap = np.maximum(start - stop[:, None], start[:, None] - stop).clip(0)
    between = kept * kept.swapaxes(1, 2) * np.exp(-gap / lag)
    return np.where(np.eye(len(start), dtype=bool), 2 * (1 - kept) / width, between)
