"""Installing, rolling back and falling back, through the real commands."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from edge.bundles.bundle import bundle_id
from edge.domain.decision import Classes
from edge.forest.spec import KNOWN_ANSWERS_FILE
from tests.station import until
from trainer.valve.simulator import simulated_rows

ROW = simulated_rows("normal", 1)[0]


@pytest.fixture
def asset(valve):
    source = 'source = { kind = "mqtt", topic = "scada/v" }'
    return f'[[asset]]\nname = "v"\nreport_interval = 0\nbundle = "{valve.bundle}"\n{source}\n'


@pytest.fixture
def seed_id(valve):
    return bundle_id(valve.bundle.read_bytes())


def status(gateway):
    return json.loads(gateway.command("status", "--json"))["assets"]["v"]


def test_an_install_while_stopped_outlives_restarts_and_is_journaled_with_its_key(
    station, asset, variant, seed_id, public_key
):
    gateway, (path, new_id) = station.gateway(asset), variant("new")
    assert new_id in gateway.command("install", "v", path)
    gateway.command("shelve", "v", "--for", "4h")
    assert "differs from the config's valve.vwb" in gateway.command("status")
    gateway.start()
    events = station.client.wait("v/event", 3)
    assert [(e["event"], e["model"], e["signer"]) for e in events] == [
        ("model", seed_id, public_key),
        ("model", new_id, public_key),
        ("shelved", None, None),
    ]
    station.client.wait("v/state", model=new_id, shelved=True)
    assert "differs" in gateway.log
    assert seed_id in gateway.command("rollback", "v")
    assert "no earlier model" in gateway.command("rollback", "v", code=1)


def test_a_rollback_that_names_its_target_goes_no_further(station, asset, variant, seed_id):
    gateway, (second, second_id) = station.running(asset), variant("second")
    for path in (second, variant("third")[0]):
        gateway.command("install", "v", path)
    gateway.command("rollback", "v", "--to", second_id)
    assert f"is not {second_id}" in gateway.command("rollback", "v", "--to", second_id, code=1)
    assert (status(gateway)["model"], status(gateway)["previous"]) == (second_id, seed_id)


def test_at_a_terminal_a_swap_that_loses_classes_waits_for_a_yes(station, asset, variant, seed_id):
    gateway = station.running(asset)
    path, _ = variant("fewer", classes=Classes(names=("normal", "Severe"), costs=[[0, 1], [9, 0]]))
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "wb", 0) as keys, os.fdopen(terminal) as stdin:
        keys.write(b"n\n")
        argv = [sys.executable, "-m", "edge", "install", gateway.config, "v", path]
        done = subprocess.run(argv, stdin=stdin, capture_output=True, text=True)
    assert "v will lose the fault classes abnormal, attention\nGo on?" in done.stderr
    assert (done.returncode, "Aborted" in done.stderr) == (1, True)
    assert status(gateway)["model"] == seed_id


def test_a_swap_under_load_loses_no_row(station, asset, variant, seed_id):
    gateway, (path, new_id) = station.running(asset), variant("new")
    install = threading.Thread(target=gateway.command, args=("install", "v", path))
    install.start()
    sent = 0
    while install.is_alive() or sent % 50:
        station.client.publish("scada/v", ROW)
        sent += 1
        install.join(0.005)
    station.client.publish("scada/v", ROW)
    models = [diagnosis["model"] for diagnosis in station.client.wait("v/diagnosis", sent + 1)]
    assert models == [seed_id] * models.count(seed_id) + [new_id] * models.count(new_id)
    assert (models[0], models[-1]) == (seed_id, new_id)


def test_bad_bundles_are_refused_and_the_old_model_runs_on(station, asset, variant, seed_id, pump):
    def wrong_answers(files):
        name = KNOWN_ANSWERS_FILE
        rows = [{**row, "unfamiliar": True} for row in json.loads(files[name])["rows"]]
        files[name] = json.dumps({"rows": rows}).encode()

    def no_library(files):
        for name in [name for name in files if name.endswith(".so")]:
            del files[name]

    gateway = station.running(asset)
    cut = variant("cut")[0]
    cut.write_bytes(cut.read_bytes()[:-1000])
    for path, cause in [
        (cut, "cut short"),
        (variant("foreign", Ed25519PrivateKey.generate())[0], "not a trusted key"),
        (variant("wrong", change=wrong_answers)[0], "known answers"),
        (variant("platform", change=no_library)[0], "no forest for"),
        (variant("worse", comparison="worse")[0], "--force"),
        (pump.bundle, "is a pump model"),
    ]:
        assert cause in gateway.command("install", "v", path, code=1)
    assert status(gateway)["model"] == seed_id
    assert [path.stem for path in gateway.state.rglob("*.vwb")] == [seed_id]
    gateway.command("install", "v", station.folder / "worse", "--force")


def test_a_model_that_needs_columns_the_asset_lacks_is_refused(station, valve):
    gateway = station.running('[[asset]]\nname = "v"\nsource = { kind = "mqtt", topic = "v" }')
    station.client.publish("v", {name: ROW[name] for name in ROW if name != "leak_ml_min"})
    station.client.wait("v/diagnosis")
    assert "not delivered: leak_ml_min." in gateway.command("install", "v", valve.bundle, code=1)


# Kills the gateway just before its Nth file operation or journal commit during an install.
DYING = """
import os, signal, sys, threading
from edge.cli import main
from edge.assets import lifecycle
from edge.assets.lifecycle import Lifecycle
from edge.journal.store import Journal
lifecycle.probe = lambda *_: None  # it touches no file, and would take half of each run
left, installing, installed = int(sys.argv.pop(1)), False, False
def mortal(function):
    def call(*arguments, **options):
        global left
        # The journal's thread counts only afterwards, or the steps would have no fixed order.
        counts = installed or (installing and threading.current_thread() is threading.main_thread())
        if counts and (left := left - 1) == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments, **options)
    return call
