"""`replay`."""

import sys
from pathlib import Path
from typing import Any

import click

from trainer.cli.bundles import trust_option
from trainer.cli.options import FILE, NEW_PATH
from trainer.cli.reading import read_options


@click.command()
@click.argument("bundle", type=FILE)
@click.argument("history", metavar="TABLE|MANIFEST", type=FILE)
@click.option("--group", metavar="COL", help="The machine; each value is an asset.")
@click.option("--config", type=FILE, help="A gateway's config, for its limits and delays.")
@click.option("--asset", metavar="NAME", help="The config's asset that they are taken from.")
@click.option("--out", type=NEW_PATH, metavar="FIELD", help="Also write a field folder.")
@trust_option
@read_options
def replay(bundle: Path, config: Path | None, trust: tuple[str, ...], **given: Any) -> None:
    """Run a history through the gateway's engine, and print its alarms as CSV."""
    from edge.config.gateway import read_config
    from trainer.inference import open_model
    from trainer.replay import run

    settings = read_config(config) if config else None
    alarms = run.replay(open_model(bundle, trust), config=settings, **given)
    run.write_alarms(alarms, sys.stdout.buffer)
