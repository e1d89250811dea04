"""The field loop: `pull`, `capture`, `retrain`, `deploy` and `rollback`."""

from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge.cli import announce_swap, end_shadow_option, force_option, shadow_option, to_option
from edge.errors import ValvewatchError
from trainer.cli.bundles import trust_option
from trainer.cli.options import FILE, FOLDER, NEW_PATH, quick_option

if TYPE_CHECKING:
    from trainer.field.fleet import Fleet

Connect = Callable[[], "Fleet"]


def fleet_options(command: Callable[..., None]) -> Callable[..., None]:
    """Passes `connect`, which makes the `Fleet` that the options describe."""

    @click.option("--broker", "url", metavar="URL", help="Such as mqtts://broker:8883.")
    @click.option("--gateway", metavar="STATION/GATEWAY", help="Needed if there are several.")
    @click.option(
        "--config",
        type=FILE,
        help="TOML with [mqtt] as a gateway has it; by default workstation.toml beside your key.",
    )
    @click.option("--ca-file", type=FILE, help="The broker's certificate authority.")
    @click.option("--cert-file", type=FILE, help="Your client certificate.")
    @click.option("--key-file", type=FILE, help="Its key.")
    @click.option("--username", metavar="NAME", help="Your login at the broker.")
    @click.option("--password-file", type=FILE, help="A file with its password.")
    @click.option("--allow-plaintext", is_flag=True, help="Allow mqtt:// to another host.")
    @wraps(command)
    def gathered(config: Path | None, gateway: str | None, **given: Any) -> None:
        from edge.mqtt.settings import MqttSettings
        from trainer.field.connection import open_fleet

        mqtt = {key: value for key in MqttSettings.model_fields if (value := given.pop(key, None))}
        command(connect=partial(open_fleet, config, mqtt, gateway), **given)

    return gathered


@click.command()
@click.option(
    "--out",
    type=NEW_PATH,
    default="field",
    show_default=True,
    metavar="DIR",
    help="The field folder.",
)
@click.option("--state-dir", type=FOLDER, help="Read a copied state directory, not a broker.")
@fleet_options
def pull(out: Path, state_dir: Path | None, connect: Connect) -> None:
    """Fetch captures and history, and write manifests and trends."""
    from trainer.field.pull import pull_copy, pull_fleet

    if state_dir:
        results = [pull_copy(state_dir, out)]
    else:
        with connect() as fleet:
            results = pull_fleet(fleet, out)
    for result in results:
        click.echo(result)
        for name in sorted(result.assets):
            click.echo(f"  {out / result.address / name}")
    if problems := [problem for result in results for problem in result.problems]:
        raise ValvewatchError("; ".join(problems[:10]))


@click.command()
@click.argument("asset")
@fleet_options
def capture(asset: str, connect: Connect) -> None:
    """Have a gateway keep an asset's raw input from around now."""
    from edge.field.commands import TakeCapture

    with connect() as fleet:
        click.echo(f"Capturing as {fleet.send(fleet.the_gateway(), TakeCapture(asset=asset)).text}")


@click.command()
@click.argument("model_dir", type=FOLDER)
@click.argument("manifests", metavar="MANIFEST...", type=FILE, nargs=-1, required=True)
@click.option("--out", type=NEW_PATH, required=True, metavar="DIR", help="New model directory.")
@click.option(
    "--running", type=FILE, metavar="FILE.vwb", help="Compare with this bundle, not MODEL_DIR."
)
@quick_option
@trust_option
def retrain(running: Path | None, trust: tuple[str, ...], **given: Any) -> None:
    """Learn from newly labelled captures, and say which model to keep."""
    from trainer.inference import open_model
    from trainer.retraining import retrain as retrain_model

    result = retrain_model(**given, running=open_model(running, trust) if running else None)
    click.echo("\n".join(result.lines()))


@click.command()
@click.argument("bundle", type=FILE)
@click.argument("asset")
@shadow_option
@force_option
@fleet_options
def deploy(bundle: Path, asset: str, shadow: bool, force: bool, connect: Connect) -> None:
    """Send a bundle to a gateway, which tests it and swaps it in."""
    from edge.bundles.bundle import read_bundle_bytes

    data = read_bundle_bytes(bundle)
    with connect() as fleet:
        address = fleet.the_gateway()
        if not shadow:
            announce_swap(data, address, asset, fleet.statuses.get(address), force)
        click.echo(f"{address}: {fleet.deploy(address, asset, data, shadow, force).text}")


@click.command()
@click.argument("asset")
@end_shadow_option
@to_option
@fleet_options
def rollback(asset: str, shadow: bool, to: str | None, connect: Connect) -> None:
    """Return an asset to its previous model."""
    from edge.field.commands import Rollback

    with connect() as fleet:
        address = fleet.the_gateway()
        reply = fleet.send(address, Rollback(asset=asset, shadow=shadow, to=to))
        click.echo(f"{address}: {reply.text}")
