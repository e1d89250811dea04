"""A baseline of a variable-speed pump, through predict. All signals are synthetic."""

import csv
import io

import numpy as np
import pytest
import soundfile

import trainer
from edge.domain.decision import Quality
from edge.pump.stream import VibrationStream
from tests.variable_pump import LEARNED_RPM, amplified
from trainer.pump.simulator import CHANNELS, RATE_HZ, Run, simulate_state
from trainer.readers import Entry


def running(speed_rpm, state="normal", seconds=12, **changes):
    return simulate_state(state, seconds, 77, run=Run(**changes), speed_rpm=speed_rpm)


def verdicts(model, samples, stated_rpm):
    return [w.verdict for w in VibrationStream(model, RATE_HZ, CHANNELS, stated_rpm).feed(samples)]


def severities(*arguments):
    return {verdict.severity for verdict in verdicts(*arguments)}


@pytest.mark.parametrize("speed_rpm", [840, 900, 1050, 1170, 1200, 1330, 1440, 1465, 1570])
def test_healthy_is_normal_at_between_and_just_beyond_the_learned_speeds(driven, speed_rpm):
    assert severities(driven.model, running(speed_rpm), speed_rpm) == {0}


@pytest.mark.parametrize("speed_rpm", [1050, 1200])
@pytest.mark.parametrize(("rise_db", "severity"), [(8.5, 2), (14.5, 3), (21, 4)])
def test_a_rise_is_graded_and_located(driven, speed_rpm, rise_db, severity):
    louder = amplified(running(speed_rpm), 2, (350, 1000), rise_db)
    for verdict in verdicts(driven.model, louder, speed_rpm):
        assert (verdict.severity, verdict.where, verdict.state) == (
            severity,
            "channel 2",
            "unknown",
        )
        assert verdict.deviation == pytest.approx(rise_db, abs=2)
        assert verdict.distance > 1.5
        assert verdict.figures[0] == verdict.deviation
        assert np.isnan(verdict.figures[1:]).all()
        assert "to 900 Hz on channel 2" in verdict.symptoms[0].text


def test_fine_bands_give_a_low_severity_and_only_near_a_learned_speed(driven):
    near, between = (
        verdicts(driven.model, amplified(running(rpm), 1, (550, 900), 4.5), rpm)
        for rpm in (1200, 1050)
    )
    assert {(verdict.severity, verdict.where) for verdict in near} == {(1, "channel 1")}
    assert {verdict.severity for verdict in between} == {0}


@pytest.mark.parametrize(
    ("change", "finding"),
    [({"unbalance_mm_s": 3.5}, "shaft_1x"), ({"misalignment_mm_s": 1.3}, "shaft_2x")],
)
def test_the_shaft_lines_follow_the_speed(driven, change, finding):
    found = verdicts(driven.model, running(1050, **change), 1050)
    assert {(verdict.severity, verdict.finding) for verdict in found} == {(2, finding)}


def test_a_slow_pump_as_rough_as_a_fast_one_is_not_normal(driven):
    rough = running(900, unbalance_mm_s=1.2 * (1450 / 900) ** 2)
    assert severities(driven.model, rough, 900) == {2}


@pytest.mark.parametrize(("gain", "severity"), [(0.25, 1), (0.1, 2)])
def test_a_level_that_falls_is_not_normal(driven, gain, severity):
    for verdict in verdicts(driven.model, running(1050) * np.float32([1, gain, 1, 1]), 1050):
        assert (verdict.severity, verdict.where) == (severity, "channel 1")
        assert verdict.deviation < -6


@pytest.mark.parametrize("speed_rpm", [350, 700, 1750, 2800])
def test_a_far_speed_is_unlearned_and_hides_no_large_rise(driven, speed_rpm):
    for verdict in verdicts(driven.model, running(speed_rpm), speed_rpm):
        assert (verdict.severity, verdict.where, verdict.symptoms) == (1, "speed_rpm", ())
        assert verdict.quality is Quality.UNFAMILIAR
        assert verdict.coarse
    ruined = amplified(running(speed_rpm), 0, (350, 1000), 24)
    assert min(severities(driven.model, ruined, speed_rpm)) >= 3


def test_a_slow_pump_is_not_taken_for_a_stopped_one(driven):
    faint = 0.1 * running(900)
    assert {verdict.quality for verdict in verdicts(driven.model, faint, 900)} == {Quality.STOPPED}
    assert all(verdict.evidence.unlearned for verdict in verdicts(driven.model, faint, 450))


