"""`simulate pump` and `train pump`."""

from pathlib import Path
from typing import Any

import click

from trainer.cli.options import FILE, NEW_PATH, POSITIVE, comma_list, seed_option, train_options
from trainer.cli.reading import read_options


@click.command()
@click.option("--out", type=NEW_PATH, required=True, metavar="DIR", help="New folder.")
@click.option("--runs", type=click.IntRange(1, 1000), default=20, metavar="N", show_default=True)
@click.option(
    "--seconds",
    type=click.FloatRange(1.19, 600),
    default=5.95,
    metavar="S",
    show_default=True,
    help="Of each state in each run.",
)
@click.option(
    "--speed",
    "speeds_rpm",
    type=POSITIVE,
    multiple=True,
    metavar="RPM",
    help="A variable-speed pump's; repeat for each speed.",
)
@seed_option
def simulate_pump(
    out: Path, runs: int, seconds: float, speeds_rpm: tuple[float, ...], seed: int
) -> None:
    """Synthetic pump vibration: WAV files and their manifest."""
    from trainer.pump.simulator import simulate_pump as simulate

    manifest = simulate(out, seed, runs, seconds, speeds_rpm)
    click.echo(f"Wrote {manifest}: {runs} runs of synthetic data")


@click.command()
@click.argument("manifest", type=FILE)
@train_options
@click.option("--machine", type=FILE, help="Its speed, vanes and bearings, in TOML.")
@click.option(
    "--rate",
    "rate_hz",
    type=POSITIVE,
    metavar="HZ",
    help="The model's rate; by default the lowest.",
)
@click.option("--window", type=int, metavar="N", help="In samples; by default up to 1.19 s.")
@click.option("--channels", metavar="A,B", callback=comma_list, help="Names, or positions from 0.")
@click.option(
    "--members",
    default="mlp,cnn,lstm",
    show_default=True,
    metavar="A,B",
    callback=comma_list,
    help="Kinds of member: mlp, cnn, lstm, gru.",
)
@read_options
def train_pump(
    manifest: Path, out: Path, asset: str | None, machine: Path | None, **given: Any
) -> None:
    """Fit the ensemble, or a baseline, to the recordings that MANIFEST lists."""
    from codegen.modeldir import REPORT_FILE
    from edge.machinery.machine import Machine, read_machine
    from trainer.pump.options import PumpOptions
    from trainer.pump.training import train_pump as train
    from trainer.readers import read_manifest
    from trainer.report.subject import field_assets

    options = PumpOptions(machine=read_machine(machine) if machine else Machine(), **given)
    entries = read_manifest(manifest, options.reading)
    results = train(entries, out, options, asset=asset or field_assets([manifest]))
    click.echo(results.summary())
    click.echo(f"Wrote {out}; read {out / REPORT_FILE}")
