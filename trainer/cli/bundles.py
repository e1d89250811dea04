"""`key` and `build`."""

from pathlib import Path

import click

from trainer.cli.options import FOLDER, NEW_PATH


@click.command()
def key() -> None:
    """Print the public half of your signing key."""
    from codegen.keys import user_key
    from edge.signatures import public_line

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
