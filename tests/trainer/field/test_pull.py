import csv
import hashlib
import json
import shutil
import zlib

import numpy as np
import pytest

from edge.bundles.signatures import seal
from edge.errors import ValvewatchError
from edge.field import commands
from edge.mqtt.settings import MqttSettings
from tests.station import BASE, tone, until
from trainer.field.fleet import Fleet
from trainer.field.folder import FieldFolder
from trainer.field.hours import read_hours
from trainer.field.pull import pull, pull_copy
from trainer.readers import read_manifest, read_recording, read_table

ASSETS = """[[asset]]
name = "p"
report_interval = 0
captures = { before = 1, after = 100, every = 3600 }
[asset.source]
kind = "pcm"
path = "pump.fifo"
format = "f32le"
rate = 2000
channels = [{ name = "=pump", unit = "g" }, { name = "电机", unit = "m/s²" }]
max_age = 600
[[asset]]
name = "v"
report_interval = 0
source = { kind = "mqtt", topic = "v", max_age = 600 }
captures = { rows_before = 1, rows_after = 2 }
"""
SAMPLES = tone(100, channels=2)


@pytest.fixture
def gateway(station):
    """It holds a capture of each asset; the pump's takes four messages to send."""
    gateway = station.running(ASSETS)
    with gateway.fifo() as fifo:
        fifo.write(SAMPLES.tobytes())
    for value in (1.5, 2.5, 3.5):
        station.client.publish("v", {"t": value, "finding": "@slight"})
    station.client.wait("p/diagnosis", 84)
    until(lambda: len(list(gateway.state.glob("captures/*.vwc"))) == 2)
    return gateway


@pytest.fixture
def send(station, gateway, user_key):
    with Fleet(MqttSettings(url=station.broker.url), user_key) as fleet:
        yield fleet.sender(fleet.the_gateway())


def test_pulling_some_assets_skips_nothing_of_the_others(gateway, valvewatch, tmp_path):
    pull = ("pull", "--out", tmp_path / "field", "--config", gateway.config)
    assert "1 new capture(s), 3 message(s)" in valvewatch(*pull, "v*").stdout
    assert [name for _, name in FieldFolder(tmp_path / "field").assets("test/gw1")] == ["v"]
    assert len(list(gateway.state.glob("captures/*.pulled.vwc"))) == 1
    assert "0 new capture(s), 0 message(s)" in valvewatch(*pull, "v*").stdout
    assert "matches 'x*'" in valvewatch(*pull, "x*", code=1).stderr
    assert "1 new capture(s), 87 message(s)" in valvewatch(*pull).stdout


def test_pull_writes_ordinary_files_once_and_keeps_labels(station, gateway, valvewatch, tmp_path):
    arguments = ("pull", "--out", tmp_path / "field", "--config", gateway.config)
    assert "2 new capture(s), 87 message(s)" in valvewatch(*arguments).stdout
    folder = FieldFolder(tmp_path / "field").asset("test/gw1", "p")
    (entry,) = read_manifest(folder.manifest)
    recording = entry.open()
    assert (entry.label, recording.rate_hz) == (None, 2000)
    assert [(c.name, c.unit) for c in recording.channels] == [("=pump", "g"), ("电机", "m/s2")]
    np.testing.assert_array_equal(recording.read(), SAMPLES[: 84 * 2380])  # its whole windows
    whole = read_recording(folder.path / folder.captures()[0].whole)
    np.testing.assert_array_equal(whole.read(), SAMPLES)
    assert "'=pump" in entry.file.read_text()[:30]
    trend = list(csv.DictReader((folder.path / "trend.csv").read_text().splitlines()))
    assert [int(row["seq"]) for row in trend] == list(range(1, 85))
    assert float(trend[0]["电机 velocity_mm_s"]) == pytest.approx(2.25, rel=0.02)
    rows = read_table(read_manifest(folder.path.parent / "v/manifest.csv")[0].file)
    assert (list(rows.column("t").values), rows.column("finding").texts()[0]) == (
        [1.5, 2.5, 3.5],
        "@slight",
    )

    folder.set_labels({folder.captures()[0].file: "=normal"})
    assert "0 new capture(s), 0 message(s)" in valvewatch(*arguments).stdout
    assert read_manifest(folder.manifest)[0].label == "=normal"
    assert len(list(gateway.state.glob("captures/*.pulled.vwc"))) == 2