for name in ("open", "fsync", "replace", "unlink"):
    setattr(os, name, mortal(getattr(os, name)))
Journal.commit = mortal(Journal.commit)
install = Lifecycle.install
def arming(*arguments):
    global installing, installed
    installing = True
    answer = install(*arguments)
    installed = True
    return answer
Lifecycle.install = arming
main()
"""


def test_a_kill_at_every_step_of_an_install_leaves_the_old_or_the_new(
    station, asset, variant, seed_id
):
    path, new_id = variant("new")
    survivors = []
    for step in range(1, 40):
        gateway = station.gateway(asset, top=f"heartbeat = 0.2\n# {step}")
        subprocess.run(["rm", "-rf", gateway.state], check=True)
        argv = [sys.executable, "-c", DYING, str(step), "install", gateway.config, "v", path]
        if subprocess.run(argv, capture_output=True).returncode == 0:
            break
        station.client.received.clear()
        gateway.start()
        survivors.append(station.client.status()["assets"]["v"]["model"])
        station.client.wait("v/event", model=survivors[-1])
        gateway.stop()
    assert len(survivors) >= 10
    assert survivors == sorted(survivors, key=[seed_id, new_id].index)
    assert set(survivors) == {seed_id, new_id}


FAILING = """
import ctypes, sys
from edge.cli import main
from edge.forest.model import ForestModel
from edge.forest.stream import ForestStream
bad, how = sys.argv.pop(1), sys.argv.pop(1)
diagnose = ForestStream.diagnose
def failing(self, values):
    if self.model.bundle.id == bad:
        ctypes.string_at(0) if how == "segfault" else 1 / 0
    return diagnose(self, values)
ForestStream.diagnose = failing
if how == "segfault at start":
    ForestModel.self_test = lambda self: self.bundle.id == bad and ctypes.string_at(0)
main()
"""


@pytest.mark.parametrize("how", ["exception", "segfault", "segfault at start"])
def test_a_model_that_fails_later_is_replaced_by_the_one_before(
    station, asset, variant, seed_id, how
):
    gateway, (path, new_id) = station.gateway(asset), variant("new")
    gateway.command("install", "v", path)
    gateway.start([sys.executable, "-c", FAILING, new_id, how])
    if how != "segfault at start":
        station.client.status()
        station.client.publish("scada/v", ROW)
    if how != "exception":
        assert gateway.process.wait(60) == -signal.SIGSEGV
        gateway.start()
    assert new_id in station.client.wait("v/alarm", alarm="model", kind="instrument")[0]["detail"]
    station.client.status(lambda status: status["assets"]["v"]["model"] == seed_id)
    station.client.publish("scada/v", ROW)
    station.client.wait("v/diagnosis", model=seed_id, quality="good")
    gateway.stop(signal.SIGKILL)
    assert status(gateway)["model"] == seed_id


def model_alarm(asset_status):
    return "".join(alarm["detail"] for alarm in asset_status["alarms"] if alarm["alarm"] == "model")


def test_a_lost_list_of_models_deletes_and_promotes_nothing_and_is_alarmed(
    station, asset, variant, seed_id
):
    gateway, (path, live_id), shadow = station.gateway(asset), variant("live"), variant("shadow")
    gateway.command("install", "v", path)
    gateway.command("install", "v", shadow[0], "--shadow")
    listed = gateway.state / "models/v/installed.json"

    def after_a_restart():
        gateway.start()
        found = station.client.status()["assets"]["v"]
        gateway.stop()
        assert {p.stem for p in listed.parent.glob("*.vwb")} == {seed_id, live_id, shadow[1]}
        return found

    for content in ("", "{}", '{"format": 1, "mod', '{"format": 1}', None):
        listed.unlink() if content is None else listed.write_text(content)
        found = after_a_restart()
        assert (found["model"], found["shadow"]["model"]) == (live_id, shadow[1])
        assert model_alarm(found) and "the model that ran last" in found["origin"]

    for journal in gateway.state.glob("journal.sqlite*"):  # now nothing tells which one was live
        journal.unlink()
    found = after_a_restart()
    assert (found["model"], found["shadow"]) == (None, None)
    assert "installed.json is missing" in model_alarm(found)
    gateway.command("install", "v", listed.with_name(f"{live_id}.vwb"))
    assert after_a_restart()["origin"].startswith("installed")


def test_the_seed_stands_in_for_a_lost_models_folder_under_an_alarm(
    station, asset, variant, seed_id
):
    gateway, (path, new_id) = station.gateway(asset), variant("new")
    gateway.command("install", "v", path)
    shutil.rmtree(gateway.state / "models")
    for _ in range(2):
        gateway.start()
        found = station.client.status()["assets"]["v"]
        assert (found["model"], new_id in found["origin"]) == (seed_id, True)
        assert new_id in model_alarm(found)
        gateway.stop()


def test_a_power_cut_blames_no_model_and_a_damaged_file_falls_back(
    station, asset, variant, seed_id
):
    gateway, (path, new_id) = station.running(asset), variant("new")
    gateway.command("install", "v", path)
    gateway.stop(signal.SIGKILL)
    assert status(gateway)["model"] == new_id
    next(gateway.state.rglob(f"{new_id}.vwb")).write_bytes(b"")
    gateway.start()
    until(lambda: station.client.on("v/state", model=seed_id, instrument_alarm=True))
