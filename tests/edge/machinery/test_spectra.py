import numpy as np
import pytest

from edge.domain.channels import Channel
from edge.domain.symptoms import Finding
from edge.machinery.machine import Machine
from edge.machinery.spectra import STEPS, order_spectra
from edge.machinery.strengths import fault_strengths, tones
from tests.edge.machinery.rig import Rig

SI = [Channel(unit="m/s2")]


@pytest.mark.parametrize(("unit", "gain"), [("m/s2", 1), ("g", 1 / 9.80665)])
def test_tones_are_measured_in_mm_s_at_their_orders(unit, gain):
    rig = Rig()
    piece = gain * rig.run(1.3, mm_s={1: 3, 2: 1, 6: 2}, hum_mm_s=1.5)
    found = tones(order_spectra(piece, rig.rate_hz, rig.rpm, [Channel(unit=unit)]), rig.machine)
    sizes = [t.velocity_mm_s[0] for t in (*found.shaft[:2], found.vane_pass, found.twice_line)]
    assert sizes == pytest.approx([3, 1, 2, 1.5], rel=0.06)


def test_a_velocity_sensor_is_not_integrated():
    piece = 5 * 2**0.5 * np.sin(2 * np.pi * 25 * np.arange(2600) / 2000)[None]
    spectra = order_spectra(piece, 2000, 1500, [Channel(unit="mm/s")])
    assert tones(spectra, Machine()).shaft[0].velocity_mm_s == pytest.approx([5], rel=0.01)


def test_the_envelope_gives_the_depth_of_modulation_at_any_gain():
    t = np.arange(64000) / 50000
    noise = np.random.default_rng(0).standard_normal(len(t))
    piece = noise * (1 + 0.4 * np.cos(2 * np.pi * 3.5 * 25 * t)) * np.array([[1], [1e-5]])
    depth = order_spectra(piece, 50000, 1500, SI * 2).envelope[:, 0, round(3.5 * STEPS)] ** 0.5
    assert depth == pytest.approx([0.4, 0.4], abs=0.02)


@pytest.mark.parametrize("resonance_hz", [900, 5200])
def test_the_band_is_the_one_that_rings_and_the_fault_is_the_strongest(resonance_hz):
    rig = Rig(resonance_hz=resonance_hz)
    spectra = order_spectra(rig.run(1.3, Finding.INNER_RACE), rig.rate_hz, rig.rpm, SI)
    low_hz, high_hz = spectra.bands[spectra.clearest_bands()[0]]
    assert low_hz < resonance_hz < high_hz <= low_hz + 3000
    most = max(fault_strengths(spectra, rig.machine), key=lambda each: each.harmonics.sum())
    assert most.fault.finding == "inner_race"
    assert 0.2 < most.sidebands[0, 0] / most.harmonics[0, 0] < 1


def test_a_broken_channel_gives_zeros_and_spares_the_others():
    sound = Rig().run(1.3)
    piece = np.concatenate([sound, sound * np.nan, sound * 0, sound * 1e30])
    spectra = order_spectra(piece, 12000, 1470, SI * 4)
    assert spectra.envelope[0].any() and spectra.velocity[0].any()
    assert not spectra.envelope[1:].any() and not spectra.velocity[1:].any()
