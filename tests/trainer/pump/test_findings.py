"""A trained model's machine and findings, from training to alarms. All signals are synthetic."""

import json

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

import trainer
from codegen.ensemble.store import read_store
from edge.domain.channels import Channel
from edge.domain.decision import Quality, Verdict
from edge.domain.evidence import Evidence
from edge.domain.symptoms import Finding, Symptom
from edge.machinery.findings import Sign
from edge.machinery.machine import Machine
from edge.pump.findings import with_signs
from edge.pump.stream import VibrationStream
from tests.edge.engine.bench import Bench
from tests.edge.machinery.rig import Rig
from trainer.pump.options import PumpOptions
from trainer.pump.simulator import CHANNELS, RATE_HZ, simulate_state
from trainer.readers import Entry
from trainer.replay.run import replay
from trainer.training import extend

RIG = Rig(rate_hz=5000, resonance_hz=1500)
OUTER, INNER = Finding.OUTER_RACE, Finding.INNER_RACE
FAINT = 0.7  # impacts that raise no wide band by 6 dB
SOURCE = 'source = { kind = "pcm", path = "x", format = "f32le", rate = 5000, channels = [{}] }\n'


def wav(path, samples, rate_hz=5000):
    soundfile.write(path, samples.T, rate_hz, "FLOAT")
    return path


def trained(folder, machine, *runs):
    runs = runs or [RIG.run(20, seed=seed) for seed in (91, 92)]
    entries = [
        Entry(wav(folder / f"{i}.wav", own), "normal", unit="m/s2") for i, own in enumerate(runs)
    ]
    results = trainer.train_pump(entries, folder / "model", PumpOptions(machine=machine))
    return results, trainer.build(folder / "model", folder / "pump.vwb").model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("rig")


@pytest.fixture(scope="module")
def model(folder):
    return trained(folder, RIG.machine)[1]


def verdicts(model, *parts, rate_hz=5000, **speed):
    stream = VibrationStream(model, rate_hz, [Channel()], **speed)
    return [window.verdict for window in stream.feed(np.hstack(parts).T)]


def test_the_machine_is_kept_and_its_speed_stands_where_no_other_is_given(valvewatch, tmp_path):
    for name, rpm in {"a": 1450, "b": 1200, "c": 1450}.items():
        samples = simulate_state("normal", 12, ord(name), speed_rpm=rpm)
        soundfile.write(tmp_path / f"{name}.wav", samples, RATE_HZ, "FLOAT")
    (manifest := tmp_path / "m.csv").write_text("file,label,speed_rpm\na.wav,ok,\nb.wav,ok,1200\n")
    (file := tmp_path / "machine.toml").write_text(
        "speed_rpm = 1430\n[[bearing]]\nballs = 9\nball_mm = 7.94\npitch_mm = 39.04\n"
    )
    valvewatch("train", "pump", manifest, "--machine", file, "--out", tmp_path / "first")
    extend(tmp_path / "first", [Entry(tmp_path / "c.wav", "ok")], tmp_path / "model")
    _, stretches = read_store(tmp_path / "model")
    assert [stretch.origin.speed_rpm for stretch in stretches] == [1430, 1200, 1430]
    model = trainer.build(tmp_path / "model", tmp_path / "b.vwb").model
    assert model.spec.machine == trainer.read_machine(file)

    def speed_rpm(true_rpm, **stated):
        samples = simulate_state("normal", 2, speed_rpm=true_rpm)
        window = VibrationStream(model, RATE_HZ, CHANNELS, **stated).feed(samples)[0]
        return window.verdict.evidence.speed_rpm

    assert speed_rpm(1450) == pytest.approx(1450, abs=4)
    assert speed_rpm(1200, speed_rpm=1190) == pytest.approx(1200, abs=4)
    assert speed_rpm(1450, speed_varies=True) is None


