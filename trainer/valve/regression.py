"""Regresses many columns on the operating point at once, each with the terms that it needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, combinations_with_replacement, product
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from edge.basics.arrays import Doubles
from edge.valve.columns import POOLED
from edge.valve.terms import NOT_A_LEVEL, Terms

Mask = NDArray[np.bool_]
_ROWS_PER_TERM = 10
_PRICE = 1.015  # each term must cut the held-out squared error by this factor
_RIDGE = 1e-4  # against terms of unit size; it only settles those that move together
_HUBER_DEVIATIONS, _HUBER_ROUNDS = 2.5, 10
_PRIOR_LOAD = 5.0  # a machine's own slope counts half once its loads' sum of squares is this
_MOST_FACTORS_FOR_LEVELS = 12  # with more, a category shifts the fit and changes no slope


@dataclass(frozen=True)
class Sample:
    """Healthy rows in sequence, with their terms."""

    values: Doubles  # (n, m), NaN for a gap
    factors: Doubles  # (n, factors)
    terms: Doubles  # (n, 1 + lags, terms)
    machines: NDArray[np.intp]  # (n,) or POOLED
    n_machines: int
    load: int

    def take(self, rows: Mask) -> Self:
        own = {name: v[rows] for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **own)  # type: ignore[arg-type]

    @property
    def design(self) -> Doubles:
        return self.terms.reshape(len(self.terms), -1)

    @property
    def loads(self) -> Doubles:
        """(n, 1)"""
        return (
            self.factors[:, self.load, None] if self.load >= 0 else np.zeros((len(self.terms), 1))
        )


@dataclass(frozen=True)
class Fit:
    intercept: Doubles  # (m,)
    coefficients: Doubles  # ((1 + lags) x terms, m)
    offsets: Doubles  # (machines + 1, 2, m)

    def pooled(self, sample: Sample) -> Doubles:
        return np.asarray(self.intercept + sample.design @ self.coefficients)

    def own(self, sample: Sample) -> Doubles:
        """(n, m) what each row's machine adds."""
        offsets = self.offsets[sample.machines]
        return np.asarray(offsets[:, 0] + offsets[:, 1] * sample.loads)


def all_pairs(is_number: Mask) -> NDArray[np.intp]:
    """(2, terms) each factor, and the products of two."""
    every = range(len(is_number))
    least = 1 if len(is_number) <= _MOST_FACTORS_FOR_LEVELS else 2
    products = [
        (a, b)
        for a, b in combinations_with_replacement(every, 2)
        if int(is_number[a]) + int(is_number[b]) >= least
    ]
    return np.array([*((a, -1) for a in every), *products], np.intp).reshape(-1, 2).T


def candidates(terms: Terms, load: int, n_rows: int) -> list[Mask]:
    """The sets of terms, each (1 + lags, terms), that so many rows can support."""
    a, b = terms.pairs
    linear, squares = b < 0, a == b
    shapes = [linear, linear | squares, linear | squares & (a == load) | (a != b) & (a == load)]
    shapes += [np.ones_like(linear), linear & (a == load), (linear | squares) & (a == load)]
    shapes += [linear | squares & (a == at) for at in np.flatnonzero(terms.levels == NOT_A_LEVEL)]
    lags = range(1, len(terms.lags) + 1)
    found = {}
    for shape, some in product(shapes, [(), *combinations(lags, 1), *combinations(lags, 2)]):
        mask = np.zeros((len(lags) + 1, len(a)), bool)
        mask[[0, *some]] = shape
        if mask.sum() * _ROWS_PER_TERM <= n_rows or (shape is linear and not some):
            found[mask.tobytes()] = mask
    return [np.zeros((len(lags) + 1, len(a)), bool), *found.values()]


