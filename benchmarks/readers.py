"""The table reader against pandas, and how both readers grow with the file."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.measure import best_seconds, print_table, run_command
from trainer.readers import read_table

ROWS, SEED = 1_000_000, 1901
READ_TABLE = "readers.read_table(sys.argv[1])"
READ_BLOCKS = "for _ in readers.read_recording(sys.argv[1]).blocks(): pass"
TIMED = """
import sys, time
from trainer import readers
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""


def scada(rows: int) -> pl.DataFrame:
    """A time stamp, ten readings and a label."""
    rng = np.random.default_rng(SEED)
    return pl.DataFrame(
        {
            "time": np.datetime64("2024-01-01", "ms") + 1000 * np.arange(rows),
            **{f"tag {i} [°C]": rng.normal(50, 10, rows).round(2) for i in range(10)},
            "state": pl.Series(["normal", "ageing", "leak"]).gather(rng.integers(0, 3, rows)),
        }
    )


def write_clean(path: Path, rows: int) -> Path:
    scada(rows).write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")
    return path


def write_messy(path: Path, rows: int) -> Path:
    """Latin-1, titles, semicolons, decimal commas, dotted dates, sentinels, CRLF and a footer."""
    frame = scada(rows)
    gaps = pl.Series(np.random.default_rng(SEED + 1).random(rows) < 0.001)
    frame = frame.with_columns(frame.to_series(3).set(gaps, None))
    body = frame.write_csv(
        separator=";",
        decimal_comma=True,
        null_value="Bad",
        datetime_format="%d.%m.%Y %H:%M:%S",
        line_terminator="\r\n",
    )
    path.write_bytes(f"Kühlanlage\r\nPol;1\r\n\r\n{body}\r\nEnde\r\n".encode("cp1252"))
    return path


def write_recording(path: Path, rows: int) -> Path:
    signals = np.random.default_rng(SEED).normal(size=(4, rows))
    columns = {f"ch {i} [g]": signal for i, signal in enumerate(signals)}
    pl.DataFrame({"time": np.arange(rows) / 2000, **columns}).write_csv(path, float_precision=5)
    return path


def read_messy(path: Path) -> pd.DataFrame:
    return pd.read_csv(
        path,
        encoding="cp1252",
        sep=";",
        decimal=",",
        skiprows=3,
        nrows=ROWS,
        na_values="Bad",
        parse_dates=["time"],
        date_format="%d.%m.%Y %H:%M:%S",
        dtype={"state": "category"},
    )


def against_pandas(folder: Path) -> None:
    clean, messy = write_clean(folder / "clean.csv", ROWS), write_messy(folder / "messy.csv", ROWS)
    assert read_table(clean).rows == read_table(messy).rows == ROWS
    typed = {"parse_dates": ["time"], "dtype": {"state": "category"}}
    jobs = {
        f"pandas {pd.__version__} `read_csv`, clean file": lambda: pd.read_csv(clean),
        "the same, told to parse times and categories": lambda: pd.read_csv(clean, **typed),
        "`read_table`, clean file": lambda: read_table(clean),
        "pandas, messy file, told its whole form": lambda: read_messy(messy),
        "`read_table`, messy file": lambda: read_table(messy),
    }
    seconds = [best_seconds(job) for job in jobs.values()]
    print_table(
        f"Reading {ROWS:,} rows of 12 columns ({clean.stat().st_size / 1e6:.0f} MB)",
        ["Reader", "Seconds", "Times as fast as pandas with times and categories"],
        [(name, s, seconds[1] / s) for name, s in zip(jobs, seconds, strict=True)],
    )


def growth(folder: Path) -> None:
    def measured(name: str, write, job: str, rows: int) -> tuple[object, ...]:
        path = write(folder / "growth.csv", rows)
        run = run_command(sys.executable, "-c", TIMED.format(job), path)
        return name, f"{rows:,}", path.stat().st_size / 1e6, float(run.stdout), run.peak_mb

    kinds = [
        ("clean table", write_clean, READ_TABLE),
        ("messy table", write_messy, READ_TABLE),
        ("text recording, in blocks", write_recording, READ_BLOCKS),
    ]
    print_table(
        "Growth, each in a new process",
        ["File", "Rows", "File MB", "Seconds", "Peak MB"],
        (measured(*kind, rows) for kind in kinds for rows in (ROWS // 2, 5 * ROWS)),
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        against_pandas(Path(folder))
        growth(Path(folder))


if __name__ == "__main__":
    main()