def test_damage_that_raises_no_band_is_medium_unfamiliar_and_tracked(model):
    assert {own.state for own in verdicts(model, RIG.run(20))} == {"normal"}
    last = verdicts(model, RIG.run(10, OUTER, FAINT))[-1]
    assert last.deviation < 6
    assert (last.severity, last.finding, last.where) == (2, OUTER, "channel 0")
    assert (last.quality, last.predicted_name) == (Quality.UNFAMILIAR, None)
    assert last.distance > 1 and last.evidence.familiarity.distance > 1
    figures = zip(model.tracked, last.figures, strict=True)
    known = {(own.subject, own.measure): value for own, value in figures if not np.isnan(value)}
    assert list(known) == [("", "deviation"), ("channel 0", "outer_race")]
    assert f"up {known['channel 0', 'outer_race']:.0f} dB" in last.symptoms[0].text


def test_a_finding_comes_and_goes_with_a_step_in_the_levels(model):
    found = verdicts(model, RIG.run(23.8), RIG.run(11.9, INNER, 6), RIG.run(11.9, seed=1))
    assert {own.finding for own in found[21:30]} == {INNER}
    assert {own.state for own in found[:20] + found[32:]} == {"normal"}


def test_a_stop_ends_a_finding(model):
    found = verdicts(model, RIG.run(11.9, OUTER, 1), 0.01 * RIG.run(2.38), RIG.run(3, seed=1))
    assert [own.finding for own in found[9:]] == [OUTER, None, None, None, None]


def test_an_unlearned_speed_masks_no_clear_finding_and_a_faster_shaft_is_none(model):
    fast = Rig(rate_hz=5000, resonance_hz=1500, rpm=2300)
    healthy, damaged = (
        verdicts(model, fast.run(6, part, 1.5, mm_s={1: 1.2 * (2300 / 1470) ** 3}), speed_rpm=2300)
        for part in (None, OUTER)
    )
    assert (healthy[-1].severity, healthy[-1].where) == (1, "speed_rpm")
    assert (damaged[-1].severity, damaged[-1].finding) == (2, OUTER)
    assert damaged[-1].evidence.unlearned


def test_a_shaft_line_gives_one_symptom(model):
    last = verdicts(model, RIG.run(6, mm_s={1: 6}))[-1]
    assert [own.severity for own in last.symptoms if own.finding == "shaft_1x"] == [3]
    assert last.finding == "shaft_1x"


def test_a_faster_source_is_judged_in_the_models_band(tmp_path):
    machine = RIG.machine.model_copy(update={"vanes": 20})  # at 490 Hz
    runs = [resample_poly(RIG.run(20, seed=seed), 4, 25, axis=1) for seed in (1, 2)]
    entries = [Entry(wav(tmp_path / f"{i}.wav", own, 800), "ok") for i, own in enumerate(runs)]
    trainer.train_pump(entries, tmp_path / "model", PumpOptions(machine=machine))
    model = trainer.build(tmp_path / "model", tmp_path / "b.vwb").model
    assert not any(own.finding for own in verdicts(model, RIG.run(6, mm_s={20: 1})))


def test_with_no_speed_it_still_says_bearing(model, tmp_path):
    for own, speed in (model, {"speed_varies": True}), (trained(tmp_path, Machine())[1], {}):
        assert not any(each.finding for each in verdicts(own, RIG.run(8), **speed))
        assert verdicts(own, RIG.run(8, OUTER, 1.5), **speed)[-1].finding == "bearing"


def test_held_out_figures_count_findings(tmp_path):
    runs = [RIG.run(12, seed=seed) for seed in range(5)] + [RIG.run(12, OUTER, 0.5, seed=9)]
    results, model = trained(tmp_path, RIG.machine, *runs)
    assert results.outcome.groups["5.wav"].false_alarms.value >= 0.7
    assert not any(own.finding for own in verdicts(model, runs[-1]))