def without_outliers(sample: Sample, masks: Sequence[Mask]) -> Sample:
    """Huber's pseudo-observations: least squares on these gives his robust fit. Gaps are filled."""
    richest = np.any(masks, axis=0)
    if richest.sum() * _ROWS_PER_TERM > len(sample.values):
        richest = max(masks, key=np.count_nonzero)
    chosen = np.repeat(richest.reshape(-1, 1), sample.values.shape[1], axis=1)
    gaps = np.isnan(sample.values)
    values, fit = np.where(gaps, np.nanmedian(sample.values, axis=0), sample.values), None
    for _ in range(_HUBER_ROUNDS):
        fit = least_squares(replace(sample, values=values), chosen, fit)
        expected = fit.pooled(sample) + fit.own(sample)
        errors = np.where(gaps, 0, sample.values - expected)
        # The mean absolute error is not 0 for a column that mostly reads one value.
        room = (
            _HUBER_DEVIATIONS * 1.25 * np.abs(values - expected).sum(axis=0) / (~gaps).sum(axis=0)
        )
        values = expected + np.clip(errors, -room, room)
    return replace(sample, values=values)


def choose_terms(sample: Sample, masks: Sequence[Mask], folds: NDArray[np.intp]) -> Mask:
    """((1 + lags) x terms, m) for each column, the candidate with the least priced error."""
    richest = np.repeat(max(masks, key=np.count_nonzero).reshape(-1, 1), sample.values.shape[1], 1)
    values = sample.values - least_squares(sample, richest).own(sample)
    values -= values.mean(axis=0)
    design = np.column_stack([sample.design, np.ones(len(values))])
    parts = [(design[folds == fold], values[folds == fold]) for fold in np.unique(folds)]
    grams, moments = (np.array([x.T @ (x, y)[side] for x, y in parts]) for side in (0, 1))
    errors = []
    for mask in masks:
        at = np.flatnonzero(np.append(mask, True))
        gram, moment = grams[:, at[:, None], at], moments[:, at]
        ridge = _RIDGE * len(values) * np.eye(len(at))
        beta = np.linalg.solve(gram.sum(axis=0) - gram + ridge, moment.sum(axis=0) - moment)
        error = (values**2).sum(axis=0) + (beta * (gram @ beta - 2 * moment)).sum(axis=(0, 1))
        errors.append(error * _PRICE ** mask.sum())
    return np.asarray(np.reshape(masks, (len(masks), -1))[np.argmin(errors, axis=0)].T)


def least_squares(sample: Sample, chosen: Mask, start: Fit | None = None) -> Fit:
    """The pooled terms and the machines' offsets, in turns.

    The terms go first, so that what differs between machines because their loads differ is
    put down to the load.
    """
    fit = start
    for _ in range(1 if start or not sample.n_machines else 4):
        values = sample.values - (fit.own(sample) if fit else 0)
        middle, level = sample.design.mean(axis=0), values.mean(axis=0)
        coefficients = np.zeros(chosen.shape)
        for mask, columns in _alike(chosen):
            design = sample.design[:, mask] - middle[mask]
            gram = design.T @ design + _RIDGE * len(design) * np.eye(mask.sum())
            coefficients[np.ix_(mask, columns)] = np.linalg.solve(
                gram, design.T @ values[:, columns]
            )
        fit = Fit(level - middle @ coefficients, coefficients, np.empty(0))
        fit = replace(fit, offsets=machine_offsets(sample, sample.values - fit.pooled(sample)))
    assert fit
    return fit


def machine_offsets(sample: Sample, errors: Doubles) -> Doubles:
    """(machines + 1, 2, m) a straight line in the load for each machine's `errors`."""
    rows = np.flatnonzero(sample.machines != POOLED)
    shape = sample.n_machines + 1, len(errors)
    member = csr_array((np.ones(len(rows)), (sample.machines[rows], rows)), shape)
    counts = np.maximum(member.sum(axis=1), 1)[:, None]
    usual = member @ sample.loads / counts
    loads = sample.loads - usual[sample.machines]
    slopes = member @ (loads * errors) / (member @ loads**2 + _PRIOR_LOAD)
    return np.stack([member @ errors / counts - slopes * usual, slopes], axis=1)


def _alike(chosen: Mask) -> Iterator[tuple[Mask, NDArray[np.intp]]]:
    """Each set of terms in use, and the columns that have it."""
    columns: dict[bytes, list[int]] = {}
    for at, mask in enumerate(chosen.T):
        columns.setdefault(mask.tobytes(), []).append(at)
    return ((chosen[:, own[0]], np.array(own)) for own in columns.values())
