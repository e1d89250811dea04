"""The `valvewatch-edge` command."""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge import __version__
from edge.errors import PlainErrors, ValvewatchError

if TYPE_CHECKING:
    from edge.config.gateway import Config
    from edge.domain.status import Status
    from edge.field.commands import Action, Send
    from edge.field.patterns import Outcome

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
config_argument = click.argument("config", type=FILE)
shadow_option = click.option(
    "--shadow", is_flag=True, help="Run it beside the live model, without alarms."
)
force_option = click.option(
    "--force", is_flag=True, help="Take a model that compared worse, and ask nothing."
)
to_option = click.option("--to", metavar="ID", help="Refuse unless this is the previous model.")
end_shadow_option = click.option("--shadow", is_flag=True, help="Only end the shadow run.")
duration_option = click.option(
    "--for", "duration", required=True, help="Such as 90m or 4h, up to 90d; 0 ends it."
)
reason_option = click.option("--reason", default="", help="Goes into the journal.")


@click.group(cls=PlainErrors, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="valvewatch-edge")
def main() -> None:
    """Diagnose valves and pumps on a gateway, and publish over MQTT."""
    # The matrices are tiny, and idle BLAS threads cost memory and wake-ups.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@main.command()
@config_argument
def run(config: Path) -> None:
    """Run the gateway until it is told to stop."""
    from edge.config.gateway import read_config
    from edge.gateway import service as gateway

    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    gateway.run(read_config(config))


@main.command()
@config_argument
@click.option(
    "--seconds",
    type=click.FloatRange(0, 3600),
    help="How long to wait for input; 0 reads none.  [default: each source's max_age, up to 60]",
)
def check(config: Path, seconds: float | None) -> None:
    """Try the config, bundles, broker and sources, and show live values."""
    from edge.commissioning import access, check
    from edge.config.gateway import read_config

    logging.disable()
    settings, failures = read_config(config), 0
    for line in chain(access.become_the_service(settings, config), check.check(settings, seconds)):
        click.echo(line.text + "  FAILED" * line.failed)
        failures += line.failed
    if failures:
        raise ValvewatchError(f"{failures} check(s) failed")


@main.command()
@config_argument
@click.option("--json", "as_json", is_flag=True, help="Print the status message.")
def status(config: Path, as_json: bool) -> None:
    """Show what runs and why."""
    from edge.field.commands import GetStatus
    from edge.gateway.status_text import status_lines

    with _locally(config, write=False) as send:
        found = send(GetStatus()).status
    assert found is not None
    click.echo(found.model_dump_json(indent=2) if as_json else "\n".join(status_lines(found)))


@main.command()
@config_argument
@click.argument("asset")
@click.argument("bundle", type=FILE)
@shadow_option
@force_option
def install(config: Path, asset: str, bundle: Path, shadow: bool, force: bool) -> None:
    """Verify a bundle, test it and make it the model of ASSET: a name, or such as 'valve-*'."""
    from edge.bundles.bundle import read_bundle_bytes
    from edge.config.gateway import read_config
    from edge.field.commands import GetStatus, upload
    from edge.field.patterns import assets_matching, install_on_each

    data, gateway = read_bundle_bytes(bundle), read_config(config)
    with _locally(config) as send:
        assets = assets_matching(send, asset)
        if not shadow:
            address = f"{gateway.station}/{gateway.gateway}"
            announce_swap(data, address, assets, send(GetStatus()).status, force)
        report(asset, install_on_each(send, assets, upload(send, data), shadow, force))


@main.command()
@config_argument
@click.argument("asset")
@end_shadow_option
@to_option
def rollback(config: Path, asset: str, shadow: bool, to: str | None) -> None:
    """Return ASSET, a name or such as 'valve-*', to its previous model."""
    from edge.field.commands import Rollback

    with _locally(config) as send:
        command_each(send, asset, lambda name: Rollback(asset=name, shadow=shadow, to=to))


@main.command()
@config_argument
@click.argument("asset")
@duration_option
@reason_option
def shelve(config: Path, asset: str, duration: str, reason: str) -> None:
    """Hold back the alarms of ASSET, a name or such as 'valve-*', during maintenance."""
    action = shelving(duration, reason)
    with _locally(config) as send:
        command_each(send, asset, action)


