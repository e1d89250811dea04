import json
import os
import signal
import socket
import sys
import time

import pytest

from tests.station import free_port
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
    lines = gateway.command("check", "--seconds", "3").splitlines()
    outside = [line.split(":")[0].strip() for line in lines if "OUTSIDE" in line]
    assert outside == ["thyristor_temp_c", "channel 1"]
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


def test_a_second_gateway_on_one_state_directory_is_refused(station):
    gateway = station.running(ROWS)
    assert "another gateway is running" in gateway.command("run", code=1)
    assert json.loads(gateway.command("status", "--json"))["online"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("x", "--for", "1h"), "no asset 'x'"),
        (("v", "--for", "31d"), "less than"),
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
