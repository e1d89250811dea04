"""Runs every benchmark in turn: `python -m benchmarks [--data DIR] [NAME...]`."""

import argparse
import subprocess
import sys

TIMING = {
    "commands": [],
    "readers": [],
    "valve_speed": ["--large"],
    "pump_speed": [],
    "sources": [],
    "gateway": ["--million"],
    "scada": [],
    "faults": [],
    "nuisance": [],
    "console": [],
    "forecasts": [],
    "arm": [],
}
ON_PUBLIC_DATA = (
    "valve_cost",
    "valve_baseline",
    "pump_accuracy",
    "pump_baseline",
    "findings",
    "replay",
    "forecasts",
    "field_loop",
    "valve_study",
    "pump_study",
)

parser = argparse.ArgumentParser()
parser.add_argument("--data", help="the folder of public data sets")
parser.add_argument("names", nargs="*", help="by default all")
given = parser.parse_args()
runs = TIMING | {name: ["--data", given.data] for name in ON_PUBLIC_DATA if given.data}
if unknown := set(given.names) - set(runs):
    parser.error(f"no benchmark {min(unknown)}, or it needs --data")
failed = [
    name
    for name in given.names or runs
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *runs[name]]).returncode
]
sys.exit(f"These did not finish: {', '.join(failed)}" if failed else 0)
