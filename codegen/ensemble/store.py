"""Reads an ensemble's model directory, whose signals give `build` its windows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from codegen.modeldir import DATA_FILE, DATA_INDEX_FILE, SPEC_FILE, read_arrays, read_record
from edge.basics.arrays import Floats, Indices
from edge.basics.records import Record
from edge.ensemble.spec import EnsembleSpec

ENSEMBLE_FILE = "ensemble.keras"


class Origin(Record):
    """The recording that a stretch comes from."""

    file: str  # its name, without a folder
    digest: str = ""  # of its file
    number: int  # tells recordings of the same name apart
    label: str
    group: str | None = None
    event: bool = False  # labelled in the field; never cut by a split
    speed_rpm: float | None = None  # as stated


@dataclass(frozen=True)
class RunningStretch:
    """An unbroken stretch of a running pump, at least a window long."""

    origin: Origin
    samples: Floats  # (channels, n) at the model's rate and in its units


def read_store(model_dir: Path) -> tuple[EnsembleSpec, list[RunningStretch]]:
    spec = read_record(model_dir / SPEC_FILE, EnsembleSpec)
    origins = read_record(model_dir / DATA_INDEX_FILE, list[Origin])

    def stretches(samples: Floats, ends: Indices) -> list[RunningStretch]:
        pieces = np.split(samples, ends[:-1], axis=1)
        return [
            RunningStretch(origin, piece) for origin, piece in zip(origins, pieces, strict=True)
        ]

    return spec, read_arrays(model_dir / DATA_FILE, stretches)


def random_places(
    stretches: Sequence[RunningStretch], window: int, count: int, rng: np.random.Generator
) -> tuple[Indices, Indices]:
    """`count` or more windows' stretch and start: as many of each class, some of each stretch."""
    lengths = np.array([stretch.samples.shape[1] for stretch in stretches])
    labels = np.unique([stretch.origin.label for stretch in stretches], return_inverse=True)[1]
    shares = lengths / np.bincount(labels, lengths)[labels] / (labels.max() + 1)
    chosen = np.repeat(np.arange(len(stretches)), np.ceil(count * shares).astype(int))
    return chosen, rng.integers(0, lengths[chosen] - window + 1)
