"""Training's figures, against what the built bundle then does. All rows are synthetic."""

import numpy as np
import pytest

from codegen.build import build
from trainer import predict, train_valve
from trainer.classes import ClassOptions
from trainer.valve.options import ValveOptions

BASELINE = ClassOptions(baseline=True)


@pytest.mark.parametrize("history", [0, 5])
def test_the_stated_change_is_noticed_in_new_rows_and_half_of_it_is_not(
    write, rng, tmp_path, history
):
    def rows():
        return {
            "temp [°C]": rng.normal(40, 2, 800),
            "flow": rng.gamma(4, 0.01, 800),
            "on": [1] * 800,
        }

    findings = train_valve(
        [write(**rows())], tmp_path / "m", ValveOptions(history=history, classes=BASELINE)
    )
    model = build(tmp_path / "m", tmp_path / "m.vwb").model
    temp, flow, constant = findings.sensitivity
    assert findings.grade == "care" and "tried on no fault" in findings.verdict
    assert (temp.unit, constant.rise, constant.fall) == ("°C", 0, 0)
    assert f"{temp.rise:g} °C" in (tmp_path / "m" / "report.html").read_text()
    for name, own in (("temp [°C]", temp), ("flow", flow)):
        for change in (own.rise, -own.fall):
            fresh = rows()
            full, half = (
                np.mean(predict(model, write(**fresh | {name: fresh[name] + step})).state != 0)
                for step in (change, change / 2)
            )
            assert full >= 0.8 > half, (name, change)


def test_a_report_says_which_columns_were_not_tried(write, rng, tmp_path):
    columns = dict(zip("abc", rng.normal(size=(3, 200)), strict=True))
    table = write(**columns, seldom=[None if at % 17 else at % 7 for at in range(200)])
    assert (
        len(train_valve([table], tmp_path / "m", ValveOptions(classes=BASELINE)).sensitivity) == 3
    )
    assert "1 more column(s) were not tried" in (tmp_path / "m" / "report.html").read_text()


def test_an_unfamiliar_healthy_machine_is_a_false_alarm_whatever_the_forest_says(
    write, rng, tmp_path
):
    unit, faulty = np.repeat([0, 1], 200), np.tile(np.arange(200) < 50, 2)
    table = write(
        unit=unit,
        temp=rng.normal(10 * faulty, 1),
        pressure=rng.normal(100 * unit, 1),
        state=faulty,
    )
    options = ValveOptions(label="state", group="unit", quick=True)
    findings = train_valve([table], tmp_path / "m", options)
    assert findings.scores.false_alarms.value < 0.1
    assert findings.outcome.false_alarms.value == 1
    assert findings.grade == "not_ready"


def test_a_gap_in_a_needed_column_is_shown_as_a_sensor_fault(write, rng, tmp_path):
    flow = [None if at % 20 == 0 else value for at, value in enumerate(rng.normal(size=480))]
    table = write(temp=rng.normal(size=480), flow=flow)
    outcome = train_valve([table], tmp_path / "m", ValveOptions(classes=BASELINE)).outcome
    assert outcome.classes["normal"].sensor_fault == 6 <= outcome.false_alarms.count


@pytest.mark.parametrize("seed", range(4))
def test_a_fault_of_two_events_is_always_tested(write, rng, tmp_path, seed):
    event = np.repeat(np.arange(10), 20)
    table = write(event=event, temp=rng.normal(3 * (event < 2), 1), state=event < 2)
    options = ValveOptions(label="state", group="event", quick=True, seed=seed)
    assert train_valve([table], tmp_path / "m", options).outcome.not_held_out == []
