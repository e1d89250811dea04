"""Writes a sample of every stored format: `python -m tests.formats.make_sample FOLDER`.

Run it once for a release that changes a format, into a new folder. All of its data is synthetic.
"""

import json
import shutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import trainer
from benchmarks.prepared import mosquitto
from edge.bundles.signatures import public_line
from edge.machinery.machine import Machine
from tests.station import Station, until
from trainer.field.folder import FieldFolder
from trainer.field.pull import pull_copy
from trainer.pump.options import PumpOptions
from trainer.pump.simulator import simulate_state
from trainer.readers import Entry
from trainer.valve.options import ValveOptions

RATE_HZ, WINDOW = 2000, 512  # six turns, so that members see orders
ASSETS = f"""[[asset]]
name = "pump"
bundle = "pump.vwb"
captures = {{ before = 0.2, after = 0.2 }}
source = {{ kind = "pcm", path = "pump.fifo", format = "f32le", rate = {RATE_HZ}, channels = 1 }}
[[asset]]
name = "valve"
captures = {{ rows_before = 2, rows_after = 12 }}
alarms = {{ on_delay = 0 }}
limits = {{ temp_c = {{ high = 80 }} }}
source = {{ kind = "mqtt", topic = "valve", max_age = 1e9 }}
"""


def vibration(state, seconds, seed):
    return simulate_state(state, seconds, seed, severity=1)[:, :1]


def answers_of(model, sample):
    is_pump = model.bundle.manifest.kind == "pump"
    data = Entry(sample / "pump.npy", rate_hz=RATE_HZ) if is_pump else sample / "valve.csv"
    verdicts = trainer.predict(model, data)
    return {"state": verdicts.state.tolist(), "shares": verdicts.probabilities.round(4).tolist()}


def train(out, scratch, key):
    rng = np.random.default_rng(0)
    findings, labels = ["none", "slight"], ["normal", "hot"]
    rows = [
        f"{rng.normal(50 + 10 * load + 30 * hot, 2):.1f},{load:.2f},"
        f"{rng.choice(findings)},{labels[hot]}"
        for hot, load in zip(rng.integers(0, 2, 120), rng.random(120), strict=True)
    ]
    (out / "valve.csv").write_text("\n".join(["temp_c,load,corrosion,state", *rows, ""]))
    options = ValveOptions(label="state", given=("load",), quick=True)
    trainer.train_valve([out / "valve.csv"], out / "valve", options)
    states, entries = ("normal", "lubrication_failure"), []
    for seed in range(4):
        np.save(file := scratch / f"{seed}.npy", vibration(states[seed % 2], 3, seed))
        entries.append(Entry(file, states[seed % 2], str(seed // 2), RATE_HZ))
    np.save(out / "pump.npy", np.vstack([vibration(state, 0.512, 9) for state in states]))
    # The bundle has every default member. Their directory would be large, so it has fewer.
    machine = Machine(speed_rpm=1450, bearing=[{"orders": {"outer": 3.57}}])
    options = PumpOptions(window=WINDOW, machine=machine, quick=True)
    trainer.train_pump(entries, scratch / "pump", options)
    trainer.train_pump(entries, out / "pump", options.model_copy(update={"members": ("cnn",)}))
    answers = {"key": public_line(key)}
    for name, model_dir, bundle in [
        ("valve.vwb", out / "valve", out / "valve.vwb"),
        ("valve", out / "valve", scratch / "unused.vwb"),
        ("pump.vwb", scratch / "pump", out / "pump.vwb"),
        ("pump", out / "pump", scratch / "unused.vwb"),
    ]:
        (model_dir / "report.html").unlink(missing_ok=True)  # nothing reads it back
        answers[name] = answers_of(trainer.build(model_dir, bundle, key).model, out)
    (out / "answers.json").write_text(json.dumps(answers))


def run_gateway(out, scratch, key):
    shutil.copy(out / "pump.vwb", scratch)
    with closing(Station(mosquitto(), scratch, [public_line(key)])) as station:
        gateway = station.running(ASSETS)
        gateway.command("install", "valve", out / "valve.vwb")
        with gateway.fifo() as fifo:
            fifo.write(vibration("normal", 1.28, 8).tobytes())
        for temp_c in (55, 56, *range(85, 99)):
            station.client.publish("valve", {"temp_c": temp_c, "load": 0.5, "corrosion": "none"})
        until(lambda: len(list(gateway.state.glob("captures/*.vwc"))) == 2)
        gateway.stop()
    # The test puts the bundles back, so that they are stored once.
    shutil.copytree(gateway.state, out / "state", ignore=shutil.ignore_patterns("*.vwb", "*.log"))
    pull_copy(out / "state", out / "field")
    for name, label in (("valve", "hot"), ("pump", "normal")):
        folder = FieldFolder(out / "field").asset("test/gw1", name)
        folder.set_labels({folder.captures()[0].file: label})
    for lock in out.rglob(".lock"):
        lock.unlink()


if __name__ == "__main__":
    out, key = Path(sys.argv[1]).absolute(), Ed25519PrivateKey.generate()
    out.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        train(out, Path(scratch), key)
        run_gateway(out, Path(scratch), key)
