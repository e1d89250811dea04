import pytest

from edge.domain.messages import Code
from tests.conftest import Trained
from tests.edge.engine.bench import Bench, model_of, rows_called

ONE = 'source = { kind = "mqtt", topic = "fast" }\n'
HOT = ONE + "limits = { t = { high = 80, deadband = 4 } }\n"
TWO = """source = [
  { kind = "mqtt", topic = "fast", max_age = 10 },
  { kind = "mqtt", topic = "slow", max_age = 1000 },
]
"""
RAISED, CLEARED = ("limit:t:high", "raised"), ("limit:t:high", "cleared")


@pytest.fixture(scope="module")
def model(valve, public_key):
    return model_of(valve, public_key)


def row_called(state, model):
    return rows_called(state, model)[0]


def test_a_limit_has_on_delay_hysteresis_and_off_delay():
    bench = Bench(HOT)
    for value, seconds, expected in [
        (90, 4, []),
        (70, 10, []),
        (90, 6, [RAISED]),
        (77, 60, [RAISED]),
        (75, 14, [RAISED]),
        (75, 2, [RAISED, CLEARED]),
    ]:
        bench.rows({"T": value}, seconds)
        assert bench.alarms == expected


LEVELS = f"""{ONE}limits.t = [
  {{ high = 90, severity = "critical" }},
  {{ high = 80, low = 5, severity = "low" }},
]"""


def test_one_alarm_climbs_and_descends_a_limits_levels_each_with_its_own_deadband():
    bench, told = Bench(LEVELS), []
    for value, seconds, news in [
        (88, 6, [("raised", "low")]),
        (95, 1, []),
        (88, 30, []),
        (95, 6, [("raised", "critical")]),
        (86, 60, []),
        (84, 14, []),
        (84, 2, [("raised", "low")]),
        (77, 60, []),
        (70, 16, [("cleared", "low")]),
    ]:
        bench.rows({"t": value}, seconds)
        told += news
        assert [(alarm.event, alarm.severity) for alarm in bench.on("alarm")] == told
    assert {alarm.alarm for alarm in bench.on("alarm")} == {"limit:t:high"}


def test_a_graver_level_never_delays_what_a_milder_raises_at_once():
    bench = Bench(LEVELS)
    bench.rows({"t": 250}, 2)  # three times the one, and not the other
    assert bench.active["limit:t:high"].severity == "low"
    bench.rows({"t": 250}, 6)
    assert bench.active["limit:t:high"].severity == "critical"


def test_old_rows_ease_no_level():
    bench = Bench(LEVELS)
    bench.rows({"t": 95}, 6)
    bench.rows({"t": 82, "time": "2001-01-01T00:00:00Z"}, 60)
    assert bench.active["limit:t:high"].severity == "critical"


def test_a_shelf_covers_an_outage_of_90_days_and_restarts_in_it():
    bench = Bench(HOT)
    bench.engine.reporter.shelve(90 * 86400, "outage", None, bench.now)
    for down_days, raised in [(89, []), (2, [RAISED])]:
        bench = bench.restarted(down_s=down_days * 86400)
        bench.rows({"t": 90}, 6)
        assert bench.alarms == raised


def test_a_condition_that_comes_and_goes_still_alarms_once():
    bench = Bench(HOT)
    for _ in range(30):
        bench.rows({"t": 90}, 1)
        bench.rows({"t": 70}, 1)
    assert bench.alarms == [RAISED]


def test_bad_input_clears_nothing_and_raises_an_instrument_alarm():
    bench = Bench(HOT)
    bench.rows({"t": 90}, 6)
    bench.rows({"t": "Bad"}, 30)
    bench.wait(100)
    assert bench.alarms == [RAISED, ("sensor_fault", "raised"), ("stale", "raised")]
    assert [alarm.kind for alarm in bench.on("alarm")] == ["machine", "instrument", "instrument"]


def test_an_alarm_survives_a_restart_without_being_raised_again():
    before = Bench(HOT)
    before.rows({"t": 90}, 6)
    after = Bench(HOT, saved=before.saved)
    after.wait(1)
    assert (after.states[0].code, after.states[0].severity) == (Code.LIMIT, 3)
    after.rows({"t": 90}, 10)
    after.rows({"t": 20}, 20)
    assert after.alarms == [CLEARED]


def test_an_alarm_whose_limit_left_the_config_is_cleared():
    before = Bench(HOT)
    before.rows({"t": 90}, 6)
    after = Bench(ONE, saved=before.saved)
    after.wait(1)
    assert after.alarms == [CLEARED]


@pytest.mark.parametrize("jump_s", [0, -1e7, 1e7])
def test_a_shelf_is_visible_and_expires_on_time_whatever_the_wall_clock_does(jump_s):
    bench = Bench(HOT)
    bench.engine.reporter.shelve(60, "cleaning", "local", bench.now)
    bench.offset_s += jump_s
    bench.rows({"t": 90}, 59)
    state = bench.states[-1]
    assert (bench.alarms, state.shelved, state.severity, state.code) == ([], True, 0, Code.LIMIT)
    bench.rows({"t": 90}, 2)
    assert (bench.alarms, bench.states[-1].shelved) == ([RAISED], False)
    assert [event.event for event in bench.on("event")] == ["shelved", "unshelved"]


