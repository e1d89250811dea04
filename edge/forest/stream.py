"""One machine's rows through a forest's model, as they arrive."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from edge.basics.arrays import Doubles
from edge.domain.decision import QUALITIES, Quality, Verdict, Verdicts
from edge.domain.evidence import Evidence
from edge.domain.symptoms import Symptom
from edge.forest.evidence import Explainer, shown_value
from edge.forest.history import with_history
from edge.forest.judge import Graded, Rows
from edge.valve.model import RowObservation
from edge.valve.residuals import NO_COLUMN, Changes, ResidualTracker, Scores, classifier_inputs
from edge.valve.symptoms import SymptomWriter, unlearned

if TYPE_CHECKING:
    from edge.forest.model import ForestModel


class ForestStream:
    """A `BlockStream`. It keeps what windows, lags and lasting residuals need of earlier rows."""

    def __init__(self, model: "ForestModel", machine: str | None) -> None:
        self.model, self.explainer = model, Explainer(model)
        self._machine = np.array([model.spec.machine_index(machine)])
        if expectation := model.judge.expectation:
            self._tracker = ResidualTracker(expectation, model.spec.memory_rows)
            self.writer = SymptomWriter(model.spec, expectation)
        self._at = -math.inf
        self.reset()

    def reset(self) -> None:
        """What goes by the clock needs none: it fades over the gap."""
        self._recent = np.empty((0, len(self.model.columns.names)), np.float32)
        if not self.model.spec.pace_s:
            self._at = -math.inf

    def memory(self) -> Doubles | None:
        spec = self.model.spec
        adds_up = self.model.judge.expectation and spec.memory_rows and spec.pace_s
        return self._tracker.memory if adds_up else None

    def recall(self, memory: Doubles, at: float) -> None:
        self._tracker.memory, self._at = memory, at

    def diagnose(self, row: RowObservation) -> Verdict:
        raw = self.model.columns.encode(given := self.model.columns.pick(row.input))[None]
        self.model.columns.blank_sentinels(raw)
        # With no clock to go by, rows are taken to come at the pace of training.
        at = row.at or max(self._at, 0) + (self.model.spec.pace_s or 1)
        return self.judge_block(raw, np.array([at])).verdict(0, given, explained=True)

    def judge_block(self, raw: NDArray[np.float32], at: Doubles) -> "ForestBlock":
        model, spec, judge = self.model, self.model.spec, self.model.judge
        inputs, scores = raw, None
        if judge.expectation:
            before = np.concatenate([[self._at], at[:-1]]) if len(at) > 1 else self._at
            elapsed_s = np.maximum(at - before, 0)
            steps = (
                elapsed_s / spec.pace_s if spec.pace_s else np.where(elapsed_s < np.inf, 1, np.inf)
            )
            scores = self._tracker.advance(raw, self._machine, steps)
            inputs = classifier_inputs(judge.expectation, spec, raw, scores)
            self.writer.note(scores, steps)
        self._at, features = at[-1], inputs
        if spec.history:
            recent = np.vstack([self._recent, inputs])
            features = with_history(recent, spec.rolling, spec.history, len(self._recent))
            self._recent = recent[len(recent) - min(len(recent), spec.history - 1) :].copy()
        rows = Rows(raw, features, scores.changes if scores else Changes.none(len(raw)))
        predicted, shares = model.classify(features)
        graded = judge.grade(rows, predicted, judge.familiarity.ratios(features))
        figures = judge.figures(rows, graded, scores)
        return ForestBlock(self, rows, scores, graded, shares, figures)


@dataclass(frozen=True)
class ForestBlock:
    """A `JudgedBlock`."""

    stream: ForestStream
    rows: Rows
    scores: Scores | None
    graded: Graded
    shares: Doubles
    figures: Doubles

    def verdicts(self) -> Verdicts:
        return self.stream.model.judge.verdicts(self.rows, self.graded, self.shares)

    def verdict(self, row: int, given: Sequence[object], explained: bool) -> Verdict:
        model, graded, raw = self.stream.model, self.graded, self.rows.raw[row]
        quality, symptoms, point, columns = QUALITIES[graded.quality[row]], [], None, None
        if self.scores:
            symptoms = self.stream.writer.symptoms(raw, self.scores, row) + self._novel(row, given)
            if (at := self.rows.changes.unlearned[row]) != NO_COLUMN:
                column = model.spec.columns[at]
                point = unlearned(column, shown_value(column, raw[at], given[at]))
        if explained or quality is Quality.SENSOR_FAULT:
            columns = self.stream.explainer.explain(self.rows, graded, self.scores, row, given)
        symptoms.sort(key=lambda symptom: -symptom.severity)
        distance, figures = float(graded.distance[row]), self.figures[row].tolist()
        return Verdict(
            model.judge.classes.names,
            quality,
            int(graded.predicted[row]),
            () if math.isnan(self.shares[row, 0] + distance) else self.shares[row].tolist(),
            Evidence(symptoms=tuple(symptoms) or None, unlearned=point, columns=columns),
            distance,
            figures[0],
            model.judge.classes.ordered,
            point is not None,
            figures,
        )

    def _novel(self, row: int, given: Sequence[object]) -> list[Symptom]:
        """What no residual tells."""
        if (severity := int(self.graded.novelty[row])) <= self.rows.changes.grade[row]:
            return []
        if (at := self.graded.novel_column[row]) == NO_COLUMN:
            return [Symptom(severity=severity, text="the row is unlike every class in training")]
        column = self.stream.model.spec.columns[at]
        value = shown_value(column, self.rows.raw[row, at], given[at])
        text = f"{column.name} is {value}, which it never was in training"
        return [Symptom(severity=severity, where=column.name, text=text)]
