"""Ways in which rows could hide a fault, or cry wolf."""

import json
import shutil
from datetime import UTC, datetime

import numpy as np
import pytest

import trainer
from edge.domain.observations import Observation
from edge.errors import ValvewatchError
from tests.conftest import ROOT
from tests.edge.engine.bench import Bench, model_of, plant_rows, plant_table, rows_called
from trainer.valve.simulator import simulated_rows

ONE = 'source = { kind = "mqtt", topic = "t" }\n'
PARTIAL = 'source = { kind = "mqtt", topic = "t", partial = true }\n'
LIMIT = 'limits = { temp = { high = 50, severity = "critical" } }\n'
DUTY = 'running = { kind = "mqtt", topic = "run" }\n'
MONTHLY = 'source = { kind = "mqtt", topic = "t", max_age = 3456000 }\n'
LIMITED = "limit:temp:high"


def shown(bench):
    return bench.states[-1].state, bench.states[-1].quality


def timed(columns, pace_s):
    start, count = np.datetime64("2026-01-01T00:00:00"), len(columns["temp"])
    return {"time": start + np.arange(count) * pace_s, **columns}


@pytest.fixture(scope="module")
def model(valve, public_key):
    return model_of(valve, public_key)


@pytest.fixture(scope="module")
def ten_minute_model(train):
    return train(timed(plant_table(600), 600), "--history", "5")[0]


def test_one_blank_training_row_does_not_make_a_column_optional(classifier):
    bench = Bench(ONE, classifier)
    bench.feed(plant_rows(10, hotter=25) + plant_rows(60, temp="Bad"))
    assert bench.alarms == [("fault", "raised"), ("sensor_fault", "raised")]
    assert bench.active["sensor_fault"].detail == "no value for temp"


@pytest.mark.parametrize("how", ["often empty", "named"])
def test_an_optional_column_may_be_missing(train, how):
    columns = plant_table(300)
    if how == "often empty":
        columns["flow"][::4] = np.nan
    bench = Bench(ONE, train(columns, *["--optional", "FLOW"] * (how == "named"))[0])
    bench.feed([{"temp": row["temp"]} for row in plant_rows(30)])
    assert (bench.alarms, shown(bench)) == ([], ("normal", "good"))
    bench.row({"flow": 90})
    assert shown(bench) == ("unknown", "sensor_fault")


@pytest.mark.parametrize("stray", [-9999, 850, 1e7])
def test_a_stray_training_value_widens_no_limit_and_is_named(train, stray):
    columns = plant_table(2000)
    columns["temp"][99] = stray
    model, output = train(columns)
    assert f"temp has 1 stray value(s) ({stray:g})" in output
    bench = Bench(ONE, model)
    bench.row({"temp": 60, "flow": 90})
    assert shown(bench) == ("unknown", "unfamiliar")


@pytest.mark.parametrize("sentinel", [-9999, 9999, "-9999.0", 32767, -32767, -32768])
@pytest.mark.parametrize("with_model", [False, True])
def test_a_sentinel_clears_no_limit(baseline, with_model, sentinel):
    bench = Bench(ONE + LIMIT, baseline if with_model else None)
    bench.feed(plant_rows(10, hotter=25) + plant_rows(60, temp=sentinel))
    assert bench.alarms == [(LIMITED, "raised"), ("sensor_fault", "raised")]


def test_a_sentinel_among_ordinary_values_is_a_value(train):
    columns = plant_table(600)
    columns["flow"] = (columns["flow"] * 111).round()
    bench = Bench(ONE + "limits = { flow = { high = 12000 } }", train(columns)[0])
    bench.feed(plant_rows(10, flow=9999))
    assert (bench.alarms, shown(bench)) == ([], ("normal", "good"))


@pytest.mark.parametrize("frozen", [{"temp": 40.0}, {"temp": 40.0, "flow": 90.0}])
def test_frozen_values_are_a_sensor_fault_after_two_minutes_and_after_a_restart(baseline, frozen):
    bench = Bench(ONE, baseline)
    bench.feed(plant_rows(119, **frozen))
    assert shown(bench) == ("normal", "good")
    bench.feed(plant_rows(10, **frozen))
    assert (bench.alarms, shown(bench)[1]) == ([("sensor_fault", "raised")], "sensor_fault")
    bench = bench.restarted()
    bench.feed(plant_rows(30, **frozen))
    assert (bench.alarms, shown(bench)[1]) == ([], "sensor_fault")
    bench.feed(plant_rows(20))
    assert bench.alarms == [("sensor_fault", "cleared")]


def test_a_value_behind_a_deadband_gets_ten_times_its_longest_still_run(train):
    columns = plant_table(3000)
    columns["temp"] = columns["temp"][:100].repeat(30)
    bench = Bench(ONE, train(timed(columns, 1))[0])
    bench.feed(plant_rows(295, temp=40))
    assert bench.alarms == []
    bench.feed(plant_rows(15, temp=40))
    assert bench.alarms == [("sensor_fault", "raised")]


