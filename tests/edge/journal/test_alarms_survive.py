"""An alarm that was raised is either still active or was announced as cleared."""

import json
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from edge.basics.loop import Loop
from edge.domain.messages import Alarm
from edge.domain.outgoing import JournalEntry, Tier
from edge.journal.outbox import Outbox
from edge.mqtt.link import Link
from edge.mqtt.settings import MqttSettings
from tests.station import Client, Relay, until
from trainer.field import history
from trainer.field.folder import FieldFolder
from trainer.field.pull import pull_copy

HIGH = "limit:t:high"


def asset(name="v"):
    return f"""[[asset]]
    name = "{name}"
    report_interval = 0
    source = {{ kind = "mqtt", topic = "scada/v" }}
    limits = {{ t = {{ high = 80, severity = "critical" }} }}
    alarms = {{ on_delay = 0, off_delay = 0 }}
    """


def send(station, value):
    """Send rows until subscribers know whether `value` is over the limit."""

    def is_known():
        station.client.publish("scada/v", {"t": value})
        station.client.status()
        return (HIGH in station.client.standing("v")) == (value > 80)

    until(is_known, f"the alarm to follow {value}")


def active(status):
    return {alarm["alarm"] for alarm in status["assets"]["v"]["alarms"]}


def restart(station, gateway, *launcher, **options):
    gateway.start(*launcher, **options)
    old = {status["nonce"] for status in station.client.on("status")}
    return station.client.status(lambda status: status["nonce"] not in old)


def forget_journal(gateway):
    for path in gateway.state.glob("journal.sqlite*"):
        path.unlink()


@pytest.fixture(params=["read-only", "full"])
def on_bad_disk(request, program, tmp_path):
    """A launcher under which the state directory is a real mount that takes no write."""
    unshare = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("this system allows no private mounts")
    mount = {
        "read-only": "mount --bind state state; mount -o remount,ro,bind state",
        "full": "cp -a state was; mount -t tmpfs -o size=2m full state; cp -a was/. state;"
        "rm -f state/*-shm; cat /dev/zero > state/filler || true",
    }[request.param]
    script = f'set -e; cd "$0"; {mount}; exec "$@"'
    return [*unshare, "sh", "-c", script, tmp_path, sys.executable, "-m", "edge"]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "kill"])
def test_a_restart_on_an_unwritable_disk_keeps_alarms_and_sends_the_backlog(
    station, on_bad_disk, how
):
    relay = station.closing(Relay(station.broker.port))
    gateway = station.running(asset(), url=relay.url)
    station.client.publish("scada/v", {"t": 1})
    station.client.wait("v/diagnosis")
    relay.muted = True  # so that only the journal knows of the alarm
    station.client.publish("scada/v", {"t": 99})
    until(lambda: json.loads(gateway.command("status", "--json"))["backlog"] >= 2)
    gateway.stop(how)
    relay.muted = False
    assert not station.client.standing("v")
    assert HIGH in active(restart(station, gateway, on_bad_disk))
    # The disk shows itself unwritable at the first commit, which may follow the first status.
    station.client.status(lambda status: active(status) == {HIGH, "journal"})
    until(lambda: station.client.standing("v") == {HIGH, "journal"})
    # A path through /proc leads into the gateway's own mounts.
    seen_by_it = f"/proc/{gateway.process.pid}/root{gateway.config}"
    status = [sys.executable, "-m", "edge", "status", seen_by_it]
    assert f"ALARM {HIGH}" in subprocess.run(status, capture_output=True, text=True).stdout
    send(station, 1)
    assert gateway.stop() == 0
    assert not list(gateway.state.glob("*corrupt*"))


@pytest.mark.parametrize(("before", "after"), [(1, 99), (99, 1)], ids=["raised", "cleared"])
def test_what_was_announced_while_the_journal_was_unwritable_outlives_a_kill(
    station, before, after
):
    gateway = station.running(asset())
    send(station, before)
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (0, -1))
    send(station, after)
    station.client.wait("v/alarm", alarm="journal")
    station.client.status()
    gateway.stop(signal.SIGKILL)
    restart(station, gateway)
    station.client.status(lambda status: active(status) == {HIGH})
    until(lambda: station.client.standing("v") == {HIGH})
    send(station, 1)


@pytest.mark.parametrize("damage", ["deleted", "overwritten", "saved state"])
def test_an_alarm_outlives_its_journal_until_good_input_clears_it(station, damage):
    gateway = station.running(asset())
    send(station, 99)
    gateway.stop()
    if damage == "deleted":
        forget_journal(gateway)
    elif damage == "overwritten":
        (gateway.state / "journal.sqlite").write_bytes(b"\xff" * 9000)
    else:
        with closing(sqlite3.connect(gateway.state / "journal.sqlite")) as db, db:
            db.execute("UPDATE saved SET value = '{\"act' WHERE key = 'v/alarms'")
    restart(station, gateway)
    station.client.status(lambda status: HIGH in active(status))
    assert not station.client.on("v/alarm", event="cleared")
    send(station, 1)