def test_a_clock_set_back_over_a_restart_does_not_lengthen_a_shelf():
    before = Bench(HOT)
    before.engine.reporter.shelve(60, "cleaning", "local", before.now)
    after = before.restarted(down_s=-1e8)
    after.rows({"t": 90}, 50)
    assert (after.alarms, after.engine.reporter.shelf.reason) == ([], "cleaning")
    after.rows({"t": 90}, 12)
    assert after.alarms == [RAISED]


def test_unchanged_diagnoses_wait_for_the_interval_and_changes_do_not(model):
    bench, normal, severe = Bench(ONE, model), *(row_called(s, model) for s in ("normal", "severe"))
    bench.rows(normal, 25)
    bench.row(severe)
    assert [d.state for d in bench.on("diagnosis")] == ["normal"] * 3 + ["severe"]


def test_a_worse_fault_is_raised_again_and_the_hmi_shows_it_until_it_clears(model):
    bench = Bench(ONE, model)
    bench.feed(rows_called("attention", model)[:25])
    for state in ("severe", "normal"):
        bench.rows(row_called(state, model), 7)
    first, *later = bench.on("alarm")
    assert (first.first_raised, {a.first_raised for a in later}) == (None, {first.since})
    assert [(a.event, a.detail) for a in bench.on("alarm")] == [
        ("raised", "attention"),
        ("raised", "severe"),
    ]
    assert (bench.states[-1].state, bench.states[-1].code) == ("severe", Code.FAULT)
    bench.rows(row_called("normal", model), 10)
    assert (bench.states[-1].state, bench.states[-1].code) == ("normal", Code.NORMAL)


def test_a_column_that_stops_coming_is_not_taken_from_an_earlier_row(model):
    bench, row = Bench(ONE, model), row_called("normal", model)
    bench.row(row)
    bench.row({name: value for name, value in row.items() if name != "thyristor_temp_c"})
    assert [d.quality for d in bench.on("diagnosis")] == ["good", "sensor_fault"]
    assert bench.states[-1].state != "normal"


def split(row):
    slow = {name: value for name, value in row.items() if "corrosion" in name}
    return {name: row[name] for name in row.keys() - slow.keys()}, slow


def test_slow_values_survive_a_restart_with_their_age_and_trigger_nothing(model):
    fast, slow = split(row_called("normal", model))
    before = Bench(TWO, model)
    before.row(slow, source=1)
    before.wait(0.25)
    after = before.restarted(down_s=900)
    after.wait(1)
    assert after.on("diagnosis") == []
    after.rows(fast, 90)
    assert {d.state for d in after.on("diagnosis")} == {"normal"}
    after.rows(fast, 20)
    last = after.on("diagnosis")[-1]
    assert (last.state, last.quality, last.predicted) == ("unknown", "stale", None)


@pytest.mark.parametrize(("age_s", "quality"), [(10, "good"), (2000, "stale"), (None, "stale")])
def test_a_retained_value_counts_only_if_it_is_known_to_be_young(model, age_s, quality):
    fast, slow = split(row_called("normal", model))
    bench = Bench(TWO, model)
    bench.row(slow, source=1, live=False, age_s=age_s)
    bench.row(fast)
    assert [d.quality for d in bench.on("diagnosis")] == [quality]


def test_a_stale_inspection_hides_no_fault(model):
    bench = Bench(TWO, model)
    bench.row(split(row_called("severe", model))[0])
    (diagnosis,) = bench.on("diagnosis")
    assert diagnosis.quality == "stale"
    assert diagnosis.state in ("abnormal", "severe")


def test_a_source_that_falls_silent_ends_the_normal_state(model):
    bench = Bench(ONE, model)
    bench.row(row_called("normal", model))
    bench.wait(59)
    assert bench.states[-1].state == "normal"
    bench.wait(2)
    assert (bench.states[-1].state, bench.states[-1].code) == ("unknown", Code.STALE)


def test_an_alarm_is_captured_with_its_context_and_the_span_to_label():
    bench = Bench(HOT + "captures = { rows_before = 20, rows_after = 10, every = 0 }")
    for value, seconds in [(20, 100), (90, 8), (20, 100)]:
        bench.rows({"t": value}, seconds)
    (capture,) = bench.captures
    values = [row["t"] for _, row in capture.rows]
    assert values[slice(*capture.info.span)] == [90] * 8
    assert (capture.info.reason, values[0], values[-1]) == ("alarm", 20, 20)


def test_a_source_may_name_a_column_with_its_unit(valvewatch, tmp_path, public_key):
    (tmp_path / "t.csv").write_text(
        "Temp (°C)\n" + "".join(f"{50 + i * 7 % 11}\n" for i in range(99))
    )
    trained = Trained(tmp_path / "t.csv", tmp_path / "model", tmp_path / "t.vwb")
    valvewatch("train", "valve", trained.data, "--baseline", "--out", trained.model_dir)
    valvewatch("build", trained.model_dir, "--out", trained.bundle)
    bench, baseline = Bench(ONE), model_of(trained, public_key)
    bench.row({"TEMP (°C)": 55})
    bench.engine.input.check(baseline)
    bench.engine.use("live", baseline)
    bench.row({"TEMP (°C)": 55})
    assert bench.states[-1].state == "normal"
