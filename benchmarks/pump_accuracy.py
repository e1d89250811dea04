"""The public tasks through train, build and predict, with each group left out in turn.

python -m benchmarks.pump_accuracy --data DIR [--part defaults] [--task NAME]
"""

import tempfile
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from benchmarks.measure import print_table
from benchmarks.pump_peers import WINDOW, feature_forest, minirocket
from codegen.build import build
from edge.basics.arrays import Floats, Indices
from edge.domain.decision import Classes
from edge.ensemble.graph import Graph, Outputs
from edge.ensemble.model import EnsembleModel
from edge.machinery.machine import read_machine
from trainer.classes import ClassOptions, class_indices, resolve_classes
from trainer.inference import predict
from trainer.metrics import score
from trainer.progress import say
from trainer.pump.coaching import SHARPENINGS
from trainer.pump.options import PumpOptions
from trainer.pump.training import load, train_pump
from trainer.pump.windows import tile
from trainer.readers import Entry, read_manifest

TASKS = {
    "cwru by-size": "cwru-bearing/by-size.csv",
    "hit by-rig": "hit-sm-bearing/by-rig.csv",
    "paderborn by-bearing": "paderborn-bearing/by-bearing.csv",
    "uestc by-speed": "uestc-bearing/by-speed.csv",
    "hit by-speed": "hit-sm-bearing/by-speed.csv",
    "cavitation by-repeat": "pump-cavitation-vib/by-repeat.csv",
    "cavitation by-speed": "pump-cavitation-vib/by-speed.csv",
}
PARTS = ("defaults", "no-speed", "peers")
PEERS = ("Features + forest, our window", f"The same, {WINDOW} samples", "MiniRocket, as many")
PEERS_FASTEST_HZ = 25600.0  # so many samples would otherwise be too short in time
MOST_WINDOWS = 40  # scored of each file


def held_out_models(
    entries: Sequence[Entry], options: PumpOptions
) -> Iterator[tuple[EnsembleModel, float, list[Entry]]]:
    """For each group, the model that never saw it, the trust in its coach, and its entries."""
    for group in sorted({entry.group or "" for entry in entries}):
        training = [e for e in entries if e.group != group]
        with tempfile.TemporaryDirectory() as name:
            found = train_pump(training, Path(name, "model"), options).evaluation
            built: Any = build(
                Path(name, "model"), Path(name, "b.vwb"), Ed25519PrivateKey.generate()
            )
        trust, window = found.trust if found else 0.0, built.model.spec.window
        say(" ".join([f"Without {group}: window {window}, trust {trust:g}.", *built.notes]))
        yield built.model, trust, [entry for entry in entries if entry.group == group]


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


class Averaging:
    """Stands in for a model's graph, and gives the same int8 members equal weights."""

    def __init__(self, graph: Graph):
        self._graph = graph

    def __call__(self, scaled: Floats) -> Outputs:
        outputs = self._graph(scaled)
        return outputs._replace(scores=SHARPENINGS[0] * outputs.members.mean(axis=0))


def ensemble_row(entries: Sequence[Entry], options: PumpOptions) -> list[Any]:
    classes = resolve_classes([entry.label for entry in entries], options.classes)
    parts, trusts = [], []
    for model, trust, held in held_out_models(entries, options):
        averaging: Any = copy(model)
        averaging._graph = Averaging(averaging._graph)
        trusts.append(f"{trust:g}")
        for entry in held:
            found, averaged = predict(model, entry), predict(averaging, entry)
            true = np.repeat(class_indices(classes, [entry.label]), len(found))
            likeliest = (own.probabilities.argmax(axis=1) for own in (found, averaged))
            columns = true, *likeliest, found.predicted, found.state
            parts.append(np.column_stack(columns)[:MOST_WINDOWS])
    true, coached, average, predicted, state = np.concatenate(parts).T
    ran = predicted >= 0  # elsewhere the answer counts as normal, which is the dearest mistake
    return [
        score(true, np.where(ran, coached, 0), classes).macro_f1,
        score(true, np.where(ran, average, 0), classes).macro_f1,
        score(true, np.where(ran, predicted, 0), classes).amc,
        float(np.mean(state[true == 0] == 0)),
        float(np.mean(state[true > 0] == 0)),
        ", ".join(trusts),
    ]


def peer_row(entries: Sequence[Entry], options: PumpOptions) -> list[Any]:
    classes = resolve_classes([entry.label for entry in entries], options.classes)
    rate_hz = min(entries[0].rate_hz or 0, PEERS_FASTEST_HZ)
    short = options.model_copy(update={"rate_hz": rate_hz, "window": WINDOW})
    row = []
    for peer, own in ((feature_forest, options), (feature_forest, short), (minirocket, short)):
        windows, labels, groups = windows_of(entries, classes, own)
        found = np.empty_like(labels)
        for held in (groups == group for group in np.unique(groups)):
            found[held] = peer(windows[~held], labels[~held], windows[held])
        row.append(score(labels, found, classes).macro_f1)
    return row


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS)
@click.option("--task", "tasks", type=click.Choice(list(TASKS)), multiple=True, default=list(TASKS))
@click.option("--seed", default=1901)
@click.option("--quick", is_flag=True)
def main(data: Path, parts: Sequence[str], tasks: Sequence[str], seed: int, quick: bool) -> None:
    for part in parts:
        rows = []
        for task in tasks:
            manifest = data / TASKS[task]
            entries = read_manifest(manifest)
            # cwru has no healthy run, so one class stands in for normal.
            classes = ClassOptions(normal="ball" if task.startswith("cwru") else None)
            options = PumpOptions(seed=seed, quick=quick, classes=classes)
            changes: dict[str, Any] = {}
            if part == "defaults":
                changes = {"machine": read_machine(manifest.with_name("machine.toml"))}
            elif part == "no-speed":
                entries = [replace(entry, speed_rpm=None) for entry in entries]
            measure = peer_row if part == "peers" else ensemble_row
            rows.append([task, *measure(entries, options.model_copy(update=changes))])
            say(f"{part}: {rows[-1]}")
        ours = "Macro F1", "of the plain average", "Cost", "Healthy normal", "Faulty normal"
        figures = PEERS if part == "peers" else ours
        means = np.mean([row[1 : 1 + len(figures)] for row in rows], axis=0).tolist()
        trust = () if part == "peers" else ("Trust in each model's coach",)
        print_table(part, ("Task", *figures, *trust), [*rows, ["mean", *means, *[""] * len(trust)]])


if __name__ == "__main__":
    main()
