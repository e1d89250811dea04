"""A forest's bundle, loaded: features in, verdicts out."""

import numpy as np
from numpy.typing import NDArray

from edge.bundles.bundle import Bundle
from edge.domain.decision import (
    NO_CLASS,
    QUALITIES,
    Quality,
    Verdict,
    Verdicts,
    cheapest,
    severities,
)
from edge.errors import ValvewatchError
from edge.forest.evidence import Explainer
from edge.forest.familiarity import RowFamiliarity
from edge.forest.history import with_histories, with_history
from edge.forest.native import CompiledForest, library_name, this_platform
from edge.forest.spec import FAMILIARITY_FILE, KNOWN_ANSWERS_FILE, ForestSpec, KnownAnswers
from edge.forest.upgrade import upgraded
from edge.valve.columns import Columns
from edge.valve.encoding import NEW_LEVEL
from edge.valve.model import RowObservation

_GOOD, _UNFAMILIAR = Quality.GOOD.code, Quality.UNFAMILIAR.code
_SENSOR_FAULT = Quality.SENSOR_FAULT.code
_CHUNK_VALUES = 2**17


class ForestModel:
    """A `RowModel`."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        spec = ForestSpec.model_validate(bundle.manifest.spec)
        self.familiarity = self._as_trained = RowFamiliarity(**bundle.arrays(FAMILIARITY_FILE))
        self._known = KnownAnswers.model_validate_json(bundle.read(KNOWN_ANSWERS_FILE)).rows
        if spec.version == 1:
            spec, self.familiarity = upgraded(spec, self.familiarity, self._known)
        self.spec = spec
        self.class_names = bundle.manifest.classes.names
        self.columns = Columns(spec.columns)
        self.forest = None if bundle.manifest.baseline else self._load_forest()
        self.decision_costs = np.array(spec.decision_costs)
        self._inputs = np.array(spec.forest_inputs, np.intp)
        is_category = [spec.columns[at].levels is not None for at in spec.sources]
        self._new_level = np.where(is_category, NEW_LEVEL, np.nan)[self._inputs]

    def stream(self) -> "ForestStream":
        return ForestStream(self)

    def judge_table(self, raw: NDArray[np.float32], machines: NDArray[np.intp]) -> Verdicts:
        features = with_histories(raw, machines, self.spec.rolling, self.spec.history)
        step = 1 + _CHUNK_VALUES // self.familiarity.centre.size
        return Verdicts.joined(
            [self.judge(features[i : i + step]) for i in range(0, len(raw), step)]
        )

    def forest_inputs(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """(n, inputs). To the forest, a new category is a gap."""
        inputs = features.take(self._inputs, axis=1)
        inputs[inputs == self._new_level] = np.nan
        return inputs

    def broken(self, features: NDArray[np.float32]) -> NDArray[np.bool_]:
        """(n, columns) gaps in columns that are not optional."""
        return np.asarray(
            np.isnan(features[:, : len(self.columns.required)]) & self.columns.required
        )

    def judge(self, features: NDArray[np.float32]) -> Verdicts:
        """Verdicts on the rows that `with_history` gives."""
        usable = np.isfinite(features[:, : len(self.columns.required)]).any(axis=1)
        deviation = self.familiarity.deviations(features)
        unfamiliar = deviation > 1
        quality = np.where(unfamiliar, _UNFAMILIAR, _GOOD).astype(np.int8)
        quality[self.broken(features).any(axis=1) | ~usable] = _SENSOR_FAULT
        if self.forest is None:
            probabilities = np.full((len(features), 1), np.nan)
            predicted = np.where(unfamiliar, NO_CLASS, 0)
        else:
            probabilities = self.forest.probabilities(self.forest_inputs(features))
            predicted = cheapest(probabilities, self.decision_costs)
        predicted[~usable], probabilities[~usable], deviation[~usable] = NO_CLASS, np.nan, np.nan
        severity = severities(quality, predicted, 2 * (deviation > 1), self.bundle.manifest.classes)
        blank = np.full(len(features), None)
        return Verdicts(
            self.class_names, quality, predicted, probabilities, severity, deviation, blank, blank
        )

    def self_test(self) -> None:
        """Raise unless the bundle's raw rows give, exactly, what they gave in training."""
        known = self._known
        raw = np.array([self.columns.encode(row.values) for row in known])
        features = with_history(raw, self.spec.rolling, self.spec.history)
        right = self._as_trained.unfamiliar(features).tolist() == [r.unfamiliar for r in known]
        if self.forest is not None:
            expected = [row.probabilities for row in known]
            right &= np.array_equal(self.judge(features).probabilities, expected)
        if not right:
            raise ValvewatchError(
                f"the model fails its known answers on {this_platform()}; train and build it again"
            )

    def _load_forest(self) -> CompiledForest:
        member = library_name(this_platform())
        if member not in self.bundle.members:
            raise ValvewatchError(
                f"the bundle has no forest for {this_platform()}; build it on this platform"
            )
        forest = CompiledForest(self.bundle.read(member))
        sizes = len(self.spec.forest_inputs), len(self.class_names)
        if (forest.n_features, forest.n_classes) != sizes:
            raise ValvewatchError("the bundle's forest does not match its manifest; build it again")
        return forest


class ForestStream:
    """Keeps the rows that the model's rolling window needs."""

    def __init__(self, model: ForestModel) -> None:
        self._model, self._explainer = model, Explainer(model)
        self.reset()

    def reset(self) -> None:
        self._recent = np.empty((0, len(self._model.columns.names)), np.float32)

    def diagnose(self, row: RowObservation) -> Verdict:
        model, spec = self._model, self._model.spec
        raw = model.columns.encode(given := model.columns.pick(row.input))
        model.columns.blank_sentinels(raw)
        self._recent = np.vstack([self._recent, raw])[-max(spec.history, 1) :]
        features = with_history(self._recent, spec.rolling, spec.history, len(self._recent) - 1)
        result = model.judge(features)
        quality, predicted = QUALITIES[result.quality[0]], int(result.predicted[0])
        shares = result.probabilities[0]
        return Verdict(
            model.class_names,
            quality,
            predicted,
            () if np.isnan(shares[0]) else shares.tolist(),
            self._explainer.explain(features, given, quality, predicted),
            float(result.deviation[0]),
            float(result.deviation[0]),
            model.bundle.manifest.classes.ordered,
        )


load = ForestModel
