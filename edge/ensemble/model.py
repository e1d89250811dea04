"""An ensemble's bundle, ready to diagnose windows."""

import math
from functools import lru_cache

import numpy as np

from edge.basics.arrays import Floats
from edge.bundles.bundle import Bundle
from edge.domain.decision import NO_CLASS, Quality, Verdict, cheapest
from edge.domain.evidence import Distance, Evidence, MemberVote
from edge.domain.observations import Observation, OperatingPoint
from edge.domain.summaries import DEVIATION, Tracked, graded_levels
from edge.ensemble.familiarity import ANY, HEALTHY, BandFamiliarity
from edge.ensemble.frontend import FrontEnd, Spectrum
from edge.ensemble.graph import Graph, Scaling, softmax
from edge.ensemble.healthy import Comparison, Healthy
from edge.ensemble.inputs import Inputs
from edge.ensemble.spec import (
    ANSWERS_FILE,
    FAMILIARITY_FILE,
    GRAPH_FILE,
    ORDERS_FILE,
    SCALING_FILE,
    EnsembleSpec,
)
from edge.errors import ValvewatchError
from edge.machinery.baseline import Baseline
from edge.pump.expected import STEPS_DB
from edge.pump.findings import tracked_findings
from edge.pump.measures import centre

# Runtimes and processors round int8 arithmetic differently, by up to a tenth in probability.
_PROBABILITY_TOLERANCE = 0.2
_DISTANCE_TOLERANCE = 0.02


def known_distance(
    spec: EnsembleSpec, front_end: FrontEnd, healthy: BandFamiliarity, spectrum: Spectrum
) -> Floats:
    """What a bundle's known answers hold. Unlike a verdict's distance, it has no steps."""
    power = front_end.tapered_power(spectrum) if spec.graded else spectrum.power
    return healthy.distance(front_end.levels_of(power))


