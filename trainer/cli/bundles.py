"""`key`, `build`, `predict` and `evaluate`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trainer.cli.options import FILE, FOLDER, NEW_PATH, POSITIVE
from trainer.cli.reading import read_options, recording_options

if TYPE_CHECKING:
    from trainer.readers import ReadOptions


@click.command()
def key() -> None:
    """Print the public half of your signing key."""
    from codegen.keys import user_key
    from edge.bundles.signatures import public_line

    click.echo(public_line(user_key()))


@click.command()
@click.argument("model_dir", type=FOLDER)
@click.option("--out", type=NEW_PATH, required=True, metavar="FILE.vwb", help="The bundle.")
@click.option("--export-c", type=NEW_PATH, metavar="FILE.c", help="Also the forest as if/else C.")
def build(model_dir: Path, out: Path, export_c: Path | None) -> None:
    """Compile a model directory into a signed bundle."""
    from codegen.build import build as build_bundle

    built = build_bundle(model_dir, out, c_source=export_c)
    for note in built.notes:
        click.echo(note, err=True)
    click.echo(f"Wrote {out}: model {built.model.bundle.id}, {out.stat().st_size // 1000} kB")


trust_option = click.option(
    "--trust",
    multiple=True,
    metavar="KEY",
    envvar="VALVEWATCH_TRUST",
    help="A colleague's public key, to run their bundle.",
)


@click.command()
@click.argument("bundle", type=FILE)
@click.argument("file", type=FILE)
@recording_options
@click.option("--speed", "speed_rpm", type=POSITIVE, metavar="RPM", help="The shaft's, roughly.")
@trust_option
@read_options
def predict(bundle: Path, trust: tuple[str, ...], reading: "ReadOptions", **entry: Any) -> None:
    """Diagnose each row or window of a file or of a manifest's files, as CSV on stdout."""
    from trainer import inference
    from trainer.readers import Entry

    verdicts = inference.predict(inference.open_model(bundle, trust), Entry(**entry), reading)
    inference.write_verdicts(verdicts, sys.stdout.buffer)


@click.command()
@click.argument("bundle", type=FILE)
@click.argument("data", type=FILE)
@click.option("--label", metavar="COL", help="A table's label column, if not as in training.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@trust_option
@read_options
def evaluate(
    bundle: Path,
    data: Path,
    label: str | None,
    as_json: bool,
    trust: tuple[str, ...],
    reading: "ReadOptions",
) -> None:
    """Score a bundle on a labelled table or a manifest."""
    from trainer import inference

    found = inference.evaluate(inference.open_model(bundle, trust), data, label, reading)
    click.echo(found.json() if as_json else found.text())
