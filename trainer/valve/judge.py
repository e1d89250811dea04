"""Fits all that judges a row beside the forest, and runs it over the training rows."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edge.forest.judge import Graded, Judge, Rows
from trainer.valve.expectation import fit_expectation
from trainer.valve.familiarity import fit_familiarity
from trainer.valve.inputs import describe_inputs
from trainer.valve.training_set import TrainingSet


def fit_judge(training: TrainingSet, rows: NDArray[np.intp]) -> tuple[Judge, Rows]:
    """Fitted on `rows`, and all rows as it sees them."""
    spec, ordinary = describe_inputs(training, rows), training.data.table(training.ordinary)
    expectation = fit_expectation(spec, ordinary, rows[training.labels[rows] == 0])
    seen = sound = Rows.of(spec, expectation, replace(ordinary, raw=training.raw))
    if training.ordinary is not training.raw:
        sound = Rows.of(spec, expectation if spec.given else None, ordinary)
    familiarity = fit_familiarity(training, sound.features, rows, expectation.judged)
    return Judge(spec, training.classes, familiarity, expectation), seen


def graded(judge: Judge, rows: Rows, predicted: NDArray[np.intp]) -> Graded:
    return judge.grade(rows, predicted, judge.distances(rows.features))
