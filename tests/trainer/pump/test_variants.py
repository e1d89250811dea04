import numpy as np
import pytest

from trainer.pump.variants import remounted


def test_a_remounted_window_turns_at_the_speed_that_comes_with_it():
    rng = np.random.default_rng(0)
    shaft = np.sin(2 * np.pi * 100 * np.arange(6000) / 2000) + 0.01 * rng.standard_normal((2, 6000))
    waves, ratios = zip(*(remounted(shaft, 2000, rng) for _ in range(30)), strict=True)
    spectra = np.abs(np.fft.rfft(waves))
    assert spectra[:, 0].argmax(axis=-1) == pytest.approx(100 * np.array(ratios), abs=1)
    assert min(ratios) < 0.85 < 1.2 < max(ratios)
    assert np.log10(spectra.max(axis=-1)).std() > 0.25  # 5 dB
    assert spectra[..., -100:-1].min() > 0  # even the slowest has a floor at the top of the band
