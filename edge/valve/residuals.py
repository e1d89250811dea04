"""Follows a machine's residuals from row to row, and grades them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.basics.arrays import Doubles
from edge.domain.symptoms import LOW, grades
from edge.valve.arrays import clipped, greatest, rows_of, some
from edge.valve.columns import POOLED, RowSpec
from edge.valve.encoding import LARGEST
from edge.valve.expectation import STEPS, UNLEARNED_RANGES, Expectation
from edge.valve.lag import accumulate, lag_weights
from edge.valve.model import RowTable
from edge.valve.terms import LaggedTerms

LIMIT = STEPS[0]
NO_COLUMN = -1
_RELEASE = 0.5  # of the limit; a lasting residual that has passed it counts until it is below this
# Rows that come faster than in training are noisier, so one alone counts for this much.
_QUICK_ROW_WEIGHT = 1 / 3
# When a relation breaks, its columns are off almost alike. The one that is too high is the
# likelier cause, since faults make heat.
_RISE_PREFERENCE = 1.2
_ALMOST = 0.95
_TRUST_IN_LEARNED = 4.0  # a value beyond the one at the end of the range rests on no extrapolation
_BEFORE_LOW = 1e6
_CHUNK_VALUES = 2**17  # few enough to stay in the cache
_NOTHING = np.empty((0, 0, 0))


class Changes(NamedTuple):
    """The gravest change in each row, (n,)."""

    grade: NDArray[np.intp]
    deviation: Doubles
    distance: Doubles  # over the least change that is graded
    column: NDArray[np.intp]  # NO_COLUMN if there is no change
    rises: NDArray[np.bool_]
    unlearned: NDArray[np.intp]  # the given column that is too far to judge by, or NO_COLUMN

    @classmethod
    def none(cls, n: int) -> "Changes":
        grade, column, unlearned = (np.zeros(n, np.intp) + own for own in (0, NO_COLUMN, NO_COLUMN))
        return cls(grade, np.zeros(n), np.zeros(n), column, np.zeros(n, bool), unlearned)

    def take(self, rows: slice | NDArray[np.intp]) -> "Changes":
        return Changes._make(array[rows] for array in self)


class Scores(NamedTuple):
    """Arrays are (n, views, judged columns) unless noted. A gap scores 0."""

    residuals: Doubles  # in the columns' units; NaN for a gap
    now: Doubles  # in deviations
    spread: Doubles  # that deviation, in the columns' units; one row may stand for all
    lasting: Doubles  # the moving average, in deviations of such averages
    lasting_spread: Doubles  # as `spread`
    urgency: Doubles  # orders the changes; 0 for none, and empty if no row has any
    terms: Doubles  # (n, 1 + lags, terms)
    changes: Changes


class ResidualTracker:
    """Takes a machine's rows in order. An infinite step starts afresh, as for another machine."""

    def __init__(self, expectation: Expectation, memory_rows: int) -> None:
        self._expectation, self._memory_rows = expectation, memory_rows
        self._terms = LaggedTerms(expectation.terms)
        self._blame = np.ones_like(expectation.scale)
        if expectation.precision.size:  # a column that alone is off has the most of r_j sqrt(P_jj)
            self._blame[0] = expectation.scale[0] * np.sqrt(expectation.precision.diagonal())
        # (2, views, m, 2): now and lasting; last, for a known machine and for POOLED.
        own = np.array([expectation.scale, expectation.lasting_scale]) ** 2
        self._variances = np.stack([own, own + expectation.between**2], axis=-1)
        self._recent: Doubles | float = 0.0
        self._recent_share: Doubles | float = 0.0
        self._lasting: Doubles | float = 0.0
        self._passed: NDArray[np.bool_] | bool = False

    @property
    def memory(self) -> Doubles:
        """(2, views, judged columns): the moving averages, and which have passed their limit."""
        return np.array([self._lasting, self._passed], float)

    @memory.setter
    def memory(self, memory: Doubles) -> None:
        self._lasting, self._passed = memory[0], memory[1].astype(bool)

    def advance(
        self, raw: NDArray[np.float32], machines: NDArray[np.intp], steps: Doubles
    ) -> Scores:
        """`steps` (n,) are the paces since the row before. One of `machines` may stand for all."""
        model, unlearned = self._expectation, np.zeros(len(raw), np.intp) + NO_COLUMN
        variances = self._variances.take(machines == POOLED, axis=-1).transpose(0, 3, 1, 2)
        if model.terms.columns.size:
            residuals, terms, doubts = self._at_operating_point(raw, machines, steps, unlearned)
            variances = variances + doubts
        else:
            terms = _NOTHING
            residuals = model.residuals(raw[:, model.judged], terms, terms, machines)
        spread, lasting_spread = np.sqrt(variances)
        ignored = np.isnan(residuals)
        known = np.where(ignored, 0, residuals) if some(ignored) else residuals
        now = self._at_training_pace(known / spread, steps)
        if some(far := unlearned != NO_COLUMN):
            now[far] *= now[far] >= LIMIT  # only a large rise counts there
            ignored[far] = True
        is_large = (sizes := np.abs(now)) >= LIMIT
        lasting, passed = self._add_up(known / lasting_spread, ignored, steps, is_large)
        weighted, either = sizes * model.weights, np.maximum(sizes, np.abs(lasting))
        deviation, grade = greatest(weighted), np.zeros(len(raw), np.intp)
        column, up, urgency = grade + NO_COLUMN, np.zeros(len(raw), bool), _NOTHING
        if some(changed := is_large | passed):
            urgency = np.maximum(either * changed, sizes * _BEFORE_LOW * (weighted >= LIMIT))
            rises = (now >= LIMIT) | ((lasting > 0) > is_large)
            if model.precision.size:
                urgency *= np.maximum(rises * _RISE_PREFERENCE, 1) * self._blame
            rows = greatest(changed).nonzero()[0]
            cells = rows_of(urgency.reshape(len(raw), -1), rows).argmax(axis=1)
            view, at = np.divmod(cells, len(model.judged))
            grade[rows] = np.maximum(grades(deviation[rows], STEPS), LOW)
            column[rows], up[rows] = model.judged[at], rises[rows, view, at]
        changes = Changes(grade, deviation, greatest(either) / LIMIT, column, up, unlearned)
        return Scores(residuals, now, spread, lasting, lasting_spread, urgency, terms, changes)

    def _at_operating_point(
        self,
        raw: NDArray[np.float32],
        machines: NDArray[np.intp],
        steps: Doubles,
        unlearned: NDArray[np.intp],
    ) -> tuple[Doubles, Doubles, Doubles]:
        """The residuals, the terms and the doubts. It fills in `unlearned`."""
        model = self._expectation
        factors = model.terms.factors(raw)
        terms, unknown = self._terms.advance(factors, steps)
        residuals = model.residuals(raw[:, model.judged], factors, terms, machines)
        away = model.ranges_away(factors)
        trust: Doubles | float = 1.0
        if some(np.abs(factors) > 1):
            held, straight = model.room(factors, terms)
            low, high = np.minimum(held, straight), np.maximum(held, straight)
            allowed = clipped(residuals, np.minimum(low, 0), np.maximum(high, 0))
            residuals -= allowed
            trust = np.maximum(((allowed == held) & (residuals * held > 0)) * _TRUST_IN_LEARNED, 1)
        if some(too_far := away > UNLEARNED_RANGES):
            far = too_far.any(axis=1)
            unlearned[far] = model.terms.columns[np.fmax(away[far], 0).argmax(axis=1)]
        return residuals, terms, model.doubts(away, unknown, trust)

    def _at_training_pace(self, scores: Doubles, steps: Doubles) -> Doubles:
        if not some(steps < 1 / 2):
            self._recent, self._recent_share = scores[-1].copy(), 1.0
            return scores
        taken = np.minimum(2 * steps, 1)[:, None, None]
        past = accumulate(kept := 1 - taken, taken * scores, self._recent)
        share = accumulate(kept, taken, self._recent_share)
        self._recent, self._recent_share = past[-1], share[-1]
        mean, alone = past + (1 - share) * scores, scores * _QUICK_ROW_WEIGHT
        return np.where(np.abs(alone) > np.abs(mean), alone, mean)

    def _add_up(
        self,
        scores: Doubles,
        ignored: NDArray[np.bool_],
        steps: Doubles,
        is_large: NDArray[np.bool_],
    ) -> tuple[Doubles, NDArray[np.bool_]]:
        """The moving average, and whether it has passed its limit.

        Large changes alone never pass that, or the average would outlast them.
        """
        if not self._memory_rows:
            return np.zeros_like(scores), is_large
        kept, taken = lag_weights(steps[:, None, None], self._memory_rows / 2)
        scores[ignored] = 0
        if some(is_large):
            most = np.where(greatest(is_large), _ALMOST * LIMIT, np.inf)[:, None, None]
            scores = clipped(scores, -most, most)
        lasting = accumulate(kept, taken * scores, self._lasting)
        passed = (size := np.abs(lasting)) >= LIMIT
        if some(passed) or some(self._passed):
            passed = accumulate((size > _RELEASE * LIMIT) & (kept > 0), passed, self._passed)
        self._lasting, self._passed = lasting[-1], passed[-1]
        return (lasting * ~ignored, passed > ignored) if some(ignored) else (lasting, passed)


