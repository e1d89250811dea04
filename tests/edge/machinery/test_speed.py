import numpy as np
import pytest

from edge.machinery.speed import measure_speed_rpm, settle_speeds, shown_speed_rpm

RATE_HZ = 2000


def tones(*hz, samples=2380, channels=2, seed=0):
    rng = np.random.default_rng(seed)
    t = np.arange(samples) / RATE_HZ
    signal = rng.standard_normal((channels, samples))
    for each in hz:
        signal += np.sin(2 * np.pi * (each * t + rng.uniform(size=(channels, 1))))
    return signal.astype(np.float32)


@pytest.mark.parametrize("rpm", [1350, 1441, 1478, 1560])
@pytest.mark.parametrize("samples", [2380, 20000])
def test_speed_is_measured_to_a_thousandth_beside_the_mains_hum(rpm, samples):
    window = tones(*(k * rpm / 60 for k in (1, 2, 3, 6)), 100, samples=samples)
    assert measure_speed_rpm(window, RATE_HZ, 1450) == pytest.approx(rpm, rel=1e-3)


@pytest.mark.parametrize(
    "hz", [(), (50, 100, 150, 200), (74, 148, 222), (30, 60, 90)], ids=str
)  # noise; the mains; an outer race at 3.06; a shaft out of reach
def test_other_lines_are_not_taken_for_the_shaft(hz):
    for seed in range(20):
        assert measure_speed_rpm(tones(*hz, seed=seed), RATE_HZ, 1450) == 1450


def test_broken_channels_are_left_out():
    window = tones(24, 48, channels=3)
    window[0, 5], window[1] = np.nan, 0
    assert shown_speed_rpm(window, RATE_HZ, 1450) == pytest.approx(1440, rel=2e-3)
    assert shown_speed_rpm(window[:2], RATE_HZ, 1450) is None


@pytest.mark.parametrize("stated_rpm", [0, -5, 60, 1e6, np.nan, np.inf])
def test_a_speed_that_the_window_cannot_show_is_not_measured(stated_rpm):
    assert shown_speed_rpm(tones(24, 48), RATE_HZ, stated_rpm) is None


def test_pieces_share_the_speed_that_enough_of_them_show():
    assert settle_speeds([1470, None, 1550, 1472, 1471]) == [1470, 1471, 1471, 1472, 1471]
    assert settle_speeds([None, None, None, 1470]) is None
