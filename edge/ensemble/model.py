"""An ensemble's bundle, ready to diagnose windows."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from edge.bundles.bundle import Bundle
from edge.domain.decision import NO_CLASS, Quality, Verdict, cheapest
from edge.domain.evidence import Distance, Evidence, MemberVote
from edge.domain.observations import Observation
from edge.ensemble.familiarity import ANY, HEALTHY, BandFamiliarity
from edge.ensemble.frontend import FrontEnd
from edge.ensemble.graph import Graph, Scaling, softmax
from edge.ensemble.spec import (
    ANSWERS_FILE,
    FAMILIARITY_FILE,
    GRAPH_FILE,
    SCALING_FILE,
    EnsembleSpec,
)
from edge.errors import ValvewatchError
from edge.pump.arrays import Floats
from edge.pump.measures import centre

# Runtimes and processors round int8 arithmetic differently, by up to a tenth in probability.
_PROBABILITY_TOLERANCE = 0.2
_DISTANCE_TOLERANCE = 0.02


class EnsembleModel:
    """A `VibrationModel`."""

    tracked = ()

    def __init__(self, bundle: Bundle):
        self.bundle = bundle
        self.spec = EnsembleSpec.model_validate(bundle.manifest.spec)
        self.names = bundle.manifest.classes.names
        self._ranked = bundle.manifest.classes.ordered
        self._costs = bundle.manifest.classes.cost_matrix
        self._front_end = FrontEnd.of(self.spec)
        arrays = bundle.arrays(FAMILIARITY_FILE)
        self._healthy = BandFamiliarity.from_arrays(arrays, HEALTHY)
        self._healthy_of = lru_cache(maxsize=2)(self._healthy.of_channels)
        self._graph = None
        if not bundle.manifest.baseline:
            self._any = BandFamiliarity.from_arrays(arrays, ANY)
            self._scaling = Scaling(**bundle.arrays(SCALING_FILE))
            self._graph = Graph(bundle.read(GRAPH_FILE))

    def diagnose(self, window: Observation[Floats]) -> Verdict:
        levels, probabilities, members = self._infer(window.input)
        predicted = int(cheapest(probabilities, self._costs)) if self._graph else 0
        distance = float((self._any if predicted else self._healthy).distance(levels))
        if not distance < np.inf:
            return Verdict(self.names, Quality.SENSOR_FAULT)
        evidence = Evidence(members=members, familiarity=Distance(distance=round(distance, 3)))
        quality = Quality.GOOD if distance <= 1 else Quality.UNFAMILIAR
        predicted = predicted if self._graph or distance <= 1 else NO_CLASS
        return Verdict(
            self.names,
            quality,
            predicted,
            probabilities,
            evidence,
            distance,
            distance,
            self._ranked,
        )

    def diagnose_part(self, window: Observation[Floats], usable: tuple[bool, ...]) -> Verdict:
        """Judge a window by its `usable` channels, so that a dead sensor hides no fault.

        A usable channel stands in for each other one. That misleads the members about a healthy
        pump, so a fault is named only where the usable channels are themselves unlike healthy.
        """
        kept, least = np.flatnonzero(usable), np.array(self.spec.running_rms, np.float32)[:, :1]
        donors = kept[np.searchsorted(kept, np.arange(len(usable)), side="right") - 1]
        levels, probabilities, _ = self._infer(window.input[donors] * (least / least[donors]))
        distance = float(self._healthy_of(usable).distance(levels[kept]))
        if not 1 < distance < np.inf:
            return Verdict(self.names, Quality.SENSOR_FAULT)
        predicted = int(cheapest(probabilities, self._costs)) if self._graph else 0
        named = (predicted, probabilities) if predicted else (NO_CLASS, [])
        verdict = Verdict(self.names, Quality.SENSOR_FAULT, *named, ordered=self._ranked)
        return replace(verdict, distance=distance, deviation=distance)

    def self_test(self) -> None:
        """Raise unless stored raw windows give what they gave on the workstation."""
        answers = self.bundle.arrays(ANSWERS_FILE)
        for window, distance, expected in zip(
            answers["windows"], answers["distances"], answers["probabilities"], strict=True
        ):
            levels, probabilities, _ = self._infer(centre(window))
            if not (
                np.allclose(self._healthy.distance(levels), distance, rtol=_DISTANCE_TOLERANCE)
                and np.allclose(probabilities, expected, rtol=0, atol=_PROBABILITY_TOLERANCE)
            ):
                raise ValvewatchError(
                    f"model {self.bundle.id} fails its known answers on this machine; "
                    "install the same valvewatch version here as on the workstation"
                )

    def _infer(self, centred: Floats) -> tuple[Floats, list[float], tuple[MemberVote, ...] | None]:
        """Band levels, class probabilities and the members' votes. A baseline has only levels."""
        if self._graph is None:
            return self._front_end.levels(centred), [], None
        views = self._front_end.views(centred)
        outputs = self._graph(self._scaling(views.features()))
        votes, weights = outputs.members.argmax(axis=1).tolist(), outputs.weights[:, 0].tolist()
        members = tuple(
            MemberVote(name=name, vote=self.names[vote], weight=round(weight, 3))
            for name, vote, weight in zip(self.spec.members, votes, weights, strict=True)
        )
        return views.levels, softmax(outputs.scores).tolist(), members


load = EnsembleModel
