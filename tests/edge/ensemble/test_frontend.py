import numpy as np

from edge.basics.arrays import resample
from edge.ensemble.frontend import FrontEnd


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def views(front_end, window):
    return front_end.views_of(front_end.spectrum(window))


def test_gain_moves_only_the_views_that_have_a_level():
    front_end, window = FrontEnd(2000, 2380, 2), noise(2, 2380)
    quiet, loud = views(front_end, window)._asdict(), views(front_end, 1000 * window)._asdict()
    for name in quiet:
        rise = np.log(1e6) if name in ("levels", "condition") else 0
        np.testing.assert_allclose(loud[name] - quiet[name], rise, atol=1e-3, err_msg=name)


def test_the_modulation_view_peaks_at_the_rate_of_impacts():
    time_s = np.arange(2400) / 12000
    window = noise(1, 2400) * (0.2 + np.exp(-500 * (time_s % (1 / 105))))
    line = views(FrontEnd(12000, 2400, 1), window).modulation[0].argmax()
    assert (line + 1) * 5 == 105


def test_resampling_keeps_the_band_and_drops_the_rest():
    def tone(hz, rate_hz):
        return np.sin(2 * np.pi * hz * np.arange(rate_hz) / rate_hz)

    both = tone(700, 6400) + 10 * tone(1300, 6400)  # 1300 Hz would alias onto 700 Hz
    np.testing.assert_allclose(resample(both, 2000), tone(700, 2000), atol=1e-5)


def test_a_loud_tone_above_the_band_does_not_reach_the_views():
    front_end, window = FrontEnd(2000, 2380, 1), noise(1, 9520)
    whine = (30 * np.sin(2 * np.pi * 1333.3 * np.arange(9520) / 8000)).astype(np.float32)
    plain, whining = views(front_end, window), views(front_end, window + whine)
    for view, same in zip(whining, plain, strict=True):
        np.testing.assert_allclose(view, same, atol=0.05)
