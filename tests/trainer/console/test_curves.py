"""What is plotted is what was measured."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.domain.evidence import ChannelEvidence, ColumnEvidence, Evidence
from tests.station import tone
from tests.trainer.console.pulled import (
    RATE_HZ,
    add_capture,
    add_event,
    add_trend,
    diagnosis,
    unix_ms,
)
from trainer.console.baseline import choose_baseline
from trainer.console.curves import Buckets, Zoom
from trainer.console.rows import column_views
from trainer.console.trends import trend_view
from trainer.console.vibration import Vibration, envelope, mean_square_spectrum
from trainer.field import history

LEAKAGE = 0.02  # of a line's height, from noise and the window


@given(
    st.lists(st.tuples(st.integers(0, 500), st.integers(-99, 99)), max_size=200),
    st.integers(-50, 550),
    st.integers(0, 600),
    st.integers(1, 40),
)
def test_thinning_keeps_the_extremes_in_view(points, start, width, count):
    x, y = np.array(sorted(points), float).reshape(-1, 2).T
    curve = Buckets(x, Zoom(start=start, stop=start + width, buckets=count)).curve("", y)
    inside = [at for at, value in enumerate(curve.x) if start <= value <= start + width]
    wanted = y[(x >= start) & (x <= start + width)]
    assert len(curve.x) <= count + 2
    assert max((curve.high[at] for at in inside), default=None) == max(wanted, default=None)
    assert min((curve.low[at] for at in inside), default=None) == min(wanted, default=None)


@pytest.mark.parametrize("segment", [256, 333])
def test_a_sine_shows_as_a_line_of_its_mean_square_and_an_offset_does_not(segment):
    sine = 3 + 2 * np.sin(2 * np.pi * 20 * np.arange(5000) / segment)
    expected = np.zeros(len(np.fft.rfftfreq(segment)))
    expected[19:22] = 0.5, 2, 0.5  # a Hann window gives each neighbour half the amplitude
    np.testing.assert_allclose(mean_square_spectrum(sine, segment), expected, atol=1e-9)


def test_the_envelope_is_the_modulation_of_its_band_alone():
    turns = 2 * np.pi * np.arange(4000) / RATE_HZ
    modulation = 1 + 0.5 * np.cos(37 * turns)
    mixed = modulation * np.sin(700 * turns) + 9 * np.sin(25 * turns)
    np.testing.assert_allclose(envelope(mixed, RATE_HZ, (500, 900)), modulation, atol=1e-9)


def test_one_bad_diagnosis_in_a_year_survives_and_a_gap_stays_empty(folder):
    hours = [hour for hour in range(8760) if not 2000 < hour < 3000]
    velocities = [9.5 if hour == 5000 else 1.0 for hour in hours]
    add_trend(folder, hours, velocities, {5000: "leak", 6000: "stale", 7000: "unfamiliar"})
    add_event(folder, 5000, "raised", alarm="fault", severity="high", detail="leak")
    add_event(folder, 8000, "model", model="abc", detail="installed")

    trend = trend_view(folder, "normal", None, Zoom(buckets=100))
    (curve,) = trend.curves
    assert len(curve.x) <= 100 and max(curve.high) == 9.5 and max(curve.low) == 1.0

    def conditions(hour):
        return [s.condition for s in trend.stretches if s.start <= unix_ms(hour) <= s.stop]

    found = [conditions(hour) for hour in (1000, 2500, 5000, 6000, 7000)]
    assert found == [["normal"], [], ["fault"], ["no diagnosis"], ["unfamiliar"]]
    assert (trend.alarm_times, trend.model_times) == ([unix_ms(5000)], [unix_ms(8000)])

    gap = trend_view(folder, "normal", None, Zoom(start=unix_ms(2400), stop=unix_ms(2600)))
    assert all(s.stop < gap.start or s.start > gap.stop for s in gap.stretches)
    assert np.diff(gap.curves[0].x) > gap.longest_step

    near = trend_view(folder, "normal", None, Zoom(start=unix_ms(4999), stop=unix_ms(5001)))
    assert near.curves[0].high == [1.0, 1.0, 9.5, 1.0, 1.0]
    assert [event["detail"] for event in near.events] == ["leak"]


def test_a_trend_follows_a_pull_and_the_assets_own_word_for_normal(folder):
    assert trend_view(folder, "fine", None, Zoom()) is None
    add_trend(folder, [0], [1.0], {0: "fine"})
    assert [s.condition for s in trend_view(folder, "fine", None, Zoom()).stretches] == ["normal"]
    add_trend(folder, [0, 1], [1.0, 2.0])
    assert trend_view(folder, "fine", None, Zoom()).curves[0].high == [1.0, 2.0]


def test_each_quantity_has_its_stored_column_and_its_plot(folder):
    channel = ChannelEvidence(acceleration_m_s2=5, rms=1, amplitude_1x_mm_s=2)
    columns = [ColumnEvidence(name="^inlet .*$", value=3), ColumnEvidence(name="seal", value="dry")]
    said = diagnosis(0, Evidence(channels=[channel], columns=columns), {"fine": 0.75, "a b": 0.25})
    history.add_messages(lambda _: folder, [said.model_copy(update={"deviation": 1.5})])
    stored = ["p_fine", "p_a b", "channel 0 rms", "channel 0 amplitude_1x_mm_s", "^inlet .*$ value"]
    assert history.trend(folder).collect_schema().names()[11:] == stored
    plots = [
        (title, {c.name: c.high for c in trend_view(folder, "fine", title, Zoom()).curves})
        for title in trend_view(folder, "fine", None, Zoom()).quantities
    ]
    assert plots == [
        ("RMS", {"channel 0": [1]}),
        ("1x, mm/s RMS", {"channel 0": [2]}),
        ("Class probability", {"fine": [0.75], "a b": [0.25]}),
        ("Deviation from expected", {"deviation": [1.5]}),
        ("^inlet .*$", {"^inlet .*$": [3]}),
    ]


def test_the_baseline_is_what_is_labelled_normal_or_else_the_earliest_routine(folder):
    quiet = tone(0.1, channels=1)
    in_episode = add_capture(folder, 0, quiet, event=99)
    other_sensor = add_capture(folder, 1, quiet, name="elsewhere")
    faulty, deleted, *routine = (add_capture(folder, number, quiet) for number in range(2, 11))
    shown = add_capture(folder, 11, quiet, "alarm")
    folder.set_labels({faulty.file: "leak"})
    (folder.path / deleted.file).unlink()

    baseline = choose_baseline(folder, shown, "normal")
    assert baseline.captures == routine[:5]
    assert "earliest 5 routine" in baseline.text and "2026-01-05 to 2026-01-09" in baseline.text
    assert choose_baseline(folder, other_sensor, "normal").text.startswith("none")

    folder.set_labels(dict.fromkeys([in_episode.file, routine[6].file, shown.file], "Normal"))
    baseline = choose_baseline(folder, shown, "normal")
    assert baseline.captures == [in_episode, routine[6]]
    assert "labelled normal" in baseline.text


def test_a_captures_spectrum_is_of_its_span_and_stands_beside_the_baselines(folder):
    add_capture(folder, 1, tone(4, channels=2, hz=50))
    samples = np.concatenate([tone(4, channels=2, hz=50), tone(4, channels=2, hz=120) * [1, 3]])
    samples[9000, 1] = np.nan
    shown = add_capture(folder, 2, samples, "alarm", span=(8000, 16000))
    vibration = Vibration(folder, shown, choose_baseline(folder, shown, "normal"), 1, 0)

    lines = {
        curve.name: (curve.x[np.argmax(curve.high)], max(curve.high) * 2**0.5)
        for curve in vibration.curves("spectrum", Zoom(buckets=5000))
    }
    assert lines["baseline"] == pytest.approx((50, 1), rel=LEAKAGE)
    assert lines["capture"] == pytest.approx((120, 3), rel=LEAKAGE)
    velocity = {name: values for name, *values in vibration.measures()}["Velocity, mm/s RMS"]
    expected = [1e3 * peak / 2**0.5 / (2 * np.pi * hz) for peak, hz in ((3, 120), (1, 50))]
    assert velocity == pytest.approx(expected, rel=LEAKAGE)
    (waveform,) = vibration.curves("waveform", Zoom(buckets=50))
    assert waveform.x[0] < 0.2 and max(waveform.high) == pytest.approx(np.nanmax(samples[:, 1]))


def test_a_baselines_figures_leave_out_standstill(folder):
    still = tone(6, channels=1, amplitude=0.01)
    add_capture(folder, 1, np.concatenate([still, tone(3.1, channels=1)]))
    add_capture(folder, 2, still)
    shown = add_capture(folder, 3, tone(4, channels=1), "alarm")
    vibration = Vibration(folder, shown, choose_baseline(folder, shown, "normal"), 0, 0)
    usual = {name: value for name, _, value in vibration.measures()}
    assert (usual["Kurtosis"], usual["RMS"]) == pytest.approx((1.5, 0.5**0.5), rel=LEAKAGE)


@pytest.mark.parametrize("samples", [np.ones((3, 1)), np.zeros((4000, 1))], ids=["short", "flat"])
def test_a_broken_sensors_capture_still_shows_its_waveform(folder, samples):
    shown = add_capture(folder, 1, samples, "alarm")
    vibration = Vibration(folder, shown, choose_baseline(folder, shown, "normal"), 0, 0)
    assert set(vibration.curves("waveform", Zoom())[0].high) == {samples[0, 0]}
    assert vibration.measures() == []
    assert not any(any(curve.high) for curve in vibration.curves("envelope", Zoom()))


def test_the_columns_that_left_the_baseline_come_first(folder):
    usual = [{"flow": 5.5 + n % 2, "temp": 40.5 + n % 3, "seal": "dry"} for n in range(12)]
    add_capture(folder, 1, usual)
    hot = [row | {"temp": 70.5, "seal": ("dry", "wet")[n % 2]} for n, row in enumerate(usual)]
    shown = add_capture(folder, 2, usual + hot, "alarm", span=(12, 24))
    views = column_views(folder, shown, choose_baseline(folder, shown, "normal"))
    assert [(v.name, v.outside) for v in views] == [("temp", 1), ("seal", 0.5), ("flow", 0)]
    assert views[0].baseline.numbers == (40.5, 41.5, 42.5)
    assert (views[1].capture.words, views[1].baseline.words) == (["dry", "wet"], ["dry"])
