"""Names the few columns behind a verdict."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from edge.domain.decision import QUALITIES, Quality
from edge.domain.evidence import ColumnEvidence, Reason
from edge.forest.familiarity import standard_scores
from edge.forest.judge import Graded, Rows
from edge.valve.columns import InputColumn
from edge.valve.residuals import Scores
from edge.valve.symptoms import MOST_COLUMNS

if TYPE_CHECKING:
    from edge.forest.model import ForestModel

_MINOR_SHARE = 0.1  # a column that matters less than this, against the first, is not named
_MOST_TEXT = 80


class Explainer:
    """Explains one model's verdicts."""

    def __init__(self, model: "ForestModel") -> None:
        self._model = model
        spec = model.spec
        self._sources = np.array(spec.sources)
        typical = np.array([column.typical for column in spec.columns], np.float32)
        self._judged: list[int] = own.judged.tolist() if (own := model.judge.expectation) else []
        if spec.given:  # the forest then takes residuals
            typical[self._judged] = 0
        steady = np.zeros(len(spec.rolling), np.float32)
        healthy = np.concatenate([typical, typical[list(spec.rolling)], steady])
        self._healthy = healthy[list(spec.forest_inputs)]
        behind_inputs = self._sources[list(spec.forest_inputs)]
        self._used = np.array(sorted(set(behind_inputs.tolist())), np.intp)
        # One probe for each column in use, and a last one that changes nothing.
        one = np.append(self._used, -1)[:, None] == behind_inputs
        self._probes = np.vstack([one, ~one])  # where the healthy value stands in

    def explain(
        self, rows: Rows, graded: Graded, scores: Scores | None, row: int, given: Sequence[object]
    ) -> tuple[ColumnEvidence, ...]:
        """Of one `row`, whose raw values were `given`."""
        model, features = self._model, rows.features[row, None]
        quality, predicted = QUALITIES[graded.quality[row]], int(graded.predicted[row])
        reasons: dict[int, Reason] = {}
        if quality is Quality.SENSOR_FAULT:
            broken = np.isnan(rows.raw[row]) & model.columns.required
            broken |= not broken.any()  # a row of nothing but gaps
            reasons |= dict.fromkeys(np.flatnonzero(broken)[:MOST_COLUMNS].tolist(), "no_value")
        if quality is not Quality.GOOD:
            outside = np.flatnonzero(model.judge.familiarity.outside(features)[0])
            reasons |= dict.fromkeys(outside[:MOST_COLUMNS].tolist(), "out_of_range")
        if predicted > 0:
            reasons |= {at: reasons.get(at, "fault") for at in self._drivers(features, predicted)}
        if not reasons or (
            quality is Quality.UNFAMILIAR and "out_of_range" not in reasons.values()
        ):
            furthest = self._furthest(rows, graded, scores, row)
            reasons |= {at: reasons.get(at, "deviation") for at in furthest}
        return tuple(
            self._entry(at, why, rows, scores, row, given[at]) for at, why in reasons.items()
        )

    def _drivers(self, features: NDArray[np.float32], predicted: int) -> list[int]:
        """Columns by how far they make the fault cheaper than normal.

        Each is set to its healthy value in this row, and to this value in a healthy row. The
        second probe finds causes that the first misses because another would suffice.
        """
        model = self._model
        assert model.forest is not None
        row = model.forest_inputs(features)
        probes = np.where(self._probes, self._healthy, row)
        saving = model.decision_costs[:, 0] - model.decision_costs[:, predicted]
        without, alone = (model.forest.votes(probes) @ saving).reshape(2, -1)
        effect = (without[-1] - without + alone - alone[-1])[:-1]
        return list(self._used[_leading(effect)].tolist())

    def _furthest(self, rows: Rows, graded: Graded, scores: Scores | None, row: int) -> list[int]:
        """From the expected values or, if those do not say why it is unfamiliar, from a class."""
        familiarity, features = self._model.judge.familiarity, rows.features[row, None]
        if scores and graded.novelty[row] <= rows.changes.grade[row]:
            sizes = scores.urgency[row] if rows.changes.grade[row] else scores.now[row] ** 2
            return (
                [self._judged[at] for at in _leading(np.maximum.reduce(sizes))]
                if sizes.size
                else []
            )
        label = familiarity.distances(features).argmin() if graded.novelty[row] else 0
        offsets = standard_scores(features, familiarity.centre[label], familiarity.scale[label])
        return _leading(np.bincount(self._sources, offsets[0] ** 2))

    def _entry(
        self, at: int, why: Reason, rows: Rows, scores: Scores | None, row: int, given: object
    ) -> ColumnEvidence:
        spec, raw = self._model.spec, rows.raw[row, at]
        column, expected, level, trend = spec.columns[at], None, None, None
        if scores and at in self._judged:
            residual = scores.residuals.item(row, 0, self._judged.index(at))
            expected = float(f"{float(raw) - residual:.5g}")
        if at in spec.rolling:
            level, trend = map(_plain, rows.features[row, np.flatnonzero(self._sources == at)[1:]])
        return ColumnEvidence(
            name=column.name,
            value=shown_value(column, raw, given),
            reason=why,
            expected=expected if expected == expected else None,
            normal=column.normal if column.levels is None else column.usual,
            level=level,
            trend=trend,
        )


def shown_value(column: InputColumn, raw: np.float32, given: object) -> float | str | None:
    if column.levels is None or math.isnan(raw):
        return _plain(raw)
    new = str(given)[:_MOST_TEXT].encode(errors="replace").decode()
    return column.levels[int(raw)] if raw >= 0 else new


def _leading(effect: NDArray[Any]) -> list[int]:
    first, *others = (-effect).argsort(kind="stable")[:MOST_COLUMNS].tolist()
    least = _MINOR_SHARE * abs(effect[first])
    return [first, *(at for at in others if effect[at] > least)]


def _plain(value: np.float32) -> float | None:
    """The shortest decimal that is this float32."""
    return float(str(value)) if math.isfinite(value) else None
