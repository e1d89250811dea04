"""Every command and Python entry point on small, usual and ten-times synthetic input."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

import trainer
from benchmarks.gateway import ROWS, SIGNAL, assets
from benchmarks.measure import (
    VALVEWATCH,
    VALVEWATCH_EDGE,
    Run,
    best_seconds,
    print_table,
    run_command,
)
from benchmarks.prepared import Prepared, mosquitto, prepared
from tests.station import Station, until
from trainer.pump.simulator import RATE_HZ, simulate_state
from trainer.readers import Entry

SEED = 4242  # nothing was tuned on it
Row = tuple[object, ...]


def cell(run: Run) -> str:
    return f"{run.seconds:.2f} s, {run.peak_mb:.0f} MB"


def best(*argv: object) -> Run:
    return min((run_command(*argv) for _ in range(3)), key=lambda run: run.seconds)


def on_files(models: Prepared, folder: Path) -> Iterator[Row]:
    tables, recordings = [], []
    for rows, seconds in ((1, 1.2), (100_000, 600), (1_000_000, 6000)):
        tables.append(folder / f"{rows}.csv")
        trainer.simulate_valve(tables[-1], SEED, max(rows, 100))
        if rows == 1:
            tables[-1].write_text("".join(tables[-1].read_text().splitlines(keepends=True)[:2]))
        recordings.append(folder / f"{seconds}.npy")
        piece = simulate_state("normal", min(seconds, 60), SEED)
        np.save(recordings[-1], np.tile(piece, (max(round(seconds / 60), 1), 1)))
    rate = ("--rate", RATE_HZ)
    for name, files, before, after in [
        ("`inspect` 1, 100k, 1M rows", tables, ["inspect"], []),
        ("`predict` valve, the same", tables, ["predict", models.valve], []),
        ("`evaluate` valve, the same", tables, ["evaluate", models.valve], []),
        ("`inspect` 1.2 s, 10 min, 100 min", recordings, ["inspect"], []),
        ("`predict` pump, the same", recordings, ["predict", models.pump], rate),
    ]:
        runs = [
            (run_command if i else best)(VALVEWATCH, *before, f, *after)
            for i, f in enumerate(files)
        ]
        yield name, *map(cell, runs)
    entries = [Entry(file, rate_hz=RATE_HZ) for file in recordings]
    for kind, bundle, files in (("valve", models.valve, tables), ("pump", models.pump, entries)):
        model = trainer.open_model(bundle)
        seconds = [
            best_seconds(lambda m=model, f=f: trainer.predict(m, f), 1 if i else 5)
            for i, f in enumerate(files)
        ]
        yield f"`trainer.predict` {kind}, the same", *(f"{s:.3g} s" for s in seconds)


def training(folder: Path) -> Iterator[Row]:
    cells: dict[str, list[str]] = {}
    for size, (rows, runs) in enumerate(((150, 4), (1431, 20), (14_310, 200))):
        trainer.simulate_valve(table := folder / f"train-{size}.csv", SEED, rows)
        manifest = trainer.simulate_pump(folder / f"runs-{size}", SEED, runs)
        for kind, sizes, *arguments in [
            ("valve", "150, 1,431, 14,310 rows", table, "--label", "state"),
            ("pump", "80, 400, 4,000 windows", manifest),
        ]:
            model = folder / f"{kind}-{size}"
            trained = run_command(VALVEWATCH, "train", kind, *arguments, "--out", model)
            built = run_command(VALVEWATCH, "build", model, "--out", model.with_suffix(".vwb"))
            cells.setdefault(f"`train {kind}` {sizes}", []).append(cell(trained))
            cells.setdefault(f"`build` {kind}, the same", []).append(cell(built))
    yield from ((name, *found) for name, found in cells.items())


def in_the_field(models: Prepared, folder: Path) -> Iterator[Row]:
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
        pump, valve = (folder / f"{kind}-1.vwb" for kind in ("pump", "valve"))
        for name, *argv in [
            (
                f"`pull` {count} captures, 2,000 diagnoses",
                VALVEWATCH,
                "pull",
                "--out",
                folder / "field",
                *broker,
            ),
            ("`deploy` pump", VALVEWATCH, "deploy", pump, "p0", *broker),
            ("`deploy` valve", VALVEWATCH, "deploy", valve, "v0", *broker),
            ("`rollback`", VALVEWATCH, "rollback", "p0", *broker),
            ("`capture`", VALVEWATCH, "capture", "v0", *broker),
            ("`valvewatch-edge install`", VALVEWATCH_EDGE, "install", config, "p0", pump),
            ("`valvewatch-edge rollback`", VALVEWATCH_EDGE, "rollback", config, "p0"),
            ("`valvewatch-edge shelve`", VALVEWATCH_EDGE, "shelve", config, "p0", "--for", "1h"),
            ("`valvewatch-edge status`", VALVEWATCH_EDGE, "status", config),
            (
                "`valvewatch-edge check --seconds 0`",
                VALVEWATCH_EDGE,
                "check",
                config,
                "--seconds",
                0,
            ),
        ]:
            yield name, cell(run_command(*argv))


def main() -> None:
    with prepared() as models, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        alone = [
            ("`python -c 'import numpy'`", cell(best(sys.executable, "-c", "import numpy"))),
            ("`valvewatch --help`", cell(best(VALVEWATCH, "--help"))),
            ("`key`", cell(best(VALVEWATCH, "key"))),
            *(
                (
                    f"`simulate {k}`",
                    cell(run_command(VALVEWATCH, "simulate", k, "--out", folder / k)),
                )
                for k in ("valve", "pump")
            ),
            ("`demo`", cell(run_command(VALVEWATCH, "demo"))),
        ]
        header = ["Command (synthetic input)", "Small", "Usual", "Ten times"]
        print_table("On files", header, [*on_files(models, folder), *training(folder)])
        print_table(
            "Other commands",
            ["Command", "Time, peak memory"],
            [*alone, *in_the_field(models, folder)],
        )


if __name__ == "__main__":
    main()
