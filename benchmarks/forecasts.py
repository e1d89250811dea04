"""How often a forecast's range holds, how often one is given without cause, and the report's time.

python -m benchmarks.forecasts [simulated] [report] [lives] [--data DIR]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import histories
from benchmarks.measure import VALVEWATCH, print_table, run_command
from edge.domain.summaries import Level
from trainer.outlook.forecast import Forecast, forecast

HISTORIES, SEED = 500, 100


def simulated() -> None:
    limit, rows = [Level(value=1, severity="high")], []
    for number, kind in enumerate(histories.WEARING + histories.HEALTHY):
        rng = np.random.default_rng([SEED, number])
        drawn, row = [histories.simulate(kind, rng) for _ in range(HISTORIES)], [kind]
        for is_explained in (True, False):
            made = ((own, forecast(own.time_s, own.values, limit, is_explained)) for own in drawn)
            given = [(own, result) for own, result in made if isinstance(result, Forecast)]
            row += [f"{len(given) / HISTORIES:.1%}", "", ""]
            if kind in histories.WEARING:
                held = [it.early_s <= own.true_s <= it.late_s for own, it in given]
                width = [
                    (it.late_s - it.early_s) / (own.true_s - own.time_s[-1]) for own, it in given
                ]
                row[-2:] = f"{np.mean(held):.0%}", f"{np.median(width):.0%}"
        rows.append(row)
    header = ["History", "Residual: given", "Held", "Width", "Bare value: given", "Held", "Width"]
    print_table("Forecasts on synthetic histories", header, rows)


def report(scratch: Path) -> None:
    rows = []
    for worn in (0.1, 1.0):
        histories.fill_field(field := scratch / f"field-{worn}", 128, worn)
        command = VALVEWATCH, "report", field, "--out", scratch / "report.html"
        run = min((run_command(*command) for _ in range(3)), key=lambda own: own.seconds)
        rows.append([f"{worn:.0%}", run.seconds, run.peak_mb])
    print_table("report, 128 assets and a year", ["Assets that wear", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("parts", nargs="*", default=["simulated", "report", "lives"])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if "simulated" in given.parts:
            simulated()
        if "report" in given.parts:
            report(Path(folder))
