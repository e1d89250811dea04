"""What a trend shows is what was diagnosed or summed up. All histories are synthetic."""

import numpy as np
import pytest

from edge.domain.evidence import ChannelEvidence, ColumnEvidence, Evidence
from tests.trainer.console.pulled import (
    add_column_hours,
    add_event,
    add_trend,
    diagnosis,
    unix_ms,
)
from trainer.console.curves import Zoom
from trainer.console.trends import trend_view
from trainer.field import history


def view(folder, quantity=None, hours=(), normal="normal", **zoom):
    ends = dict(zip(("start", "stop"), map(unix_ms, hours), strict=False))
    return trend_view(folder, normal, quantity, Zoom(**ends, **zoom))


def only_curve(trend):
    (curve,) = trend.panels[0].curves
    return curve


def conditions(trend, *hours):
    return [
        [s.condition for s in trend.stretches if s.start <= unix_ms(h) <= s.stop] for h in hours
    ]


def test_one_bad_diagnosis_in_a_year_survives_and_a_gap_stays_empty(folder):
    hours = [hour for hour in range(8760) if not 2000 < hour < 3000]
    velocities = [9.5 if hour == 5000 else 1.0 for hour in hours]
    add_trend(folder, hours, velocities, {5000: "leak", 6000: "stale", 7000: "unfamiliar"})
    add_event(folder, 5000, "raised", alarm="fault", severity="high", detail="leak")
    add_event(folder, 8000, "model", model="abc", detail="installed")

    curve = only_curve(trend := view(folder, buckets=100))
    assert len(curve.x) <= 100 and max(curve.high) == 9.5 and max(curve.low) == 1.0
    found = conditions(trend, 1000, 2500, 5000, 6000, 7000)
    assert found == [["normal"], [], ["high"], ["no diagnosis"], ["medium"]]
    assert (trend.alarm_times, trend.model_times) == ([unix_ms(5000)], [unix_ms(8000)])

    gap = view(folder, hours=(2400, 2600))
    assert all(s.stop < gap.start or s.start > gap.stop for s in gap.stretches)
    assert (only_curve(gap).x, only_curve(gap).breaks) == ([unix_ms(2000), unix_ms(3000)], [1])

    near = view(folder, hours=(4999, 5001))
    assert only_curve(near).high == [1.0, 1.0, 9.5, 1.0, 1.0]
    assert [event["detail"] for event in near.events] == ["leak"]


@pytest.mark.parametrize(
    ("hours", "missing", "breaks"),
    [
        ([0, 1, 2, 200, 400, 401, 402, 700], [], 3),
        ([*range(10), *(10 + np.arange(60) / 60)], [], 0),
        ([*range(10), *(10 + np.arange(30) / 60), *(11 + np.arange(30) / 60)], [], 1),
        (range(20), [7], 1),
        (range(0, 7200, 720), [], 0),
    ],
    ids=["few", "thinned", "half an hour lost", "no value once", "monthly"],
)
def test_a_line_breaks_where_there_was_no_value_at_the_pace_of_that_time(
    folder, hours, missing, breaks
):
    add_trend(folder, hours, [None if hour in missing else 1.0 for hour in hours])
    assert len(only_curve(view(folder)).breaks) == breaks


def test_a_trend_follows_a_pull_and_the_assets_own_word_for_normal(folder):
    assert view(folder) is None
    add_trend(folder, [0], [1.0], {0: "fine"})
    assert conditions(view(folder, normal="fine"), 0) == [["normal"]]
    add_trend(folder, [0, 1], [1.0, 2.0])
    assert only_curve(view(folder, normal="fine")).high == [1.0, 2.0]


def test_a_trend_opens_on_the_measure_whose_limit_is_passed(folder):
    add_trend(folder, [0], [1.0])
    add_event(folder, 0, "raised", alarm="limit:rms:high", severity="high", detail="")
    assert view(folder).quantity == "RMS"


def test_the_strip_has_each_diagnosiss_own_severity(folder):
    said = [diagnosis(hour, Evidence(), {}, "unfamiliar") for hour in (1, 2, 3, 4)]
    graded = [own.model_copy(update={"severity": at}) for at, own in enumerate(said, 1)]
    history.add_messages(lambda _: folder, graded)
    assert [s.condition for s in view(folder).stretches] == ["low", "medium", "high", "critical"]


def test_each_quantity_has_its_stored_column_and_its_plot(folder):
    channel = ChannelEvidence(acceleration_m_s2=5, rms=1, amplitude_1x_mm_s=2)
    columns = [ColumnEvidence(name="^inlet .*$", value=3), ColumnEvidence(name="seal", value="dry")]
    said = diagnosis(0, Evidence(channels=[channel], columns=columns), {"fine": 0.75, "a b": 0.25})
    history.add_messages(lambda _: folder, [said.model_copy(update={"deviation": 1.5})])
    stored = ["p_fine", "p_a b", "channel 0 rms", "channel 0 amplitude_1x_mm_s", "^inlet .*$ value"]
    assert history.trend(folder).collect_schema().names()[11:] == stored
    plots = [
        (title, {curve.name: curve.high for curve in view(folder, title).panels[0].curves})
        for title in view(folder).quantities
    ]
    assert plots == [
        ("Deviation from expected", {"deviation": [1.5]}),
        ("RMS", {"channel 0": [1]}),
        ("1x, mm/s RMS", {"channel 0": [2]}),
        ("Class probability", {"fine": [0.75], "a b": [0.25]}),
        ("^inlet .*$", {"measured": [3]}),
    ]


def test_hours_stand_in_where_diagnoses_are_gone_or_few_and_give_what_was_expected(folder):
    add_column_hours(folder, range(10), 50, [0, 0, 5, 0, 0, 0, 0, 0, 1, 1])
    evidence = Evidence(columns=[ColumnEvidence(name="sink_c", value=60.0)])
    said = [diagnosis(hour, evidence, {}) for hour in (7.5, *(9 + np.arange(10) / 10))]
    history.add_messages(lambda _: folder, said)

    value, residual = (trend := view(folder, "sink_c")).panels
    (measured,) = value.curves
    assert measured.mean == [50, 50, 55, 50, 50, 50, 50, 50, 51, *[60] * 10]
    assert (measured.low[2], measured.high[2], measured.breaks) == (54, 56, [])
    assert value.expected.mean == [50] * 10
    assert (residual.title, residual.levels[0].value) == ("sink_c less expected, K", 4)
    assert conditions(trend, 1.5, 2.5) == [["normal"], ["medium"]]


def test_a_long_history_is_drawn_in_daily_means_and_opens_on_its_forecast(folder):
    hours = np.arange(200 * 24 + 1)
    wear = 3 * hours / hours[-1] + np.random.default_rng(0).normal(0, 0.2, len(hours))
    add_column_hours(folder, hours, 50 + 10 * np.sin(2 * np.pi * hours / 24), wear)
    value, residual = (trend := view(folder)).panels
    assert trend.quantity == "sink_c"
    assert value.expected.mean[:-1] == pytest.approx([50] * 200, abs=0.5)
    forecast = residual.forecast
    assert trend.extent[1] < forecast.early < forecast.late < trend.stop
    assert forecast.band.x[-1] == pytest.approx(forecast.late, abs=1000)
    assert np.interp(unix_ms(hours[-1] * 4 / 3), forecast.band.x, forecast.band.mean) == (
        pytest.approx(4, abs=0.2)
    )
