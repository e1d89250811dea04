"""The field loop: `pull`, `capture`, `retrain`, `deploy`, `rollback` and `shelve`."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge.cli import (
    announce_swap,
    command_each,
    duration_option,
    end_shadow_option,
    force_option,
    reason_option,
    report,
    shadow_option,
    shelving,
    to_option,
)
from edge.errors import ValvewatchError
from trainer.cli.bundles import trust_option
from trainer.cli.options import FILE, FOLDER, NEW_PATH, quick_option

if TYPE_CHECKING:
    from edge.field.commands import Action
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
@click.argument("asset", default="*")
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
def pull(asset: str, out: Path, state_dir: Path | None, connect: Connect) -> None:
    """Fetch captures and history, and write manifests and trends.

    ASSET is a name or such as 'valve-*'; by default all.
    """
    from trainer.field.folder import FieldFolder
    from trainer.field.pull import pull_copy, pull_fleet

    if state_dir:
        results = [pull_copy(state_dir, out, asset)]
    else:
        with connect() as fleet:
            results = pull_fleet(fleet, out, asset)
    for result in results:
        click.echo(result)
        for name in sorted(result.assets):
            click.echo(f"  {out / result.address / name}")
    if problems := [problem for result in results for problem in result.problems]:
        raise ValvewatchError("; ".join(problems[:10]))
    known = (name for r in results for _, name in FieldFolder(out).assets(r.address))
    if asset != "*" and not any(fnmatchcase(name, asset) for name in known):
        raise ValvewatchError(f"no asset with captures or history matches {asset!r}")


@click.command()
@click.argument("asset")
@fleet_options
def capture(asset: str, connect: Connect) -> None:
    """Have a gateway keep the raw input of ASSET, a name or such as 'valve-*', from around now."""
    from edge.field.commands import TakeCapture, is_pattern

    prefix = "{asset}: capturing as " if is_pattern(asset) else "Capturing as "
    with connect() as fleet:
        send = fleet.sender(fleet.the_gateway())
        command_each(send, asset, lambda name: TakeCapture(asset=name), prefix)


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
    """Have a gateway test a bundle, and swap it in for ASSET: a name, or such as 'valve-*'."""
    from edge.bundles.bundle import read_bundle_bytes
    from edge.field.patterns import assets_matching, install_on_each

    data = read_bundle_bytes(bundle)
    with connect() as fleet:
        address = fleet.the_gateway()
        send = fleet.sender(address)
        assets = assets_matching(send, asset)
        if not shadow:
            announce_swap(data, address, assets, fleet.statuses.get(address), force)
        sha256 = fleet.upload(address, data)
        report(asset, install_on_each(send, assets, sha256, shadow, force), f"{address}: ")


@click.command()
@click.argument("asset")
@end_shadow_option
@to_option
@fleet_options
def rollback(asset: str, shadow: bool, to: str | None, connect: Connect) -> None:
    """Return ASSET, a name or such as 'valve-*', to its previous model."""
    from edge.field.commands import Rollback

    _command(connect, asset, lambda name: Rollback(asset=name, shadow=shadow, to=to))


@click.command()
@click.argument("asset")
@duration_option
@reason_option
@fleet_options
def shelve(asset: str, duration: str, reason: str, connect: Connect) -> None:
    """Hold back the alarms of ASSET, a name or such as 'valve-*', during maintenance."""
    _command(connect, asset, shelving(duration, reason))


def _command(connect: Connect, pattern: str, action: Callable[[str], "Action"]) -> None:
    with connect() as fleet:
        address = fleet.the_gateway()
        command_each(fleet.sender(address), pattern, action, f"{address}: ")
