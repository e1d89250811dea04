"""What every release stored still opens, and means the same. Never rewrite a sample."""

import json
import shutil
import subprocess
from contextlib import closing

import numpy as np
import pytest

import trainer
from edge.bundles.bundle import bundle_id, read_bundle
from edge.journal.stamp import STAMP_KEY, CopyDetector
from edge.journal.store import Journal
from tests.arm import arm_python, emulator
from tests.conftest import ROOT
from tests.formats.make_sample import ASSETS, answers_of
from trainer.field import history
from trainer.field.folder import FieldFolder
from trainer.field.hours import read_hours
from trainer.field.pull import pull_copy

LABELS = {"valve": "hot", "pump": "normal"}
ON_A_GATEWAY = """
import csv, json, pathlib, sys, numpy
from edge.bundles.bundle import read_bundle
from edge.domain.channels import Channel
from edge.domain.observations import Observation
from edge.models.families import load_model
from edge.pump.stream import VibrationStream
paths = map(pathlib.Path, ("valve.vwb", "pump.vwb"))
valve, pump = (load_model(read_bundle(path, sys.argv[1:])) for path in paths)
rows = map(valve.stream().diagnose, map(Observation, csv.DictReader(open("valve.csv"))))
windows = VibrationStream(pump, 2000, [Channel()]).feed(numpy.load("pump.npy"))
print(json.dumps([[own.state for own in each] for each in (rows, [w.verdict for w in windows])]))
"""
kinds = pytest.mark.parametrize("kind", LABELS)


@pytest.fixture(params=sorted(ROOT.glob("tests/formats/v*")), ids=lambda path: path.name)
def sample(request, tmp_path):
    return shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def answers(sample):
    return json.loads((sample / "answers.json").read_text())


def assert_answers(model, sample, expected):
    found = answers_of(model, sample)
    assert found["state"] == expected["state"]
    tolerance = 0.1 if model.bundle.manifest.kind == "pump" else 1e-4  # int8 varies by processor
    np.testing.assert_allclose(found["shares"], expected["shares"], atol=tolerance)


@kinds
def test_a_bundle_gives_the_answers_that_it_gave(sample, answers, kind):
    assert_answers(
        trainer.open_model(sample / f"{kind}.vwb", [answers["key"]]), sample, answers[f"{kind}.vwb"]
    )


def test_bundles_give_the_same_states_on_an_emulated_32_bit_gateway(sample, answers, program):
    python = arm_python("armv7", emulator("armv7", program))
    argv = [*python, "-c", ON_A_GATEWAY, answers["key"]]
    done = subprocess.run(argv, cwd=sample, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for kind, states in zip(LABELS, json.loads(done.stdout), strict=True):
        classes = read_bundle(sample / f"{kind}.vwb", [answers["key"]]).manifest.classes
        names = [*classes.names, "unknown"]
        assert states == [names[own] for own in answers[f"{kind}.vwb"]["state"]]


@kinds
def test_a_model_directory_builds_the_same_model(sample, answers, kind):
    assert_answers(trainer.build(sample / kind, sample / "again.vwb").model, sample, answers[kind])


@kinds
def test_a_model_directory_retrains_on_the_labelled_captures(sample, kind):
    folder = FieldFolder(sample / "field").asset("test/gw1", kind)
    assert folder.labels() == {folder.captures()[0].file: LABELS[kind]}
    assert (
        trainer.retrain(sample / kind, [folder.manifest], sample / "new", quick=True).new_captures
        == 1
    )


@kinds
def test_captures_and_the_journal_pull_as_they_did(sample, kind):
    assert pull_copy(sample / "state", sample / "again").problems == []
    then, now = (FieldFolder(sample / name).asset("test/gw1", kind) for name in ("field", "again"))
    (capture,) = then.captures()
    assert (now.path / capture.file).read_bytes() == (then.path / capture.file).read_bytes()
    assert history.trend(now).collect().equals(history.trend(then).collect())


@kinds
def test_the_hourly_history_pulls_as_it_did(sample, kind):
    pull_copy(sample / "state", sample / "again")
    then, now = (
        read_hours(FieldFolder(sample / name).asset("test/gw1", kind))
        for name in ("field", "again")
    )
    if (sample / "state/hours.sqlite").exists():  # the first release kept none
        assert (then.quantities, then.frame.height) == (now.quantities, 1)
        assert then.frame.equals(now.frame)
    else:
        assert then is now is None


def test_a_gateway_goes_on_with_its_models_alarms_and_numbers(sample, answers, station):
    ids = {kind: bundle_id((sample / f"{kind}.vwb").read_bytes()) for kind in LABELS}
    for kind, id_ in ids.items():
        shutil.copy(sample / f"{kind}.vwb", sample / f"state/models/{kind}/{id_}.vwb")
    last = history.trend(FieldFolder(sample / "field").asset("test/gw1", "valve")).collect()[-1]
    if any(sample.glob("state/.*.stamp-*")):  # or else this copy would pass for a restored backup
        with closing(Journal(path := sample / "state/journal.sqlite", 10**6)) as journal:
            CopyDetector(path).renew(lambda stamp: journal.commit([], {STAMP_KEY: stamp}, []))
    station.keys = [answers["key"]]
    station.running(ASSETS)
    assets = station.client.status()["assets"]
    assert {name: asset["model"] for name, asset in assets.items()} == ids
    assert "limit:temp_c:high" in [alarm["alarm"] for alarm in assets["valve"]["alarms"]]
    station.client.publish("valve", {"temp_c": 55, "corrosion": "none"})
    station.client.wait("valve/diagnosis", epoch=last["epoch"].item(), seq=last["seq"].item() + 1)
