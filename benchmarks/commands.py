"""Every command and Python call on small, usual and ten-times synthetic input.

python -m benchmarks.commands [tables seasons recordings training others demo]

`train`, `build`, `retrain` and `simulate` are each one Python call, and are timed as commands.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import trainer
from benchmarks.gateway import ROWS, SIGNAL, assets
from benchmarks.measure import (
    VALVEWATCH,
    VALVEWATCH_EDGE,
    best_seconds,
    print_table,
    run_command,
)
from benchmarks.prepared import Prepared, mosquitto, prepared
from tests.station import Station, until
from trainer.pump.simulator import RATE_HZ, simulate_state
from trainer.readers import Entry
from trainer.replay.run import replay
from trainer.valve.seasons import GIVEN, write_year, year_table
from trainer.valve.simulator import LABEL_COLUMN, PAPER_ROWS, simulated_columns

SEED = 1901  # nothing was tuned on it
SPEED_RPM = 1450
BRIEF_S = 1.0  # what ends sooner is timed three times, and the least counts
Row = tuple[object, ...]


def once(*argv: object) -> str:
    run = run_command(*argv)
    return f"{run.seconds:.2f} s, {run.peak_mb:.0f} MB"


def best(*argv: object) -> str:
    """For what can be repeated."""
    runs = [run_command(*argv)]
    runs += [run_command(*argv) for _ in range(2 * (runs[0].seconds < BRIEF_S))]
    return f"{min(run.seconds for run in runs):.2f} s, {runs[0].peak_mb:.0f} MB"


def command(name: str, inputs: Iterable[object], *argv: object) -> Row:
    """Each input in turn stands in for `...` among the arguments."""
    return name, *(best(*(own if arg is ... else arg for arg in argv)) for own in inputs)


def call(name: str, inputs: Iterable[object], job: Callable[[object], object]) -> Row:
    def seconds(own: object) -> float:
        first = best_seconds(partial(job, own), 1)
        return min(first, best_seconds(partial(job, own), 2)) if first < BRIEF_S else first

    return name, *(f"{seconds(own):.3g} s" for own in inputs)


def trained(model: Path, *arguments: object) -> tuple[str, str]:
    """What `train` and `build` took. The bundle lies beside `model`."""
    return (
        once(VALVEWATCH, "train", *arguments, "--out", model),
        once(VALVEWATCH, "build", model, "--out", model.with_suffix(".vwb")),
    )


def valves(rows: int, seed: int = SEED) -> pl.DataFrame:
    return pl.DataFrame(simulated_columns(rows, seed))


def manifest(path: Path, entries: Sequence[dict[str, object]]) -> Path:
    pl.DataFrame(entries).write_csv(path)
    return path


def tables(models: Prepared, folder: Path) -> Iterator[Row]:
    rows, model, bundle = valves(1_000_000), trainer.open_model(models.valve), models.valve
    files = [folder / f"{count}.csv" for count in (1, 100_000, 1_000_000)]
    for file in files:
        rows.head(int(file.stem)).write_csv(file)
    to_file = "sh", "-c", 'exec "$@" > "$0"', folder / "verdicts.csv"
    yield command("`inspect` 1, 100k, 1M rows of 40 columns", files, VALVEWATCH, "inspect", ...)
    yield command("`predict` into a pipe", files, VALVEWATCH, "predict", bundle, ...)
    yield command("`predict` into a file", files, *to_file, VALVEWATCH, "predict", bundle, ...)
    yield command("`evaluate`", files, VALVEWATCH, "evaluate", bundle, ...)
    yield call("`read_table`", files, trainer.read_table)
    yield call("`trainer.predict`", files, partial(trainer.predict, model))
    yield call("`trainer.evaluate`", files, partial(trainer.evaluate, model))
    rows.head(100).write_csv(folder / "part.csv")
    entry = {"file": "part.csv"}
    lists = [manifest(folder / f"list-{n}.csv", [entry] * n) for n in (1, 20, 200)]
    name = "`predict` a manifest of 1, 20, 200 tables of 100 rows"
    yield command(name, lists, VALVEWATCH, "predict", bundle, ...)
    yield call("`read_manifest`", lists, trainer.read_manifest)


def seasons(_: Prepared, folder: Path) -> Iterator[Row]:
    year = year_table(SEED)
    years = pl.concat(year.with_columns(pl.col("time") + timedelta(365 * n)) for n in range(10))
    files = [folder / f"{count}.csv" for count in (12 * 24 * 10, len(year), len(years))]
    for file in files:
        write_year(years.head(int(file.stem)), file)
    spring, grouped = folder / "spring.csv", ("--baseline", "--group", "valve")
    write_year(year.head(len(year) // 4), spring)
    given = "--given", ",".join(GIVEN)
    yield command("`inspect` 12 valves' 10 days, year, 10 years", files, VALVEWATCH, "inspect", ...)
    for name, options in (("nothing given", grouped), ("`--given`", grouped + given)):
        model = folder / f"model-{len(options)}"
        trained(model, "valve", spring, *options)
        bundle = model.with_suffix(".vwb")
        yield command(f"`predict` a baseline, {name}", files, VALVEWATCH, "predict", bundle, ...)
    model, fields = trainer.open_model(bundle), [file.with_suffix(".field") for file in files]
    yield call("`trainer.predict`, the last", files, partial(trainer.predict, model))
    pairs = list(zip(files, fields, strict=True))
    yield "`replay --out`", *(once(VALVEWATCH, "replay", bundle, a, "--out", b) for a, b in pairs)
    yield call("`replay` from Python", files, partial(replay, model))
    page = "--out", folder / "report.html"
    yield command("`report --out`", fields, VALVEWATCH, "report", ..., *page)
    yield call("`field_report`", fields, trainer.field_report)
    runs = [trained(file.with_suffix(".model"), "valve", file, *grouped, *given) for file in files]
    yield from zip(("`train valve --baseline --given`", "`build`"), *runs, strict=True)


def recordings(models: Prepared, folder: Path) -> Iterator[Row]:
    minute, files = simulate_state("normal", 60, SEED), []
    for seconds in (3, 600, 6000):
        files.append(folder / f"{seconds}.npy")
        np.save(files[-1], np.resize(minute, (seconds * RATE_HZ, minute.shape[1])))
    bundle, model = models.pump, trainer.open_model(models.pump)
    stated = "--rate", RATE_HZ, "--speed", SPEED_RPM
    entries = [Entry(file, rate_hz=RATE_HZ, speed_rpm=SPEED_RPM) for file in files]
    yield command("`inspect` 3 s, 10 min, 100 min", files, VALVEWATCH, "inspect", ...)
    yield command("`predict`", files, VALVEWATCH, "predict", bundle, ..., *stated)
    yield command("`analyse`", files, VALVEWATCH, "analyse", ..., *stated)
    more = "--against", bundle, "--out", folder / "analysis.html"
    yield command("`analyse --against --out`", files, VALVEWATCH, "analyse", ..., *stated, *more)
    yield call("`read_recording`", entries, lambda entry: entry.open().read())
    yield call("`trainer.predict`", entries, partial(trainer.predict, model))
    yield call("`trainer.analyse`", entries, lambda e: trainer.analyse(e.open(), None, SPEED_RPM))
    entry = {"file": files[0].name, "label": "normal", "rate": RATE_HZ, "speed_rpm": SPEED_RPM}
    route = [entry | {"time": datetime(2025, 1, 1) + timedelta(hours=n)} for n in range(1000)]
    lists = [manifest(folder / f"list-{n}.csv", route[:n]) for n in (1, 100, 1000)]
    for verb in ("predict", "evaluate", "replay"):
        name = f"`{verb}` a manifest of 1, 100, 1,000 recordings of 3 s"
        yield command(name, lists, VALVEWATCH, verb, bundle, ...)


def training(_: Prepared, folder: Path) -> Iterator[Row]:
    later, events = valves(PAPER_ROWS, SEED + 1), []
    for state in ("normal", "severe"):
        for n, part in enumerate(later.filter(state=state).head(45).iter_slices(15)):
            part.drop(LABEL_COLUMN).write_csv(folder / f"{state}-{n}.csv")
            events.append({"file": f"{state}-{n}.csv", "label": state})
    labelled, runs = manifest(folder / "events.csv", events), []
    for rows in (150, PAPER_ROWS, 10 * PAPER_ROWS):
        table, model = folder / f"{rows}.csv", folder / f"valve-{rows}"
        runs.append(
            (
                once(
                    VALVEWATCH, "simulate", "valve", "--rows", rows, "--seed", SEED, "--out", table
                ),
                *trained(model, "valve", table, "--label", LABEL_COLUMN),
                once(VALVEWATCH, "retrain", model, labelled, "--out", model.with_suffix(".new")),
            )
        )
    names = "`simulate valve` 150, 1,431, 14,310 rows", "`train`", "`build`", "`retrain`, 6 events"
    yield from zip(names, *runs, strict=True)
    runs = []
    for count in (4, 20, 200):
        data = folder / f"runs-{count}"
        runs.append(
            (
                once(
                    VALVEWATCH, "simulate", "pump", "--runs", count, "--seed", SEED, "--out", data
                ),
                *trained(folder / f"pump-{count}", "pump", data / "manifest.csv"),
            )
        )
    yield from zip(
        ("`simulate pump` 80, 400, 4,000 windows", "`train`", "`build`"), *runs, strict=True
    )
    more = trainer.simulate_pump(folder / "more-runs", SEED + 1, 3)
    retrained = once(VALVEWATCH, "retrain", folder / "pump-20", more, "--out", folder / "pump.new")
    yield "`retrain`, 3 more runs", "", retrained, ""


def console_start(folder: Path) -> str:
    def start() -> None:
        places = "--field", folder / "field", "--models", folder / "models"
        argv = VALVEWATCH, "console", "--no-broker", "--no-browser", *places
        with subprocess.Popen(argv, stdout=subprocess.PIPE) as process:
            said = process.stdout.readline()
            process.kill()
        assert b"http" in said

    return f"{best_seconds(start, 1):.2f} s"


def others(models: Prepared, folder: Path) -> Iterator[Row]:
    yield "`python -c 'import numpy'`", best(sys.executable, "-c", "import numpy")
    yield "`valvewatch --help`", best(VALVEWATCH, "--help")
    yield "`key`", best(VALVEWATCH, "key")
    yield call("`open_model` valve", [models.valve], trainer.open_model)
    yield call("`open_model` pump", [models.pump], trainer.open_model)
    # Another model of the same columns, so that there is something to swap and roll back.
    valves(150).write_csv(table := folder / "rows.csv")
    trained(folder / "other", "valve", table, "--label", LABEL_COLUMN, "--quick")
    valve = folder / "other.vwb"
    with closing(Station(mosquitto(), folder, [models.key])) as station:
        captures = "report_interval = 0\ncaptures = { every = 0.001 }"
        gateway = station.running(assets(models, 1, 1, captures))
        with gateway.fifo("p0.fifo") as fifo:
            for _ in range(100):
                fifo.write(SIGNAL.tobytes())
        station.client.publish("v0", ROWS[0])
        station.client.wait("p0/diagnosis", 2000)
        count = len(until(lambda: list(gateway.state.glob("captures/*.vwc"))))
        broker, config = ("--broker", station.broker.url), gateway.config
        pulled = once(VALVEWATCH, "pull", "--out", folder / "field", *broker)
        yield f"`pull` {count} captures, 2,000 diagnoses", pulled
        for name, *argv in [
            ("`deploy` a pump's shadow", "deploy", models.pump, "p0", "--shadow"),
            ("`deploy` valve", "deploy", valve, "v0", "--force"),
            ("`rollback`", "rollback", "v0"),
            ("`capture`", "capture", "v0"),
            ("`shelve`", "shelve", "v0", "--for", "1h"),
        ]:
            yield name, once(VALVEWATCH, *argv, *broker)
        for verb, *argv in [
            ("install", "v0", valve, "--force"),
            ("rollback", "v0"),
            ("shelve", "p0", "--for", "1h"),
            ("status",),
            ("points",),
            ("check", "--seconds", 0),
        ]:
            yield f"`valvewatch-edge {verb}`", once(VALVEWATCH_EDGE, verb, config, *argv)
    yield "`console`, until it listens", console_start(folder)


def demo(*_: object) -> Iterator[Row]:
    yield "`demo --seconds 5`", once(VALVEWATCH, "demo", "--seconds", 5)


def main() -> None:
    sized = {part.__name__: part for part in (tables, seasons, recordings, training)}
    parts = sized | {"others": others, "demo": demo}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="by default all")
    if unknown := set(names := parser.parse_args().parts or parts) - set(parts):
        parser.error(f"no part {min(unknown)}; there are {', '.join(parts)}")
    with prepared() as models:
        for name in names:
            cells = ("Small", "Usual", "Ten times") if name in sized else ("Time, peak memory",)
            with tempfile.TemporaryDirectory() as folder:
                rows = parts[name](models, Path(folder))
                print_table(name.capitalize(), ("Synthetic input", *cells), rows)


if __name__ == "__main__":
    main()
