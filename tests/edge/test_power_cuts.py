"""Whatever a gateway has told anyone is on its disk, whenever the power fails."""

import json
import os
import shutil
import signal
import sys
from contextlib import closing
from pathlib import Path

from edge.assets.installed import ModelFolder
from edge.bundles.bundle import bundle_id
from edge.domain.capture import decode_capture
from edge.field import commands as c
from edge.field import control
from edge.field.captures import list_captures
from edge.journal.hours import HourStore
from edge.journal.stamp import STAMP_KEY
from edge.journal.store import Journal
from edge.sinks.slots import read_slots
from tests.power import Disk, outcomes, traced
from tests.scada import servers
from tests.station import free_port, until
from trainer.valve.simulator import simulated_rows

ASSET = """[[asset]]
name = "v"
bundle = "{bundle}"
report_interval = 0
source = {{ kind = "mqtt", topic = "v" }}
limits.thyristor_temp_c = {{ high = 500 }}
alarms = {{ on_delay = 0, off_delay = 0 }}
captures = {{ rows_before = 1, rows_after = 1 }}
"""


def work(station, send, bundle):
    """Two alarms, an install, an acknowledgement, a pull of hours and captures, and a shelf."""
    for n, row in enumerate(simulated_rows("normal", 24), 1):
        station.client.publish("v", row | {"thyristor_temp_c": 900} if n // 8 % 2 else row)
        station.client.wait("v/diagnosis", n)
        if n == 12:
            send(c.Install(asset="v", sha256=c.upload(send, bundle)))
    send(c.Acknowledge(asset="v"))
    send(c.ReadHours())
    until(lambda: len(send(c.ListCaptures()).captures) >= 2)
    send(c.Shelve(asset="v", duration_s=3600))


def losses(state, told, published, seed_id, new_id):
    """What is missing from the folder `state`, given the bytes that the gateway had sent."""
    messages, saved = [], {}
    if (state / "journal.sqlite").exists():
        with closing(Journal(state / "journal.sqlite", 10**6)) as journal:
            messages, saved = [m.payload for m in journal.history()], journal.saved()
    if any(payload in told and payload not in messages for payload in published):
        yield "a published message"
    if STAMP_KEY in saved and not (state / saved[STAMP_KEY].split()[0]).exists():
        yield "the epoch"
    alarms = {m["alarm"]: m["active"] for m in map(json.loads, messages) if "alarm" in m}
    state_of_alarms = json.loads(saved.get("v/alarms", '{"active": [], "announced": []}'))
    if {a["alarm"] for a in state_of_alarms["announced"]} != {a for a in alarms if alarms[a]}:
        yield "the state of an alarm"
    if b'"text":"acknowledged' in told and not any(b'"acknowledged","d' in m for m in messages):
        yield "an acknowledgement"
    if b"v is shelved until" in told and "v/shelf" not in saved:
        yield "a shelf"

    folder = ModelFolder(state / "models/v")
    ids = [model.id for model in folder.read().models]
    if any(bundle_id(folder.path(own).read_bytes()) != own for own in ids):
        yield "a bundle"
    ran = [own for own in (new_id, seed_id) if f'"model":"{own}"'.encode() in told]
    if ids[len(ids) - len(ran) :] != ran or (b"runs model" in told and ids[:1] != [new_id]):
        yield "an installed model"

    if b'"online":true' in told and "v" not in read_slots(state).assets:
        yield "a slot"
    kept = {
        decode_capture(own.path.read_bytes()).info.id for own in list_captures(state / "captures")
    }
    if told.count(b'"pulled":false') and len(kept) < max(
        line.count(b'"pulled":false') for line in told.split(b'"captures":[')
    ):
        yield "a capture"
    hours = HourStore(state / "hours.sqlite", 10**6).page(None, 0, "*")
    if b'"data":"eA' in told and not hours.runs:  # as zlib's data begins
        yield "an hour that was pulled"


def test_nothing_that_was_told_is_lost_to_a_power_cut(station, program, valve, variant, tmp_path):
    (disk_path := tmp_path / "disk").mkdir()
    config = ASSET.format(bundle=valve.bundle) + servers(modbus=free_port())
    gateway = station.gateway(config, top="journal_mb = 0.4")  # so that its log is used again
    gateway.config.write_text(gateway.config.read_text().replace('"state"', '"disk/lib/state"'))
    gateway.start([*traced(program("strace"), tmp_path / "trace"), sys.executable, "-m", "edge"])
    tracer, (new, new_id) = gateway.process.pid, variant("new")
    try:
        station.client.wait("status", online=True)
        with control.connected(disk_path / "lib/state") as ask:
            work(station, lambda action: ask(action).checked(), new.read_bytes())
        station.client.wait("v/event", event="shelved")
    finally:
        for child in Path(f"/proc/{tracer}/task/{tracer}/children").read_text().split():
            os.kill(int(child), signal.SIGTERM)
    gateway.process.wait()

    published = [
        m for own in ("diagnosis", "alarm", "event") for m in station.client.raw(f"v/{own}")
    ]
    disk, after, lost = Disk(disk_path), tmp_path / "after", {}
    seed_id = bundle_id(valve.bundle.read_bytes())
    for cut, _ in enumerate(disk.cuts(tmp_path / "trace")):
        for survives, rule in outcomes(cut).items():
            disk.root.restore(after, rule)
            for loss in losses(after / "lib/state", disk.told, published, seed_id, new_id):
                lost.setdefault(loss, (cut, survives))
            shutil.rmtree(after)
    assert not lost
    assert cut > 60 and len(published) > 30 and all(m in disk.told for m in published)
    assert set(losses(after, disk.told, published, seed_id, new_id)) == {  # with no disk at all
        *("a published message", "an acknowledgement", "a shelf", "an installed model"),
        *("a slot", "a capture", "an hour that was pulled"),
    }
