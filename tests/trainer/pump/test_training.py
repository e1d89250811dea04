import json
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

from codegen.build import build
from codegen.modeldir import read_recipe
from edge.machinery.machine import Machine
from edge.pump.model import Signal
from edge.pump.stream import VibrationStream
from tests.trainer.report.pages import assert_no_figure_for
from trainer.inference import evaluate, open_model, predict
from trainer.pump.coach import Coach, Policy
from trainer.pump.designs import default_designs
from trainer.pump.ensemble import EnsembleTrainer
from trainer.pump.options import PumpOptions
from trainer.pump.simulator import CHANNELS, simulate_pump, simulate_state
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
    for words in ("3:1:1 by group", "against the plain average", "Spectra"):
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


@pytest.fixture(scope="module")
def at_two_speeds(tmp_path_factory):
    """Default training of three brief members, with fine training kept whatever it gives."""
    folder, coaches = tmp_path_factory.mktemp("speeds"), []
    names = ("mlp-shape", "mlp-parts", "gru-orders")
    machine = Machine(bearing=[{"orders": {"outer": 3.57, "inner": 5.43}}])
    entries = read_manifest(simulate_pump(folder / "runs", runs=2, speeds_rpm=(1100, 1450)))
    fine_step, graph = Coach.fine_step, EnsembleTrainer._graph

    def noted_fine_step(coach, *arguments):
        fine_step(coach, *arguments)
        coaches.append(coach.updated(Policy([])).weights)

    def noted_graph(trainer, *arguments):
        coaches.append(trainer.coach.updated(Policy([])).weights)
        return graph(trainer, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "trainer.pump.ensemble.default_designs",
            lambda *given: [
                replace(d, steps=80) for d in default_designs(*given) if d.name in names
            ],
        )
        patch.setattr(EnsembleTrainer, "fine_helps", lambda *_: True)
        patch.setattr(EnsembleTrainer, "_graph", noted_graph)
        patch.setattr(Coach, "fine_step", noted_fine_step)
        options = PumpOptions(members=("mlp", "gru"), machine=machine)
        results = train_pump(entries, folder / "model", options)
    built = build(folder / "model", folder / "p.vwb")
    return SimpleNamespace(folder=folder, results=results, built=built, coaches=coaches)


def test_default_training_searches_tries_fine_training_and_builds(at_two_speeds):
    results = at_two_speeds.results
    assert {(64, 32, 8), (20, 10)} <= {trial.sizes for trial in results.search}
    assert sum(trial.chosen for trial in results.search) == 3
    ways = results.evaluation.combinations
    assert ways["coach after fine training"] != ways["coach"]
    assert "Fine training" in (at_two_speeds.folder / "model" / "report.html").read_text()
    assert "int8 agrees" in at_two_speeds.built.notes[0]


def test_the_coach_ships_as_fine_training_left_it(at_two_speeds):
    *_, before, last, shipped = at_two_speeds.coaches
    assert all(map(np.array_equal, shipped, last))
    assert not all(map(np.array_equal, shipped, before))


def weights_of(model, samples, speed_rpm):
    windows = VibrationStream(model, 2000, CHANNELS, speed_rpm).feed(samples)
    return np.array([[m.weight for m in w.verdict.evidence.members] for w in windows])


def test_the_int8_graph_takes_weight_from_the_spectrum_on_another_mounting(at_two_speeds):
    usual = simulate_state("lubrication_failure", 12, seed=9)
    moved = lfilter([1], [1, -1.2, 0.8], usual, axis=0).astype(np.float32)
    before, after = (weights_of(at_two_speeds.built.model, own, 1450) for own in (usual, moved))
    fall = (before - after)[:, 0]
    assert fall.min() > 0
    assert fall.mean() > 8 / 256  # steps of an int8 weight


def test_a_window_without_a_speed_is_left_to_the_members_that_need_none(at_two_speeds):
    weights = weights_of(at_two_speeds.built.model, simulate_state("leakage", 6), None)
    assert weights[:, 0].min() > 0.98


@pytest.mark.parametrize(
    ("kinds", "speeds_rpm", "expected"),
    [
        (["cnn"], [1450], ["cnn-modulation", "cnn-orders"]),
        (["cnn"], [1450, math.nan], ["cnn-modulation"]),
        (["cnn"], [1450, 200], ["cnn-modulation"]),
    ],
)
def test_members_see_orders_if_every_training_window_shows_them(kinds, speeds_rpm, expected):
    signal = Signal(rate_hz=2000, window=2380, channels=CHANNELS, positions=range(4), among=4)
    assert [design.name for design in default_designs(kinds, signal, speeds_rpm)] == expected


def test_shaft_deviation_is_a_rise_at_twice_the_speed():
    spectra = [abs(np.fft.rfft(simulate_state(s, 3)[:, 0])) for s in ("normal", "shaft_deviation")]
    assert (spectra[1] - spectra[0]).argmax() / 3 == pytest.approx(2 * 1450 / 60, abs=0.4)
