"""`console`."""

import signal
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import click

from trainer.cli.field import Connect, fleet_options

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.option("--field", type=_FOLDER, default="field", show_default=True, help="As `pull --out`.")
@click.option(
    "--models", type=_FOLDER, default="models", show_default=True, help="Holds model directories."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="By default a free one."
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--no-broker", is_flag=True, help="Work on the field folder alone.")
@fleet_options
def console(
    field: Path, models: Path, port: int, no_browser: bool, no_broker: bool, connect: Connect
) -> None:
    """Watch the fleet, label captures, retrain and deploy, in a browser."""
    from codegen.keys import user_key
    from trainer.console.browser import opened
    from trainer.console.server import serving
    from trainer.field.connection import NoBrokerError

    try:
        fleet = None if no_broker else connect()
    except NoBrokerError as error:
        fleet = None
        click.echo(f"Nothing is live; for that, {error}", err=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a job's child ends too
    with (
        suppress(KeyboardInterrupt),
        serving(fleet, field, models, user_key(), port) as url,
        nullcontext() if no_browser else opened(url),
    ):
        click.echo(
            f"The console is at {url}\nWhoever has this address acts as you. Ctrl+C ends it."
        )
        while True:
            time.sleep(3600)
