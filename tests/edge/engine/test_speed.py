"""A pump whose speed comes from its drive. All signals are synthetic."""

import numpy as np
import pytest

import trainer
from edge.domain.capture import decode_capture
from edge.errors import ValvewatchError
from tests.edge.engine.bench import PCM, PUMP_SOURCE, Bench
from tests.variable_pump import amplified
from trainer.field.folder import AssetFolder
from trainer.pump.simulator import simulate_state

ROWS = '{ kind = "mqtt", topic = "drive", max_age = 5 }'
DRIVEN = f'report_interval = 0\nspeed_rpm = "drive_speed"\nsource = [{PCM}, {ROWS}]\n'


def drive(bench, speeds_rpm, seconds, rise_db=0, told=float):
    """The drive tells its speed once a second."""
    samples = simulate_state("normal", seconds, round(bench.now), speed_rpm=speeds_rpm)
    stated = np.interp(range(seconds), np.linspace(0, seconds, len(speeds_rpm)), speeds_rpm)
    blocks = np.split(amplified(samples, 0, (350, 1000), rise_db), seconds)
    for speed_rpm, block in zip(stated, blocks, strict=True):
        if told:
            bench.row({"Drive_Speed": told(speed_rpm)}, source=1)
        bench.play(block)


def raised(bench):
    return [(alarm.alarm, alarm.severity) for alarm in bench.on("alarm") if alarm.active]


@pytest.fixture
def bench(driven):
    return Bench(DRIVEN, driven.model, tick_s=1)


def test_ramps_and_the_speeds_between_raise_nothing(bench):
    for speeds_rpm, seconds in [([1450], 15), ([1450, 1000], 20), ([1000], 40), ([1000, 1330], 4)]:
        drive(bench, speeds_rpm, seconds)
    drive(bench, [1330], 20, told=lambda rpm: -0.96 * rpm)
    assert {diagnosis.state for diagnosis in bench.on("diagnosis")} == {"normal"}
    last = bench.on("diagnosis")[-1].evidence
    assert last.speed_rpm == pytest.approx(1330, abs=5)
    assert last.channels[0].amplitude_1x_mm_s == pytest.approx(1.2 * (1330 / 1450) ** 2, rel=0.05)


def test_a_setpoint_that_leads_the_shaft_is_no_rise(bench):
    drive(bench, [1450], 10)
    drive(bench, [1450, 900], 8, told=lambda _: 900.0)
    drive(bench, [900], 15)
    assert {diagnosis.severity for diagnosis in bench.on("diagnosis")} == {0}


def test_a_large_rise_alarms_while_the_speed_changes(bench):
    drive(bench, [950, 1400, 950], 50, rise_db=15)
    assert raised(bench)[0] == ("unfamiliar", "high")


def test_a_smaller_rise_waits_for_a_steady_speed_but_not_for_ever(bench):
    drive(bench, [1000, 1100] * 5, 55, rise_db=9)
    assert {diagnosis.severity for diagnosis in bench.on("diagnosis")[4:]} == {0}
    drive(bench, [1100, 1000] * 5, 55, rise_db=9)
    assert raised(bench) == [("unfamiliar", "medium")]


@pytest.mark.parametrize(
    ("told", "alarm"), [(None, "stale"), (lambda _: "bad", "sensor_fault"), (lambda _: 0, None)]
)
def test_a_lost_speed_is_not_used_and_hides_no_fault(bench, told, alarm):
    drive(bench, [900], 5)
    drive(bench, [1450], 50, told=told)
    assert [name for name, _ in raised(bench)] == [alarm] * bool(alarm)
    assert bench.on("diagnosis")[-1].evidence.speed_rpm is None
    drive(bench, [1450], 40, rise_db=15, told=told)
    assert raised(bench)[-1] == ("unfamiliar", "high")


def test_an_unlearned_speed_is_captured_and_retraining_adds_it(bench, driven, tmp_path):
    drive(bench, [1450], 5)
    drive(bench, [1450, 1900], 5)
    drive(bench, [1900], 70)
    assert raised(bench) == [("unlearned", "low")]
    folder = AssetFolder(tmp_path / "pump")
    captures = [decode_capture(own.encode()) for own in bench.captures if own.info.alarms]
    assert [own.info.speed_rpm for own in captures] == pytest.approx([1900], abs=5)
    folder.register(pulled := list(map(folder.write_files, captures)))
    folder.set_labels({own.file: "normal" for own in pulled})
    assert {own.info.judged for own in captures} == {"unjudged"}
    trainer.retrain(driven.model_dir, [folder.manifest], tmp_path / "new")
    assert "Check the label" not in (tmp_path / "new/metrics.json").read_text()
    bench.engine.use("live", trainer.build(tmp_path / "new", tmp_path / "new.vwb").model)
    drive(bench, [1900], 25)
    assert not bench.active
    drive(bench, [1680], 20)
    assert {diagnosis.state for diagnosis in bench.on("diagnosis")[-30:]} == {"normal"}


def test_a_captures_span_has_one_speed(bench):
    drive(bench, [1450], 8)
    drive(bench, [1450, 1000], 4)
    bench.engine.request_capture()
    drive(bench, [1000], 20)
    capture = bench.captures[0]
    start, stop = capture.info.span
    inside = [own.speed_rpm for own in capture.verdicts if start <= own.start < stop]
    assert [capture.info.speed_rpm, *inside] == pytest.approx([1000] * (len(inside) + 1), rel=0.03)
    assert capture.verdicts[0].speed_rpm == pytest.approx(1450, abs=5)


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ('speed_rpm = "drive_speed"\n' + PUMP_SOURCE, "has a column 'drive_speed'"),
        (DRIVEN.replace("max_age = 5", 'column = "flow"'), "has a column 'drive_speed'"),
        ("speed_rpm = -5\n" + PUMP_SOURCE, "number of rpm above 0"),
    ],
)
def test_a_speed_that_could_never_be_read_is_an_error(toml, cause):
    with pytest.raises(ValvewatchError, match=cause):
        Bench(toml)
