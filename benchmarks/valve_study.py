"""The paper's Figure 6: IPSO against five other optimisers, at equal evaluations.

python -m benchmarks.valve_study --data DIR [--trials 10] [--evaluations 700]

A trial splits the rows 2:1 as the paper does. Each optimiser searches the first part, on the same
folds and with the objective of `train valve`. Its best settings are fitted there, and tested on
the second part.
"""

import argparse
import contextlib
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from mealpy import BA, MFO, MVO, PSO, SSA, FloatVar

from benchmarks.measure import print_table
from benchmarks.valve_tables import FIRST_SEED, GROUP, LABEL, TASKS
from edge.domain.decision import cheapest
from trainer.classes import ClassOptions, resolve_classes
from trainer.folds import assign_folds
from trainer.metrics import score
from trainer.readers import read_table
from trainer.valve import ipso
from trainer.valve.dataset import LabelledTable, gather
from trainer.valve.hyperparameters import fit_forest
from trainer.valve.options import ValveOptions
from trainer.valve.search import DIMENSIONS, CrossValidation, position_of, settings_at
from trainer.valve.training_set import TrainingSet

RIVALS = {
    "PSO": PSO.OriginalPSO,
    "MFO": MFO.OriginalMFO,
    "MVO": MVO.OriginalMVO,
    "BA": BA.OriginalBA,
    "SSA": SSA.OriginalSSA,
}


class BudgetSpentError(Exception):
    pass


class Objective:
    """Counts one optimiser's evaluations, and keeps its best.

    A trial's optimisers share fitted forests, to save time. Each is charged the CPU time of every
    forest that it asks for, whoever asked first.
    """

    def __init__(self, folds, forest_cpu_s, budget, defaults):
        self.folds, self.forest_cpu_s, self.left = folds, forest_cpu_s, budget
        self.best, self.settings = np.inf, defaults
        self.used, self.borrowed_s = set(), 0.0

    def __call__(self, position):
        if not self.left:
            raise BudgetSpentError
        self.left -= 1
        position = np.clip(position, 0, 1)
        grown, start = self.folds.grown_as(settings_at(position)), time.process_time()
        (value,) = self.folds.score_swarm(position[None])
        if grown not in self.used:
            self.used.add(grown)
            self.borrowed_s += self.forest_cpu_s.get(grown, 0.0)
            self.forest_cpu_s.setdefault(grown, time.process_time() - start)
        if value < self.best:
            self.best, self.settings = value, settings_at(position)
        return value


def run_ipso(objective, iterations, seed):
    """From random places, like its rivals. In `train valve` one particle starts at the defaults."""
    ipso.minimise(
        lambda swarm: list(map(objective, swarm)), DIMENSIONS, seed, iterations=iterations
    )


def run_rival(optimiser, objective, iterations, seed):
    bounds = FloatVar(lb=[0.0] * DIMENSIONS, ub=[1.0] * DIMENSIONS)
    problem = {"obj_func": objective, "bounds": bounds, "minmax": "min", "log_to": None}
    with contextlib.suppress(BudgetSpentError):
        optimiser(epoch=iterations, pop_size=ipso.PARTICLES).solve(problem, seed=seed)


def load(task, folder):
    table = read_table(task.write(folder / "rows.csv", np.ones(len(task.labels), bool)))
    options = ValveOptions(label=LABEL, group=None if task.groups is None else GROUP)
    classes = resolve_classes(table.column(LABEL).texts(), ClassOptions())
    return TrainingSet.of(gather([LabelledTable(table, "")], options, classes), classes, options)


def trial(problem, seed, evaluations):
    labels, classes = problem.labels, problem.classes
    held = assign_folds(labels[problem.rows], problem.units[problem.rows], 3, seed) == 0
    train, test = problem.rows[~held], problem.rows[held]
    preparation, options = problem.prepare(train), problem.options.model_copy(update={"seed": seed})
    folds, forest_cpu_s = CrossValidation(problem, train, seed), {}
    runs = {"IPSO": run_ipso} | {name: partial(run_rival, rival) for name, rival in RIVALS.items()}
    for name, run in (runs | {"Defaults, no search": None}).items():
        objective, start = (
            Objective(folds, forest_cpu_s, evaluations, problem.defaults),
            time.process_time(),
        )
        if run:
            run(objective, evaluations // ipso.PARTICLES, seed)
            if objective.left:
                raise RuntimeError(f"{name} left {objective.left} evaluations unused")
        cpu_s = time.process_time() - start + objective.borrowed_s
        inputs = preparation.apply(problem.features, train)
        forest = fit_forest(inputs, labels[train], objective.settings, classes, options)
        shares = forest.predict_proba(preparation.apply(problem.features, test))
        answers = forest.classes_[cheapest(shares, forest.decision_costs_)]
        scores = score(labels[test], answers, classes)
        searched = objective.best if run else folds.score_swarm([position_of(problem.defaults)])[0]
        yield name, (100 * scores.missed.value, scores.amc, scores.gmean, cpu_s, searched)


def study(problem, trials, evaluations):
    results = defaultdict(list)
    for seed in range(FIRST_SEED, FIRST_SEED + trials):
        for name, measures in trial(problem, seed, evaluations):
            results[name].append(measures)
    for name, measures in results.items():
        means, errors = np.mean(measures, axis=0), np.std(measures, axis=0, ddof=1) / trials**0.5
        digits = (2, 3, 3, 1, 4)
        cells = zip(means, errors, digits, strict=True)
        yield name, *(f"{mean:.{d}f} ± {error:.{d}f}" for mean, error, d in cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--evaluations", type=int, default=ipso.PARTICLES * ipso.ITERATIONS)
    parser.add_argument("--tables", nargs="+", choices=TASKS, default=["simulated", "dga"])
    given = parser.parse_args()
    if given.evaluations % ipso.PARTICLES or given.trials < 2:
        parser.error(f"give at least 2 trials, and evaluations in multiples of {ipso.PARTICLES}")
    for name in given.tables:
        with tempfile.TemporaryDirectory() as folder:
            problem = load(TASKS[name](given.data), Path(folder))
        print_table(
            f"{name}: {given.trials} trials of {given.evaluations} evaluations, ± standard error",
            ("Optimiser", "MAR, %", "AMC", "gMean", "Search, CPU s", "Score in the search"),
            study(problem, given.trials, given.evaluations),
        )


if __name__ == "__main__":
    main()
