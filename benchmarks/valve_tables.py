"""The tables that the valve benchmarks share, each with its folds."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import datasets

from trainer.readers import read_table
from trainer.valve.simulator import LABEL_COLUMN, PAPER_ROWS, simulated_columns

FIRST_SEED = 1901  # nothing was tuned on it, or on those above
FOLDS = 5
LABEL, GROUP = "state", "machine"


@dataclass(frozen=True)
class Task:
    inputs: pl.DataFrame
    labels: np.ndarray  # text; the healthy class is "normal"
    folds: np.ndarray
    groups: np.ndarray | None = None

    def write(self, path: Path, rows: np.ndarray) -> Path:
        extra = {LABEL: self.labels} | ({} if self.groups is None else {GROUP: self.groups})
        self.inputs.with_columns(**extra).filter(rows).write_csv(path)
        return path

    def numbers(self) -> np.ndarray:
        """For peers that take no text."""
        return self.inputs.with_columns(pl.col(pl.String).rank("dense")).to_numpy().astype(float)


def frame(path: Path) -> pl.DataFrame:
    columns = read_table(path).columns
    return pl.DataFrame({c.name: c.values if c.kind == "number" else c.texts() for c in columns})


def espset(data: Path) -> Task:
    table = frame(data / "espset-features" / "features.csv")
    pumps = table["esp_id"].to_numpy().astype(int)
    labels = table["label"].str.to_lowercase().to_numpy().astype(str)
    return Task(table.drop("id", "esp_id", "label"), labels, pumps % FOLDS, pumps)


def dga(data: Path) -> Task:
    table = frame(data / "dga-faults" / "data.xlsx").unique(keep="first", maintain_order=True)
    labels = table[:, -1].replace("正常", "normal").to_numpy().astype(str)
    return Task(table[:, :-1], labels, np.arange(len(table)) % FOLDS)


def cavitation(data: Path) -> Task:
    """One speed held out at a time. Rows at a standstill are left out."""
    tables, labels, speeds = [], [], []
    for path in sorted((data / "pump-cavitation-scada").iterdir()):
        speed, state = re.search(r"s(\d+) a?(healthy|cav\d+)", path.name).groups()
        tables.append(frame(path).drop("Time").filter(pl.col("RT01") > 0))
        labels += [state.replace("healthy", "normal")] * len(tables[-1])
        speeds += [int(speed)] * len(tables[-1])
    folds = np.unique(speeds, return_inverse=True)[1]
    return Task(pl.concat(tables), np.array(labels), folds, np.array(speeds))


def hydraulic_leak(data: Path) -> Task:
    """Severe pump leakage from each sensor's mean and deviation, split by runs of one state."""
    folder = data / "hydraulic-uci"
    profile = np.loadtxt(folder / "profile.txt")
    columns = {}
    for sensor in ("CE", "CP", "SE", "TS1", "TS2", "TS3", "TS4", "VS1"):
        cycles = np.loadtxt(folder / f"{sensor}.txt")
        columns |= {f"{sensor} mean": cycles.mean(axis=1), f"{sensor} std": cycles.std(axis=1)}
    runs = np.cumsum([0, *np.diff(profile[:, :4], axis=0).any(axis=1)])
    return Task(pl.DataFrame(columns), _named(profile[:, 2] == 2), runs % FOLDS, runs)


def simulated(_: Path) -> Task:
    table = pl.DataFrame(simulated_columns(PAPER_ROWS, FIRST_SEED))
    labels = table[LABEL_COLUMN].to_numpy().astype(str)
    return Task(table.drop(LABEL_COLUMN), labels, np.arange(PAPER_ROWS) % FOLDS)


def breast_cancer(_: Path) -> Task:
    rows, benign = datasets.load_breast_cancer(return_X_y=True)
    return _shuffled(rows, benign == 0)


def diabetes(_: Path) -> Task:
    rows, progress = datasets.load_diabetes(return_X_y=True)
    return _shuffled(rows, progress > np.quantile(progress, 0.75))


def wine(_: Path) -> Task:
    rows, cultivar = datasets.load_wine(return_X_y=True)
    return _shuffled(rows, cultivar == 1)


def digits(_: Path) -> Task:
    rows, digit = datasets.load_digits(return_X_y=True)
    return _shuffled(rows, np.isin(digit, (3, 8)))


def _shuffled(rows: np.ndarray, faulty: np.ndarray) -> Task:
    folds = np.random.default_rng(FIRST_SEED).permutation(len(rows)) % FOLDS
    return Task(pl.from_numpy(rows, orient="row"), _named(faulty), folds)


def _named(faulty: np.ndarray) -> np.ndarray:
    return np.where(faulty, "fault", "normal")


TASKS = {
    task.__name__: task
    for task in (
        espset,
        dga,
        cavitation,
        hydraulic_leak,
        breast_cancer,
        diabetes,
        wine,
        digits,
        simulated,
    )
}
