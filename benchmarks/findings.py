"""Findings on public and simulated rigs: `python -m benchmarks.findings --data DIR`."""

import argparse
import csv
import os
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import soundfile
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from benchmarks.measure import VALVEWATCH, print_table, run_command
from codegen.build import build
from edge.basics.arrays import resample
from edge.domain.channels import Channel
from edge.domain.symptoms import Finding, names_a_part
from edge.machinery.baseline import Baseline, fit_baseline
from edge.machinery.machine import Machine, read_machine
from edge.pump.stream import VibrationStream
from tests.edge.machinery.rig import Rig
from trainer.analysis.recording import analyse
from trainer.inference import open_model
from trainer.pump import simulator as pump
from trainer.pump.options import PumpOptions
from trainer.pump.training import train_pump
from trainer.readers import Recording, read_manifest, read_recording

MANIFESTS = {
    "hit-sm": "hit-sm-bearing/by-rig.csv",
    "uestc": "uestc-bearing/by-speed.csv",
    "cwru": "cwru-bearing/by-size.csv",
    "paderborn": "paderborn-bearing/by-bearing.csv",
    "pump": "pump-cavitation-vib/by-repeat.csv",
}
_PARTS = {
    "oute": Finding.OUTER_RACE,
    "inne": Finding.INNER_RACE,
    "ball": Finding.ROLLING_ELEMENT,
}
_RACES = (Finding.OUTER_RACE, Finding.INNER_RACE)
_HEADER = ["Race faults", "Named right", "Only `bearing`", "Recordings", "Anything wrong named"]


@dataclass(frozen=True)
class Case:
    recording: Recording
    machine: Machine
    speed_rpm: float | None
    part: Finding | None
    cells: dict[str, str]

    @property
    def is_healthy(self) -> bool:
        return self.cells["label"] in ("normal", "healthy")


class Tally(Counter[str]):
    def add(self, part: Finding | None, findings: Iterable[str | None]) -> None:
        """On a sound bearing every finding is wrong. On a damaged one `bearing` is not."""
        names = set(findings)
        self["all"] += 1
        self["wrong"] += bool(names - ({part, Finding.BEARING} if part else set()))
        if part in _RACES:
            self["races"] += 1
            self["right"] += names == {part}
            self["vague"] += names == {Finding.BEARING}

    def row(self, *first: object) -> tuple[object, ...]:
        return *first, *(self[key] for key in ("races", "right", "vague", "all", "wrong"))


def cases(manifest: Path) -> list[Case]:
    machine = read_machine(manifest.with_name("machine.toml"))
    with manifest.open(newline="") as file:
        rows = list(csv.DictReader(file))
    return [
        Case(entry.open(), machine, float(row["speed_rpm"]), _PARTS.get(row["label"][:4]), row)
        for entry, row in zip(read_manifest(manifest), rows, strict=True)
    ]


def tally(some: Iterable[Case], against: Baseline | None = None) -> Tally:
    found = Tally()
    for case in some:
        symptoms = analyse(case.recording, case.machine, case.speed_rpm, against).findings
        found.add(case.part, [symptom.finding for symptom in symptoms])
    return found


def baseline_of(healthy: Sequence[Case]) -> Baseline:
    first = healthy[0]
    runs = ((case.recording.read().T, case.speed_rpm or 0) for case in healthy)
    found = fit_baseline(
        runs, first.recording.require_rate(), first.recording.channels, first.machine
    )
    assert found
    return found


def rewritten(
    path: Path, samples: np.ndarray, rate_hz: float, unit: str | None = None
) -> Recording:
    soundfile.write(path, samples.T, round(rate_hz), subtype="FLOAT")
    return read_recording(path, unit=unit)


