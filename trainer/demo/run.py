"""Simulates, trains, builds, and then runs a real gateway against the simulated plant."""

import json
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from rich.console import Console
from rich.live import Live

from codegen.build import build
from edge.basics.files import require_empty
from edge.bundles.signatures import public_line
from edge.errors import ValvewatchError
from edge.mqtt.link import Link
from edge.mqtt.settings import MqttSettings
from edge.mqtt.topics import base_topic
from trainer.demo.broker import embedded_broker
from trainer.demo.plant import (
    ASSETS,
    DRIVEN,
    LEARNED_RPM,
    MACHINE,
    PHASES,
    STEP_S,
    Plant,
    assets_toml,
    record_driven,
)
from trainer.demo.table import LiveTable
from trainer.demo.year import REPORT_FILE, TEXT_FILE, look_back
from trainer.field.fleet import Fleet
from trainer.options import TrainOptions
from trainer.progress import progress
from trainer.pump.options import PumpOptions
from trainer.pump.simulator import simulate_pump
from trainer.readers import Entry, read_manifest
from trainer.training import train
from trainer.valve.options import ValveOptions
from trainer.valve.simulator import LABEL_COLUMN, simulate_valve
from trainer.worker import run_in_child

STATION, GATEWAY = "demo", "gw1"
SECONDS = 60.0
_LONGEST_PHASE_S = 15.0
_START_S = 60.0
_NEXT = """\
All of that was synthetic data. docs/start.md goes through it with your own:

  valvewatch analyse RECORDING --speed RPM               name a fault, with no training
  valvewatch inspect FILE                                see how a file is read
  valvewatch train valve TABLE --label COL --out model   or: train pump MANIFEST --out model
  valvewatch build model --out model.vwb
  valvewatch predict model.vwb FILE
  valvewatch replay model.vwb HISTORY --out field        and then: valvewatch report field
  valvewatch-edge run gateway.toml"""


def demo(
    seconds: float | None = None,
    out: Path | None = None,
    broker: MqttSettings | None = None,
    console: bool = False,
) -> None:
    """With `console` and no `seconds`, it runs until it is interrupted."""
    screen = Console(highlight=False, markup=False)
    key = Ed25519PrivateKey.generate()  # never stored, so no real gateway trusts these models
    with ExitStack() as stack:
        if out:
            require_empty(out)
        settings = broker or MqttSettings(
            url=stack.enter_context(embedded_broker()), protocol="3.1.1"
        )
        table = LiveTable()
        link = stack.enter_context(_subscribed(settings, table))
        folder = out or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="valvewatch-")))
        screen.print("valvewatch demo. The data is synthetic: simulated pumps and valves.")
        _make_bundles(folder, key)
        stack.enter_context(_gateway(folder, settings, key))
        screen.print(f"A gateway process is publishing to {settings.url}")
        speeds = ", ".join(map(str, LEARNED_RPM))
        screen.print(f"{DRIVEN} has learned only healthy running, at {speeds} rpm.")
        if console:
            from trainer.console.browser import opened
            from trainer.console.server import serving

            fleet = Fleet(settings, key, f"{STATION}/{GATEWAY}")
            url = stack.enter_context(serving(fleet, folder / "field", folder / "models", key))
            screen.print(f"Console: {url}\nPress Ctrl-C to end.", soft_wrap=True)
            stack.enter_context(opened(url))
        _run_plant(link, table, seconds or (float("inf") if console else SECONDS), screen)
        screen.print(f"\n{(folder / TEXT_FILE).read_text(encoding='utf-8')}\n", soft_wrap=True)
    if not table.counts:
        raise ValvewatchError("no diagnosis arrived; run it for more --seconds")
    screen.print(f"{table.counts.total()} diagnoses arrived.")
    if out:
        screen.print(f"The whole report is {out / REPORT_FILE}")
        screen.print(f"Models, reports and the gateway's config are in {out}. To run a bundle:")
        files = f"{out / 'valve.vwb'} {out / 'valve.csv'}"
        screen.print(f"  valvewatch predict {files} --trust {public_line(key)}", soft_wrap=True)
    screen.print(f"\n{_NEXT}", soft_wrap=True)


