"""How often a forecast's range holds, how often one is given without cause, and the report's time.

python -m benchmarks.forecasts [simulated] [report] [lives] [--data DIR]
"""

import argparse
import os
import tempfile
from collections import defaultdict
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import t as student

from benchmarks import histories
from benchmarks.measure import VALVEWATCH, print_table, run_command
from benchmarks.replay import baselines
from edge.domain.messages import SEVERITY_NAMES
from edge.domain.summaries import Level
from trainer.field.folder import FieldFolder
from trainer.outlook.forecast import Forecast, Kind, forecast
from trainer.outlook.history import read_history
from trainer.outlook.report import field_report

HISTORIES, SEED = 500, 100
CUTS = np.arange(0.2, 1, 0.01)  # of a life, whose first fifth or so was trained on
PEERS = {
    "Straight line": (lambda dB: dB, 1),
    "Straight line, last third": (lambda dB: dB, 1 / 3),
    "Exponential": (lambda dB: np.log(np.maximum(dB, 0.1)), 1),
    "Exponential, last third": (lambda dB: np.log(np.maximum(dB, 0.1)), 1 / 3),
}


def simulated() -> None:
    limit, rows = [Level(value=1, severity="high")], []
    for number, kind in enumerate(histories.WEARING + histories.HEALTHY):
        rng = np.random.default_rng([SEED, number])
        drawn, row = [histories.simulate(kind, rng) for _ in range(HISTORIES)], [kind]
        for taken_as in (Kind.RESIDUAL, Kind.VALUE):
            made = ((own, forecast(own.time_s, own.values, limit, taken_as)) for own in drawn)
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


def fitted_range(life: np.ndarray, values: np.ndarray, limit: float) -> np.ndarray:
    """Where a least-squares line's 80% prediction band meets the limit, at most a life ahead."""
    (slope, level), covariance = np.polyfit(life - life[-1], values, 1, cov=True)
    ahead = np.linspace(0, 1, 2001)
    noise = np.var(values - slope * (life - life[-1]), ddof=2)
    error = np.sqrt(
        noise + np.polyval([covariance[0, 0], 2 * covariance[0, 1], covariance[1, 1]], ahead)
    )
    bands = level + slope * ahead + np.outer([1, -1], student.isf(0.1, len(life) - 2) * error)
    return life[-1] + np.where(bands >= limit, ahead, 1).min(axis=1)


def ranges(field: Path):
    """(method, early, late, true) in lives, for each cut at which `report` gives a forecast.

    The true time is when the alarm next rises to the limit's severity, or else the run's end.
    """
    folder = FieldFolder(field)
    history = read_history(folder.asset(*next(iter(folder.assets()))))
    (start_s, end_s), (_, time_s, values) = history.span_s, history.deviation
    span_s, known = end_s - start_s, np.isfinite(values)
    life, values = (time_s[known] - start_s) / span_s, values[known]
    raised = [own for own in history.events if (own.event, own.alarm) == ("raised", "unfamiliar")]
    for cut in CUTS:
        cut_s = start_s + cut * span_s
        (asset,) = field_report(field, end=datetime.fromtimestamp(cut_s, UTC)).assets
        if not asset.standing.outlook:
            continue
        ours = asset.standing.outlook.forecast
        grade = SEVERITY_NAMES.index(ours.level.severity)
        later = (own.time_s for own in raised if own.time_s > cut_s and own.grade >= grade)
        true = (next(later, end_s) - start_s) / span_s
        yield (
            "valvewatch",
            (ours.early_s - start_s) / span_s,
            (ours.late_s - start_s) / span_s,
            true,
        )
        for name, (scaled, share) in PEERS.items():
            seen = (life <= cut) & (life >= cut * (1 - share))
            yield (
                name,
                *fitted_range(life[seen], scaled(values[seen]), scaled(ours.level.value)),
                true,
            )


def interval_scores(rows: list[list[float]]) -> np.ndarray:
    """Width, plus ten times any miss: the proper score of an 80% range (Gneiting and Raftery)."""
    early, late, true = np.array(rows).T
    return late - early + 10 * (np.maximum(early - true, 0) + np.maximum(true - late, 0))


def lives(fields: dict[str, Path]) -> None:
    pooled, by_run = defaultdict(list), []
    for name, field in fields.items():
        found = defaultdict(list)
        for method, *row in ranges(field):
            found[method].append(row)
            pooled[method].append(row)
        if scores := [f"{interval_scores(rows).mean():.2f}" for rows in found.values()]:
            by_run.append([name, f"{len(found['valvewatch'])} of {len(CUTS)}", *scores])
    print_table("Interval score by run", ["Run", "Given", *pooled], by_run)
    table = []
    for method, rows in pooled.items():
        early, late, true = np.array(rows).T
        held, scores = np.mean((early <= true) & (true <= late)), interval_scores(rows)
        table.append(
            [method, f"{held:.0%}", np.median(late - early), scores.mean(), np.median(scores)]
        )
    header = ["Method", "Held", "Median width", "Mean interval score", "Median"]
    print_table("Runs to failure, in lives", header, table)


def replayed(data: Path, scratch: Path) -> dict[str, Path]:
    run = partial(run_command, VALVEWATCH, env={**os.environ, "XDG_CONFIG_HOME": str(scratch)})
    fields = {}
    for life, _, bundle in baselines(data, scratch, run):
        fields[life.stem] = scratch / f"{life.stem}-field"
        run("replay", bundle, life, "--out", fields[life.stem])
    return fields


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
        if "lives" in given.parts and given.data:
            lives(replayed(given.data, Path(folder)))
