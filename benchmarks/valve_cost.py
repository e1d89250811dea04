"""The cost of the valve model's mistakes, through `train`, `build` and `predict`, beside peers.

python -m benchmarks.valve_cost --data DIR [--seeds 3] [--tables espset dga skab ...]

Fault against normal: a miss costs 10 and a false alarm 1, with counts pooled over the folds.
"""

import argparse
import io
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from click.testing import CliRunner
from imblearn.ensemble import BalancedRandomForestClassifier
from lightgbm import LGBMClassifier
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from benchmarks.measure import print_table
from benchmarks.valve_tables import FIRST_SEED, GROUP, LABEL, TASKS, frame
from edge.domain.decision import MISS_COST
from trainer.cli.main import main as valvewatch
from trainer.valve.hyperparameters import Hyperparameters

COST_THRESHOLD = 1 / (1 + MISS_COST)
TREES = Hyperparameters.n_estimators  # a low threshold needs as many as ours has
PEERS = {
    "Random forest": (partial(RandomForestClassifier, TREES), COST_THRESHOLD),
    "ExtraTrees": (partial(ExtraTreesClassifier, TREES), COST_THRESHOLD),
    "LightGBM": (partial(LGBMClassifier, n_jobs=1, verbose=-1), COST_THRESHOLD),
    "Balanced forest": (partial(BalancedRandomForestClassifier, TREES), 0.5),
}
SKAB_TRAINING_ROWS = 400
SKAB_HISTORIES = (10, 30, 60)


def chain(train, test, *options):
    """What `predict` prints for the table `test`, after training on `train`."""
    with tempfile.TemporaryDirectory() as folder:
        runner, model, bundle = (
            CliRunner(env={"XDG_CONFIG_HOME": folder}),
            f"{folder}/m",
            f"{folder}/m.vwb",
        )
        for command in (
            ("train", "valve", train, "--out", model, "--jobs", 1, *options),
            ("build", model, "--out", bundle),
            ("predict", bundle, test),
        ):
            result = runner.invoke(valvewatch, list(map(str, command)), catch_exceptions=False)
            if result.exit_code:
                raise RuntimeError(result.output)
    return pl.read_csv(io.BytesIO(result.stdout_bytes), infer_schema=False)


def cost(faulty, alarmed):
    return float(np.where(faulty, MISS_COST * ~alarmed, alarmed).mean())


def ours(task, seed, folder):
    """The cost, and the share of rows called unfamiliar."""
    alarmed, unfamiliar = np.zeros((2, len(task.labels)), bool)
    options = [
        "--label",
        LABEL,
        "--seed",
        seed,
        *([] if task.groups is None else ["--group", GROUP]),
    ]
    for fold in np.unique(task.folds):
        held = task.folds == fold
        train, test = task.write(folder / "train.csv", ~held), task.write(folder / "test.csv", held)
        printed = chain(train, test, *options)
        alarmed[held] = printed["predicted"] != "normal"
        unfamiliar[held] = printed["quality"] == "unfamiliar"
    return cost(task.labels != "normal", alarmed), unfamiliar.mean()


def peer(task, seed, make, threshold):
    rows, faulty = task.numbers(), task.labels != "normal"
    alarmed = np.zeros(len(rows), bool)
    for fold in np.unique(task.folds):
        held = task.folds == fold
        model = make(random_state=seed).fit(rows[~held], faulty[~held])
        alarmed[held] = model.predict_proba(rows[held])[:, 1] > threshold
    return cost(faulty, alarmed)


def costs(data, names, seeds, all_classes, folder):
    for name in names:
        task = TASKS[name](data)
        if not all_classes:
            task = replace(task, labels=np.where(task.labels == "normal", "normal", "fault"))
        amc, unfamiliar = np.array([ours(task, seed, folder) for seed in seeds]).T
        peers = [np.mean([peer(task, seed, *rule) for seed in seeds]) for rule in PEERS.values()]
        yield (
            name,
            f"{amc.mean():.3f} ({amc.min():.3f} to {amc.max():.3f})",
            *(f"{value:.3f}" for value in (*peers, (task.labels == "normal").mean())),
            f"{amc.mean() / peers[0] - 1:+.0%}",
            f"{unfamiliar.mean():.1%}",
        )


def skab(data, folder):
    """The leaderboard's protocol: each file's first 400 rows train, and the rest are pooled."""
    paths = [path for path in sorted((data / "skab").glob("*/*.csv")) if path.stem.isdigit()]
    tables, train, test = list(map(frame, paths)), folder / "train.csv", folder / "test.csv"
    faulty = np.concatenate([table["anomaly"][SKAB_TRAINING_ROWS:] > 0 for table in tables])

    def line(name, alarmed):
        f1 = 2 * (alarmed & faulty).sum() / (alarmed.sum() + faulty.sum())
        return (
            name,
            f"{f1:.3f}",
            f"{alarmed[~faulty].mean():.1%}",
            f"{1 - alarmed[faulty].mean():.1%}",
        )

    for history in (None, *SKAB_HISTORIES):
        options, alarmed = ["--history", history] if history else [], []
        for table in tables:
            sensors = table.drop("anomaly", "changepoint")
            sensors[:SKAB_TRAINING_ROWS].write_csv(train)
            sensors[SKAB_TRAINING_ROWS:].write_csv(test)
            alarmed.append(chain(train, test, "--baseline", *options)["state"] != "normal")
        yield line(f"--history {history}" if history else "no history", np.concatenate(alarmed))
    yield line("always alarming", np.ones_like(faulty))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tables", nargs="+", choices=[*TASKS, "skab"], default=[*TASKS, "skab"])
    parser.add_argument("--all-classes", action="store_true", help="train ours on each named fault")
    given = parser.parse_args()
    names = [name for name in given.tables if name in TASKS]
    seeds = range(FIRST_SEED, FIRST_SEED + given.seeds)
    with tempfile.TemporaryDirectory() as folder:
        if names:
            print_table(
                f"Average mistake cost, mean of {given.seeds} seeds",
                (
                    "Table",
                    "valvewatch (range)",
                    *PEERS,
                    "Always alarm",
                    "Against random forest",
                    "Unfamiliar",
                ),
                costs(given.data, names, seeds, given.all_classes, Path(folder)),
            )
        if "skab" in given.tables:
            header = ("Baseline", "F1", "False alarms", "Missed")
            print_table("SKAB", header, skab(given.data, Path(folder)))


if __name__ == "__main__":
    main()
