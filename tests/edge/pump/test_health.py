import numpy as np
import pytest

from edge.pump.health import Defect, find_defects

NOISE = np.random.default_rng(0).standard_normal(2380)
STEPS = np.arange(2380)


@pytest.mark.parametrize(
    ("wave", "defect"),
    [
        (NOISE, None),
        (np.sin(2 * np.pi * STEPS / 40), None),  # every period repeats the extreme
        (np.sin(2 * np.pi * STEPS / 20), None),
        (np.rint(0.7 * NOISE), None),  # a coarse converter
        (np.where(STEPS == 7, np.nan, NOISE), Defect.NON_FINITE),
        (np.where(STEPS == 7, -np.inf, NOISE), Defect.NON_FINITE),
        (1e30 * NOISE, Defect.NON_FINITE),
        (np.full(2380, 3.0), Defect.FLAT),
        (np.where(STEPS > 1600, 0, NOISE), Defect.FLAT),
        (NOISE.clip(-2, 2), Defect.CLIPPED),
        (NOISE.clip(None, 1.5), Defect.CLIPPED),
        (np.sign(NOISE), Defect.CLIPPED),
    ],
)
def test_defects_are_told_from_sound_signals(wave, defect):
    window = np.stack([NOISE, wave]).astype(np.float32)
    assert find_defects(window, [None, None]) == [None, defect]


def test_a_known_full_scale_shows_clipping_that_a_filter_has_smeared():
    smeared = (NOISE.clip(-2, 2) + 1e-3 * np.sin(STEPS))[None].astype(np.float32)
    assert find_defects(smeared, [None]) == [None]
    assert find_defects(smeared, [2.0]) == [Defect.CLIPPED]
