import json
import os
import re
import shutil
import signal
import socket
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from edge.commissioning import access
from edge.config.gateway import read_config
from tests.certificates import Authority
from tests.conftest import ROOT
from tests.station import BASE, Gateway, Station, free_port, tone
from trainer.pump.simulator import simulate_state
from trainer.valve.simulator import simulated_rows

ROWS = '[[asset]]\nname = "v"\nsource = { kind = "mqtt", topic = "v" }\n'


def test_check_shows_a_wrong_scale_beside_the_training_range_and_changes_nothing(
    station, pump, valve
):
    simulate_state("normal", 3).tofile(station.folder / "pump.f32")
    row = {**simulated_rows("normal", 1)[0], "thyristor_temp_c": 612, "time": time.time()}
    gateway = station.gateway(
        f"""{ROWS}bundle = "{valve.bundle}"
        [[asset]]
        name = "p"
        bundle = "{pump.bundle}"
        [asset.source]
        kind = "pcm"
        path = "pump.f32"
        format = "f32le"
        rate = 2000
        channels = [{{}}, {{ scale = 1000 }}, {{}}, {{}}]"""
    )
    station.client.publish("v", row, retain=True)
    lines = gateway.command("check", "--seconds", "3", code=1).splitlines()
    outside = [line.split(":")[0].strip() for line in lines if "OUTSIDE" in line]
    assert outside == ["thyristor_temp_c", "channel 1"]
    assert all("scale" in line and "FAILED" in line for line in lines if "OUTSIDE" in line)
    assert not gateway.state.exists()
    assert not station.client.on("status")


def test_check_fails_on_each_thing_that_is_wrong(station, valve):
    station.keys = []
    gateway = station.gateway(
        f"""{ROWS}bundle = "{valve.bundle}"
        [[asset]]
        name = "p"
        source = {{ kind = "pcm", path = "no.fifo", format = "f32le", rate = 99, channels = 1 }}""",
        url=f"mqtt://127.0.0.1:{free_port()}",
    )
    failed = [
        line
        for line in gateway.command("check", "--seconds", "0.5", code=1).splitlines()
        if "FAILED" in line
    ]
    for line, cause in zip(
        failed, ["Connection refused", "not a trusted key", "no.fifo"], strict=True
    ):
        assert cause in line
    assert "not a trusted key" in gateway.command("run", code=1)


def failures(output):
    return [line.strip() for line in output.splitlines() if "FAILED" in line]


def replayed_pump(station, name, samples, bundle, run=None):
    samples.astype("<f4").tofile(station.folder / name)
    if run is not None:
        station.client.publish(f"{name}/run", run, retain=True)
    return f"""[[asset]]
    name = "{name}"
    bundle = "{bundle}"
    source = {{ kind = "pcm", path = "{name}", format = "f32le", rate = 2000, channels = 4 }}
    {f'running = {{ kind = "mqtt", topic = "{name}/run" }}' * (run is not None)}
    """


def test_check_passes_a_standby_pump_and_fails_clipped_or_wrongly_still_ones(station, pump):
    def check(code, **pumps):
        tables = (replayed_pump(station, n, x, pump.bundle, run) for n, (x, run) in pumps.items())
        return station.gateway("".join(tables)).command("check", code=code)

    healthy = simulate_state("normal", 2.5)
    still = healthy / 1000
    output = check(0, duty=(healthy, 1), standby=(still, 0), off=(0 * still, 0), bare=(still, None))
    assert "OUTSIDE" not in output and output.count("as commanded") == 2
    found = failures(check(1, tiny=(still, 1), clipped=(healthy.clip(-0.1, 0.1), None)))
    assert "commanded on, yet still" in found[0] and found[1] == "channel 0: CLIPPED  FAILED"


CARD = """
import os, sys, time
signal, due = open(sys.argv[1], "rb"), time.monotonic()
while os.write(1, signal.read(int(sys.argv[2]) // 10 * 4)):
    time.sleep(max((due := due + 0.1) - time.monotonic(), 0))
"""


def test_check_measures_the_rate_of_each_source(station):
    tone(60, 12000, channels=1).tofile(signal_file := station.folder / "signal")
    tables = [
        f"""[[asset]]
        name = "p{hz}"
        [asset.source]
        kind = "pcm"
        command = {json.dumps([sys.executable, "-c", CARD, str(signal_file), str(hz)])}
        format = "f32le"
        rate = 2000
        channels = 1
        """
        for hz in (2000, 12000, 100)
    ]
    output = station.gateway("".join(tables)).command("check", code=1)
    found = [re.search(r"about (\S+) Hz, and rate is 2000", line) for line in failures(output)]
    assert [float(match[1]) for match in found] == pytest.approx([12000, 100], rel=0.05)


