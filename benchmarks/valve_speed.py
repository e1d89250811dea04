"""Times fitting, compiling and running the forest beside its peers. All data is synthetic.

python -m benchmarks.valve_speed [--large]
"""

import argparse
import tempfile
import time
from collections import deque
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier

from benchmarks import valve_peers
from benchmarks.measure import VALVEWATCH, best_seconds, print_table, run_command
from benchmarks.valve_tables import FIRST_SEED
from codegen.forest.toolchain import compile_library, table_source, targets
from edge.domain.decision import default_costs
from edge.forest.native import CompiledForest, this_platform
from trainer.valve.forest import CSERFClassifier
from trainer.valve.simulator import (
    INFORMATIVE,
    LABEL_COLUMN,
    PAPER_COUNTS,
    PAPER_ROWS,
    STATES,
    simulated_columns,
)

PAPER_TRAINING_ROWS = 953
TEST_ROWS = 20_000
SINGLE_ROWS = 2000
PEERS = {
    "emlearn, inline": valve_peers.emlearn_inline,
    "onnxruntime": valve_peers.onnx_runtime,
    "stock m2cgen": valve_peers.stock_m2cgen,
}


def valve_rows(count):
    columns = simulated_columns(count, FIRST_SEED)
    inputs = [
        np.unique(values, return_inverse=True)[1] if values.dtype.kind == "U" else values
        for values in map(columns.get, INFORMATIVE)
    ]
    labels = (columns[LABEL_COLUMN][:, None] == np.array(STATES)).argmax(axis=1)
    return np.column_stack(inputs).astype(np.float32), labels


def gaussian_rows(count):
    """Continuous columns and overlapping classes, which make larger trees."""
    shares = np.array(PAPER_COUNTS) / PAPER_ROWS
    rows, labels = make_classification(
        count, 19, n_informative=10, n_classes=4, weights=shares, random_state=FIRST_SEED
    )
    return rows.astype(np.float32), labels


TABLES = {"simulated valves": valve_rows, "Gaussian clusters": gaussian_rows}


def our_forest():
    return CSERFClassifier(cost_matrix=default_costs(len(STATES)), random_state=FIRST_SEED)


def fitting():
    for name, make in TABLES.items():
        for count, repeats in ((1000, 15), (100_000, 1)):
            rows, labels = make(count)
            ours = best_seconds(partial(our_forest().fit, rows, labels), repeats + 1)
            peer = ExtraTreesClassifier(random_state=FIRST_SEED)
            theirs = best_seconds(partial(peer.fit, rows, labels), repeats)
            yield name, f"{count:,}", ours * 1e3, theirs * 1e3, f"{theirs / ours:.1f}x"


def inference(forest, rows, folder):
    """Every runtime gets the same trees, and must give the same answers."""

    def ours(*_):
        tables = table_source(forest.trees_, forest.n_features_in_)
        compiled = CompiledForest(compile_library(tables, targets()[this_platform()]))
        return valve_peers.Predictor(compiled.votes, compiled.row_votes)

    twin, expected = valve_peers.as_scikit_learn(forest), forest.predict_proba(rows)
    singles = [row.tobytes() for row in rows[:SINGLE_ROWS]]
    results = {}
    for name, load in {"valvewatch": ours, **PEERS}.items():
        start = time.perf_counter()
        predict = load(twin, folder)
        load_s = time.perf_counter() - start
        chosen = expected[np.arange(len(rows)), predict.batch(rows).argmax(axis=1)]
        if (chosen == expected.max(axis=1)).mean() < 0.99:
            raise RuntimeError(f"{name} disagrees with the forest")
        batch_s = best_seconds(partial(predict.batch, rows)) / len(rows)
        single_s = best_seconds(lambda run=predict.row: deque(map(run, singles), 0), 9) / len(
            singles
        )
        results[name] = np.array([batch_s * 1e6, single_s * 1e6, load_s])
    for name, times in results.items():
        pairs = zip(times, times / results["valvewatch"], strict=True)
        yield name, *(f"{value:.3g} ({ratio:.1f}x)" for value, ratio in pairs)


def training(folder, counts):
    for count in counts:
        table, model = folder / f"{count}.csv", folder / f"model-{count}"
        run_command(
            VALVEWATCH, "simulate", "valve", "--out", table, "--rows", count, "--seed", FIRST_SEED
        )
        options = "--label", LABEL_COLUMN, "--order", ",".join(STATES), "--out", model
        trained = run_command(VALVEWATCH, "train", "valve", table, *options)
        built = run_command(VALVEWATCH, "build", model, "--out", model.with_suffix(".vwb"))
        predicted = run_command(VALVEWATCH, "predict", model.with_suffix(".vwb"), table)
        yield f"{count:,}", trained.seconds, trained.peak_mb, built.seconds, predicted.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="also train on a million rows")
    large = parser.parse_args().large
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        print_table(
            "Fitting 100 trees on 19 columns and 4 classes, one core",
            ("Data", "Rows", "valvewatch, ms", "ExtraTrees, ms", "Speed-up"),
            fitting(),
        )
        for name, make in TABLES.items():
            rows, labels = make(PAPER_TRAINING_ROWS + TEST_ROWS)
            forest = our_forest().fit(rows[TEST_ROWS:], labels[TEST_ROWS:])
            print_table(
                f"One forest of 100 trees and {len(forest.trees_.skip):,} nodes, {name}",
                ("Runtime", "Batch, µs a row", "One row from Python, µs", "Model to loaded, s"),
                inference(forest, rows[:TEST_ROWS], folder),
            )
        print_table(
            "The commands on 39 simulated columns, with the search, all cores",
            ("Rows", "train, s", "train, peak MB", "build, s", "predict, s"),
            training(folder, [PAPER_ROWS] + [1_000_000] * large),
        )


if __name__ == "__main__":
    main()
