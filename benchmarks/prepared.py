"""Default models of simulated data, trained once and kept in `build/bench` for every benchmark."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import VALVEWATCH, run_command

FOLDER = Path(__file__).parents[1] / "build" / "bench"


@dataclass(frozen=True)
class Prepared:
    folder: Path
    key: str
    valve: Path
    pump: Path


def mosquitto() -> str:
    if path := shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin"):
        return path
    raise SystemExit("This benchmark needs mosquitto.")


@contextmanager
def prepared() -> Iterator[Prepared]:
    os.environ["XDG_CONFIG_HOME"] = str(FOLDER / "config")  # a key that is not the user's
    key = run_command(VALVEWATCH, "key").stdout.strip()
    for kind, data, *options in [
        ("valve", "rows.csv", "--label", "state"),
        ("pump", "runs/manifest.csv"),
    ]:
        if not (FOLDER / f"{kind}.vwb").exists():
            for stale in (kind, Path(data).parts[0]):
                shutil.rmtree(FOLDER / stale, ignore_errors=True)
            run_command(VALVEWATCH, "simulate", kind, "--out", FOLDER / Path(data).parts[0])
            run_command(VALVEWATCH, "train", kind, FOLDER / data, *options, "--out", FOLDER / kind)
            run_command(VALVEWATCH, "build", FOLDER / kind, "--out", FOLDER / f"{kind}.vwb")
    yield Prepared(FOLDER, key, FOLDER / "valve.vwb", FOLDER / "pump.vwb")
