"""The public tasks through train, build and predict, with each group left out in turn.

python -m benchmarks.pump_accuracy --data DIR [--part peers-window] [--task NAME]
"""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from benchmarks.measure import print_table
from benchmarks.pump_peers import PEERS, WINDOW
from codegen.build import build
from edge.basics.arrays import Floats, Indices
from edge.domain.decision import Classes
from edge.ensemble.frontend import FrontEnd
from edge.ensemble.graph import Graph, Scaling
from edge.ensemble.model import EnsembleModel
from edge.ensemble.spec import GRAPH_FILE, SCALING_FILE
from trainer.classes import ClassOptions, class_indices, resolve_classes
from trainer.inference import predict
from trainer.metrics import score
from trainer.progress import say
from trainer.pump.options import PumpOptions
from trainer.pump.training import load, train_pump
from trainer.pump.windows import tile
from trainer.readers import Entry, read_manifest

# manifest, and the rate at which the peers see it
TASKS = {
    "cavitation by-repeat": ("pump-cavitation-vib/by-repeat.csv", None),
    "cavitation by-speed": ("pump-cavitation-vib/by-speed.csv", None),
    "uestc by-speed": ("uestc-bearing/by-speed.csv", None),
    "hit by-speed": ("hit-sm-bearing/by-speed.csv", 25600.0),
    "hit by-rig": ("hit-sm-bearing/by-rig.csv", 25600.0),
}
PARTS = ("peers-window", "default-window", "default-rate", "peers")
MOST_WINDOWS = 40  # scored of each file


def held_out_models(
    entries: Sequence[Entry], options: PumpOptions
) -> Iterator[tuple[EnsembleModel, list[Entry]]]:
    """For each group, the model that never saw it, and its entries."""
    for group in sorted({entry.group or "" for entry in entries}):
        training = [e for e in entries if e.group != group]
        with tempfile.TemporaryDirectory() as name:
            train_pump(training, Path(name, "model"), options)
            built: Any = build(
                Path(name, "model"), Path(name, "b.vwb"), Ed25519PrivateKey.generate()
            )
        say(" ".join([f"Without {group}: window {built.model.spec.window}.", *built.notes]))
        yield built.model, [entry for entry in entries if entry.group == group]


def windows_of(
    entries: Sequence[Entry], classes: Classes, options: PumpOptions
) -> tuple[Floats, Indices, Any]:
    """The scored windows, with their classes and groups."""
    signal, stretches, _ = load(entries, classes, options)
    windows = tile(stretches, signal.window)
    origins = [stretches[stretch].origin for stretch in windows.stretch]
    numbers = np.array([origin.number for origin in origins])
    rows = np.flatnonzero(
        np.arange(len(windows)) - np.searchsorted(numbers, numbers) < MOST_WINDOWS
    )
    labels = class_indices(classes, [origins[row].label for row in rows])
    return windows.samples(rows), labels, np.array([origins[row].group for row in rows])


def plain_average(model: EnsembleModel, windows: Floats) -> Indices:
    """The class that the same int8 members give with equal weights."""
    arrays: Any = model.bundle.arrays(SCALING_FILE)
    graph, front_end = Graph(model.bundle.read(GRAPH_FILE)), FrontEnd.of(model.spec)
    features = (Scaling(**arrays)(front_end.views(window).features()) for window in windows)
    return np.array([graph(row).members.mean(axis=0).argmax() for row in features])


def ensemble_row(entries: Sequence[Entry], options: PumpOptions) -> list[Any]:
    classes = resolve_classes([entry.label for entry in entries], ClassOptions())
    parts, averaged = [], []
    for model, held in held_out_models(entries, options):
        for entry in held:
            found = predict(model, entry)
            true = np.repeat(class_indices(classes, [entry.label]), len(found))
            columns = true, found.probabilities.argmax(axis=1), found.predicted, found.state
            parts.append(np.column_stack(columns)[:MOST_WINDOWS])
        same = options.model_copy(
            update={"rate_hz": model.spec.rate_hz, "window": model.spec.window}
        )
        windows, labels, _ = windows_of(held, classes, same)
        averaged.append(np.column_stack([labels, plain_average(model, windows)]))
    true, likeliest, predicted, state = np.concatenate(parts).T
    ran = predicted >= 0  # elsewhere the answer counts as normal, which is the dearest mistake
    labels, average = np.concatenate(averaged).T
    return [
        score(true, np.where(ran, likeliest, 0), classes).macro_f1,
        score(labels, average, classes).macro_f1,
        score(true, np.where(ran, predicted, 0), classes).amc,
        float(np.mean(state[true == 0] == 0)),
        float(np.mean(state[true > 0] == 0)),
    ]


def peer_row(entries: Sequence[Entry], options: PumpOptions) -> list[Any]:
    classes = resolve_classes([entry.label for entry in entries], ClassOptions())
    windows, labels, groups = windows_of(entries, classes, options)
    row = []
    for peer in PEERS.values():
        found = np.empty_like(labels)
        for held in (groups == group for group in np.unique(groups)):
            found[held] = peer(windows[~held], labels[~held], windows[held])
        row.append(score(labels, found, classes).macro_f1)
    return row


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS)
@click.option("--task", "tasks", type=click.Choice(list(TASKS)), multiple=True, default=list(TASKS))
@click.option("--seed", default=0)
@click.option("--quick", is_flag=True)
def main(data: Path, parts: Sequence[str], tasks: Sequence[str], seed: int, quick: bool) -> None:
    for part in parts:
        rows = []
        for task in tasks:
            options = PumpOptions(seed=seed, quick=quick)
            if part != "default-rate":
                window = None if part == "default-window" else WINDOW
                options = options.model_copy(update={"rate_hz": TASKS[task][1], "window": window})
            measure = peer_row if part == "peers" else ensemble_row
            rows.append([task, *measure(read_manifest(data / TASKS[task][0]), options)])
            say(f"{part}: {rows[-1]}")
        rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0).tolist()])
        ours = "Macro F1", "of the plain average", "Cost", "Healthy normal", "Faulty normal"
        print_table(part, ("Task", *(PEERS if part == "peers" else ours)), rows)


if __name__ == "__main__":
    main()
