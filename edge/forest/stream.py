"""One machine's rows through a forest's model, as they arrive."""

import math
from typing import TYPE_CHECKING

import numpy as np

from edge.domain.decision import QUALITIES, Verdict
from edge.domain.evidence import Evidence
from edge.domain.symptoms import Symptom
from edge.forest.evidence import Explainer, shown_value
from edge.forest.history import with_history
from edge.forest.judge import Graded, Rows
from edge.valve.model import RowObservation
from edge.valve.residuals import NO_COLUMN, Changes, ResidualTracker, classifier_inputs
from edge.valve.symptoms import SymptomWriter, unlearned

if TYPE_CHECKING:
    from edge.forest.model import ForestModel


class ForestStream:
    """Keeps what the rolling window, the lags and the lasting residuals need of earlier rows."""

    def __init__(self, model: "ForestModel", machine: str | None) -> None:
        self._model, self._explainer = model, Explainer(model)
        self._machine = np.array([model.spec.machine_index(machine)], np.intp)
        if expectation := model.judge.expectation:
            self._tracker = ResidualTracker(expectation, model.spec.memory_rows)
            self._writer = SymptomWriter(model.spec, expectation)
        self._at = -math.inf
        self.reset()

    def reset(self) -> None:
        """What goes by the clock needs none: it fades over the gap."""
        self._recent = np.empty((0, len(self._model.columns.names)), np.float32)
        if not self._model.spec.pace_s:
            self._at = -math.inf

    def diagnose(self, row: RowObservation) -> Verdict:
        model, spec, judge = self._model, self._model.spec, self._model.judge
        raw = inputs = model.columns.encode(given := model.columns.pick(row.input))[None]
        model.columns.blank_sentinels(raw)
        scores = None
        if judge.expectation:
            step = self._step(row.at)
            scores = self._tracker.advance(raw, self._machine, np.array([step]))
            inputs = classifier_inputs(judge.expectation, spec, raw, scores)
            self._writer.note(scores, step)
        self._recent = np.vstack([self._recent, inputs])[-max(spec.history, 1) :]
        features = with_history(self._recent, spec.rolling, spec.history, len(self._recent) - 1)
        rows = Rows(raw, features, scores.changes if scores else Changes.none(1))
        predicted, (shares,) = model.classify(rows)
        graded = judge.grade(rows, predicted)
        symptoms, point = [], None
        if scores:
            symptoms = [*self._writer.symptoms(raw[0], scores), *self._novel(rows, graded, given)]
            if (at := rows.changes.unlearned[0]) != NO_COLUMN:
                point = unlearned(
                    spec.columns[at], shown_value(spec.columns[at], raw[0, at], given[at])
                )
        evidence = Evidence(
            symptoms=tuple(sorted(symptoms, key=lambda own: -own.severity)) or None,
            unlearned=point,
            columns=self._explainer.explain(rows, given, graded, scores),
        )
        distance = float(graded.distance[0])
        return Verdict(
            judge.classes.names,
            QUALITIES[graded.quality[0]],
            int(graded.predicted[0]),
            () if math.isnan(shares[0] + distance) else shares.tolist(),
            evidence,
            distance,
            float(judge.deviations(rows, graded)[0]),
            judge.classes.ordered,
            coarse=point is not None,
        )

    def _step(self, at: float) -> float:
        """In paces of training. With no clock to go by, each row is one."""
        elapsed_s, self._at, pace_s = max(at - self._at, 0.0), at, self._model.spec.pace_s
        return elapsed_s / pace_s if pace_s and at else (1.0 if elapsed_s < math.inf else math.inf)

    def _novel(self, rows: Rows, graded: Graded, given: list[object]) -> list[Symptom]:
        """What no residual tells."""
        if (severity := int(graded.novelty[0])) <= rows.changes.grade[0]:
            return []
        if (at := graded.novel_column[0]) == NO_COLUMN:
            return [Symptom(severity=severity, text="the row is unlike every class in training")]
        column = self._model.spec.columns[at]
        value = shown_value(column, rows.raw[0, at], given[at])
        text = f"{column.name} is {value}, which it never was in training"
        return [Symptom(severity=severity, where=column.name, text=text)]
