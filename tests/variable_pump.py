"""A baseline of the simulated pump at three speeds, and changes to its signal."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

import trainer
from trainer.pump.simulator import RATE_HZ, simulate_state

LEARNED_RPM = (900, 1200, 1450)


@dataclass(frozen=True)
class Driven:
    results: object
    model_dir: Path
    bundle: Path
    model: object


def train_driven(folder):
    lines = ["file,label,unit,speed_rpm"]
    for speed_rpm in LEARNED_RPM:
        samples = simulate_state("normal", 36, speed_rpm, speed_rpm=speed_rpm)
        soundfile.write(folder / f"{speed_rpm}.wav", samples, RATE_HZ, "FLOAT")
        lines.append(f"{speed_rpm}.wav,normal,m/s2,{speed_rpm}")
    (folder / "manifest.csv").write_text("\n".join(lines) + "\n")
    results = trainer.train_pump(trainer.read_manifest(folder / "manifest.csv"), folder / "model")
    built = trainer.build(folder / "model", folder / "pump.vwb")
    return Driven(results, folder / "model", folder / "pump.vwb", built.model)


def amplified(samples, channel, band_hz, rise_db):
    bins, hz = np.fft.rfft(samples, axis=0), np.fft.rfftfreq(len(samples), 1 / RATE_HZ)
    bins[(hz >= band_hz[0]) & (hz < band_hz[1]), channel] *= 10 ** (rise_db / 20)
    return np.fft.irfft(bins, axis=0).astype(np.float32)
