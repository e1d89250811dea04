"""A forest's bundle, loaded: rows in, verdicts out."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from edge.bundles.bundle import Bundle
from edge.domain.decision import Verdicts, cheapest
from edge.errors import ValvewatchError
from edge.forest.familiarity import RowFamiliarity
from edge.forest.history import with_histories
from edge.forest.judge import Judge, Rows
from edge.forest.native import CompiledForest, library_name, this_platform
from edge.forest.spec import (
    EXPECTATION_FILE,
    FAMILIARITY_FILE,
    KNOWN_ANSWERS_FILE,
    ForestSpec,
    KnownAnswers,
)
from edge.forest.stream import ForestStream
from edge.forest.upgrade import upgraded
from edge.valve.columns import Columns
from edge.valve.encoding import NEW_LEVEL
from edge.valve.expectation import Expectation
from edge.valve.model import RowTable
from edge.valve.residuals import track_table

_CHUNK_VALUES = 2**20


class ForestModel:
    """A `RowModel`."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        spec, expectation = ForestSpec.model_validate(bundle.manifest.spec), None
        familiarity = self._as_trained = RowFamiliarity(**bundle.arrays(FAMILIARITY_FILE))
        self._known = KnownAnswers.model_validate_json(bundle.read(KNOWN_ANSWERS_FILE)).rows
        if spec.version == 1:
            spec, familiarity = upgraded(spec, familiarity, self._known)
        else:
            expectation = Expectation.from_arrays(**bundle.arrays(EXPECTATION_FILE))
        self.spec, self.columns = spec, Columns(spec.columns)
        self.judge = Judge(spec, bundle.manifest.classes, familiarity, expectation)
        self.tracked = self.judge.tracked
        self.forest = None if bundle.manifest.baseline else self._load_forest()
        self.decision_costs = np.array(spec.decision_costs)
        self._inputs = np.array(spec.forest_inputs, np.intp)
        is_category = [spec.columns[at].levels is not None for at in spec.sources]
        self._new_level = np.where(is_category, NEW_LEVEL, np.nan)[self._inputs].astype("f4")

    def stream(self, machine: str | None = None) -> ForestStream:
        return ForestStream(self, machine)

    def judge_table(self, table: RowTable) -> Verdicts:
        """The forest frees the interpreter, so it runs in threads beside the residuals."""
        spec, judge, raw = self.spec, self.judge, table.raw
        tracked = cache(partial(track_table, judge.expectation, spec, table))
        inputs = tracked()[0] if spec.given else raw
        features = with_histories(inputs, table.sequences, spec.rolling, spec.history)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            parts = np.array_split(features, 1 + features.size // _CHUNK_VALUES)
            classified = pool.map(self.classify, parts)
            rows, distance = Rows(raw, features, tracked()[1]), judge.distances(features)
            predicted, shares = map(np.concatenate, zip(*classified, strict=True))
        return judge.verdicts(rows, judge.grade(rows, predicted, distance), shares)

    def forest_inputs(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """(n, inputs). To the forest, a new category is a gap."""
        inputs = features.T.take(self._inputs, axis=0).T
        inputs[inputs == self._new_level] = np.nan
        return inputs

    def classify(
        self, features: NDArray[np.float32]
    ) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The cheapest class, and the probabilities. A baseline has class 0, and none."""
        if self.forest is None:
            return np.zeros(len(features), np.intp), np.full((len(features), 1), np.nan)
        probabilities = self.forest.probabilities(self.forest_inputs(features))
        return cheapest(probabilities, self.decision_costs), probabilities

    def self_test(self) -> None:
        """Raise unless the bundle's raw rows give what they gave in training."""
        known = self._known
        raw = np.array([self.columns.encode(row.values) for row in known])
        rows = Rows.of(self.spec, self.judge.expectation, RowTable.of(raw))
        unfamiliar = self._as_trained.ratios(rows.features) > 1
        right = unfamiliar.tolist() == [row.unfamiliar for row in known]
        if self.judge.expectation:
            right &= np.allclose(
                rows.changes.deviation, [row.deviation for row in known], atol=1e-6
            )
        if self.forest is not None:
            right &= np.array_equal(
                self.classify(rows.features)[1], [row.probabilities for row in known]
            )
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
        sizes = len(self.spec.forest_inputs), len(self.judge.classes.names)
        if (forest.n_features, forest.n_classes) != sizes:
            raise ValvewatchError("the bundle's forest does not match its manifest; build it again")
        return forest


load = ForestModel