def test_constants_change_only_feeds_and_stopped_machines_never_freeze(train, baseline):
    constant = Bench(ONE, train({**plant_table(300), "fire": [0] * 300})[0])
    constant.feed(plant_rows(200, fire=0))
    changes = Bench(PARTIAL, baseline)
    changes.feed([{"temp": 40}] + [{"flow": row["flow"]} for row in plant_rows(200)])
    off = Bench(ONE + DUTY, baseline)
    off.command("off")
    off.rows({"temp": 20, "flow": 0}, 200)
    assert constant.alarms == changes.alarms == off.alarms == []
    assert [shown(bench)[1] for bench in (constant, changes, off)] == ["good", "good", "stopped"]


@pytest.mark.parametrize(
    "stamp",
    [
        lambda i: f"2019-05-01T00:00:{i % 60:02}Z",
        lambda i: f"2019-05-01 00:00:{i % 60:02}",
        lambda i: 1_500_000_000 + i,
        lambda i: 1_500_000_000_000 + 1000 * i,
    ],
)
def test_an_old_row_is_stale_and_its_fault_and_limit_still_alarm(classifier, stamp):
    bench = Bench(ONE + LIMIT, classifier)
    bench.feed([{**row, "Time": stamp(i)} for i, row in enumerate(plant_rows(10, hotter=25))])
    assert set(bench.active) == {"stale", "fault", LIMITED}
    bench.feed([{**row, "Time": stamp(i)} for i, row in enumerate(plant_rows(40))])
    assert set(bench.active) == {"stale", "fault", LIMITED}
    assert {d.quality for d in bench.on("diagnosis")} == {"stale"}


def test_a_time_in_the_wrong_zone_is_fresh_until_it_stands_still(baseline):
    bench = Bench(ONE, baseline)
    for row in plant_rows(70):
        time = datetime.fromtimestamp(bench.now + bench.offset_s - 8 * 3600, UTC).isoformat()
        bench.feed([{**row, "time": time}])
    assert shown(bench) == ("normal", "good")
    bench.feed(plant_rows(70, time=time))
    assert (bench.alarms, shown(bench)) == ([("stale", "raised")], ("unknown", "stale"))


def test_a_high_limit_overrules_an_off_command_and_a_verdict_does_not(classifier):
    bench = Bench(ONE + DUTY + LIMIT.replace("50", "70"), classifier)
    bench.command(0, live=False)
    bench.feed(plant_rows(60, hotter=25))
    assert (bench.alarms, shown(bench)[1]) == ([], "stopped")
    bench.feed(plant_rows(35, hotter=35))
    assert {"run_signal", "fault", LIMITED} <= set(bench.active)


def test_a_chattering_run_signal_is_alarmed_and_silences_no_limit():
    bench = Bench(ONE + DUTY + LIMIT)
    for flip in range(8):
        bench.command(flip % 2)
        bench.feed(plant_rows(15, hotter=25))
        assert (LIMITED in bench.active) == (flip >= 3)
    assert "keeps changing" in bench.active["run_signal"].detail
    bench.feed(plant_rows(120))
    assert bench.active == {}


def test_a_restart_is_no_change_of_command():
    bench = Bench(ONE + DUTY + LIMIT)
    bench.command(1)
    bench = bench.restarted()
    bench.command(1)
    bench.feed(plant_rows(7, hotter=25))
    assert bench.alarms == [(LIMITED, "raised")]


@pytest.mark.parametrize("alarm", ["fault", LIMITED])
def test_four_bad_seconds_in_thirteen_alarm_once_and_are_captured(model, alarm):
    bad, good = simulated_rows("severe", 40), simulated_rows("normal", 90)
    if alarm == LIMITED:
        bad, good, model = plant_rows(40, hotter=15), plant_rows(90), None
    bench = Bench(ONE + LIMIT * (model is None), model)
    for cycle in range(9):
        bench.feed(bad[4 * cycle :][:4] + good[9 * cycle :][:9])
    assert bench.alarms == [(alarm, "raised")]
    assert "alarm" in [capture.info.reason for capture in bench.captures]


def test_a_burst_far_above_a_limit_alarms_at_its_second_row_and_a_spike_does_not():
    bench = Bench(ONE + LIMIT)
    bench.feed([*plant_rows(9), {"temp": 350}, *plant_rows(60), {"temp": 350}])
    assert bench.alarms == []
    bench.row({"temp": 351})
    assert bench.alarms == [(LIMITED, "raised")]
    bench.feed(plant_rows(60))
    assert "alarm" in [capture.info.reason for capture in bench.captures]