def test_a_stated_speed_is_refined(driven):
    found = verdicts(driven.model, running(1200), 1130)
    assert [verdict.evidence.speed_rpm for verdict in found] == pytest.approx([1200] * 10, abs=4)
    assert {verdict.severity for verdict in found} == {0}


def test_with_no_speed_a_window_is_held_against_every_learned_one(driven):
    assert all(severities(driven.model, running(rpm), None) == {0} for rpm in LEARNED_RPM)
    assert max(severities(driven.model, running(1050), None)) <= 1
    assert min(severities(driven.model, running(1450, "lubrication_failure"), None)) >= 2


def test_a_dead_channel_hides_no_rise_on_another(driven):
    broken = amplified(running(1050), 2, (350, 1000), 15) * np.float32([0, 1, 1, 1])
    found = {(v.quality, v.severity, v.where) for v in verdicts(driven.model, broken, 1050)}
    assert found == {(Quality.SENSOR_FAULT, 3, "channel 2")}


def test_the_report_tells_the_speeds_and_counts_only_what_was_judged(driven):
    assert driven.results.speeds.learned_rpm == pytest.approx(LEARNED_RPM, abs=2)
    ((low, high),) = driven.results.speeds.judged_rpm
    assert (low, high) == pytest.approx((900 / 1.1, 1450 * 1.1), rel=0.02)
    alarms = driven.results.outcome.false_alarms
    assert (alarms.count, alarms.total) == (0, driven.results.windows["normal"] / 3)
    assert any("are not counted" in warning for warning in driven.results.warnings)
    assert f"{low:.0f} to {high:.0f} rpm" in (driven.model_dir / "report.html").read_text()


@pytest.fixture
def baseline_of(tmp_path):
    def train(*stated_and_true):
        entries = []
        for seed, (stated_rpm, true_rpm) in enumerate(stated_and_true):
            samples = simulate_state("normal", 20, seed, speed_rpm=true_rpm)
            soundfile.write(file := tmp_path / f"{seed}.wav", samples, RATE_HZ, "FLOAT")
            entries.append(Entry(file, "normal", speed_rpm=stated_rpm))
        trainer.train_pump(entries, tmp_path / "model")
        return trainer.build(tmp_path / "model", tmp_path / "b.vwb").model

    return train


def test_the_middle_of_a_wide_gap_is_unlearned(baseline_of):
    model = baseline_of((600, 600), (1500, 1500))
    assert all(v.evidence.unlearned for v in verdicts(model, running(1000), 1000))
    assert severities(model, running(1400), 1400) == {0}


def test_recordings_without_a_speed_still_count_beside_those_with_one(baseline_of):
    model = baseline_of((None, 1450), (None, 1450), (1000, 1000))
    assert all(severities(model, running(rpm), rpm) == {0} for rpm in (1000, 1450))
    assert severities(model, running(1450, "lubrication_failure"), 1450) >= {2}


def test_predict_takes_a_speed_or_a_manifest(driven, valvewatch, tmp_path):
    def predicted(*arguments):
        printed = valvewatch("predict", driven.bundle, *arguments).stdout
        return list(csv.DictReader(io.StringIO(printed)))

    valvewatch(
        *("simulate", "pump", "--out", tmp_path / "runs", "--runs", 1, "--seconds", 2.4),
        *("--speed", 600, "--speed", 1050),
    )
    rows = predicted(tmp_path / "runs/manifest.csv")
    assert len(rows) == 4 * 2 * 2
    assert (rows[0]["file"], rows[0]["where"]) == ("run01-normal-600.wav", "speed_rpm")
    soundfile.write(tmp_path / "a.wav", running(1050, seconds=2.4), RATE_HZ, "FLOAT")
    assert [row["state"] for row in predicted(tmp_path / "a.wav", "--speed", 1050)] == [
        "normal"
    ] * 2
    (tmp_path / "m.csv").write_text(
        "file,speed_rpm,time\na.wav,1050,2026-03-14T09:30:00+01:00\ngone.wav,,\n./a.wav,2000,\n"
    )
    assert [(row["file"], row["time"], row["state"]) for row in predicted(tmp_path / "m.csv")] == [
        ("a.wav", "2026-03-14T08:30:00", "normal"),
        ("a.wav", "2026-03-14T08:30:01.190", "normal"),
        *[("./a.wav", "", "unknown")] * 2,
    ]