def test_a_plain_restart_or_kill_keeps_the_epoch_and_raises_nothing_again(station):
    gateway = station.running(asset())
    send(station, 99)
    for how in (signal.SIGTERM, signal.SIGKILL):
        gateway.stop(how)
        restart(station, gateway)
        station.client.status()
    send(station, 1)
    alarms = station.client.on("v/alarm")
    assert {(a["epoch"], a["seq"], a["event"]) for a in alarms} == {
        (alarms[0]["epoch"], 1, "raised"),
        (alarms[0]["epoch"], 2, "cleared"),
    }


@pytest.mark.parametrize("journal_is_lost", [False, True])
def test_a_renamed_asset_is_cleared_and_leaves_no_critical_state(station, journal_is_lost):
    gateway = station.running(asset())
    send(station, 99)
    gateway.stop()
    assert station.client.wait("v/state", code=0)[-1]["severity"] == 4
    if journal_is_lost:
        forget_journal(gateway)
    gateway = station.running(asset("renamed"))
    until(lambda: not station.client.standing("v"))
    (state,) = station.closing(Client(station.broker.port)).wait("v/state")[-1:]
    assert (state["code"], state["severity"], state["alarms"]) == (0, 0, "")
    gateway.stop()
    restart(station, gateway)
    assert len(set(station.client.raw("v/alarm"))) == 2


@pytest.mark.parametrize("backup", ["of the folder", "of the disk"])
def test_new_alarms_after_a_restore_reach_subscribers_and_pull(station, tmp_path, backup):
    gateway, journal = station.running(asset()), tmp_path / "state/journal.sqlite"
    send(station, 99)
    send(station, 1)
    gateway.stop()
    shutil.copytree(gateway.state, tmp_path / "backup")
    restart(station, gateway)
    send(station, 99)
    send(station, 1)
    gateway.stop()
    pull_copy(gateway.state, tmp_path / "field")
    if backup == "of the folder":
        shutil.copytree(tmp_path / "backup", gateway.state, dirs_exist_ok=True)
    else:  # an image holds even the change times, so the stamp fits
        with closing(sqlite3.connect(journal)) as db:
            stamp = db.execute("SELECT value FROM saved WHERE key = 'stamp'").fetchone()
        shutil.copy(tmp_path / "backup/journal.sqlite", journal)
        with closing(sqlite3.connect(journal)) as db, db:
            db.execute("UPDATE saved SET value = ? WHERE key = 'stamp'", stamp)
    restart(station, gateway)
    send(station, 99)
    gateway.stop()
    pull_copy(gateway.state, tmp_path / "field")
    events = history.events(FieldFolder(tmp_path / "field").asset("test/gw1", "v")).collect()
    assert events["event"].to_list() == ["raised", "cleared"] * 2 + ["raised"]


def test_the_broker_keeps_the_alarms_that_a_shelf_holds_back(station):
    def kept():
        told = station.client.on("v/announced")[-1:]
        return [
            [alarm["alarm"] for alarm in own[key]]
            for own in told
            for key in ("standing", "shelved")
        ]

    gateway = station.running(asset())
    gateway.command("shelve", "v", "--for", "1h")
    station.client.publish("scada/v", {"t": 99})
    until(lambda: kept() == [[], [HIGH]])
    assert not station.client.on("v/alarm")
    gateway.command("shelve", "v", "--for", "0")
    until(lambda: kept() == [[HIGH], []])


def test_an_alarm_is_never_journaled_without_the_state_that_clears_it(tmp_path):
    link = Link(MqttSettings(url="mqtt://127.0.0.1"), "never started")
    outbox = Outbox(tmp_path / "j", 10**6, link, "base", Loop().idle)
    outbox.thread.start()
    fields = {"kind": "machine", "severity": "high", "detail": "", "since": "t", "time": "t"}
    alarm = Alarm(asset="v", alarm="fault", event="raised", active=True, **fields)

    def stored():
        return outbox.read(lambda j: (len(list(j.history())), "v/alarms" in j.saved()))

    outbox.add(JournalEntry("v/alarm", alarm, Tier.ALARM))
    assert [stored(), stored()] == [(0, False)] * 2
    outbox.add(None, {"v/alarms": "{}"})
    until(lambda: stored() == (1, True))
    outbox.close()
    link.close()
