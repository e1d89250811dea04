"""A worsening machine escalates, one capture a step. All rows are synthetic."""

import numpy as np
import polars as pl
import pytest

from codegen.build import build
from edge.domain.messages import Code
from edge.valve.columns import MACHINE_COLUMN
from tests.edge.engine.bench import Bench
from trainer import train_valve
from trainer.classes import ClassOptions
from trainer.valve.options import ValveOptions

PACE_S = 600
ASSET = 'source = { kind = "mqtt", topic = "t" }\ncaptures = { every = 0, rows_after = 2 }\n'


def rows(count, hotter=0.0, load=(0.6, 1), outlet=0.0, seed=1):
    rng = np.random.default_rng(seed)
    loads, (a, b) = rng.uniform(*load, count), rng.normal(0, 0.5, (2, count))
    columns = {
        "load": loads,
        "sink_c": 30 + 30 * loads**2 + hotter + a,
        "outlet_c": 35 + outlet + b,
    }
    return pl.DataFrame(columns).to_dicts()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graded")
    times = np.datetime64("2025-01-01", "ms") + np.arange(600) * PACE_S * 1000
    tables = [
        pl.DataFrame(rows(600, offset, seed=offset + 9)).with_columns(
            time=times, valve=pl.lit(name)
        )
        for name, offset in (("a", 0), ("b", 4), ("c", -3))
    ]
    pl.concat(tables).write_csv(folder / "rows.csv")
    options = ValveOptions(given=["load"], group="valve", classes=ClassOptions(baseline=True))
    train_valve([folder / "rows.csv"], folder / "m", options)
    return build(folder / "m", folder / "m.vwb").model


@pytest.fixture
def bench(model):
    bench = Bench(ASSET, model, tick_s=60)
    bench.feed(rows(30), PACE_S)
    return bench


def told(bench):
    return [(a.alarm, a.severity if a.active else "cleared", a.where) for a in bench.on("alarm")]


def test_a_slow_rise_is_raised_once_at_each_severity_with_a_capture(bench):
    bench.feed(rows(500, np.geomspace(0.3, 14, 500)), PACE_S)
    steps = ["low", "medium", "high", "critical"]
    assert told(bench) == [("unfamiliar", severity, "sink_c") for severity in steps]
    assert sum(capture.info.reason == "alarm" for capture in bench.captures) == 4
    alarm, last = bench.on("alarm")[-1], bench.last
    assert alarm.finding == last.finding == "above_expected" and alarm.deviation > 18
    assert (last.severity, last.where, bench.states[-1].severity) == (4, "sink_c", 4)
    bench.feed(rows(12), PACE_S)
    assert bench.states[-1].severity <= 1
    bench.feed(rows(120), PACE_S)
    assert not bench.active


def test_a_night_at_low_load_does_not_ease_the_alarm_of_a_fouled_cooler(bench):
    day = [row | {"sink_c": row["sink_c"] + 7 * row["load"] ** 4} for row in rows(144)]
    day.sort(key=lambda row: row["load"])
    bench.feed((day + day[::-1]) * 3, PACE_S)
    severities = [severity for _, severity, _ in told(bench)]
    assert severities == ["low", "medium", "high"][-len(severities) :]


def test_a_restart_at_low_load_does_not_ease_an_alarm(bench):
    bench.feed(rows(60, 7), PACE_S)
    assert told(bench)[-1] == ("unfamiliar", "high", "sink_c")
    bench = bench.restarted(down_s=30)
    bench.feed(rows(70, 3.3), PACE_S)
    assert not told(bench)


def test_a_machine_on_a_step_between_severities_does_not_chatter(bench):
    bench.feed(rows(400, 4.6), PACE_S)
    assert len(told(bench)) <= 3 and told(bench)[-1] == ("unfamiliar", "high", "sink_c")


