"""`replay`: warning time on real runs to failure, and its speed and memory on synthetic years.

python -m benchmarks.replay [--data DIR] [--skip-timing]
"""

import argparse
import io
import os
import tempfile
from datetime import timedelta
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.measure import VALVEWATCH, print_table, run_command
from benchmarks.valve_baseline import FIRST_SEED, SUMMER
from trainer.valve.seasons import GIVEN, year_table


def baselines(data, folder, run):
    """Each run's manifest and rows, with a bundle trained on those labelled normal."""
    for life in (data / "ims-life/life.csv", *sorted(data.glob("femto-life/*.csv"))):
        rows = pl.read_csv(life, try_parse_dates=True)
        rows = rows.with_columns(file=f"{life.parent.resolve()}/" + pl.col("file"))
        model, bundle, healthy = (folder / f"{life.stem}{end}" for end in ("", ".vwb", ".csv"))
        rows.filter(label="normal").write_csv(healthy)
        run("train", "pump", healthy, "--machine", life.with_name("machine.toml"), "--out", model)
        run("build", model, "--out", bundle)
        yield life, rows, bundle


def lives(data, folder, run):
    for life, rows, bundle in baselines(data, folder, run):
        alarms = pl.read_csv(io.StringIO(run("replay", bundle, life).stdout), try_parse_dates=True)
        alarms, start, end = alarms.filter(event="raised"), rows["time"].min(), rows["time"].max()
        grades = ("medium", "high", "critical")
        firsts = [
            alarms.filter(pl.col("severity").is_in(grades[at:]), alarm="unfamiliar")["time"].min()
            for at in range(len(grades))
        ]
        shares = [
            f"{(first - start) / (end - start):.1%}" if first else "never" for first in firsts
        ]
        warning = f"{(end - firsts[1]) / timedelta(minutes=1):,.1f}" if firsts[1] else ""
        yield life.stem, (end - start) / timedelta(hours=1), *shares, warning


def speed(folder, run):
    year, table, bundle = year_table(FIRST_SEED), folder / "years.csv", folder / "year.vwb"
    year.filter(pl.col("time") < SUMMER).write_csv(table)
    options = "--baseline", "--group", "valve", "--given", ",".join(GIVEN)
    run("train", "valve", table, *options, "--out", folder / "year")
    run("build", folder / "year", "--out", bundle)
    for years in (1, 5, 20):
        later = (year.with_columns(pl.col("time") + timedelta(365 * n)) for n in range(years))
        pl.concat(later).write_csv(table)
        rows, field = years * len(year), ("--out", folder / f"field-{years}")
        runs = [run("replay", bundle, table, *more) for more in ((), field)]
        yield f"{rows:,}", *(figure for own in runs for figure in (rows / own.seconds, own.peak_mb))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--skip-timing", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run = partial(run_command, VALVEWATCH, env={**os.environ, "XDG_CONFIG_HOME": folder})
        if given.data:
            header = "Run", "Hours", "Medium at", "High at", "Critical at", "High: minutes left"
            print_table("Runs to failure", header, lives(given.data, Path(folder), run))
        if not given.skip_timing:
            header = "Rows", "A second", "MB", "With --out: a second", "MB"
            print_table("Synthetic years", header, speed(Path(folder), run))


if __name__ == "__main__":
    main()