def in_sequence(table: RowTable, pace_s: float | None) -> tuple[NDArray[np.intp], Doubles]:
    """The rows by sequence and time, and the paces from each one's predecessor."""
    sequences, times_s = table.sequences, table.times_s
    if pace_s and not np.isnan(times_s).any() and (times_s[1:] < times_s[:-1]).any():
        order = np.lexsort((times_s, sequences))
    else:  # narrow numbers are sorted in one pass
        narrow = np.min_scalar_type(sequences.max(initial=0))
        order = np.argsort(sequences.astype(narrow), kind="stable")
    steps = np.diff(times_s[order], prepend=np.nan)
    steps /= pace_s or np.nan
    steps[np.isnan(steps)] = 1
    steps[steps <= 0] = np.inf  # rows at one instant are of different machines
    counts = np.bincount(sequences)
    steps[(counts.cumsum() - counts)[counts > 0]] = np.inf
    return order, steps


def scored_parts(
    expectation: Expectation, spec: RowSpec, table: RowTable
) -> Iterator[tuple[NDArray[np.intp], Scores]]:
    """Some rows of the table at a time, with their scores."""
    order, steps = in_sequence(table, spec.pace_s)
    known = table.machine_indices(spec)
    tracker = ResidualTracker(expectation, spec.memory_rows)
    length = 1 + _CHUNK_VALUES // (
        1 + expectation.scale.size + expectation.coefficients[..., :1].size
    )
    for start in range(0, len(order), length):
        rows, own = order[start : start + length], steps[start : start + length]
        machines = known[rows] if np.ptp(known[rows]) else known[rows[:1]]
        yield rows, tracker.advance(rows_of(table.raw, rows), machines, own)


def track_table(
    expectation: Expectation | None, spec: RowSpec, table: RowTable
) -> tuple[NDArray[np.float32], Changes]:
    """Each row's `classifier_inputs`, and its changes."""
    changes = Changes.none(len(table.raw))
    if expectation is None:
        return table.raw, changes
    inputs = np.empty_like(table.raw) if spec.given else table.raw
    for rows, scores in scored_parts(expectation, spec, table):
        for whole, part in zip(changes, scores.changes, strict=True):
            whole[rows] = part
        if spec.given:
            inputs[rows] = classifier_inputs(expectation, spec, table.raw[rows], scores)
    return inputs, changes


def classifier_inputs(
    expectation: Expectation, spec: RowSpec, raw: NDArray[np.float32], scores: Scores
) -> NDArray[np.float32]:
    """Raw rows or, if some columns are given, 0 for those and residuals for the judged ones."""
    if not spec.given:
        return raw
    inputs = raw.copy("K")
    inputs[:, spec.given] = 0
    sure = (scores.residuals * (expectation.scale / scores.spread))[:, 0]
    inputs[:, expectation.judged] = clipped(sure, -LARGEST, LARGEST)
    return inputs
