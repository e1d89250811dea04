"""`analyse`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trainer.cli.bundles import trust_option
from trainer.cli.options import FILE, NEW_PATH, POSITIVE
from trainer.cli.reading import read_options, recording_options

if TYPE_CHECKING:
    from trainer.readers import ReadOptions


@click.command()
@click.argument("file", type=FILE)
@click.option("--machine", type=FILE, help="Its speed, vanes and bearings, in TOML.")
@click.option("--speed", "speed_rpm", type=POSITIVE, metavar="RPM", help="To within 9%.")
@click.option("--against", type=FILE, metavar="BUNDLE", help="Give what has risen over this model.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--out", type=NEW_PATH, metavar="PAGE.html", help="Also a page with marked spectra.")
@recording_options
@trust_option
@read_options
def analyse(
    machine: Path | None,
    speed_rpm: float | None,
    against: Path | None,
    trust: tuple[str, ...],
    as_json: bool,
    out: Path | None,
    reading: "ReadOptions",
    **entry: Any,
) -> None:
    """Name the faults in one vibration recording, with no training."""
    from edge.errors import ValvewatchError
    from edge.machinery.machine import read_machine
    from trainer.analysis import recording
    from trainer.readers import Entry

    if (
        out
        and out.exists()
        and any(out.samefile(f) for f in (entry["file"], machine, against) if f)
    ):
        raise ValvewatchError(f"{out} is an input; choose another --out")
    described = read_machine(machine) if machine else None
    model = None
    if against:
        from trainer.inference import open_model

        model = open_model(against, trust)
    opened, chosen = Entry(**entry).open(reading), bool(entry["channels"])
    found = recording.analyse(opened, described, speed_rpm, model, chosen)
    click.echo(found.json() if as_json else found.text())
    if out:
        from trainer.analysis.page import write_analysis

        write_analysis(found, out)
        click.echo(f"Wrote {out}", err=True)