def handicaps(every: Sequence[Case], scratch: Path) -> Iterator[tuple[object, ...]]:
    def off(factor: float) -> Callable[[Case], Case]:
        return lambda case: replace(case, speed_rpm=factor * (case.speed_rpm or 0))

    def shortened(case: Case) -> Case:
        rate_hz = case.recording.require_rate()
        samples = case.recording.read().T[:, : round(1.5 * rate_hz)]
        return replace(case, recording=rewritten(scratch, samples, rate_hz))

    def slowed(case: Case) -> Case:
        length = round(case.recording.samples * 2000 / case.recording.require_rate())
        samples = resample(case.recording.read().T, length)
        return replace(case, recording=rewritten(scratch, samples, 2000))

    changes = {
        "no machine file": lambda case: replace(case, machine=Machine()),
        "nor a speed": lambda case: replace(case, machine=Machine(), speed_rpm=None),
        "speed stated 3% higher": off(1.03),
        "speed stated 5% lower": off(0.95),
        "the first 1.5 s": shortened,
        "resampled to 2 kHz": slowed,
    }
    for name, change in changes.items():
        yield tally(map(change, every)).row(name)


class Trained:
    """A baseline of some healthy recordings, made and run by the commands."""

    def __init__(self, healthy: Sequence[Case], folder: Path):
        self._folder = folder = Path(tempfile.mkdtemp(dir=folder))
        self._env = {**os.environ, "XDG_CONFIG_HOME": str(folder)}
        self._bundle, machine = (
            folder / "b.vwb",
            healthy[0].recording.path.with_name("machine.toml"),
        )
        self._run("train", "pump", self._list(healthy), "--machine", machine, "--out", folder / "m")
        self._run("build", folder / "m", "--out", self._bundle)

    def model(self) -> Any:
        return open_model(self._bundle, [self._run("key").strip()])

    def rows(self, command: str, some: Sequence[Case]) -> list[dict[str, str]]:
        return list(csv.DictReader(self._run(command, self._bundle, self._list(some)).splitlines()))

    def _list(self, some: Sequence[Case]) -> Path:
        rows = [case.cells | {"file": str(case.recording.path.resolve())} for case in some]
        pl.DataFrame(rows).write_csv(manifest := self._folder / "listed.csv", quote_style="never")
        return manifest

    def _run(self, *arguments: object) -> str:
        return run_command(VALVEWATCH, *arguments, env=self._env).stdout


def other_bearings(paderborn: Sequence[Case], folder: Path) -> Iterator[tuple[object, ...]]:
    found: dict[tuple[str, str], Tally] = defaultdict(Tally)
    for group in sorted({case.cells["group"] for case in paderborn}):
        own = [case for case in paderborn if case.cells["group"] == group]
        trained = Trained([c for c in paderborn if c.is_healthy and c not in own], folder)
        model, rows = trained.model(), trained.rows("predict", own)
        for case in own:
            state, path = "healthy" if case.is_healthy else "damaged", case.recording.path
            symptoms = analyse(case.recording, None, case.speed_rpm, model).findings
            found["analyse --against", state].add(case.part, [s.finding for s in symptoms])
            names = {row["finding"] for row in rows if Path(row["file"]).name == path.name}
            found["predict", state].add(case.part, names - {"", Finding.BROADBAND})
    yield from (own.row(", ".join(key)) for key, own in sorted(found.items()))


def own_runs(rigs: dict[str, list[Case]]) -> Iterator[tuple[object, ...]]:
    apart = {"uestc": rigs["uestc"]}
    for case in rigs["hit-sm"]:
        apart.setdefault(f"hit-sm, {case.cells['group']}", []).append(case)
    for name, rig in apart.items():
        against = baseline_of([case for case in rig if case.is_healthy])
        yield tally([case for case in rig if case.part], against).row(name)


def rotor(folder: Path) -> Iterator[tuple[object, ...]]:
    healthy = read_recording(folder / "real-healthy.csv")
    machine = Machine(speed_rpm=1300)  # read from the spectra: a belt drives the rotor
    against = baseline_of([Case(healthy, machine, machine.speed_rpm, None, {})])
    for fault in ("imbalance", "misalignment", "looseness"):
        found = analyse(folder / f"real-{fault}.csv", against=against).findings
        yield fault, ", ".join(str(symptom.finding) for symptom in found)


def life(snapshots: Sequence[Case], folder: Path) -> Iterator[tuple[object, ...]]:
    """Each finding of `predict`, and each alarm of `replay`."""
    trained, hours = Trained([case for case in snapshots if case.is_healthy], folder), {}
    start = datetime.fromisoformat(snapshots[0].cells["time"][:19])
    for command in ("predict", "replay"):
        for row in trained.rows(command, snapshots):
            age_h = (datetime.fromisoformat(row["time"][:19]) - start).total_seconds() / 3600
            if row.get("finding"):
                hours.setdefault(f"{row['finding']} on {row['where']}", []).append(age_h)
            elif command == "replay":
                said = f"{row['alarm']} {row['event']}, {row['severity']}: {row['detail'][:50]}"
                hours.setdefault(said, []).append(age_h)
    for said, seen in hours.items():
        yield said, f"{seen[0]:.0f}", f"{seen[-1]:.0f}", len(seen)