def test_a_copied_state_directory_gives_the_same_files_and_is_left_alone(
    gateway, send, valvewatch, tmp_path
):
    def digests(folder, pattern):
        files = (path for path in folder.rglob(pattern) if path.is_file())
        return {p.relative_to(folder): hashlib.sha256(p.read_bytes()).digest() for p in files}

    pull(send, "test/gw1", FieldFolder(tmp_path / "live"))
    shutil.copytree(gateway.state, tmp_path / "copy", ignore=shutil.ignore_patterns("*.sock"))
    before = digests(tmp_path / "copy", "*")
    valvewatch("pull", "--state-dir", tmp_path / "copy", "--out", tmp_path / "stick")
    assert digests(tmp_path / "stick", "*.csv") == digests(tmp_path / "live", "*.csv") != {}
    assert digests(tmp_path / "copy", "*") == before


def test_a_cut_off_pull_resumes_and_a_damaged_piece_is_noticed(gateway, send, tmp_path):
    out, offsets = FieldFolder(tmp_path / "field"), []

    def unreliable(fault):
        def carry(action):
            reply = send(action)
            if isinstance(action, commands.ReadCapture) and action.offset:
                offsets.append(action.offset // commands.CHUNK_BYTES)
                return fault(reply) if offsets[-1] == 2 else reply
            return reply

        return pull(carry, "test/gw1", out)

    def cut(_):
        raise ValvewatchError("the link broke")

    flipped = unreliable(lambda reply: reply.model_copy(update={"data": reply.data[::-1]}))
    assert "did not arrive intact" in flipped.problems[0]
    assert out.asset("test/gw1", "p").captures() == []
    assert len(list(gateway.state.glob("captures/*.pulled.vwc"))) == 1
    assert unreliable(cut).problems == ["the link broke"]
    offsets.clear()
    assert unreliable(lambda reply: reply).captures == 1
    assert offsets == [2, 3]


def test_a_message_of_a_later_release_stops_the_history_and_none_is_lost(gateway, send, tmp_path):
    def later(action):
        reply = send(action)
        if isinstance(action, commands.ReadHistory) and reply.data:
            lines = zlib.decompress(reply.data).replace(b'"good"', b'"superb"', 1)
            return reply.model_copy(update={"data": zlib.compress(lines)})
        return reply

    out = FieldFolder(tmp_path / "field")
    assert "upgrade valvewatch" in pull(later, "test/gw1", out).problems[0]
    assert pull(send, "test/gw1", out).messages == 87


def test_a_command_replayed_over_mqtt_is_refused(station, gateway, user_key):
    action = commands.Shelve(asset="v", duration_s=60)
    request = commands.Request(
        id="a" * 16, to="test/gw1", nonce=station.client.status()["nonce"], action=action
    )
    for _ in range(2):
        station.client.publish(f"{BASE}/cmd/request", seal(request.encode(), "command", user_key))
    first, second = station.client.wait(f"cmd/reply/{request.id}", 2)
    assert (first["ok"], second["ok"], "replayed" in second["text"]) == (True, False, True)
    assert json.loads(gateway.command("status", "--json"))["dropped"]["commands"] == 1
    assert len(station.client.wait("v/event", event="shelved")) == 1


def test_hours_come_while_they_grow_and_outlive_a_restart(station, gateway, send, tmp_path):
    def pulled():
        assert pull(send, "test/gw1", FieldFolder(tmp_path / "field")).problems == []
        hours = read_hours(FieldFolder(tmp_path / "field").asset("test/gw1", "v"))
        (column,) = (own for own in hours.quantities if own.measure == "value")
        return hours.frame["count"].sum(), hours.series(column).greatest.max()

    assert pulled() == pulled() == (3, 3.5)
    station.client.publish("v", {"t": 9.5})
    station.client.wait("v/diagnosis", 4)
    assert pulled() == (4, 9.5)
    gateway.stop()
    assert pull_copy(gateway.state, tmp_path / "copy").problems == []
    pump = read_hours(FieldFolder(tmp_path / "copy").asset("test/gw1", "p"))
    assert ("=pump", "velocity_mm_s") in {(own.subject, own.measure) for own in pump.quantities}
    assert pump.frame["count"].sum() == 84