class EnsembleModel:
    """A `VibrationModel`."""

    def __init__(self, bundle: Bundle):
        self.bundle = bundle
        self.spec = EnsembleSpec.model_validate(bundle.manifest.spec)
        self.names = bundle.manifest.classes.names
        self._ranked = bundle.manifest.classes.ordered
        self._costs = bundle.manifest.classes.cost_matrix
        self._front_end = FrontEnd.of(self.spec)
        arrays = bundle.arrays(FAMILIARITY_FILE)
        self._fine = BandFamiliarity.from_arrays(arrays, HEALTHY)
        self._fine_of = lru_cache(maxsize=2)(self._fine.of_channels)
        self._healthy = None
        self.tracked: tuple[Tracked, ...] = ()
        if self.spec.graded:
            levels = graded_levels(STEPS_DB)
            self.tracked = (Tracked(subject="", measure=DEVIATION, unit="dB", levels=levels),)
            self._healthy = Healthy.from_arrays(arrays, self._front_end, self.spec.channel_names)
        self.orders = None
        if ORDERS_FILE in bundle.members:
            self.orders = Baseline.from_bytes(bundle.read(ORDERS_FILE))
            self.tracked += tracked_findings(self.orders, self.spec.channel_names)
        self._no_findings = (math.nan,) * (len(self.tracked) - 1)
        self._graph = None
        if not bundle.manifest.baseline:
            self._any = BandFamiliarity.from_arrays(arrays, ANY)
            self._inputs = Inputs(self.spec, self.spec.views)
            self._scaling = Scaling(**bundle.arrays(SCALING_FILE))
            self._graph = Graph(bundle.read(GRAPH_FILE))

    def diagnose(self, window: Observation[Floats]) -> Verdict:
        spectrum = self._front_end.spectrum(window.input)
        probabilities, members = self._classify(spectrum, window.point.speed_rpm)
        predicted = int(cheapest(probabilities, self._costs)) if self._graph else 0
        found = self._compare(spectrum, window.point)
        distance, familiar = found.distance, not found.differs
        if predicted:
            distance = float(self._any.distance(self._front_end.levels_of(spectrum.power)))
            familiar = distance <= 1 or (familiar and self.spec.graded)
            found = found if self.spec.graded else Comparison(distance, distance)
        if not found.distance + distance < np.inf:
            return Verdict(self.names, Quality.SENSOR_FAULT)
        evidence = Evidence(members=members, familiarity=Distance(distance=round(distance, 3)))
        quality = Quality.GOOD if familiar else Quality.UNFAMILIAR
        predicted = predicted if self._graph or familiar else NO_CLASS
        return self._verdict(found, quality, predicted, probabilities, evidence)

    def diagnose_part(self, window: Observation[Floats], usable: tuple[bool, ...]) -> Verdict:
        """Judge a window by its `usable` channels, so that a dead sensor hides no fault.

        A usable channel stands in for each other one. That misleads the members about a healthy
        pump, so a fault is named only where the usable channels are themselves unlike healthy.
        """
        kept, least = np.flatnonzero(usable), np.array(self.spec.running_rms, np.float32)[:, :1]
        donors = kept[np.searchsorted(kept, np.arange(len(usable)), side="right") - 1]
        spectrum = self._front_end.spectrum(window.input[donors] * (least / least[donors]))
        found = self._compare(spectrum, window.point, usable)
        if not 1 < found.distance < np.inf:
            return Verdict(self.names, Quality.SENSOR_FAULT)
        probabilities, _ = self._classify(spectrum, window.point.speed_rpm)
        predicted = int(cheapest(probabilities, self._costs)) if self._graph else 0
        named = (predicted, probabilities) if predicted else (NO_CLASS, [])
        return self._verdict(found, Quality.SENSOR_FAULT, *named, Evidence())

    def self_test(self) -> None:
        """Raise unless stored raw windows give what they gave on the workstation."""
        answers = self.bundle.arrays(ANSWERS_FILE)
        speeds_rpm = answers.get("speeds_rpm", [None] * len(answers["windows"]))  # not in version 1
        for window, speed_rpm, distance, expected in zip(
            answers["windows"],
            speeds_rpm,
            answers["distances"],
            answers["probabilities"],
            strict=True,
        ):
            spectrum = self._front_end.spectrum(centre(window))
            found = known_distance(self.spec, self._front_end, self._fine, spectrum)
            probabilities, _ = self._classify(spectrum, speed_rpm)
            if not (
                np.allclose(found, distance, rtol=_DISTANCE_TOLERANCE)
                and np.allclose(probabilities, expected, rtol=0, atol=_PROBABILITY_TOLERANCE)
            ):
                raise ValvewatchError(
                    f"model {self.bundle.id} fails its known answers on this machine; "
                    "install the same valvewatch version here as on the workstation"
                )

    def _compare(
        self, spectrum: Spectrum, point: OperatingPoint, usable: tuple[bool, ...] | None = None
    ) -> Comparison:
        """With healthy running. Version 1 has only a distance to give."""
        if self._healthy:
            return self._healthy.compare(self._front_end.tapered_power(spectrum), point, usable)
        levels = self._front_end.levels_of(spectrum.power)
        fine, levels = (
            (self._fine_of(usable), levels[list(usable)]) if usable else (self._fine, levels)
        )
        distance = float(fine.distance(levels))
        return Comparison(distance, distance)

    def _verdict(
        self,
        found: Comparison,
        quality: Quality,
        predicted: int,
        probabilities: list[float],
        evidence: Evidence,
    ) -> Verdict:
        changes = {"symptoms": found.symptoms or None, "unlearned": found.unlearned}
        return Verdict(
            self.names,
            quality,
            predicted,
            probabilities,
            evidence.model_copy(update=changes),
            found.distance,
            found.deviation,
            self._ranked,
            found.coarse,
            # Against a generous guess, a deviation would bend the trend.
            figures=(found.deviation, *self._no_findings)
            if self.tracked and not found.coarse
            else (),
        )

    def _classify(
        self, spectrum: Spectrum, speed_rpm: float | None
    ) -> tuple[list[float], tuple[MemberVote, ...] | None]:
        """Class probabilities and the members' votes. A baseline has neither."""
        if self._graph is None:
            return [], None
        outputs = self._graph(self._scaling(self._inputs.of_spectrum(spectrum, speed_rpm)))
        votes, weights = outputs.members.argmax(axis=1).tolist(), outputs.weights[:, 0].tolist()
        members = tuple(
            MemberVote(name=name, vote=self.names[vote], weight=round(weight, 3))
            for name, vote, weight in zip(self.spec.members, votes, weights, strict=True)
        )
        return softmax(outputs.scores).tolist(), members


load = EnsembleModel
