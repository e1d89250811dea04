import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from codegen.build import build
from codegen.modeldir import read_recipe
from tests.trainer.report.pages import assert_no_figure_for
from trainer.inference import evaluate, open_model, predict
from trainer.pump import designs
from trainer.pump.options import PumpOptions
from trainer.pump.simulator import simulate_pump, simulate_state
from trainer.pump.training import train_pump
from trainer.readers import Entry, read_manifest
from trainer.report.subject import Subject
from trainer.training import extend


def recorded(folder, state, seconds, seed, group=None):
    path = folder / f"{state}{seed}.wav"
    soundfile.write(path, simulate_state(state, seconds, seed), 2000, "FLOAT")
    return Entry(path, state, group, unit="m/s2")


def test_quick_training_is_good_on_held_out_runs_but_not_perfect(pump, tmp_path):
    # The test fifth is four runs, whose score turns on which they are. Twenty new ones do not.
    fresh = evaluate(open_model(pump.bundle), simulate_pump(tmp_path / "fresh", seed=77))
    assert fresh.macro_f1_most_probable > 0.85
    found = json.loads((pump.model_dir / "metrics.json").read_text())["evaluation"]
    assert 0.85 < found["combinations"]["coach"]["macro_f1"] < 1
    stretches = json.loads((pump.model_dir / "split.json").read_text())
    assert len({(stretch["group"], stretch["part"]) for stretch in stretches}) == 20
    tested = [stretch for stretch in stretches if stretch["part"] == "test"]
    assert found["held_out"]["count"] == 5 * len(tested) == 80


def test_the_report_has_its_sections(pump):
    page = (pump.model_dir / "report.html").read_text()
    for words in ("3:1:1 by group", "against the prior", "against the plain average", "Spectra"):
        assert words in page
    assert page.count("<img") == 4
    order = (
        "Pump model: model",
        'class="verdict',
        "operator would see",
        "Spectra",
        "Training loss",
    )
    assert sorted(order, key=page.index) == list(order)


def test_every_figure_at_the_top_is_of_the_same_windows(pump):
    metrics = json.loads((pump.model_dir / "metrics.json").read_text())
    outcome, scores = metrics["outcome"], metrics["evaluation"]["held_out"]
    for own, predicted in zip(outcome["classes"].values(), scores["confusion"], strict=True):
        normal, *faults = own["states"].values()
        assert [normal + own["unfamiliar"], *faults] == predicted
    for measure in ("false_alarms", "missed"):
        for part in ("count", "total"):
            assert (
                sum(g[measure][part] for g in outcome["groups"].values()) == outcome[measure][part]
            )


def test_a_baseline_and_one_labelled_event_become_a_classifier(tmp_path):
    healthy = [recorded(tmp_path, "normal", 30, seed) for seed in (1, 2)]
    train_pump(healthy, tmp_path / "base", PumpOptions(members=("mlp",)))
    for entry in healthy:
        entry.file.unlink()
    event = [recorded(tmp_path, "leakage", 8, seed, "event-1") for seed in (3, 4)]
    files = [entry.file for entry in event]
    subject = Subject.of(tmp_path / "new", files, "pump <A>", tmp_path / "base")
    results = extend(tmp_path / "base", event, tmp_path / "new", quick=True, subject=subject)
    assert_no_figure_for("leakage", tmp_path / "new", results.summary())
    assert "pump &lt;A&gt;" in (tmp_path / "new" / "report.html").read_text()
    recipe = read_recipe(tmp_path / "new")
    assert (recipe.baseline, recipe.unvalidated, len(recipe.learned)) == (False, ("leakage",), 4)
    stretches = json.loads((tmp_path / "new" / "split.json").read_text())
    assert {stretch["part"] for stretch in stretches if stretch["event"]} == {"training"}
    model = build(tmp_path / "new", tmp_path / "new.vwb").model
    assert set(predict(model, recorded(tmp_path, "leakage", 12, 5)).state) == {1}
    assert np.mean(predict(model, recorded(tmp_path, "normal", 48, 6)).state == 0) >= 0.95
    assert 0 not in predict(model, recorded(tmp_path, "shaft_deviation", 12, 7)).state


def test_default_training_searches_tries_fine_training_and_builds(tmp_path, monkeypatch):
    short = [
        replace(d, steps=60) for d in designs._DESIGNS if d.name in ("mlp-shape", "gru-envelopes")
    ]
    monkeypatch.setattr(designs, "_DESIGNS", short)
    entries = read_manifest(simulate_pump(tmp_path / "runs", runs=2, seconds=12))
    results = train_pump(entries, tmp_path / "model", PumpOptions(members=("mlp", "gru")))
    assert {(64, 32, 8), (20, 10)} <= {trial.sizes for trial in results.search}
    assert sum(trial.chosen for trial in results.search) == 2
    ways = results.evaluation.combinations
    assert ways["coach after fine training"] != ways["coach"]
    assert "Fine training" in (tmp_path / "model" / "report.html").read_text()
    assert "int8 agrees" in build(tmp_path / "model", tmp_path / "p.vwb").notes[0]


def test_shaft_deviation_is_a_rise_at_twice_the_speed():
    spectra = [abs(np.fft.rfft(simulate_state(s, 3)[:, 0])) for s in ("normal", "shaft_deviation")]
    assert (spectra[1] - spectra[0]).argmax() / 3 == pytest.approx(2 * 1450 / 60, abs=0.4)
