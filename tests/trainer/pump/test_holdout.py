"""A baseline's figures, against what its built bundle then does. All signals are synthetic."""

import numpy as np
import pytest
import soundfile

from codegen.build import build
from tests.variable_pump import amplified
from trainer.inference import predict
from trainer.pump.simulator import RATE_HZ, Run, simulate_state
from trainer.pump.training import train_pump
from trainer.readers import Entry


@pytest.fixture
def wav(tmp_path):
    def write(name, samples):
        soundfile.write(tmp_path / f"{name}.wav", samples, RATE_HZ, "FLOAT")
        return Entry(tmp_path / f"{name}.wav", "normal", name)

    return write


def test_the_stated_rise_is_noticed_in_new_data_and_half_of_it_is_not(wav, tmp_path):
    entries = [wav(f"day{seed}", simulate_state("normal", 40, seed)) for seed in range(3)]
    results = train_pump(entries, tmp_path / "model")
    model = build(tmp_path / "model", tmp_path / "b.vwb").model
    assert results.outcome.false_alarms.total == results.windows["normal"]
    assert len(results.sensitivity) == 4 * 6
    fresh = simulate_state("normal", 60, seed=9)
    for own in results.sensitivity[::5]:
        channel = int(own.where.removeprefix("channel "))
        full, half = (
            np.mean(
                predict(model, wav("new", amplified(fresh, channel, own.band_hz, db))).state != 0
            )
            for db in (own.rise, own.rise / 2)
        )
        assert full >= 0.8 > half, own


def test_a_day_unlike_the_others_is_a_false_alarm_though_the_saved_model_knows_it(wav, tmp_path):
    entries = [wav(f"day{seed}", simulate_state("normal", 24, seed)) for seed in range(3)]
    entries.append(wav("noisy", simulate_state("normal", 24, 3, run=Run(noise_m_s2=0.3))))
    results = train_pump(entries, tmp_path / "model")
    name, worst = next(iter(results.outcome.groups.items()))
    assert (name, worst.false_alarms.value) == ("noisy", 1)
    assert "finds them unfamiliar" in results.warnings[0]
    model = build(tmp_path / "model", tmp_path / "b.vwb").model
    assert set(predict(model, entries[-1]).state) == {0}


@pytest.mark.parametrize("seconds", [[1.6], [0.6, 1.1]])
def test_too_little_to_hold_out_gives_no_figure(wav, tmp_path, seconds):
    entries = [wav(f"{own}s", simulate_state("normal", own)) for own in seconds]
    results = train_pump(entries, tmp_path / "model")
    assert "untested" in results.verdict
    assert (results.outcome.false_alarms.value, results.sensitivity) == (None, [])
