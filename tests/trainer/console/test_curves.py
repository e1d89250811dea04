"""What is plotted is what was measured."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.domain.symptoms import Finding
from tests.edge.machinery.rig import Rig
from tests.station import tone
from tests.trainer.console.pulled import RATE_HZ, add_capture
from trainer.console.baseline import choose_baseline
from trainer.console.curves import Buckets, Zoom
from trainer.console.rows import column_views
from trainer.console.vibration import Vibration, envelope, mean_square_spectrum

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


def test_against_orders_the_lines_of_any_speed_stand_at_their_markers(folder):
    slower, rig = (Rig(RATE_HZ, rpm, stated_rpm=1450, resonance_hz=700) for rpm in (1400, 1500))
    add_capture(folder, 1, slower.run(8).T)
    shown = add_capture(folder, 2, rig.run(8, Finding.OUTER_RACE, size=3, mm_s={1: 5}).T, "alarm")
    baseline = choose_baseline(folder, shown, "normal")

    def peaks(axes, plot):
        vibration = Vibration(folder, shown, baseline, 0, 0, axes, rig.machine)
        curves = vibration.curves(plot, Zoom(buckets=5000))
        found = [(own.x[np.argmax(own.high)], max(own.high)) for own in curves]
        return found, {marker.name: marker.x for marker in vibration.markers(plot)}

    (usual, own), markers = peaks("orders", "spectrum")
    assert (usual[0], own[0]) == pytest.approx((1, 1), abs=0.02)
    assert (usual[1], own[1]) == pytest.approx((1.2, 5), rel=0.15)  # mm/s, between two bins
    assert markers["vane pass"] == [6] and markers["twice line"] == pytest.approx([4], rel=0.005)
    (usual, own), markers = peaks("velocity", "spectrum")
    assert (usual[0], own[0]) == pytest.approx((1400 / 60, 25), abs=0.25)
    assert markers["1x and 2x"] == pytest.approx([25, 50], rel=0.005)
    for axes in ("orders", "recorded"):
        (_, own), markers = peaks(axes, "envelope")
        assert own[0] == pytest.approx(markers["outer race"][0], rel=0.015)

    unknown = Vibration(folder, shown, baseline, 0, 0, "orders")
    assert (unknown.axes, unknown.markers("spectrum")) == ("recorded", [])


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
