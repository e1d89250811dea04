"""Scores the held-out predictions of a training run."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from edge.basics.arrays import Floats, Indices
from edge.domain.decision import NO_CLASS, Classes, cheapest
from edge.ensemble.graph import softmax
from trainer.calibration import fit_calibration
from trainer.metrics import held_out_score
from trainer.pump.ensemble import EnsembleTrainer, Stage
from trainer.pump.examples import RECORDED
from trainer.pump.results import AVERAGE, COACH, FINE, LEARNED, EnsembleScores, Figure
from trainer.pump.splits import TEST


def figure(probabilities: Floats, labels: Indices, classes: Classes) -> Figure:
    return Figure(
        held_out_score(labels, probabilities.argmax(axis=1), classes).macro_f1,
        held_out_score(labels, cheapest(probabilities, classes.cost_matrix), classes).amc,
    )


def evaluate(
    trainer: EnsembleTrainer, rough: Stage, fine: Stage | None, kept: Stage
) -> tuple[EnsembleScores, Indices]:
    """Also the class of each of the trainer's windows that the figures are of; else NO_CLASS."""
    classes, validation = trainer.classes, kept.validation
    labels, recording = validation.labels, validation.recording
    part = trainer.examples.part[trainer.examples.kind == RECORDED]
    probabilities = trainer.probabilities(kept)
    weights = kept.coaching.weights(trainer.coach, validation)
    windows = np.concatenate([np.flatnonzero(part == fold) for fold in trainer.split.folds])
    headline = slice(None)
    if trainer.split.has_test:
        tested, found = trainer.test(kept)
        windows, headline = np.flatnonzero(part == TEST), slice(len(labels), None)
        labels, probabilities = np.append(labels, tested.labels), np.vstack([probabilities, found])
        recording = np.append(recording, tested.recording)
    decided, healthy = cheapest(probabilities, classes.cost_matrix), labels == 0
    predicted = np.full(len(part), NO_CLASS)
    predicted[windows] = decided[headline]
    evaluation = EnsembleScores(
        held_out=held_out_score(labels[headline], decided[headline], classes),
        most_probable=held_out_score(labels[headline], probabilities[headline].argmax(1), classes),
        members={
            name: figure(softmax(validation.log_probs[:, i]), validation.labels, classes)
            for i, name in enumerate(trainer.ensemble.names)
        },
        combinations={
            name: figure(found, validation.labels, classes)
            for name, found in _combinations(trainer, rough, fine).items()
        },
        weights={
            classes.names[label]: weights[validation.labels == label].mean(0).tolist()
            for label in np.unique(validation.labels)
        },
        trust=kept.coaching.trust,
        from_held_out=kept.coaching.from_held_out,
        sharpening=kept.coaching.sharpening,
        stage="fine" if kept is fine else "rough",
        rewards=kept.coaching.policy.rewards,
        calibration=fit_calibration(
            probabilities[healthy, 0], decided[healthy], recording[healthy], classes.names
        ),
    )
    return evaluation, predicted


def _combinations(
    trainer: EnsembleTrainer, rough: Stage, fine: Stage | None
) -> Mapping[str, Floats]:
    trusts = {AVERAGE: 0.0, LEARNED: 1.0, COACH: rough.coaching.trust}
    found = {
        name: replace(rough.coaching, trust=trust).probabilities(trainer.coach, rough.validation)
        for name, trust in trusts.items()
    }
    return {**found, FINE: trainer.probabilities(fine)} if fine else found
