"""The pump paper's Tables 1, 2 and A2, on synthetic and real data split 3:1:1.

python -m benchmarks.pump_study --data DIR [--seeds 3] [--set NAME] [--quick]
"""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import click
import numpy as np
import soundfile
from sklearn.ensemble import RandomForestClassifier

from benchmarks.measure import print_table
from edge.basics.arrays import Floats, Indices
from edge.ensemble.frontend import FrontEnd
from edge.ensemble.graph import softmax
from trainer.classes import ClassOptions, resolve_classes
from trainer.metrics import Scores, score
from trainer.pump.coach import Coach, Experience, combine
from trainer.pump.ensemble import EnsembleTrainer, Stage
from trainer.pump.members import LEAST_LOG_PROBABILITY, Member
from trainer.pump.options import PumpOptions
from trainer.pump.simulator import simulate_pump
from trainer.pump.splits import TEST, split_stretches
from trainer.pump.survey import Survey
from trainer.pump.training import load
from trainer.readers import Entry, read_manifest

FIRST_SEED = 1901
KINDS = ("mlp", "rf", "cnn", "lstm", "gru")
SETS = ("synthetic pump", "synthetic two conditions", "hit-sm by recording")
Tables = dict[str, dict[str, Scores]]


def two_conditions(folder: Path, seed: int, runs: int = 40) -> list[Entry]:
    """Signals in which the cue that tells the fault depends on the load.

    At low load the fault is a modulation frequency, and impacts come and go by chance. At high
    load it is the impacts, and the modulation is by chance. Only the level shows the load, and the
    members that can see either cue cannot see the level.
    """
    rng, entries, time_s = np.random.default_rng(seed), [], np.arange(4 * 2380) / 2000
    for number in range(4 * runs):
        run, faulty, loaded = number // 4, number % 2, number // 2 % 2
        by_chance = rng.integers(2)
        fast, impacts = (by_chance, faulty) if loaded else (faulty, by_chance)
        envelope = 1 + 0.5 * np.sin(2 * np.pi * (31 if fast else 23) * time_s)
        wave = envelope * rng.standard_normal(len(time_s))
        wave += impacts * 9 * (rng.random(len(wave)) < 0.004) * rng.choice([-1, 1], len(wave))
        path = folder / f"{number}.wav"
        soundfile.write(path, wave / wave.std() * (0.03 if loaded else 0.01), 2000, "FLOAT")
        entries.append(Entry(path, "fault" if faulty else "normal", f"run{run}"))
    return entries


def sparrow_search(
    error: Callable[[Floats], float], size: int, rng: np.random.Generator, rounds: int = 40
) -> Floats:
    """Fixed weights by sparrow search: producers explore, scroungers follow, and a few flee."""
    flock = rng.random((30, size))
    errors = np.array([error(bird) for bird in flock])
    for _ in range(rounds):
        order = errors.argsort()
        flock, errors, safe = flock[order], errors[order], rng.random() < 0.8
        best, worst, moved = flock[0], flock[-1], flock.copy()
        for rank, bird in enumerate(flock, 1):
            if rank <= 6:
                shrunk = bird * np.exp(-rank / (rng.uniform(0.01, 1, size) * rounds))
                moved[rank - 1] = shrunk if safe else bird + rng.normal(0, 1, size)
            elif rank > 15:
                moved[rank - 1] = rng.normal(0, 1, size) * np.exp((worst - bird) / rank**2)
            else:
                moved[rank - 1] = (
                    moved[0] + np.abs(bird - moved[0]) * rng.choice([-1, 1], size) / size
                )
        for i in rng.choice(len(flock), 3, replace=False):
            moved[i] = best + rng.normal(0, 1, size) * np.abs(flock[i] - best)
        moved = moved.clip(1e-3, 1)
        found = np.array([error(bird) for bird in moved])
        flock[found < errors], errors = moved[found < errors], np.minimum(errors, found)
    return np.asarray(flock[errors.argmin()])


def outsiders(trainer: EnsembleTrainer) -> tuple[Experience, Experience]:
    """What a forest and a GRU say of the coach's replay, and of the test windows."""
    (lstm,) = (m.design for m in trainer.ensemble.members if m.design.kind == "lstm")
    design = replace(lstm, kind="gru").candidates()[0]
    gru, examples = Member(design, trainer.layout, len(trainer.classes.names)), trainer.examples
    seen = np.r_[trainer.layout["levels"].columns, trainer.layout["statistics"].columns]
    replay, tested = [], []
    for fold in trainer.split.folds:
        features, labels, scaling = trainer.training_set(fold)
        gru.fit(features, labels, scaling, trainer.effort, trainer.rng)
        forest = RandomForestClassifier(
            18, max_depth=5, min_samples_split=4, min_samples_leaf=4, random_state=fold
        ).fit(features[:, seen], labels)
        for rows, into in ((trainer.replayed(fold), replay), (trainer.recorded(TEST), tested)):
            held = scaling(examples.features[rows])
            shares = forest.predict_proba(held[:, seen]).clip(np.exp(LEAST_LOG_PROBABILITY))
            novelty = np.column_stack([np.abs(held[:, seen]).mean(axis=1), gru.novelty(held)])
            log_probs = np.stack([np.log(shares), gru.log_probabilities(held)], axis=1)
            known = examples.labels[rows], examples.recording[rows], examples.part[rows]
            into.append(Experience(novelty, held[:, :0], log_probs, *known))
    return Experience.join(replay), tested[0]


