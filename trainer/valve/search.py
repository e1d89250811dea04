"""Tunes the forest with IPSO, by a cross-validated score at the station's fixed costs."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from joblib import Parallel, delayed, parallel_config
from numpy.typing import NDArray

from edge.domain.decision import Classes, cheapest
from edge.errors import ValvewatchError
from trainer.folds import ALWAYS_TRAINS, assign_folds, sample
from trainer.progress import progress
from trainer.significance import gain
from trainer.valve import ipso
from trainer.valve.hyperparameters import Hyperparameters, all_classes, fit_forest
from trainer.valve.options import ValveOptions, Workers
from trainer.valve.training_set import TrainingSet

DIMENSIONS = 5
FEWEST_FAULTS = 10
_SEARCH_ROWS, _CHECK_ROWS = 5000, 50_000
_FOLDS = 4
_MISS_OCTAVES, _FALSE_ALARM_OCTAVES = (-3.0, 2.0), (-1.0, 1.0)
_FEATURE_SHARES = (0.15, 0.3, 0.5, 0.8)
_LEAF_SIZES = (1, 2, 4, 8, 16, 32)
_TREE_COUNTS = (100, 150, 200)
_SHARPNESS = 1.5  # averaged trees are timid: true odds go with about this power of the votes' odds
_DOUBT = 0.2  # of a typical mistake's cost: even a unanimous forest is sometimes wrong
# Few machines or rows favour some settings by chance. With this many of them, moving one setting
# by a tenth of its range must lower the score by 1%.
_DEFAULTS_WEIGHT_UNITS = 50
_ANY_GAIN = 0.5  # as a test's level. That weight has allowed for chance already.
_CONNECT_TIMEOUT_S = 10


@dataclass(frozen=True)
class Search:
    """`default_score`, `found_score` and `noise` come from folds drawn anew after the search."""

    default: Hyperparameters
    found: Hyperparameters
    accepted: bool
    default_score: float
    found_score: float
    noise: float  # the standard error of their difference
    progress: tuple[float, ...]
    rows: int


@dataclass(frozen=True)
class Fold:
    train_inputs: NDArray[np.float32]
    train_labels: NDArray[np.intp]
    test_inputs: NDArray[np.float32]


def settings_at(position: ipso.Positions) -> Hyperparameters:
    """The hyperparameters at a point of the unit cube."""
    miss, false_alarm, share, leaf, trees = position.tolist()
    return Hyperparameters(
        round(2 ** float(np.interp(miss, (0, 1), _MISS_OCTAVES)), 3),
        round(2 ** float(np.interp(false_alarm, (0, 1), _FALSE_ALARM_OCTAVES)), 3),
        _FEATURE_SHARES[_step(share, len(_FEATURE_SHARES))],
        _LEAF_SIZES[_step(leaf, len(_LEAF_SIZES))],
        _TREE_COUNTS[_step(trees, len(_TREE_COUNTS))],
    )


def position_of(settings: Hyperparameters) -> ipso.Positions:
    return np.array(
        [
            np.interp(math.log2(settings.miss_factor), _MISS_OCTAVES, (0, 1)),
            np.interp(math.log2(settings.false_alarm_factor), _FALSE_ALARM_OCTAVES, (0, 1)),
            (_FEATURE_SHARES.index(settings.feature_share) + 0.5) / len(_FEATURE_SHARES),
            (_LEAF_SIZES.index(settings.min_samples_leaf) + 0.5) / len(_LEAF_SIZES),
            (_TREE_COUNTS.index(settings.n_estimators) + 0.5) / len(_TREE_COUNTS),
        ]
    )


def brier_scores(
    probabilities: NDArray[np.float64],
    working_costs: NDArray[np.float64],
    true_costs: NDArray[np.float64],
) -> NDArray[np.float64]:
    """(rows,) cost-weighted Brier scores. `true_costs` (rows, classes) prices each row's answers.

    Each answer gets a share a_j that falls with its expected working cost, and a row scores
    sum_j true_cost_j a_j^2. That is least if the answer with the greatest share is truly the
    cheapest. Counted mistakes say so too, but from the few rows that lie at the threshold.
    """
    typical = np.exp(np.log(working_costs[working_costs > 0]).mean())
    doubt = _DOUBT / (len(working_costs) - 1)  # shared among the wrong answers
    weights = (probabilities @ working_costs / typical + doubt) ** -_SHARPNESS
    totals = np.einsum("nk->n", weights)
    return np.asarray(np.einsum("nk,nk,nk->n", true_costs, weights, weights) / totals**2)


class CrossValidation:
    """Scores settings on some rows. Each fold's preparation is fitted on its training part."""

    def __init__(self, training: TrainingSet, rows: NDArray[np.intp], seed: int) -> None:
        self._classes = training.classes
        self._options = training.options.model_copy(update={"seed": seed})
        assigned = assign_folds(training.labels[rows], training.units[rows], _FOLDS, seed)
        self._folds, tested = [], [rows[:0]]
        for fold in np.unique(assigned[assigned != ALWAYS_TRAINS]):
            train, test = rows[assigned != fold], rows[assigned == fold]
            preparation = training.prepare(train)
            inputs = [preparation.apply(training.features, part) for part in (train, test)]
            self._folds.append(Fold(inputs[0], training.labels[train], inputs[1]))
            tested.append(test)
        self.labels = training.labels[np.concatenate(tested)]
        self.units = training.units[np.concatenate(tested)]
        self._true_costs = self._classes.cost_matrix[self.labels]
        self._start = position_of(training.defaults)
        self._pull = _DEFAULTS_WEIGHT_UNITS / max(len(np.unique(self.units)), 1)
        self._known: dict[Hyperparameters, NDArray[np.float64]] = {}

    def score_swarm(self, positions: ipso.Positions) -> list[float]:
        """Mean scores, raised with the distance from the defaults.

        Particles with near costs share forests, and fewer trees are the first of more.
        """
        swarm = [settings_at(position) for position in positions]
        grown = [self.grown_as(settings) for settings in swarm]
        means = np.array([scores.mean() for scores in self.row_scores(swarm, grown)])
        moved = np.array([position_of(settings) for settings in swarm]) - self._start
        return list(map(float, means * (1 + self._pull * (moved**2).sum(axis=1))))

    def row_scores(
        self, swarm: Sequence[Hyperparameters], grown: Sequence[Hyperparameters]
    ) -> list[NDArray[np.float64]]:
        """Each tested row's score under each of `swarm`, with the forests of `grown`."""
        new = [settings for settings in dict.fromkeys(grown) if settings not in self._known]
        if new:
            job = delayed(_out_of_fold)
            results = Parallel()(job(self._folds, s, self._classes, self._options) for s in new)
            self._known |= dict(zip(new, results, strict=True))
        return [self._scores(*pair) for pair in zip(swarm, grown, strict=True)]

    def makes_mistakes(self, scored: Hyperparameters) -> bool:
        """Whether these settings, already scored with their own forests, get any row wrong."""
        working_costs = scored.decision_costs(self._classes, self._options)
        return bool((cheapest(self._known[scored][-1], working_costs) != self.labels).any())

    def grown_as(self, settings: Hyperparameters) -> Hyperparameters:
        """The settings of the forests that stand in for these during the search."""
        # Averaged leaves barely depend on the costs that split them; voting leaves do.
        step = 2 if self._options.vote == "majority" else 8
        ratio = step ** round(math.log(settings.miss_factor / settings.false_alarm_factor, step))
        return replace(
            settings, miss_factor=ratio, false_alarm_factor=1, n_estimators=_TREE_COUNTS[-1]
        )

    def _scores(self, settings: Hyperparameters, grown: Hyperparameters) -> NDArray[np.float64]:
        probabilities = self._known[grown][_TREE_COUNTS.index(settings.n_estimators)]
        working_costs = settings.decision_costs(self._classes, self._options)
        return brier_scores(probabilities, working_costs, self._true_costs)


