"""The demo's look back: a baseline of one spring, the year replayed, and its report."""

from datetime import date, datetime
from pathlib import Path

import polars as pl
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from codegen.build import build
from trainer.classes import ClassOptions
from trainer.outlook.page import write_report
from trainer.outlook.report import field_report
from trainer.readers import Entry
from trainer.replay.run import replay
from trainer.training import train
from trainer.valve.options import ValveOptions
from trainer.valve.seasons import DRIFTING, FAULTS_FROM, FOULING, GIVEN, write_year, year_table

REPORT_FILE, TEXT_FILE = "report.html", "report.txt"
_SUMMER = datetime(2025, 6, 1)
_REVIEW, _OUTAGE = date(2025, 9, 15), date(2025, 11, 1)
_LISTED = 4  # assets, the most urgent


def look_back(folder: Path, raw_key: bytes) -> None:
    """Adds the year to the field folder, and writes its report as a page and as text."""
    year, model_dir = year_table(), folder / "models" / "valve-spring"
    write_year(year, folder / "year.csv")
    write_year(year.filter(pl.col("time") < _SUMMER), folder / "spring.csv")
    options = ValveOptions(group="valve", given=GIVEN, classes=ClassOptions(baseline=True))
    train("valve", [Entry(folder / "spring.csv")], model_dir, options)
    model = build(
        model_dir, model_dir.with_suffix(".vwb"), Ed25519PrivateKey.from_private_bytes(raw_key)
    ).model
    alarms = replay(model, folder / "year.csv", out=folder / "field")
    firsts = {alarm.asset: alarm.time[:10] for alarm in reversed(alarms)}
    report = field_report(folder / "field", end=_REVIEW, until=_OUTAGE)
    write_report(report, folder / REPORT_FILE)
    lines = [
        "A baseline learned twelve valves from March to May, and their year was replayed.",
        f"From {FAULTS_FROM:%Y-%m-%d}, {FOULING} fouls and {DRIFTING} has a drifting sensor.",
        "First alarms: " + ", ".join(f"{name} on {day}" for name, day in sorted(firsts.items())),
        f"The report of {_REVIEW}, with an outage planned for {_OUTAGE}:",
        report.text(_LISTED).partition("\n")[2],
    ]
    (folder / TEXT_FILE).write_text("\n".join(lines), encoding="utf-8")