@main.command()
@config_argument
def points(config: Path) -> None:
    """Print the SCADA point list as CSV. New assets keep the addresses that it gives them."""
    import csv

    from edge.gateway.sinks import point_blocks

    blocks = point_blocks(_as_the_service(config))
    out = csv.writer(sys.stdout, lineterminator="\n")
    out.writerow(("asset", "point", "type", "address", "register", "meaning"))
    for block in blocks:
        for point in block.points:
            address = block.address(point)
            out.writerow((block.asset, point.name, point.type, address, address, point.meaning))


@main.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def schemas(folder: Path) -> None:
    """Write a JSON Schema for every MQTT message."""
    from edge.basics.files import write_atomically
    from edge.gateway.schemas import json_schemas

    for name, text in json_schemas().items():
        write_atomically(folder / name, text.encode())


def shelving(duration: str, reason: str) -> Callable[[str], "Action"]:
    from edge.basics.clock import parse_duration
    from edge.field.commands import Shelve

    duration_s = parse_duration(duration)
    return lambda name: Shelve(asset=name, duration_s=duration_s, reason=reason)


def command_each(
    send: "Send", pattern: str, action: Callable[[str], "Action"], prefix: str = ""
) -> None:
    from edge.field.patterns import assets_matching, for_each

    report(pattern, for_each(send, assets_matching(send, pattern), action), prefix)


def report(pattern: str, outcomes: Iterable["Outcome"], prefix: str = "") -> None:
    """A line for each asset, and an error if any refused. `{asset}` in `prefix` is its name."""
    refused, count = [], 0
    for outcome in outcomes:
        count += 1
        if outcome.ok:
            click.echo(prefix.format(asset=outcome.asset) + outcome.text)
        elif outcome.asset == pattern:
            raise ValvewatchError(outcome.text)
        else:
            refused.append(outcome.asset)
            click.echo(f"{outcome.asset} FAILED: {outcome.text}", err=True)
    if refused:
        raise ValvewatchError(f"{len(refused)} of {count} assets refused: {', '.join(refused)}")


def announce_swap(
    bundle: bytes, address: str, assets: Sequence[str], status: "Status | None", force: bool
) -> None:
    """Say what the swap rests on and what it loses. At a terminal, a loss needs a yes."""
    from edge.bundles.bundle import open_bundle
    from edge.bundles.signatures import claimed_signer
    from edge.field.cautions import comparison_on, lost_classes

    # Nothing of it is run here. Whether to trust its signer is for the gateway to say.
    manifest = open_bundle(bundle, [claimed_signer(bundle)]).manifest
    rival, loses = manifest.rival, False
    for asset in assets:
        if not (running := status.assets.get(asset) if status else None):
            click.echo(f"Warning: the status of {address} does not say what {asset} runs", err=True)
            continue
        may_run = rival is None or rival.bundle in (None, running.model)
        comparison, note = comparison_on(f"{address}/{asset}", manifest.comparison, rival, may_run)
        if comparison:
            is_unchecked = comparison != "unknown" and rival and not rival.bundle
            note += f" Check that this is what {asset} runs." * bool(is_unchecked)
            click.echo(f"{asset}: " * (len(assets) > 1) + note)
        if lost := lost_classes(running.classes, manifest.classes.names):
            click.echo(f"Warning: {asset} will lose the fault classes {', '.join(lost)}", err=True)
            loses = True
    if loses and sys.stdin.isatty() and not force:
        click.confirm("Go on?", abort=True, err=True)


def _as_the_service(path: Path) -> "Config":
    from edge.config.gateway import read_config
    from edge.gateway import account

    config = read_config(path)
    if owner := account.service_account(config.state_dir):
        account.become(owner)  # files that root left there would be unwritable for the service
    return config


def _locally(path: Path, write: bool = True) -> AbstractContextManager["Send"]:
    from edge.gateway.local import local_gateway

    logging.disable(logging.WARNING)
    return local_gateway(_as_the_service(path), write)