def test_a_familiar_predicted_fault_stays_good_and_a_line_explains_only_its_own_rise():
    broadband = Symptom(severity=4, finding=Finding.BROADBAND, text="")
    fault = Verdict(("ok", "leak"), Quality.GOOD, 1, (0, 1), Evidence(symptoms=(broadband,)), 5)

    def joined(finding, band):
        sign = Sign(Symptom(severity=2, finding=finding, text=""), 0, band, (), 1, 8.0)
        verdict = with_signs(fault, [sign], ())
        return verdict.quality, [(own.finding, own.severity) for own in verdict.symptoms]

    assert joined(OUTER, 0) == ("good", [(OUTER, 4), ("broadband", 4)])
    assert joined(Finding.ELECTRICAL, None) == ("good", [("broadband", 4), ("electrical", 2)])


def test_the_alarm_names_the_part_and_is_raised_again_when_it_worsens_or_changes(model):
    bench = Bench(SOURCE, model, tick_s=1)
    for seed, change in enumerate([(10,), (55, OUTER, FAINT), (45, OUTER, 4), (180, INNER, 4)]):
        bench.play(RIG.run(*change, seed=seed).T)
    alarms = bench.on("alarm")
    assert [(own.alarm, own.active, own.severity, own.finding) for own in alarms] == [
        ("unfamiliar", True, "medium", OUTER),
        ("unfamiliar", True, "high", OUTER),
        ("unfamiliar", True, "high", INNER),
    ]
    assert alarms[0].detail.startswith("outer race of the drive-end bearing, on channel 0: 87 Hz")


def test_predict_judges_each_short_file_whole_and_by_itself(model, tmp_path):
    for name, part in {"a": OUTER, "b": None, "c": INNER}.items():
        wav(tmp_path / f"{name}.wav", RIG.run(2.5, part, 1))
    wav(tmp_path / "d.wav", np.hstack([RIG.run(3.57), RIG.run(3.57, OUTER, 6)]))
    (tmp_path / "m.csv").write_text("file\na.wav\nb.wav\nc.wav\nd.wav\n")
    found = trainer.predict(model, tmp_path / "m.csv").finding.tolist()
    assert found == [OUTER] * 2 + [None] * 2 + [INNER] * 2 + [None] * 3 + [OUTER] * 3


def test_a_route_of_snapshots_shorter_than_a_piece_names_the_part(tmp_path):
    entries = [Entry(wav(tmp_path / f"{i}.wav", RIG.run(1, seed=i)), "ok") for i in range(20)]
    trainer.train_pump(entries, tmp_path / "model", PumpOptions(machine=RIG.machine, window=3000))
    model = trainer.build(tmp_path / "model", tmp_path / "b.vwb").model
    for day in range(1, 6):
        wav(tmp_path / f"day{day}.wav", RIG.run(1, OUTER, 1, seed=30 + day))
    lines = (f"day{day}.wav,2026-03-0{day}\n" for day in range(1, 6))
    (tmp_path / "m.csv").write_text("file,time\n" + "".join(lines))
    (alarm,) = replay(model, tmp_path / "m.csv")
    assert alarm.detail.startswith("outer race of the drive-end bearing")


def test_analyse_against_a_bundle_converts_channel_rate_and_unit(
    model, folder, valve, valvewatch, tmp_path
):
    signal = np.vstack([RIG.run(6), RIG.run(6, mm_s={1: 3.8})]) / 9.80665
    file = wav(tmp_path / "a.wav", resample_poly(signal, 2, 1, axis=1), 10000)
    command = "analyse", file, "--unit", "g", "--against", folder / "pump.vwb", "--json"
    assert json.loads(valvewatch(*command, "--channels", 0).stdout)["findings"] == []
    (found,) = json.loads(valvewatch(*command, "--channels", 1).stdout)["findings"]
    assert found["name"] == "shaft_1x" and "3.8 mm/s, up 10 dB" in found["text"]
    assert "needs 1 channels" in valvewatch(*command, code=1).stderr
    refused = valvewatch("analyse", file, "--against", valve.bundle, code=1)
    assert "Give a pump model" in refused.stderr
