"""Follows a machine's residuals from row to row, and grades them."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from edge.domain.symptoms import LOW, grades
from edge.valve.columns import RowSpec
from edge.valve.encoding import LARGEST
from edge.valve.expectation import STEPS, UNLEARNED_RANGES, Expectation
from edge.valve.lag import Doubles, accumulate, lag_weights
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
_CHUNK_VALUES = 2**17


@dataclass(frozen=True)
class Changes:
    """The gravest change in each row, (n,)."""

    grade: NDArray[np.intp]
    deviation: Doubles
    distance: Doubles  # over the least change that is graded
    column: NDArray[np.intp]  # NO_COLUMN if there is no change
    rises: NDArray[np.bool_]
    unlearned: NDArray[np.intp]  # the given column that is too far to judge by, or NO_COLUMN

    @classmethod
    def none(cls, n: int) -> Self:
        column, unlearned = np.full((2, n), NO_COLUMN)
        return cls(
            np.zeros(n, np.intp), np.zeros(n), np.zeros(n), column, np.zeros(n, bool), unlearned
        )

    def take(self, rows: Any) -> Self:
        return type(self)(*(array[rows] for array in vars(self).values()))


@dataclass(frozen=True)
class Scores:
    """Arrays are (n, views, judged columns) unless noted. A gap scores 0."""

    residuals: Doubles  # in the columns' units; NaN for a gap
    certainty: Doubles  # 1 where the expected value is as sure as in training
    now: Doubles  # in deviations
    lasting: Doubles  # the moving average, in deviations of such averages
    lasting_spread: Doubles  # that deviation, in the columns' units
    grades: NDArray[np.intp]
    urgency: Doubles  # orders the changes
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
        self._recent: Doubles | float = 0.0
        self._lasting: Doubles | float = 0.0
        self._passed: Doubles | float = 0.0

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
        """`steps` (n,) are the paces since the row before."""
        model = self._expectation
        factors = model.terms.factors(raw)
        terms, unknown = self._terms.advance(factors, steps)
        residuals = model.residuals(raw[:, model.judged].astype(float), factors, terms, machines)
        away = model.ranges_away(factors)
        trust: Doubles | float = 1.0
        if (np.abs(factors) > 1).any():
            room = model.room(factors)
            residuals -= np.clip(residuals, np.minimum(room, 0), np.maximum(room, 0))
            trust = np.where(residuals * room > 0, _TRUST_IN_LEARNED, 1)
        doubts = model.doubts(away, unknown, machines, trust)
        spread, lasting_spread = (
            np.sqrt(model.scale**2 + doubts),
            np.sqrt(model.lasting_scale**2 + doubts),
        )
        counts = ~np.isnan(residuals)
        known = np.where(counts, residuals, 0)
        now = self._at_training_pace(known / spread, steps)
        unlearned = np.full(len(raw), NO_COLUMN)
        if len(far := np.flatnonzero((away > UNLEARNED_RANGES).any(axis=1))):
            unlearned[far] = model.terms.columns[np.nanargmax(away[far], axis=1)]
            now[far] *= now[far] >= LIMIT  # only a large rise counts there
            counts[far] = False
        is_large = (sizes := np.abs(now)) >= LIMIT
        lasting, passed = self._add_up(counts * known / lasting_spread, steps, is_large)
        lasting = lasting * counts
        weighted, either = sizes * model.weights, np.maximum(sizes, np.abs(lasting))
        graded = np.maximum(grades(weighted, STEPS), LOW * (is_large | (passed & counts)))
        urgency = np.where(graded > LOW, sizes * _BEFORE_LOW, either) * (graded > 0)
        rises = np.where(is_large, now, lasting) > 0
        if model.precision.size:
            urgency *= np.where(rises, _RISE_PREFERENCE, 1) * self._blame
        changes = Changes(
            _greatest(graded),
            _greatest(weighted),
            _greatest(either) / LIMIT,
            *self._most_urgent(urgency, rises),
            unlearned,
        )
        certainty = model.scale / spread
        return Scores(
            residuals, certainty, now, lasting, lasting_spread, graded, urgency, terms, changes
        )

    def _most_urgent(
        self, urgency: Doubles, rises: NDArray[np.bool_]
    ) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        column, up = np.full(len(urgency), NO_COLUMN), np.zeros(len(urgency), bool)
        if len(rows := np.flatnonzero(_greatest(urgency))):
            view, at = np.divmod(
                urgency[rows].reshape(len(rows), -1).argmax(axis=1), rises.shape[2]
            )
            column[rows], up[rows] = self._expectation.judged[at], rises[rows, view, at]
        return column, up

    def _at_training_pace(self, scores: Doubles, steps: Doubles) -> Doubles:
        if steps.min() >= 1 / 2:
            self._recent = np.append(scores[-1], 1)
            return scores
        taken = np.minimum(2 * steps, 1)[:, None]
        rows = np.column_stack([scores.reshape(len(steps), -1), np.ones(len(steps))])
        past = accumulate(1 - taken, taken * rows, self._recent)
        self._recent = past[-1]
        mean = (past + (1 - past[:, -1:]) * rows)[:, :-1].reshape(scores.shape)
        alone = scores * _QUICK_ROW_WEIGHT
        return np.where(np.abs(alone) > np.abs(mean), alone, mean)

    def _add_up(
        self, scores: Doubles, steps: Doubles, is_large: NDArray[np.bool_]
    ) -> tuple[Doubles, NDArray[np.bool_]]:
        """The moving average, and whether it has passed its limit.

        Large changes alone never pass that, or the average would outlast them.
        """
        if not self._memory_rows:
            return np.zeros_like(scores), np.zeros_like(is_large)
        kept, taken = lag_weights(steps[:, None, None], self._memory_rows / 2)
        large = np.flatnonzero(_greatest(is_large))
        scores[large] = np.clip(scores[large], -_ALMOST * LIMIT, _ALMOST * LIMIT)
        lasting = accumulate(kept, taken * scores, self._lasting)
        self._lasting, size = lasting[-1], np.abs(lasting) / LIMIT
        passed: Doubles = (size >= 1).astype(float)
        if passed.any() or np.any(self._passed):
            holds = (size > _RELEASE) & (size < 1) & (kept > 0)
            passed = accumulate(holds.astype(float), passed, self._passed)
        self._passed = passed[-1]
        return lasting, passed > 0


def _greatest(cells: NDArray[Any]) -> NDArray[Any]:
    """(n,) of (n, views, columns)."""
    return np.asarray(cells.reshape(len(cells), -1).max(axis=1, initial=0))


def in_sequence(table: RowTable, pace_s: float | None) -> tuple[NDArray[np.intp], Doubles]:
    """The rows by sequence and time, and the paces from each one's predecessor."""
    timed = pace_s and not np.isnan(table.times_s).any()
    order = np.lexsort((table.times_s, table.sequences) if timed else (table.sequences,))
    steps = np.nan_to_num(np.diff(table.times_s[order], prepend=np.nan) / (pace_s or np.nan), nan=1)
    # Rows at one instant are of different machines.
    steps[(steps <= 0) | (np.diff(table.sequences[order], prepend=-1) != 0)] = np.inf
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
        yield rows, tracker.advance(table.raw[rows], known[rows], own)


def track_table(
    expectation: Expectation, spec: RowSpec, table: RowTable
) -> tuple[NDArray[np.float32], Changes]:
    """Each row's `classifier_inputs`, and its changes."""
    changes = Changes.none(len(table.raw))
    inputs = np.empty_like(table.raw) if spec.given else table.raw
    for rows, scores in scored_parts(expectation, spec, table):
        for field in fields(Changes):
            getattr(changes, field.name)[rows] = getattr(scores.changes, field.name)
        if spec.given:
            inputs[rows] = classifier_inputs(expectation, spec, table.raw[rows], scores)
    return inputs, changes


def classifier_inputs(
    expectation: Expectation, spec: RowSpec, raw: NDArray[np.float32], scores: Scores
) -> NDArray[np.float32]:
    """Raw rows or, if some columns are given, 0 for those and residuals for the judged ones."""
    if not spec.given:
        return raw
    inputs = raw.copy()
    inputs[:, spec.given] = 0
    sure = (scores.residuals * scores.certainty)[:, 0]
    inputs[:, expectation.judged] = np.clip(sure, -LARGEST, LARGEST)
    return inputs
