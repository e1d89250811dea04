"""A healthy-only pump model at another speed, load and time, through train, build and predict.

python -m benchmarks.pump_baseline --data DIR
"""

import io
import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import polars as pl
from scipy.signal import periodogram
from sklearn.ensemble import IsolationForest

from benchmarks.measure import VALVEWATCH, print_table, run_command
from edge.basics.arrays import Floats, Indices
from edge.domain.symptoms import MEDIUM
from trainer.progress import say
from trainer.readers import read_manifest

METHODS = ("valvewatch", "Regression", "Isolation forest")
_BANDS, _LOWEST_HZ, _RISE_DB = 6, 10.0, 6.0
_LAST_SNAPSHOTS = slice(-8, -2)  # of a life; after them a shaft may have stopped
_HEALTHY = pl.col("label").is_in(["normal", "healthy"])


class Fold(NamedTuple):
    task: str
    training: pl.DataFrame  # rows of a manifest
    healthy: pl.DataFrame
    faulty: pl.DataFrame
    has_machine: bool = True  # whether training gets the folder's machine.toml

    @property
    def machine(self) -> Path:
        files = (folder / "machine.toml" for folder in Path(self.training["file"][0]).parents)
        return next(file for file in files if file.exists())


def rows_of(manifest: Path) -> pl.DataFrame:
    rows = pl.read_csv(manifest, infer_schema=False)
    return rows.with_columns(file=f"{manifest.parent.resolve()}/" + pl.col("file"))


def leaving_out(task: str, rows: pl.DataFrame, held: pl.Expr) -> Fold:
    parts = (~held & _HEALTHY, held & _HEALTHY, held & ~_HEALTHY)
    return Fold(task, *map(rows.filter, parts))


def folds(data: Path) -> Iterator[Fold]:
    speed, group, file = map(pl.col, ("speed_rpm", "group", "file"))
    rows = rows_of(data / "uestc-bearing/by-speed.csv")
    yield from (leaving_out("uestc, inner speed", rows, speed == own) for own in ("1000", "1200"))
    for _, rig in rows_of(data / "hit-sm-bearing/by-rig.csv").group_by("group"):
        yield leaving_out("hit-sm, inner speed", rig, speed == "900")
    rows = rows_of(data / "pump-cavitation-vib/by-repeat.csv")
    yield leaving_out("cavitation, inner speed", rows, speed == "1000")
    yield from (leaving_out("cavitation, repeat", rows, group == f"repeat{n}") for n in (1, 2))
    task, rows = "cavitation, repeat, no speeds", rows.drop("speed_rpm")
    for n in (1, 2):
        yield leaving_out(task, rows, group == f"repeat{n}")._replace(has_machine=False)
    rows = rows_of(data / "paderborn-bearing/by-bearing.csv")
    for bearings in "12345":
        yield (fold := leaving_out("paderborn, another bearing", rows, group == bearings))
        yield fold._replace(task=f"{fold.task}, no machine file", has_machine=False)
        for load in ("N15_M01_F10", "N15_M07_F04", "N15_M07_F10"):
            own = rows.filter(group == bearings)
            yield leaving_out("paderborn, another load", own, file.str.contains(load))
    for life in (data / "ims-life/life.csv", *sorted(data.glob("femto-life/*.csv"))):
        rows = rows_of(life)
        healthy = rows.filter(_HEALTHY)
        half = len(healthy) // 2
        task = f"{life.parent.name.removesuffix('-life')}, a later time"
        yield Fold(task, healthy[:half], healthy[half:], rows[_LAST_SNAPSHOTS])


def band_levels(manifest: Path, window: int) -> tuple[Floats, Floats]:
    """Each window's log speed (n,), and its log-spaced levels in dB (n, channels * bands)."""
    speeds, levels = [], []
    for entry in read_manifest(manifest):
        recording = entry.open()
        samples, rate_hz = recording.read(), recording.require_rate()
        windows = samples[: len(samples) // window * window].reshape(-1, window, samples.shape[1])
        hz, power = periodogram(windows, rate_hz, "hann", axis=1)
        starts = np.searchsorted(hz, np.geomspace(_LOWEST_HZ, rate_hz / 2, _BANDS + 1)[:-1])
        levels.append(10 * np.log10(np.add.reduceat(power, starts, 1)).reshape(len(windows), -1))
        speeds += [entry.speed_rpm or 1.0] * len(windows)
    return np.log(speeds), np.concatenate(levels)


def severities(fold: Fold, folder: Path, seed: int) -> Iterator[tuple[Indices, ...]]:
    """Each method's, of the healthy windows and then of the faulty. A peer's alarm is medium."""
    training, model, bundle = (folder / name for name in ("training.csv", "model", "model.vwb"))
    env = {**os.environ, "XDG_CONFIG_HOME": str(folder)}
    fold.training.write_csv(training)
    options = ["--out", model, "--seed", seed]
    if fold.has_machine:
        options += ["--machine", fold.machine]
    run_command(VALVEWATCH, "train", "pump", training, *options, env=env)
    run_command(VALVEWATCH, "build", model, "--out", bundle, env=env)
    window = json.loads((model / "spec.json").read_text())["window"]
    speeds, levels = band_levels(training, window)
    line = np.polyfit(speeds, levels, int(np.ptp(speeds) > 0))
    forest = IsolationForest(random_state=seed).fit(np.column_stack([speeds, levels]))
    for rows in (fold.healthy, fold.faulty):
        rows.write_csv(tested := folder / "tested.csv")
        printed = run_command(VALVEWATCH, "predict", bundle, tested, env=env).stdout
        speeds, levels = band_levels(tested, window)
        rise_db = (levels - np.polyval(line, speeds[:, None])).max(axis=1)
        isolated = forest.predict(np.column_stack([speeds, levels])) < 0
        ours = pl.read_csv(io.StringIO(printed))["severity"].to_numpy()
        yield ours, MEDIUM * (rise_db >= _RISE_DB), MEDIUM * isolated


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--seed", default=1901)
def main(data: Path, seed: int) -> None:
    found = defaultdict(list)
    for fold in folds(data):
        say(fold.task)
        with tempfile.TemporaryDirectory() as folder:
            found[fold.task].append(list(map(np.array, severities(fold, Path(folder), seed))))
    rows = []
    for task, parts in found.items():
        healthy, faulty = map(np.hstack, zip(*parts, strict=True))
        shares = healthy == 0, healthy >= MEDIUM, faulty == 0, faulty >= MEDIUM
        cells = (", ".join(f"{100 * share:.1f}" for share in own.mean(axis=1)) for own in shares)
        rows.append([task, f"{healthy.shape[1]}, {faulty.shape[1]}", *cells])
    header = "Healthy normal", "Healthy medium or above", "Faulty normal", "Faulty medium or above"
    title = f"Per cent of windows: {', '.join(METHODS)}"
    print_table(title, ("Held out", "Healthy and faulty windows", *header), rows)


if __name__ == "__main__":
    main()
