"""The broker link and the outbox, through a gateway process and mosquitto."""

import json
import resource
import signal
import subprocess
from contextlib import closing

import pytest

from tests.certificates import Authority
from tests.station import BASE, Relay, Station, tone, until

VALVE = """[[asset]]
name = "v"
report_interval = 0
source = { kind = "mqtt", topic = "scada/v" }
limits = { t = { high = 80 } }
alarms = { on_delay = 0, off_delay = 0 }
"""
PUMP = """[[asset]]
name = "p"
report_interval = 0
limits = { rms = { high = 2 } }
[asset.source]
kind = "pcm"
path = "pump.fifo"
format = "f32le"
rate = 2000
channels = 4
max_age = 600
"""


def local_status(gateway):
    return json.loads(gateway.command("status", "--json"))


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_backlog_outlives_a_dead_link_and_a_kill_and_goes_out_after_the_state(station, protocol):
    relay = station.closing(Relay(station.broker.port))
    gateway = station.running(f'protocol = "{protocol}"\nkeepalive = 1\n{PUMP}', url=relay.url)
    relay.swallowing = True
    with gateway.fifo() as fifo:
        fifo.write(tone(1.19 * 300).tobytes() + tone(1.19 * 10, amplitude=9).tobytes())
    until(lambda: local_status(gateway)["backlog"] == 311)
    gateway.stop(signal.SIGKILL)
    station.client.wait("status", online=False)
    station.client.received.clear()
    relay.swallowing = False
    gateway.start()
    diagnoses = station.client.wait("p/diagnosis", 310)
    assert [d["seq"] for d in diagnoses] == list(range(1, 311))
    order = [topic.rpartition("/")[2] for topic, *_ in station.client.received]
    assert order.index("state") < order.index("alarm") < order.index("diagnosis")
    station.client.status(lambda status: status["backlog"] == 0)


def test_a_range_is_sent_again_as_the_same_bytes(station):
    station.running(VALVE)
    for _ in range(250):
        station.client.publish("scada/v", {"t": 1})
    epoch = station.client.wait("v/diagnosis", 250)[0]["epoch"]
    station.client.publish(
        f"{BASE}/resend", {"asset": "v", "epoch": epoch, "first": 11, "last": 240}
    )
    station.client.wait("v/diagnosis", 480)
    sent = station.client.raw("v/diagnosis")
    assert sent[250:] == sent[10:240]


def test_with_a_full_disk_alarms_and_state_still_go_out(station):
    gateway = station.running(VALVE)
    station.client.publish("scada/v", {"t": 1})
    epoch = station.client.wait("v/diagnosis")[0]["epoch"]
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (0, -1))
    station.client.publish("scada/v", {"t": 99})
    assert station.client.wait("v/alarm", alarm="limit:t:high")[0]["epoch"] != epoch
    station.client.wait("v/alarm", alarm="journal", kind="instrument", event="raised")
    station.client.wait("v/state", machine_alarm=True, instrument_alarm=True)
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
    station.client.wait("v/alarm", alarm="journal", event="cleared")
    station.client.publish("scada/v", {"t": 1})
    station.client.wait("v/diagnosis", epoch=epoch, seq=2)


def test_an_hmi_sees_a_heartbeat_and_then_that_the_gateway_has_stopped(station):
    gateway = station.running(VALVE)
    beats = [state["heartbeat"] for state in station.client.wait("v/state", 3)]
    assert beats == sorted(beats) and beats[0] < beats[-1]
    assert gateway.stop() == 0
    last = station.client.wait("v/state", code=0)[-1]
    assert (last["state"], last["quality"]) == ("unknown", "stale")
    assert not any(isinstance(value, dict | list) for value in last.values())
    station.client.wait("status", online=False)


@pytest.fixture
def guarded(program, tmp_path, public_key):
    """mosquitto with passwords, and an ACL under which the gateway may not publish diagnoses."""
    for user in ("gw", "admin"):
        (tmp_path / "passwords").touch(0o600)
        add = [program("mosquitto_passwd"), "-b", tmp_path / "passwords", user, f"{user}-secret"]
        subprocess.run(add, check=True, capture_output=True)
    (tmp_path / "acl").write_text(
        f"user admin\ntopic #\nuser gw\ntopic deny {BASE}/v/diagnosis\ntopic #\n"
    )
    settings = f"password_file {tmp_path}/passwords\nacl_file {tmp_path}/acl"
    login = ("admin", "admin-secret")
    with closing(
        Station(program("mosquitto"), tmp_path, [public_key], settings, login=login)
    ) as station:
        yield station


def test_a_denied_message_is_reported_kept_and_sent_once_it_is_allowed(guarded, tmp_path):
    (tmp_path / "password").write_text("gw-secret\r\n")
    gateway = guarded.running(f'username = "gw"\npassword_file = "password"\n{VALVE}')
    for value in (1, 99):
        guarded.client.publish("scada/v", {"t": value})
    guarded.client.wait("v/alarm")
    status = guarded.client.status(lambda s: s["problems"] and s["backlog"] == 2)
    assert status["problems"] == [
        f"the broker refused to publish to {BASE}/v/diagnosis: Not authorized"
    ]
    (tmp_path / "acl").write_text("user admin\ntopic #\nuser gw\ntopic #\n")
    guarded.broker.process.send_signal(signal.SIGHUP)
    assert [d["seq"] for d in guarded.client.wait("v/diagnosis", 2)] == [1, 2]
    assert "secret" not in gateway.log


def test_a_refused_login_is_named_and_the_password_is_not(guarded, tmp_path):
    (tmp_path / "password").write_text("wrong-secret")
    gateway = guarded.gateway(f'username = "gw"\npassword_file = "password"\n{VALVE}')
    output = gateway.command("check", "--seconds", "0", code=1)
    assert "refused the login: Not authorized" in output
    assert "secret" not in output


def test_tls_verifies_both_sides_and_names_what_is_wrong(program, tmp_path, public_key):
    authority, stranger = Authority(tmp_path, "ca"), Authority(tmp_path, "stranger")
    server, key = authority.issue("broker")
    settings = "allow_anonymous true\nrequire_certificate true\n"
    settings += f"cafile {authority.file}\ncertfile {server}\nkeyfile {key}"
    tls = (authority.file, *authority.issue("gw"))
    stranger.issue("other")
    with closing(
        Station(program("mosquitto"), tmp_path, [public_key], settings, tls=tls)
    ) as station:
        url = station.broker.url.replace("mqtt:", "mqtts:")

        def gateway(ca, own, url=url):
            files = f'cert_file = "{own}.crt"\nkey_file = "{own}.key"\n'
            return station.gateway(files + (f'ca_file = "{ca}.crt"\n' if ca else "") + VALVE, url)

        def refusal(*arguments):
            return gateway(*arguments).command("check", "--seconds", "0", code=1)

        assert "certificate is not trusted" in refusal(None, "gw")
        assert "Hostname mismatch" in refusal("ca", "gw", url.replace("127.0.0.1", "localhost"))
        assert "refused our client certificate" in refusal("ca", "other")
        gateway("ca", "gw").start()
        station.client.status()
        for _ in range(50):
            station.client.publish("scada/v", {"t": 1})
        station.client.wait("v/diagnosis", 50)