def test_a_slow_drift_across_medium_does_not_chatter_where_nothing_adds_up(tmp_path):
    pl.DataFrame(rows(600, seed=3)).write_csv(tmp_path / "untimed.csv")
    options = ValveOptions(given=["load"], classes=ClassOptions(baseline=True))
    train_valve([tmp_path / "untimed.csv"], tmp_path / "m", options)
    model = build(tmp_path / "m", tmp_path / "m.vwb").model
    bench = Bench(ASSET.replace('"t"', '"t", max_age = 6000'), model, tick_s=300)
    bench.feed(rows(1000, np.linspace(0, 3.3, 1000)), 1800)
    assert len(told(bench)) <= 9 and told(bench)[-1] == ("unfamiliar", "medium", "sink_c")


def test_a_small_lasting_residual_stays_in_alarm_across_a_restart(bench):
    bench.feed(rows(100, 1.1), PACE_S)
    assert told(bench) == [("unfamiliar", "low", "sink_c")]
    bench = bench.restarted(down_s=30)
    bench.feed(rows(30, 1.1, seed=2), PACE_S)
    assert (told(bench), list(bench.active)) == ([], ["unfamiliar"])
    bench.feed(rows(600), PACE_S)
    assert not bench.active
    bench = bench.restarted(down_s=30)
    bench.feed(rows(30), PACE_S)
    assert not told(bench)


def test_one_wild_row_raises_nothing_above_medium(bench):
    bench.feed(rows(1, 40) + rows(20), PACE_S)
    assert [severity for _, severity, _ in told(bench)] == ["medium", "cleared"]


def test_the_alarm_keeps_its_column_until_another_is_the_cause(bench):
    bench.feed(rows(60, 3.3, outlet=3.3), PACE_S)
    assert len({where for *_, where in told(bench)}) == 1
    other = ({"sink_c", "outlet_c"} - {told(bench)[-1][2]}).pop()
    bench.feed(rows(30, *((3.3,) if other == "sink_c" else (0, (0.6, 1), 3.3))), PACE_S)
    assert told(bench)[-1] == ("unfamiliar", "medium", other)


def test_a_restart_does_not_ease_a_standing_alarm(bench):
    bench.feed(rows(20, 14), PACE_S)
    again = bench.restarted()
    again.feed(rows(20, 14), PACE_S)
    assert again.active["unfamiliar"].severity == "critical" and not again.on("alarm")


def test_an_unlearned_load_is_a_low_alarm_that_clears_nothing_and_masks_nothing(bench):
    bench.feed(rows(20, 3.3), PACE_S)
    bench.feed(rows(20, load=(0.1, 0.15)), PACE_S)
    assert told(bench)[-1] == ("unlearned", "low", "load")
    assert bench.active["unfamiliar"].severity == "medium"
    assert "unlearned" in bench.captures[-1].info.alarms
    assert bench.captures[-1].info.judged == "unjudged"  # so that a label of normal is not doubted
    assert bench.captures[-1].rows[-1][1][MACHINE_COLUMN] == "a"
    assert bench.states[-1].code is Code.UNFAMILIAR
    bench.feed(rows(20, 90, load=(0.1, 0.15)), PACE_S)
    assert bench.active["unfamiliar"].severity in ("high", "critical")
    bench.feed(rows(40), PACE_S)
    assert not bench.active


def test_the_group_key_chooses_the_offsets(model):
    named, unnamed = (Bench(ASSET + key, model, tick_s=60) for key in ('group = "B"\n', ""))
    for bench in (named, unnamed):
        bench.feed(rows(30, 4), PACE_S)
    assert not named.active and "unfamiliar" in unnamed.active


def test_rows_that_are_quicker_and_noisier_than_in_training_raise_nothing(bench):
    noise = np.random.default_rng(5).normal(0, 1.6, 900)
    bench.tick_s = 1
    bench.feed(rows(900, noise), 2)
    assert not bench.on("alarm")
    bench.feed(rows(60, 15), 2)
    assert bench.active["unfamiliar"].severity in ("high", "critical")
