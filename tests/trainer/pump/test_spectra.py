import numpy as np
import pytest

from codegen.ensemble.store import Origin, RunningStretch
from edge.domain.channels import Channel
from edge.pump.model import Signal
from trainer.pump.spectra import Spectra, shaft_line_hz

RATE_HZ = 2000


def stretch(lines):
    """Ten seconds of faint noise, and a sine of each {Hz: RMS}."""
    time_s = np.arange(10 * RATE_HZ) / RATE_HZ
    wave = np.random.default_rng(0).normal(0, 0.02, len(time_s))
    for hz, rms in lines.items():
        wave += 2**0.5 * rms * np.sin(2 * np.pi * hz * time_s)
    return RunningStretch(Origin(file="a", number=0, label="ok"), wave[None].astype(np.float32))


def line_hz(*recordings, unit="mm/s", speeds_rpm=()):
    channels = (Channel("", unit),)
    signal = Signal(rate_hz=RATE_HZ, window=2000, channels=channels, positions=(0,), among=1)
    return shaft_line_hz([stretch(lines) for lines in recordings], np.array(speeds_rpm), signal)


def test_a_sine_shows_at_its_rms():
    spectra = Spectra.of([stretch({40: 3.0})], RATE_HZ, 1000)
    assert (spectra.hz[spectra.rms.argmax()], spectra.rms.max()) == pytest.approx((40, 3), rel=0.01)


def test_the_line_is_found_between_bins_and_in_velocity():
    assert line_hz({24.4: 1, 48.8: 0.3}) == pytest.approx(24.4, abs=0.05)
    assert line_hz({24.4: 1, 122: 1.5}, unit="g") == pytest.approx(24.4, abs=0.05)


@pytest.mark.parametrize(
    "recordings",
    [
        pytest.param([{}], id="noise"),
        pytest.param([{50: 1}], id="hum"),
        pytest.param([{24: 1, 37: 0.8}], id="two alike"),
        pytest.param([{24: 0.2, 48: 1}], id="a harmonic"),
        pytest.param([{16: 0.3}, {24: 1}], id="two speeds"),
    ],
)
def test_no_line_is_given_where_it_may_not_be_the_shaft(recordings):
    assert line_hz(*recordings) is None


def test_a_measured_speed_replaces_the_guess_and_several_give_no_line():
    assert line_hz({48.8: 1}, speeds_rpm=[1463, 1465, np.nan]) == pytest.approx(24.4)
    assert line_hz({24.4: 1}, speeds_rpm=[1464, 1200]) is None