@contextmanager
def _subscribed(settings: MqttSettings, table: LiveTable) -> Iterator[Link]:
    link = Link(settings, f"valvewatch-demo-{secrets.token_hex(4)}")
    base = base_topic(STATION, GATEWAY)
    for stream in ("diagnosis", "alarm", "state"):
        link.subscribe(f"{base}/+/{stream}", table.on_message)
    link.start()
    try:
        link.wait_until_ready(_START_S)
        yield link
    finally:
        for topic in ("status", *(f"{asset}/state" for asset in ASSETS)):
            link.retain(f"{base}/{topic}", b"")  # leave nothing on a real broker
        link.close()


def _make_bundles(folder: Path, key: Ed25519PrivateKey) -> None:
    with progress("Simulating a valve's records and a pump's vibration"):
        simulate_valve(folder / "valve.csv")
        manifest = simulate_pump(folder / "pump")
        healthy = record_driven(folder / "driven")

    def train_and_build(name: str, kind: str, entries: list[Entry], options: TrainOptions) -> None:
        model_dir = folder / "models" / name
        run_in_child(partial(train, kind, entries, model_dir, options))
        step()
        build(model_dir, bundle := folder / f"{name}.vwb", key)
        shutil.copy(bundle, model_dir.parent)  # by which the console knows what is running
        step()

    def the_others() -> None:
        options = ValveOptions(label=LABEL_COLUMN, quick=True)
        train_and_build("valve", "valve", [Entry(folder / "valve.csv")], options)
        train_and_build("driven", "pump", healthy, PumpOptions(machine=MACHINE))
        run_in_child(partial(look_back, folder, key.private_bytes_raw()))
        step()

    task = "Training four models, and replaying a year (about a minute)"
    with progress(task, 7) as step, ThreadPoolExecutor() as pool:
        others = pool.submit(the_others)
        train_and_build("pump", "pump", read_manifest(manifest), PumpOptions(quick=True))
        others.result()


@contextmanager
def _gateway(folder: Path, settings: MqttSettings, key: Ed25519PrivateKey) -> Iterator[None]:
    mqtt = settings.model_dump(mode="json", exclude_defaults=True)
    config, log = folder / "gateway.toml", folder / "gateway.log"
    lines = [
        f'station = "{STATION}"\ngateway = "{GATEWAY}"\nheartbeat = 1',
        f'trusted_keys = ["{public_line(key)}"]\n\n[mqtt]',
        *(f"{name} = {json.dumps(value)}" for name, value in mqtt.items()),
        f"\n{assets_toml()}",
    ]
    config.write_text("\n".join(lines), encoding="utf-8")
    command = [sys.executable, "-P", "-m", "edge", "run", str(config)]
    with log.open("wb") as output, subprocess.Popen(command, stderr=output) as gateway:
        try:
            deadline = time.monotonic() + _START_S
            while b"connected to" not in log.read_bytes():
                if gateway.poll() is not None or time.monotonic() > deadline:
                    raise ValvewatchError(f"the gateway did not start: {log.read_text()}")
                time.sleep(0.1)
            time.sleep(0.2)  # for its subscriptions
            yield
        finally:
            gateway.terminate()


def _run_plant(link: Link, table: LiveTable, seconds: float, screen: Console) -> None:
    plant = Plant(link.publish, min(seconds / len(PHASES), _LONGEST_PHASE_S))
    due = began = time.monotonic()
    live = Live(console=screen, auto_refresh=False, transient=True)
    with suppress(KeyboardInterrupt), live:
        while due - began < seconds - STEP_S:
            phase = plant.phase
            plant.step()
            if plant.phase is not phase and not screen.is_terminal:
                screen.print(table.render(phase))  # a log gets the end of each phase
            due += STEP_S
            time.sleep(max(due - time.monotonic(), 0))
            for line in table.news():
                screen.print(line, soft_wrap=True)
            live.update(table.render(plant.phase), refresh=True)
    screen.print(table.render(plant.phase))