def test_check_fails_on_a_topic_that_the_acl_withholds(program, tmp_path, public_key):
    def check(acl, code):
        (tmp_path / "acl").write_text(f"topic write #\n{acl}")
        settings = f"allow_anonymous true\nacl_file {tmp_path}/acl"
        with closing(Station(program("mosquitto"), tmp_path, [public_key], settings)) as station:
            station.client.publish("v", {"t": 1, "time": time.time()}, retain=True)
            monthly = ROWS.replace('"v"', '"m"').replace(" }", ", max_age = 3e6 }")
            return station.gateway(ROWS + monthly).command("check", "--seconds", "1", code=code)

    assert "mqtt m: NOT VERIFIED" in check("topic read #", 0)
    (withheld,) = failures(check(f"topic read {BASE}/#", 1))
    assert withheld.startswith("mqtt v: nothing came") and "ACL" in withheld
    (withheld,) = failures(check("topic read v", 1))
    assert f"{BASE}/# to read and write" in withheld


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as the service's user")
def test_check_by_root_fails_on_a_key_that_the_service_cannot_read():
    with tempfile.TemporaryDirectory() as name:  # pytest's own folders are closed to other users
        (folder := Path(name)).chmod(0o755)
        _, key = Authority(folder, "ca").issue("gw")
        login = f'cert_file = "gw.crt"\nkey_file = "gw.key"\n{ROWS}'
        gateway = Gateway(folder, f"mqtts://127.0.0.1:{free_port()}", [], login)
        gateway.state.mkdir()
        shutil.chown(gateway.state, "nobody")
        key.chmod(0o600)
        assert f"nobody cannot read {key}" in failures(gateway.command("check", code=1))[0]
        shutil.chown(key, "nobody")
        (only,) = failures(gateway.command("check", code=1))
        assert "Connection refused" in only


def test_check_names_files_that_the_installed_unit_hides(tmp_path, monkeypatch):
    login = f'username = "gw"\npassword_file = "/home/pi/password"\n{ROWS}'
    config = Gateway(tmp_path, "mqtt://127.0.0.1", [], login).config
    unit = (ROOT / "firmware_cfg/valvewatch.service").read_text()
    monkeypatch.setattr(access, "UNIT_FILE", tmp_path / "unit")
    access.UNIT_FILE.write_text(unit)
    assert access.become_the_service(read_config(config), config) == []
    access.UNIT_FILE.write_text(unit.replace("/etc/valvewatch/gateway.toml", str(config)))
    found = access.become_the_service(read_config(config), config)
    assert any("ProtectHome" in f.text and "/home/pi/password" in f.text for f in found)


def test_a_second_gateway_on_one_state_directory_is_refused(station):
    gateway = station.running(ROWS)
    assert "another gateway is running" in gateway.command("run", code=1)
    assert json.loads(gateway.command("status", "--json"))["online"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("x", "--for", "1h"), "no asset 'x'"),
        (("v", "--for", "91d"), "at most 90 days"),
        (("v", "--for", "ever"), "duration"),
    ],
)
def test_a_shelf_needs_an_asset_and_an_end(station, arguments, cause):
    assert cause in station.gateway(ROWS).command("shelve", *arguments, code=1)


HANGING = """
import signal, time
from edge.cli import main
signal.signal(signal.SIGUSR1, lambda *_: time.sleep(600))
main()
"""


def test_the_watchdog_is_fed_only_while_the_main_loop_turns(station):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0valvewatch-test-{os.getpid()}")
        systemd.settimeout(60)
        env = {
            **os.environ,
            "NOTIFY_SOCKET": f"@valvewatch-test-{os.getpid()}",
            "WATCHDOG_USEC": "400000",
        }
        gateway = station.gateway(ROWS).start([sys.executable, "-c", HANGING], env=env)
        assert {systemd.recv(99) for _ in range(4)} == {b"READY=1", b"WATCHDOG=1"}
        gateway.process.send_signal(signal.SIGUSR1)
        systemd.settimeout(1.5)
        with pytest.raises(TimeoutError):
            for _ in range(30):
                systemd.recv(99)
