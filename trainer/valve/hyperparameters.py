"""What the search tunes, and a forest fitted with such settings."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge.domain.decision import Classes
from trainer.valve.forest import CSERFClassifier
from trainer.valve.options import ValveOptions

_MOST_CANDIDATES = 32
_ROWS_PER_LEAST_LEAF = 50_000  # smaller leaves would only be pruned to meet the size budget


@dataclass(frozen=True)
class Hyperparameters:
    """The paper's five hyperparameters. The two costs are factors on the station's."""

    # Averaged random trees overstate a small chance of a fault, which this default offsets.
    miss_factor: float = 0.7  # C_FN
    false_alarm_factor: float = 1.0  # C_FP
    feature_share: float = 0.5
    min_samples_leaf: int = 1
    n_estimators: int = 200

    def working_costs(self, classes: Classes) -> NDArray[np.float64]:
        """With ranked faults, any answer too low is a miss and any too high a false alarm."""
        true, answer = np.indices(classes.cost_matrix.shape)
        matters = classes.ordered | (true == 0) | (answer == 0)
        factor = np.where(answer < true, self.miss_factor, self.false_alarm_factor)
        return np.asarray(classes.cost_matrix * np.where(matters, factor, 1.0))

    def decision_costs(self, classes: Classes, options: ValveOptions) -> NDArray[np.float64]:
        """What `cheapest` gets. In a majority vote the leaves have weighed the costs already."""
        if options.vote == "majority":
            return 1.0 - np.eye(len(classes.names))
        return self.working_costs(classes)


def fit_forest(
    inputs: NDArray[np.float32],
    labels: NDArray[np.intp],
    settings: Hyperparameters,
    classes: Classes,
    options: ValveOptions,
    threads: int = 1,
) -> CSERFClassifier:
    """`labels` may lack some of the classes."""
    present = np.unique(labels)
    least_leaf = min(len(labels) // _ROWS_PER_LEAST_LEAF, np.bincount(labels)[present].min() // 20)
    return CSERFClassifier(
        settings.n_estimators,
        cost_matrix=settings.working_costs(classes)[np.ix_(present, present)],
        criterion=options.criterion,
        vote=options.vote,
        max_features=int(
            np.clip(round(settings.feature_share * inputs.shape[1]), 1, _MOST_CANDIDATES)
        ),
        min_samples_leaf=max(settings.min_samples_leaf, int(least_leaf)),
        max_size_mb=options.max_size_mb,
        n_jobs=threads,
        random_state=options.seed,
    ).fit(inputs, labels)


def all_classes(
    probabilities: NDArray[np.float64], forest: CSERFClassifier, classes: Classes
) -> NDArray[np.float64]:
    """(..., classes) with zeros for the classes that the forest never saw."""
    full = np.zeros((*probabilities.shape[:-1], len(classes.names)))
    full[..., forest.classes_] = probabilities
    return full
