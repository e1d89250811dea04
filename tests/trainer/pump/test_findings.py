"""`train pump --machine`. All signals are synthetic."""

import pytest
import soundfile

import trainer
from codegen.ensemble.store import read_store
from edge.pump.stream import VibrationStream
from trainer.pump.simulator import CHANNELS, RATE_HZ, simulate_state
from trainer.readers import Entry
from trainer.training import extend


def test_the_machine_is_kept_and_its_speed_stands_where_no_other_is_given(valvewatch, tmp_path):
    for name, rpm in {"a": 1450, "b": 1200, "c": 1450}.items():
        samples = simulate_state("normal", 12, ord(name), speed_rpm=rpm)
        soundfile.write(tmp_path / f"{name}.wav", samples, RATE_HZ, "FLOAT")
    (manifest := tmp_path / "m.csv").write_text("file,label,speed_rpm\na.wav,ok,\nb.wav,ok,1200\n")
    (file := tmp_path / "machine.toml").write_text(
        "speed_rpm = 1430\n[[bearing]]\nballs = 9\nball_mm = 7.94\npitch_mm = 39.04\n"
    )
    valvewatch("train", "pump", manifest, "--machine", file, "--out", tmp_path / "first")
    extend(tmp_path / "first", [Entry(tmp_path / "c.wav", "ok")], tmp_path / "model")
    _, stretches = read_store(tmp_path / "model")
    assert [stretch.origin.speed_rpm for stretch in stretches] == [1430, 1200, 1430]
    model = trainer.build(tmp_path / "model", tmp_path / "b.vwb").model
    assert model.spec.machine == trainer.read_machine(file)

    def speed_rpm(true_rpm, **stated):
        samples = simulate_state("normal", 2, speed_rpm=true_rpm)
        window = VibrationStream(model, RATE_HZ, CHANNELS, **stated).feed(samples)[0]
        return window.verdict.evidence.speed_rpm

    assert speed_rpm(1450) == pytest.approx(1450, abs=4)
    assert speed_rpm(1200, speed_rpm=1190) == pytest.approx(1200, abs=4)
    assert speed_rpm(1450, speed_varies=True) is None
