import math

import numpy as np
import pytest

from edge.domain.channels import Channel
from edge.ensemble.frontend import Views
from edge.ensemble.inputs import SPEEDLESS, Inputs
from edge.ensemble.orders import OrderViewer, OrderViews
from edge.machinery.machine import Machine
from edge.pump.model import Signal

EVERY_VIEW = (*Views._fields, *OrderViews._fields, SPEEDLESS)
BEARINGS = [{"orders": {"outer": 3.585, "inner": 5.415}}, {"orders": {"outer": 4.3}}]


def signal_of(rate_hz, window, channels=1, bearings=BEARINGS):
    return Signal(
        rate_hz=rate_hz,
        window=window,
        channels=[Channel("")] * channels,
        positions=range(channels),
        among=channels,
        machine=Machine(bearing=bearings),
    )


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def struck(order, speed_rpm, seconds=1.0):
    time_s = np.arange(round(12000 * seconds)) / 12000
    return noise(1, len(time_s)) * (0.2 + np.exp(-500 * (time_s % (60 / speed_rpm / order))))


@pytest.mark.parametrize(
    ("rate_hz", "window", "channels"),
    [(2000, 2380, 4), (200, 256, 1), (51200, 60928, 1), (6400, 1009, 16), (64000, 257, 3)],
)
@pytest.mark.parametrize("speed_rpm", [math.nan, 1, 1450, 1e6])
def test_any_signal_and_speed_gives_finite_features(rate_hz, window, channels, speed_rpm):
    inputs = Inputs(signal_of(rate_hz, window, channels), EVERY_VIEW)
    windows = noise(2, channels, window)
    features = inputs.of_windows(windows, [speed_rpm] * 2)
    assert np.isfinite(features).all()
    assert features.shape == (2, inputs.layout[SPEEDLESS].columns.stop)
    alone = inputs.of_spectrum(inputs.front_end.spectrum(windows[1]), speed_rpm)
    np.testing.assert_allclose(alone, features[1], atol=1e-4)


@pytest.mark.parametrize(("speed_rpm", "speedless"), [(None, 1), (60, 1), (1450, 0), (1e5, 1)])
def test_a_window_has_orders_only_with_a_speed_that_it_can_show(speed_rpm, speedless):
    inputs = Inputs(signal_of(2000, 2380), ["orders", SPEEDLESS])
    assert inputs.of_spectrum(inputs.front_end.spectrum(noise(1, 2380)), speed_rpm)[-1] == speedless


@pytest.mark.parametrize(("speed_rpm", "seconds"), [(600, 1), (1800, 1), (1800, 9)])
@pytest.mark.parametrize(("order", "part"), [(3.585, 0), (4.3, 0), (5.415, 1)])
def test_a_fault_shows_in_the_same_place_at_any_speed(order, part, speed_rpm, seconds):
    wave = struck(order, speed_rpm, seconds)
    views = OrderViewer(signal_of(12000, wave.shape[1])).views(wave, speed_rpm)
    # The outer race's third harmonic is the inner race's second, so the other is not silent.
    assert views.parts[0, part] - views.parts[0, 1 - part] > math.log(1.8)
    assert views.orders[0, 1, :48].argmax() == int(8 * order)


def test_what_rings_above_an_accelerometers_band_does_not_reach_the_views_in_hz():
    signal, plain = signal_of(51200, 10240), noise(1, 1, 10240)
    ringing = plain + 5 * np.sin(2 * np.pi * 19003 / 51200 * np.arange(10240), dtype=np.float32)

    def change(inputs):
        return np.abs(inputs.of_windows(ringing, [0]) - inputs.of_windows(plain, [0])).max()

    assert change(Inputs(signal, Views._fields)) < 0.05
    assert change(Inputs(signal)) > 1  # version 1 saw the whole band
