"""The conformance suite: what every family of model does, a toy third one included."""

import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

import trainer
from edge.domain.observations import InputType
from edge.errors import ValvewatchError
from edge.models.families import FAMILIES, load_model
from edge.pump.model import VibrationModel
from edge.valve.model import RowModel
from tests import toy_family
from tests.edge.engine.bench import Bench, plant_rows
from trainer import training
from trainer.pump.simulator import RATE_HZ, simulate_state
from trainer.readers import Entry

REGISTRATION = "FAMILIES['toy'] = toy_family.FAMILY"
QUICK = {"pump": {"members": ("mlp",), "window": 1024}}


class Rows:
    protocol, source = RowModel, 'source = { kind = "mqtt", topic = "t" }'

    def make(self, state, seed):
        changes = {"normal": {}, "first": {"hotter": 25}, "second": {"hotter": -25}}[state]
        return plant_rows(30, seed, **changes)

    def spoil(self, rows):
        return [{**row, "temp": ("Bad", -9999, None)[at % 3]} for at, row in enumerate(rows)]

    def save(self, rows, stem):
        lines = [("temp", "flow"), *((row["temp"] or "", row["flow"]) for row in rows)]
        stem.with_suffix(".csv").write_text("".join(f"{a},{b}\n" for a, b in lines))
        return Entry(stem.with_suffix(".csv"))

    def play(self, bench, rows):
        bench.feed(rows)


class Vibration:
    protocol = VibrationModel
    source = 'source = { kind = "pcm", path = "x", format = "f32le", rate = 2000, channels = 1 }'

    def make(self, state, seed):
        fault = {"first": "shaft_deviation", "second": "lubrication_failure"}.get(state, state)
        return simulate_state(fault, 15, seed, severity=1)[:, :1]

    def spoil(self, samples):
        return samples.clip(-0.05, 0.05)

    def save(self, samples, stem):
        np.save(stem, samples)
        return Entry(stem.with_suffix(".npy"), rate_hz=RATE_HZ)

    def play(self, bench, samples):
        bench.play(samples)


@dataclass
class Case:
    kind: str
    inputs: Rows | Vibration
    folder: Path
    model: object = None

    def entries(self, *states):
        return [
            replace(self.entry(state, 10 * at + seed), label=state, group=f"{state}{seed}")
            for at, state in enumerate(states, 10 * len(states))
            for seed in range(2)
        ]

    def entry(self, state, seed):
        return self.inputs.save(self.inputs.make(state, seed), self.folder / f"{state}{seed}")

    def bench(self):
        return Bench(f"report_interval = 0\n{self.inputs.source}", self.model)


@pytest.fixture(scope="module", autouse=True)
def registered():
    FAMILIES["toy"] = toy_family.FAMILY
    yield
    del FAMILIES["toy"]


@pytest.fixture(scope="module", params=[*FAMILIES, "toy"])
def case(request, tmp_path_factory):
    family = FAMILIES[kind := request.param]
    inputs = Rows() if family.reads is InputType.ROWS else Vibration()
    case = Case(kind, inputs, tmp_path_factory.mktemp(kind))
    options = training.trainer_of(kind).OPTIONS(quick=True, **QUICK.get(kind, {}))
    training.train(kind, case.entries("normal", "first"), case.folder / "model", options)
    case.model = trainer.build(case.folder / "model", case.folder / "model.vwb").model
    return case


def most(names, name):
    return names.count(name) >= 0.8 * len(names) > 0


def test_training_leaves_a_verdict_and_a_report(case):
    assert json.loads((case.folder / "model/metrics.json").read_text())["verdict"]
    assert "first" in (case.folder / "model/report.html").read_text()


def test_its_bundle_loads_as_a_model_of_its_input(case):
    model = trainer.open_model(case.folder / "model.vwb")
    assert isinstance(model, case.inputs.protocol)
    assert (model.bundle.id, model.bundle.manifest.kind) == (case.model.bundle.id, case.kind)


@pytest.mark.parametrize("state", ["normal", "first"])
def test_predict_names_new_input_and_a_gateway_says_the_same(case, state):
    verdicts, bench = trainer.predict(case.model, case.entry(state, 7)), case.bench()
    assert most(verdicts.state_names, state)
    np.testing.assert_allclose(verdicts.probabilities.sum(axis=1), 1, atol=1e-3)
    case.inputs.play(bench, case.inputs.make(state, 7))
    live = [(diagnosis.state, diagnosis.quality) for diagnosis in bench.on("diagnosis")]
    assert live == list(zip(verdicts.state_names, verdicts.quality_names, strict=True))
    assert [a.predicted for a in bench.on("alarm")] == ["first"] * (state == "first")


def test_bad_input_is_never_normal(case):
    bench = case.bench()
    case.inputs.play(bench, case.inputs.spoil(case.inputs.make("normal", 8)))
    assert {diagnosis.quality for diagnosis in bench.on("diagnosis")} == {"sensor_fault"}
    assert "normal" not in {diagnosis.state for diagnosis in bench.on("diagnosis")}


def test_an_asset_with_the_other_input_refuses_it(case):
    other = Vibration if isinstance(case.inputs, Rows) else Rows
    with pytest.raises(ValvewatchError, match=f"it is a {case.kind} model"):
        Bench(other.source).engine.input.check(case.model)


def test_it_learns_a_new_fault_and_keeps_the_old(case):
    training.extend(case.folder / "model", case.entries("second"), case.folder / "more", quick=True)
    model = trainer.build(case.folder / "more", case.folder / "more.vwb").model
    for state in ("first", "second"):
        assert most(trainer.predict(model, case.entry(state, 9)).state_names, state)


def test_a_family_that_is_not_known_asks_for_an_upgrade(case):
    manifest = case.model.bundle.manifest.model_copy(update={"kind": "future"})
    with pytest.raises(ValvewatchError, match="upgrade"):
        load_model(replace(case.model.bundle, manifest=manifest))


@pytest.mark.parametrize("case", ["toy"], indirect=True)
def test_one_line_takes_a_new_family_through_a_real_gateway(case, station):
    program = "from edge.models.families import FAMILIES; from tests import toy_family\n"
    program += f"{REGISTRATION}\nfrom edge.cli import main; main()"
    asset = f'[[asset]]\nname = "a"\nbundle = "{case.folder / "model.vwb"}"\n{Rows.source}\n'
    gateway = station.gateway(asset + "alarms = { on_delay = 0 }")
    gateway.start([sys.executable, "-c", program], cwd=Path(__file__).parents[1])
    assert station.client.status()["assets"]["a"]["model"] == case.model.bundle.id
    station.client.publish("t", case.inputs.make("first", 7)[0])
    assert station.client.wait("a/alarm", alarm="fault")[0]["predicted"] == "first"