def simulated(scratch: Path, count: int = 100, seed: int = 19_000) -> Iterator[tuple[object, ...]]:
    rng, counts = np.random.default_rng(seed), Counter[tuple[str, bool, str]]()
    parts = {"healthy": None} | {str(part): part for part in (*_PARTS.values(), Finding.CAGE)}
    for number in range(count):
        rig = Rig.draw(rng)
        runs = [(rig.run(12, seed=seed + count + number), rig.stated_rpm)]
        against = fit_baseline(runs, rig.rate_hz, [Channel(unit="m/s2")], rig.machine)
        for name, part in parts.items():
            samples = rig.run(6, part, size=rng.uniform(0.5, 2), seed=seed + number)
            recording = rewritten(scratch, samples, rig.rate_hz, "m/s2")
            for baseline in (None, against):
                names = {
                    s.finding for s in analyse(recording, rig.machine, None, baseline).findings
                }
                counts[name, bool(baseline), "right"] += names == {part} - {None}
                wrong = names - ({part, Finding.BEARING} if part else set())
                counts[name, bool(baseline), "wrong"] += bool(wrong)
    for name in parts:
        yield name, *(counts[name, has, how] for has in (False, True) for how in ("right", "wrong"))


def healthy_pump(
    folder: Path, runs: int = 200, seconds: float = 120
) -> Iterator[tuple[object, ...]]:
    """A baseline's whole stream, with the levels and measures."""
    entries = [e for e in read_manifest(pump.simulate_pump(folder / "runs")) if e.label == "normal"]
    train_pump(entries, folder / "pump", PumpOptions(machine=Rig().machine))
    model: Any = build(folder / "pump", folder / "pump.vwb", Ed25519PrivateKey.generate()).model
    stream, rng = VibrationStream(model, pump.RATE_HZ, pump.CHANNELS), np.random.default_rng(3000)
    windows, named, cpu_s = 0, 0, 0.0
    for _ in range(runs):
        seed = int(rng.integers(2**31))
        samples = pump.simulate_state("normal", seconds, seed, run=pump.Run.draw(rng))
        stream.reset()
        start = time.process_time()
        verdicts = [window.verdict for window in stream.feed(samples)]
        cpu_s += time.process_time() - start
        named += sum(any(names_a_part(s.finding) for s in own.symptoms) for own in verdicts)
        windows += len(verdicts)
    yield f"{windows:,}", named, f"{cpu_s / (windows * stream.window_s):.3%}"


def main(data: Path, scratch: Path) -> None:
    rigs = {name: cases(data / manifest) for name, manifest in MANIFESTS.items()}
    every = [case for rig in rigs.values() for case in rig]
    print_table("No baseline", ["", *_HEADER], (tally(rig).row(name) for name, rig in rigs.items()))
    print_table("All of those, with a handicap", ["", *_HEADER], handicaps(every, scratch))
    print_table(
        "Paderborn against other bearings",
        ["", *_HEADER],
        other_bearings(rigs["paderborn"], scratch.parent),
    )
    print_table("Damaged bearings against the rig's healthy runs", ["", *_HEADER], own_runs(rigs))
    print_table("brito-rotor", ["Fault", "Findings"], rotor(data / "brito-rotor-4ch"))
    header = ["Finding or alarm", "First, h", "Last, h", "Snapshots"]
    print_table("ims-life", header, life(cases(data / "ims-life/life.csv"), scratch.parent))
    header = ["", "Right", "Wrong", "Right, with a baseline", "Wrong, with one"]
    print_table("100 rigs (synthetic)", header, simulated(scratch))
    header = ["Windows", "With a finding", "Share of a core"]
    print_table("A healthy pump (synthetic)", header, healthy_pump(scratch.parent))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=Path, required=True)
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args().data, Path(folder, "recording.wav"))
