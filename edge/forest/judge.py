"""All that a row's verdict rests on but the forest, so that training can run it uncompiled."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.basics.arrays import Doubles
from edge.domain.decision import NO_CLASS, Classes, Quality, Verdicts, severities
from edge.domain.summaries import DEVIATION, RESIDUAL, Tracked, graded_levels
from edge.domain.symptoms import LOW, MEDIUM, Finding
from edge.forest.familiarity import RowFamiliarity
from edge.forest.history import with_histories
from edge.forest.spec import ForestSpec
from edge.valve.arrays import some
from edge.valve.expectation import STEPS, Expectation
from edge.valve.model import RowTable
from edge.valve.residuals import NO_COLUMN, Changes, Scores, track_table

_QUALITY = np.array([Quality.GOOD.code, Quality.UNFAMILIAR.code], np.int8)
_CHUNK_VALUES = 2**16  # few enough to stay in the cache
_SENSOR_FAULT = Quality.SENSOR_FAULT.code
_FINDINGS = np.array([None, Finding.BELOW_EXPECTED.value, Finding.ABOVE_EXPECTED.value])


class Rows(NamedTuple):
    raw: NDArray[np.float32]  # (n, columns)
    features: NDArray[np.float32]  # (n, features) as `with_history` gives them
    changes: Changes

    @classmethod
    def of(cls, spec: ForestSpec, expectation: Expectation | None, table: RowTable) -> "Rows":
        inputs, changes = track_table(expectation, spec, table)
        features = with_histories(inputs, table.sequences, spec.rolling, spec.history)
        return cls(table.raw, features, changes)

    def take(self, rows: slice | NDArray[np.intp]) -> "Rows":
        return Rows(self.raw[rows], self.features[rows], self.changes.take(rows))


class Graded(NamedTuple):
    """(n,) each."""

    quality: NDArray[np.int8]
    predicted: NDArray[np.intp]
    grade: NDArray[np.intp]
    distance: NDArray[np.float64]  # NaN for a row with no value
    novelty: NDArray[np.intp]  # the grade for being unlike every class, whatever the residuals
    novel_column: NDArray[np.intp]  # the one that is out of bounds, or NO_COLUMN


@dataclass(frozen=True)
class Judge:
    spec: ForestSpec
    classes: Classes
    familiarity: RowFamiliarity
    expectation: Expectation | None  # a version 1 model has none

    @cached_property
    def _required(self) -> NDArray[np.bool_]:
        return np.array([not column.optional for column in self.spec.columns])

    @cached_property
    def _novelty(self) -> NDArray[np.intp]:
        """By the column that is out of bounds. With no residual, its change has no size."""
        grades = np.full(len(self.spec.columns) + 1, MEDIUM)
        if self.expectation:
            grades[self.expectation.judged] = grades[NO_COLUMN] = LOW
        return grades

    def distances(self, features: NDArray[np.float32]) -> Doubles:
        """(n,) for a table, where only version 1 shows how far within the limit a row is."""
        step, exact = 1 + _CHUNK_VALUES // features.shape[1], self.expectation is None
        parts = (features[at : at + step] for at in range(0, len(features) or 1, step))
        ratios = self.familiarity.ratios
        return np.concatenate([ratios(np.asfortranarray(part), exact) for part in parts])

    def grade(self, rows: Rows, predicted: NDArray[np.intp], distance: Doubles) -> Graded:
        """`predicted` is the forest's class, or 0 for a baseline; `distance` is familiarity's."""
        changes, novelty = rows.changes, np.zeros(len(predicted), np.intp)
        column, unlearned = novelty + NO_COLUMN, changes.unlearned != NO_COLUMN
        if some(far := distance > 1):
            outside = self.familiarity.outside(rows.features[far]) * self._novelty[:-1]
            column[far] = np.where(outside.any(axis=1), outside.argmax(axis=1), NO_COLUMN)
            novelty[far] = self._novelty[column[far]]
            novelty[unlearned & (novelty == LOW)] = 0
            distance = np.where(far & (novelty == 0), 0, distance)
        # A fault that is as it was in training is meant to differ from the expected values.
        unfamiliar = far | unlearned | ((changes.grade > 0) & (predicted == 0))
        quality = _QUALITY.take(unfamiliar)
        if len(self.classes.names) == 1:
            predicted = np.where(unfamiliar, NO_CLASS, predicted)
        distance = np.maximum(distance, changes.distance)
        if math.isnan(np.minimum.reduce(rows.raw, axis=None, initial=0)):
            empty = (gaps := np.isnan(rows.raw)).all(axis=1)
            quality[(gaps & self._required).any(axis=1) | empty] = _SENSOR_FAULT
            predicted, distance[empty] = np.where(empty, NO_CLASS, predicted), np.nan
        grade = np.maximum(changes.grade, novelty)
        return Graded(quality, predicted, grade, distance, novelty, column)

    @cached_property
    def tracked(self) -> tuple[Tracked, ...]:
        model = self.expectation
        found = [
            Tracked(subject="", measure=DEVIATION, levels=graded_levels(STEPS if model else [1]))
        ]
        for at, share in zip(model.judged, model.medium_shares, strict=True) if model else ():
            column, sizes = (
                self.spec.columns[at],
                np.divide(STEPS, STEPS[0] * share) if share else [],
            )
            levels = graded_levels(list(sizes)) + graded_levels(list(np.negative(sizes)), False)
            unit = column.difference_unit
            found.append(Tracked(subject=column.name, measure=RESIDUAL, unit=unit, levels=levels))
        return tuple(found)

    def figures(self, rows: Rows, graded: Graded, scores: Scores | None) -> NDArray[np.float64]:
        """(n, tracked). A residual counts only where its expected value rests on something."""
        if not scores:
            return graded.distance[:, None]
        figures = np.empty((len(rows.raw), len(self.tracked)))
        figures[:, 0], figures[:, 1:] = self._deviations(rows, graded), scores.residuals[:, 0]
        if self.spec.given:
            lacks = np.isnan(rows.raw[:, self.spec.given]).any(axis=1)
            figures[lacks | (rows.changes.unlearned != NO_COLUMN), 1:] = np.nan
        return figures

    def _deviations(self, rows: Rows, graded: Graded) -> NDArray[np.float64]:
        own = rows.changes.deviation if self.expectation else graded.distance
        return np.where(np.isnan(graded.distance), np.nan, own)

    def verdicts(self, rows: Rows, graded: Graded, probabilities: NDArray[np.float64]) -> Verdicts:
        changes = rows.changes
        probabilities[np.isnan(graded.distance)] = np.nan
        by_residual = changes.grade >= np.maximum(graded.novelty, LOW)
        column = np.where(graded.novelty > 0, graded.novel_column, changes.unlearned)
        column = np.where(by_residual, changes.column, column if self.expectation else NO_COLUMN)
        return Verdicts(
            self.classes.names,
            graded.quality,
            graded.predicted,
            probabilities,
            severities(graded.quality, graded.predicted, graded.grade, self.classes),
            self._deviations(rows, graded),
            _FINDINGS[by_residual * (1 + changes.rises)],
            np.array([*(own.name for own in self.spec.columns), None])[column],
        )
