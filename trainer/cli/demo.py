"""`demo`."""

from typing import Any

import click

from trainer.cli.options import NEW_PATH, POSITIVE


@click.command()
@click.option(
    "--seconds", type=POSITIVE, metavar="N", help="How long the gateway runs; 60 by default."
)
@click.option("--out", type=NEW_PATH, metavar="DIR", help="Keep the data, models and config here.")
@click.option("--broker", metavar="URL", help="Use this broker, and not an embedded one.")
@click.option("--allow-plaintext", is_flag=True, help="Allow mqtt:// to another host.")
@click.option("--console", is_flag=True, help="Open the console on the demo's fleet.")
def demo(broker: str | None, allow_plaintext: bool, **given: Any) -> None:
    """Run the whole chain on synthetic data, and watch the diagnoses."""
    from edge.mqtt.settings import MqttSettings
    from trainer.demo import run

    settings = MqttSettings(url=broker, allow_plaintext=allow_plaintext) if broker else None
    run.demo(broker=settings, **given)