def chosen_of(members: Experience, others: Experience, chosen: Indices) -> Experience:
    """The experience of some, by their positions among both."""
    novelty = np.concatenate([members.novelty, others.novelty], axis=1)
    log_probs = np.concatenate([members.log_probs, others.log_probs], axis=1)
    return replace(members, novelty=novelty[:, chosen], log_probs=log_probs[:, chosen])


def weightings(trainer: EnsembleTrainer, rough: Stage, tested: Experience) -> dict[str, Floats]:
    """Table 2: each method's class scores for the test windows."""
    validation, log_probs = rough.validation, tested.log_probs
    fixed = sparrow_search(
        lambda w: float(np.mean((w @ validation.log_probs).argmax(axis=1) != validation.labels)),
        log_probs.shape[1],
        trainer.rng,
    )
    votes = (log_probs == log_probs.max(axis=2, keepdims=True)).sum(axis=1)
    return {
        "average": log_probs.mean(axis=1),
        "voting": votes + softmax(log_probs.mean(axis=1)) / 2,  # the average breaks ties
        "sparrow search": fixed @ log_probs,
        "DRL-1": trainer.test(rough)[1],
        "DRL-2": trainer.test(trainer.fine_stage(rough))[1],
    }


def study(entries: Sequence[Entry], options: PumpOptions, with_combinations: bool) -> Tables:
    classes = resolve_classes([entry.label for entry in entries], ClassOptions())
    signal, stretches, _ = load(entries, classes, options)
    split = split_stretches(stretches, signal.window, options.seed)
    speeds_rpm = Survey.of(split.stretches, FrontEnd.of(signal), classes).speed_rpm
    trainer = EnsembleTrainer(split, signal, speeds_rpm, classes, options)
    trainer.choose_members()
    rough = trainer.rough_stage()
    tested = trainer.test(rough)[0]

    def scored(shares: Floats) -> Scores:
        return score(tested.labels, shares.argmax(axis=1), classes)

    tables: Tables = {
        "Table 2": {k: scored(v) for k, v in weightings(trainer, rough, tested).items()}
    }
    more_replay, more_tested = outsiders(trainer)
    log_probs = np.concatenate([tested.log_probs, more_tested.log_probs], axis=1)
    kinds = np.array([*(member.design.kind for member in trainer.ensemble.members), "rf", "gru"])
    tables["Table 1"] = {k.upper(): scored(log_probs[:, kinds == k].mean(axis=1)) for k in KINDS}
    if with_combinations:
        tables["Table A2"], coaching = {}, rough.coaching
        for chosen in (c for size in range(2, 6) for c in combinations(KINDS, size)):
            own = np.flatnonzero(np.isin(kinds, chosen))
            coach = Coach(tested.condition.shape[1], len(own), classes.cost_matrix)
            replay, held = (
                chosen_of(coaching.replay, more_replay, own),
                chosen_of(tested, more_tested, own),
            )
            coach.learn(replay, coaching.sharpening, coaching.policy.by_condition, trainer.rng)
            weights = coach.weigh(held.novelty, held.condition, held.log_probs, trust=1.0)
            tables["Table A2"]["+".join(chosen).upper()] = scored(
                combine(held.log_probs, weights, 1)
            )
    return tables


def entries_of(name: str, data: Path, folder: Path, seed: int) -> tuple[list[Entry], PumpOptions]:
    if name == SETS[0]:
        return read_manifest(simulate_pump(folder / "runs", seed)), PumpOptions()
    if name == SETS[1]:
        return two_conditions(folder, seed), PumpOptions()
    entries = read_manifest(data / "hit-sm-bearing" / "by-rig.csv")
    return [replace(e, group=None) for e in entries], PumpOptions(rate_hz=25600, window=2380)


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--seeds", default=3)
@click.option("--set", "sets", type=click.Choice(SETS), multiple=True, default=SETS)
@click.option("--quick", is_flag=True, help="No search, and short training.")
def main(data: Path, seeds: int, sets: Sequence[str], quick: bool) -> None:
    measures = ("one_vs_rest_accuracy", "accuracy", "precision", "recall", "macro_f1")
    for name in sets:
        runs: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for seed in range(FIRST_SEED, FIRST_SEED + seeds):
            with tempfile.TemporaryDirectory() as folder:
                entries, options = entries_of(name, data, Path(folder), seed)
                tables = study(
                    entries,
                    options.model_copy(update={"seed": seed, "quick": quick}),
                    name != SETS[1],
                )
            for title, table in tables.items():
                for method, scores in table.items():
                    runs[title][method].append([100 * getattr(scores, m) for m in measures])
        for title, methods in sorted(runs.items()):
            print_table(
                f"{title}, {name}: % on the test fifth, mean ± deviation of {seeds} seeds",
                ("", "Accuracy (Eq. 8)", "Plain accuracy", "Precision", "Recall", "F1"),
                [
                    (method, *(f"{v.mean():.1f} ± {v.std():.1f}" for v in np.transpose(values)))
                    for method, values in methods.items()
                ],
            )


if __name__ == "__main__":
    main()
