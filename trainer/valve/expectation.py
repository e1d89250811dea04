"""Fits the expected values that edge/valve/expectation.py applies."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edge.basics.arrays import Doubles
from edge.valve.columns import POOLED, RowSpec
from edge.valve.expectation import Expectation, against_others
from edge.valve.model import RowTable
from edge.valve.residuals import in_sequence
from edge.valve.terms import FURTHEST, NOT_A_LEVEL, POSITIONS, LaggedTerms, Terms
from trainer.familiarity import LIMIT_FOLDS
from trainer.folds import stretches
from trainer.valve import regression
from trainer.valve.regression import Mask, Sample
from trainer.valve.scatter import between_machines, deviation, least_scale, scatter

_FEWEST_ROWS = 5
_MOST_VALUES, _LEAST_SAMPLE, _MOST_SAMPLE, _RUN = 2_000_000, 1000, 30_000, 64
_CHUNK_ROWS = 4096
_MOST_RELATED = 500  # columns; those of a wider table are judged one by one
_RIDGES = (1e-3, 1e-2, 1e-1, 1.0)
_LAGS = 0.75 * 3.0 ** np.arange(8)  # in paces; two of them together follow any between
_LAGS_PER_SEQUENCE = 30  # time constants that the rows must span, to learn one
_LEAST_RANGE = 0.05  # of a given column's size; so far may one move that never did in training
# Per range beyond those learned, and its square. A temperature passes straight through a cooler.
_BEND, _BEND_OF_TEMPERATURE = (0.05, 0.25), (0.075, 0.0)
_TEMPERATURE_REACH = 1.5  # so it is judged this many times further from training
_IF_CURVED = 0.4  # of that doubt is left where the curve has been learned
_STEP_DEVIATIONS = 2.0  # changes of load have heavy tails
_NEAR = 0.25  # ranges
_LEAST_RESPONSE = 10.0  # deviations; a narrow range may hide a real dependence


def fit_expectation(spec: RowSpec, table: RowTable, healthy: NDArray[np.intp]) -> Expectation:
    """From the table's `healthy` rows. The others are only their history."""
    healthy = healthy[~np.isnan(table.raw[np.ix_(healthy, np.array(spec.given, int))]).any(axis=1)]
    longest = np.bincount(table.sequences[healthy]).max(initial=0) if spec.pace_s else 0
    terms = _terms(spec, table.raw[healthy], longest)
    numbers = np.flatnonzero(terms.levels == NOT_A_LEVEL).tolist()
    load = next((at for at in numbers if not spec.columns[terms.columns[at]].is_temperature), -1)
    terms.curves_to[load:][: load >= 0] = FURTHEST  # losses go with its square at any load
    sample, judged = _sample(spec, table, healthy, terms, load)
    folds = stretches(sample.machines, 2 * LIMIT_FOLDS)
    if spec.given and len(judged):
        masks = regression.candidates(terms, load, len(sample.values))
        clean = regression.without_outliers(sample, masks)
        chosen = regression.choose_terms(clean, masks, folds // 2)
    else:
        clean, chosen = sample, np.zeros((sample.design.shape[1], len(judged)), bool)
    related = not spec.given and 1 < len(judged) <= _MOST_RELATED

    def fitted(rows: Mask, ridge: float | None) -> Expectation:
        return _fit(terms, judged, clean.take(rows), chosen, ridge)

    def held_out(parts: NDArray[np.intp], ridge: float | None) -> Doubles:
        found = np.full((len(parts), 1 + related, len(judged)), np.nan)
        for part in np.unique(parts) if len(judged) else ():
            own, model = sample.take(parts == part), fitted(parts != part, ridge)
            residuals = model.residuals(own.values, own.factors, own.terms, own.machines)
            residuals[_is_beyond(own.factors, sample.factors[parts != part])] = np.nan
            found[parts == part] = residuals
        return found[sample.machines != POOLED] if sample.n_machines else found

    floor = least_scale(sample.values)
    tried = {ridge: held_out(folds // 2, ridge) for ridge in (_RIDGES if related else [None])}
    ridge = min(tried, key=lambda own: np.log(np.fmax(deviation(tried[own])[0], floor)).sum())
    halves = held_out(folds // LIMIT_FOLDS, ridge)
    model = fitted(np.ones(len(folds), bool), ridge)
    is_ambient = np.array([spec.columns[at].is_ambient for at in judged], bool)
    found = scatter(sample.values, tried[ridge], halves, spec.memory_rows, is_ambient)
    model = replace(model, **found._asdict())
    return _pruned(_with_doubts(model, spec, sample, table.raw[healthy]))


def _terms(spec: RowSpec, raw: NDArray[np.float32], longest: int) -> Terms:
    factors = [
        (at, level)
        for at in spec.given
        for level in (np.unique(raw[:, at]) if spec.columns[at].levels else [NOT_A_LEVEL])
    ]
    columns, levels = np.array(factors, np.intp).reshape(-1, 2).T
    values = raw[:, columns].astype(np.float64) if len(raw) else np.zeros((1, len(columns)))
    low, high = values.min(axis=0), values.max(axis=0)
    middle = (low + high) / 2
    half_range = np.maximum(high - low, _LEAST_RANGE * np.abs(middle)) / 2
    pairs = regression.all_pairs(levels == NOT_A_LEVEL)
    lags = _LAGS[longest * bool(factors) >= _LAGS_PER_SEQUENCE * _LAGS]
    half_range[half_range == 0] = _LEAST_RANGE
    return Terms(columns, levels, middle, half_range, np.ones(len(columns)), pairs, lags)


def _sample(
    spec: RowSpec, table: RowTable, healthy: NDArray[np.intp], terms: Terms, load: int
) -> tuple[Sample, NDArray[np.intp]]:
    """Evenly spread runs of healthy rows, and the number columns that vary in them."""
    order, steps = in_sequence(table, spec.pace_s)
    places = np.flatnonzero(np.isin(order, healthy))
    most = np.clip(_MOST_VALUES // len(spec.columns), _LEAST_SAMPLE, _MOST_SAMPLE)
    most = max(most, 4 * _RUN * len(spec.machines))
    wanted = np.zeros(len(order), bool)
    wanted[places[np.arange(len(places)) // _RUN % (1 + len(places) // most) == 0]] = True
    lagged, parts = LaggedTerms(terms), []
    for start in range(0, len(order), _CHUNK_ROWS):
        own = slice(start, start + _CHUNK_ROWS)
        parts.append(
            lagged.advance(terms.factors(table.raw[order[own]]), steps[own])[0][wanted[own]]
        )
    raw = table.raw[rows := order[wanted]]
    judged = np.array(
        [
            at
            for at, (column, values) in enumerate(zip(spec.columns, raw.T, strict=True))
            if column.levels is None and at not in spec.given and _varies(values)
        ],
        np.intp,
    )
    machines, values = table.machine_indices(spec)[rows], raw[:, judged].astype(np.float64)
    found = values, terms.factors(raw), np.concatenate(parts), machines, len(spec.machines), load
    return Sample(*found), judged


def _is_beyond(factors: Doubles, learned: Doubles) -> Mask:
    """(n,) Such rows are judged with their own doubts, so their errors must widen no limit."""
    low, high = learned.min(axis=0), learned.max(axis=0)
    return np.asarray((np.fmax(low - factors, factors - high) > _NEAR * (high - low)).any(axis=1))


def _varies(values: NDArray[np.float32]) -> bool:
    present = values[~np.isnan(values)]
    return len(present) >= _FEWEST_ROWS and bool(present.min() < present.max())


def _fit(
    terms: Terms, judged: NDArray[np.intp], sample: Sample, chosen: Mask, ridge: float | None
) -> Expectation:
    """With no scales or doubts yet."""
    gaps = np.isnan(sample.values)
    mean = np.nansum(sample.values, axis=0) / np.maximum((~gaps).sum(axis=0), 1)
    fit = regression.least_squares(
        replace(sample, values=np.where(gaps, mean, sample.values)), chosen
    )
    precision = none = np.empty((0, 0))
    if ridge is not None:
        precision = _precision(sample.values - fit.intercept - fit.own(sample), ridge)
    coefficients = fit.coefficients.reshape(*sample.terms.shape[1:], len(judged))
    load = np.array(sample.load)
    return Expectation(
        terms, judged, load, fit.intercept, coefficients, fit.offsets, precision, *[none] * 9
    )


def _precision(offsets: Doubles, ridge: float) -> Doubles:
    """Of the covariance over the rows that have both columns, with a ridge on the correlations."""
    present, offsets = 1.0 * ~np.isnan(offsets), np.nan_to_num(offsets)
    squares = (offsets**2).T @ present
    correlation = offsets.T @ offsets / np.maximum(np.sqrt(squares * squares.T), 1e-300)
    spread = np.sqrt(squares.diagonal() / np.maximum(present.sum(axis=0), 1))
    spread[spread == 0] = 1
    sizes, axes = np.linalg.eigh(correlation)
    axes /= spread[:, None]
    return np.asarray(axes / (np.maximum(sizes, 0) + ridge) @ axes.T)


def _with_doubts(
    model: Expectation, spec: RowSpec, sample: Sample, raw: NDArray[np.float32]
) -> Expectation:
    terms, n = model.terms, sample.n_machines
    offsets = model.offsets[:n, 0] + model.offsets[:n, 1] * (sample.loads.mean() if n else 0)
    views = [against_others(offsets, model.precision)] if model.precision.size else []
    pending = np.einsum("nlt,ltm->nlm", sample.terms - sample.terms[:, :1], model.coefficients)
    steady, factors = model.coefficients.sum(axis=0), terms.factors(raw)
    spans = np.zeros((len(terms.columns), len(model.judged)))
    unseen = np.zeros((len(terms.columns), len(POSITIONS)))
    bend, response = np.zeros((2, len(terms.columns))), np.zeros_like(spans)
    for at, values in enumerate(factors.T):
        probes = np.zeros((5, len(terms.columns)))
        probes[:, at] = np.linspace(-1 if terms.levels[at] == NOT_A_LEVEL else 0, 1, 5)
        spans[at] = np.ptp(terms.steady(probes) @ steady, axis=0)
        unseen[at] = [np.abs(values - place).min(initial=FURTHEST) / 2 for place in POSITIONS]
        bend[:, at], response[at] = _BEND, spans[at]
        if spec.columns[terms.columns[at]].is_temperature:
            bend[:, at], unseen[at] = _BEND_OF_TEMPERATURE, unseen[at] / _TEMPERATURE_REACH
        else:
            response[at, steady[(terms.pairs == at).all(axis=0)].any(axis=0)] *= _IF_CURVED
    return replace(
        model,
        between=between_machines(np.stack([*views, offsets], axis=1), model.scale),
        unsettled=_STEP_DEVIATIONS
        * np.sqrt((pending[:, 1:] ** 2).sum(axis=0) / max(len(pending), 1)),
        if_missing=spans / 3,
        response=np.maximum(response, _LEAST_RESPONSE * model.scale[0]),
        unseen=unseen,
        bend=bend,
    )


def _pruned(model: Expectation) -> Expectation:
    """Without the lags and terms that no column uses."""
    lags, used = (np.asarray(model.coefficients.any(axis=axes)) for axes in ((1, 2), (0, 2)))
    lags[0] = True
    terms = replace(model.terms, pairs=model.terms.pairs[:, used], lags=model.terms.lags[lags[1:]])
    coefficients, unsettled = model.coefficients[lags][:, used], model.unsettled[lags[1:]]
    return replace(model, terms=terms, coefficients=coefficients, unsettled=unsettled)
