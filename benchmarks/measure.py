"""Timing and printing for every benchmark."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

VALVEWATCH = str(Path(sys.executable).with_name("valvewatch"))
VALVEWATCH_EDGE = str(Path(sys.executable).with_name("valvewatch-edge"))

# A child inherits its parent's peak memory, so a small launcher stands between us and it.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[2:])
peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
open(sys.argv[1], "w").write(json.dumps([time.perf_counter() - start, peak_mb]))
sys.exit(code)
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float
    stdout: str


def best_seconds(job: Callable[[], object], repeats: int = 5, calls: int = 1) -> float:
    """The least time of one call, over `repeats` rounds of `calls`."""
    rounds = []
    for _ in range(repeats):
        start = time.perf_counter()
        for _ in range(calls):
            job()
        rounds.append((time.perf_counter() - start) / calls)
    return min(rounds)


def run_command(*argv: object, env: Mapping[str, str] | None = None) -> Run:
    """Run a program to its end, for its wall time and the peak memory of its largest process."""
    with tempfile.NamedTemporaryFile() as usage:
        command = [sys.executable, "-S", "-c", _LAUNCHER, usage.name, *map(str, argv)]
        done = subprocess.run(command, capture_output=True, text=True, env=env)
        if done.returncode:
            raise RuntimeError(f"{argv} failed:\n{done.stderr}")
        return Run(*json.loads(usage.read()), done.stdout)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return str(value)

    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(cell, row))} |", flush=True)
