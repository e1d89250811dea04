"""The demo's plant against mosquitto, from its own models to ones that its events have taught."""

import bisect
import json
import shutil
import time
from datetime import datetime

import pytest

from tests.station import until
from trainer.demo.plant import CLASSIFIED, DEAD_SENSOR, PHASES, STANDBY, STEP_S, Plant, assets_toml
from trainer.field.folder import FieldFolder

SPEED = 12
PHASE_STEPS = 24
FAULTS = {"pump-a": "shaft_deviation", "pump-b": "lubrication_failure", "valve-1": "severe"}
# What goes by the clock, and not by the samples, is sped up with the plant.
FASTER = {"every = 20": "every = 0.75", "settle = 1": "settle = 0.25"}
VALVE_TIMING = "alarms = { on_delay = 0.2, off_delay = 0.2, unfamiliar_delay = 0.35 }"


class PlantRun:
    """Runs the plant, and knows what was injected when."""

    def __init__(self, station):
        self._client, self._times, self._phases = station.client, [], []
        self._plant = Plant(station.client.publish, PHASE_STEPS * STEP_S)

    def cycle(self):
        """Every phase once, and returns the machine alarms that each asset raised."""
        seen = len(self._client.received)
        for _ in range(len(PHASES) * PHASE_STEPS):
            self._times.append(time.time())
            self._plant.step()
            self._phases.append(self._plant.phase)
            until(lambda: len(self._client.raw("valve-1/diagnosis")) >= len(self._times))
            time.sleep(max(self._times[-1] + STEP_S / SPEED - time.time(), 0))
        self._client.status()
        raised = {name: [] for name in CLASSIFIED}
        # By arrival: a window is dated back from its block, which at this speed is several steps.
        for topic, payload, arrival in self._client.received[seen:]:
            alarm = json.loads(payload) if topic.endswith("/alarm") else {}
            if (alarm.get("kind"), alarm.get("event")) == ("machine", "raised"):
                raised[alarm["asset"]].append((self._condition(alarm["asset"], arrival), alarm))
        return raised

    def injected(self, name, stamp):
        at = datetime.fromisoformat(stamp).timestamp() + 0.001  # a stamp is cut to milliseconds
        return self._condition(name, at)

    def _condition(self, name, at):
        return self._phases[bisect.bisect(self._times, at) - 1][name]


def config():
    """No source counts as silent while the plant pauses for training."""
    text = assets_toml(CLASSIFIED).replace(
        "\nformat =", "\nmax_age = 600\nreal_time = false\nformat ="
    )
    text = text.replace('source = { kind = "mqtt",', 'source = { kind = "mqtt", max_age = 600,')
    for usual, faster in FASTER.items():
        assert usual in text
        text = text.replace(usual, faster)
    *pumps, valve = text.split("alarms = ")
    return "alarms = ".join(pumps) + VALVE_TIMING + valve[valve.index("\n") :]


def label_events(folder, run):
    """Each event gets what the plant was doing at its first capture, as its log would show."""
    name, conditions = folder.path.name, {}
    for pulled in folder.captures():
        conditions.setdefault(pulled.group, run.injected(name, pulled.info.diagnosis.time))
    labels = {pulled.file: conditions[pulled.group] for pulled in folder.captures()}
    return {
        file: condition
        for file, condition in labels.items()
        if condition not in (STANDBY, DEAD_SENSOR)
    }


@pytest.fixture
def gateway(station, pump, valve):
    for trained in (pump, valve):
        shutil.copy(trained.bundle, station.folder)
    return station.running(config())


def test_careful_labels_give_models_that_are_quiet_when_healthy_and_miss_no_fault(
    station, gateway, valvewatch, tmp_path
):
    run, field, broker = PlantRun(station), FieldFolder(tmp_path / "field"), station.broker.url
    folders = {name: field.asset("test/gw1", name) for name in CLASSIFIED}
    a, b, v = (folder.manifest for folder in folders.values())

    def label(*wanted, names=CLASSIFIED):
        valvewatch("pull", "--out", field.path, "--broker", broker)
        for name in names:
            labels = label_events(folders[name], run)
            folders[name].set_labels(
                {f: condition for f, condition in labels.items() if condition in wanted}
            )

    def deploy(pump_model, valve_model):
        said = ""
        for model, names in ((pump_model, CLASSIFIED[:2]), (valve_model, CLASSIFIED[2:])):
            valvewatch("build", tmp_path / model, "--out", bundle := tmp_path / f"{model}.vwb")
            for name in names:
                said += valvewatch("deploy", bundle, name, "--broker", broker).output
        return said

    def alarms_of_one_round():
        alarms = run.cycle()
        assert {name: {condition for condition, _ in own} for name, own in alarms.items()} == {
            name: {fault} for name, fault in FAULTS.items()
        }
        return {name: [alarm for _, alarm in own] for name, own in alarms.items()}

    alarms_of_one_round()
    label("normal")
    valvewatch("train", "pump", a, "--members", "mlp", "--out", tmp_path / "pump-1")
    valvewatch("train", "valve", "--manifest", v, "--out", tmp_path / "valve-1")
    label(*FAULTS.values())
    assert "valve-1 will lose the fault classes" in deploy("pump-1", "valve-1")
    assert {alarm["alarm"] for own in alarms_of_one_round().values() for alarm in own} == {
        "unfamiliar"
    }

    label("normal", "severe", names=["valve-1"])
    said = valvewatch("retrain", tmp_path / "valve-1", v, "--out", tmp_path / "valve-2", "--quick")
    assert "Keep the candidate: its mistakes cost less" in said.stdout
    said = valvewatch("retrain", tmp_path / "pump-1", a, b, "--out", tmp_path / "pump-2", "--quick")
    assert "misses could not be measured" in said.stdout and "Check the label" not in said.stdout
    assert "Compared with valve-1 on this asset: better" in deploy("pump-2", "valve-2")
    for name, alarms in alarms_of_one_round().items():
        faults = [alarm for alarm in alarms if alarm["alarm"] == "fault"]
        assert {alarm["predicted"] for alarm in faults} == {FAULTS[name]}
        assert all(("unvalidated" in alarm["detail"]) == (name != "valve-1") for alarm in faults)
