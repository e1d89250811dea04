"""The `valvewatch` command group."""

import click

from edge import __version__
from edge.errors import PlainErrors
from trainer.cli import analyse, bundles, console, demo, field, inspect, pump, replay, report, valve


@click.group(cls=PlainErrors, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="valvewatch")
def main() -> None:
    """Train, build and deploy fault diagnosis for converter valves and cooling pumps."""


@main.group(commands={"valve": valve.simulate_valve, "pump": pump.simulate_pump})
def simulate() -> None:
    """Write labelled synthetic data."""


@main.group(commands={"valve": valve.train_valve, "pump": pump.train_pump})
def train() -> None:
    """Fit a model and write a model directory with its report."""


for command in (
    demo.demo,
    inspect.inspect,
    analyse.analyse,
    bundles.build,
    bundles.key,
    bundles.predict,
    bundles.evaluate,
    replay.replay,
    report.report,
    field.pull,
    field.capture,
    field.retrain,
    field.deploy,
    field.rollback,
    field.shelve,
    console.console,
):
    main.add_command(command)
