"""The `valvewatch` command group."""

import click

from edge import __version__
from edge.errors import PlainErrors
from trainer.cli import bundles, console, demo, field, inspect, pump, valve


@click.group(cls=PlainErrors, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="valvewatch")
def main() -> None:
    """Train, build and deploy fault diagnosis for converter valves and cooling pumps."""


@main.group()
def simulate() -> None:
    """Write labelled synthetic data."""


@main.group()
def train() -> None:
    """Fit a model and write a model directory with its report."""


for command in (
    demo.demo,
    inspect.inspect,
    bundles.build,
    bundles.key,
    bundles.predict,
    bundles.evaluate,
    field.pull,
    field.capture,
    field.retrain,
    field.deploy,
    field.rollback,
    console.console,
):
    main.add_command(command)

simulate.add_command(valve.simulate_valve, "valve")
train.add_command(valve.train_valve, "valve")
simulate.add_command(pump.simulate_pump, "pump")
train.add_command(pump.train_pump, "pump")