def tune(training: TrainingSet, rows: NDArray[np.intp], workers: Workers) -> Search | None:
    """Search on `rows` alone. None if they hold too few faults, or healthy rows, to compare on."""
    seed, labels = training.options.seed, training.labels[rows]
    with _backend(workers):
        folds = CrossValidation(training, rows[sample(labels, _SEARCH_ROWS, seed)], seed)
        if min((folds.labels > 0).sum(), (folds.labels == 0).sum()) < FEWEST_FAULTS:
            return None
        with progress("Searching with IPSO", ipso.ITERATIONS) as advance:
            start = position_of(training.defaults)
            best = ipso.minimise(folds.score_swarm, DIMENSIONS, seed, start=start, advance=advance)
        # The winner's own score flatters it, so it meets the defaults on new folds and trees.
        fresh = CrossValidation(training, rows[sample(labels, _CHECK_ROWS, seed + 1)], seed + 1)
        rivals = [training.defaults, settings_at(best.position)]
        default, found = fresh.row_scores(rivals, rivals)
    noise, lower = gain(found, default, fresh.units, _ANY_GAIN)
    return Search(
        default=rivals[0],
        found=rivals[1],
        # Without mistakes nothing tells where the threshold belongs, so it stays cautious.
        accepted=lower and fresh.makes_mistakes(training.defaults),
        default_score=float(default.mean()),
        found_score=float(found.mean()),
        noise=noise,
        progress=best.progress,
        rows=len(folds.labels),
    )


def _step(place: float, steps: int) -> int:
    return min(int(place * steps), steps - 1)


def _out_of_fold(
    folds: Sequence[Fold], settings: Hyperparameters, classes: Classes, options: ValveOptions
) -> NDArray[np.float64]:
    """(tree counts, tested rows, classes) probabilities."""
    parts = []
    for fold in folds:
        forest = fit_forest(fold.train_inputs, fold.train_labels, settings, classes, options)
        counts = [count for count in _TREE_COUNTS if count <= settings.n_estimators]
        staged = np.array(list(forest.staged_predict_proba(fold.test_inputs, counts)))
        parts.append(all_classes(staged, forest, classes))
    return np.concatenate(parts, axis=1)


@contextmanager
def _backend(workers: Workers) -> Iterator[None]:
    if workers.cluster is None:
        with parallel_config("threading", n_jobs=workers.threads):
            yield
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ValvewatchError("--cluster needs Dask: pip install 'valvewatch[cluster]'") from error
    try:
        client = Client(workers.cluster, timeout=_CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise ValvewatchError(
            f"no Dask scheduler answers at {workers.cluster} ({error}); start one or drop --cluster"
        ) from error
    with client, parallel_config("dask", n_jobs=-1):
        yield