@pytest.mark.parametrize(("before", "after"), [(25, 0), (0, 25)])
def test_a_stall_counts_for_no_alarm_and_against_none(before, after):
    bench = Bench(ONE + LIMIT)
    bench.feed(plant_rows(10, hotter=before))
    expected = bench.alarms
    bench.row({"temp": 40 + after})
    bench.now += 50
    bench.wait(0.25)
    bench.feed(plant_rows(20, hotter=before))
    assert bench.alarms == expected


def test_max_age_follows_the_pace_of_training(ten_minute_model):
    bench = Bench(ONE, ten_minute_model, tick_s=10)
    bench.feed(plant_rows(30), every_s=600)
    assert (bench.alarms, shown(bench)) == ([], ("normal", "good"))
    bench.wait(1300)
    assert bench.alarms == [("stale", "raised")]


def test_a_model_with_a_history_refuses_another_pace(ten_minute_model, tmp_path):
    bench = Bench(ONE, ten_minute_model)
    bench.feed(plant_rows(20))
    assert "needs one every 600 s" in bench.active["sensor_fault"].detail
    assert shown(bench) == ("unknown", "sensor_fault")
    with pytest.raises(ValvewatchError, match="rows come every 1 s"):
        bench.engine.input.check(ten_minute_model)
    lines = [f"2026-01-01 00:00:{i:02},40,90\n" for i in range(20)]
    (tmp_path / "t.csv").write_text("time,temp,flow\n" + "".join(lines))
    with pytest.raises(ValvewatchError, match="rows come every 1 s"):
        trainer.predict(ten_minute_model, tmp_path / "t.csv")


def test_a_monthly_row_that_was_diagnosed_alarms_after_a_kill(classifier):
    bench = Bench(MONTHLY, classifier)
    bench.feed(plant_rows(9))
    bench.row(plant_rows(1, hotter=25)[0])
    bench = bench.restarted(down_s=100)
    bench.wait(6)
    assert (bench.alarms, shown(bench)) == ([("fault", "raised")], ("hot", "good"))


def test_a_slow_row_that_came_while_settling_is_judged_once_that_ends(classifier):
    bench = Bench(MONTHLY + DUTY, classifier)
    bench.command(1)
    bench.row(plant_rows(1, hotter=25)[0])
    bench.wait(26)
    assert bench.alarms == [("fault", "raised")]


@pytest.mark.parametrize("every_s", [1, 600])
def test_a_healthy_valve_is_quiet_though_some_of_its_rows_are_called_faulty(model, every_s):
    bench = Bench(ONE.replace(" }", ", max_age = 2000 }"), model, tick_s=every_s)
    bench.feed(simulated_rows("normal", 1000), every_s)
    assert sum(d.state != "normal" for d in bench.on("diagnosis")) > 50
    assert [alarm for alarm in bench.on("alarm") if alarm.severity != "low"] == []


@pytest.mark.parametrize("state", ["attention", "abnormal", "severe"])
def test_each_simulated_fault_alarms_within_30_s(model, state):
    bench = Bench(ONE, model)
    bench.feed(simulated_rows(state, 30))
    assert bench.active["fault"].severity == ("critical" if state == "severe" else "high")


def test_a_weak_fault_that_lasts_an_hour_is_a_low_alarm(model):
    bench = Bench(ONE.replace(" }", ", max_age = 2000 }"), model, tick_s=60)
    stream = bench.engine.input.runners.by_role["live"].stream
    weak = [
        r
        for r in rows_called("attention", model, 600)
        if stream.diagnose(Observation(r)).probabilities[0] > 0.5
    ]
    bench.feed(weak[:7], every_s=600)
    assert [(a.severity, a.predicted) for a in bench.on("alarm")] == [("low", "attention")]


def spoilt_version_1(folder, out):
    """As version 1 recorded a -9999 and a blank in the first column of its training table."""
    spec = json.loads((folder / "spec.json").read_text())
    column = spec["columns"][0]
    column["gaps"], column["seen"][0] = True, -9999
    (folder / "spec.json").write_text(json.dumps(spec))
    arrays = dict(np.load(folder / "familiarity.npz"))
    arrays["bounds"][:, 0] = -20_000, 10_000
    np.savez(folder / "familiarity.npz", **arrays)
    return trainer.build(folder, out).model


def test_a_version_1_model_gets_the_same_checks(tmp_path):
    folder = shutil.copytree(ROOT / "tests/formats/v1/valve", tmp_path / "old")
    model = spoilt_version_1(folder, tmp_path / "old.vwb")
    assert model.judge.familiarity.bounds[1, 0] < 300
    bench, row = Bench(ONE, model), {"temp_c": 55, "corrosion": "none"}
    for value in ("Bad", -9999):
        bench.row({**row, "temp_c": value})
        assert shown(bench)[1] == "sensor_fault"
    bench.rows(row, 100)
    assert shown(bench) == ("normal", "good")
    bench.rows(row, 30)
    assert shown(bench)[1] == "sensor_fault"
