import csv
import json
import re
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import trainer
from codegen.keys import user_key
from edge.basics.files import write_atomically
from edge.bundles.signatures import public_line


def test_evaluate_counts_what_predict_prints(valve, valvewatch):
    said = list(csv.DictReader(valvewatch("predict", valve.bundle, valve.data).stdout.splitlines()))
    truth = [row["state"] for row in csv.DictReader(valve.data.read_text().splitlines())]
    found = json.loads(valvewatch("evaluate", valve.bundle, valve.data, "--json").stdout)
    shares = [f"p_{name}" for name in found["classes"]]
    graded = ["severity", "deviation", "finding", "where", "time"]
    assert list(said[0]) == ["state", "predicted", "quality", *shares, *graded]
    right = sum(line["predicted"] == label for line, label in zip(said, truth, strict=True))
    assert found["accuracy"] == pytest.approx(right / len(truth))
    assert "False alarms (FAR)" in valvewatch("evaluate", valve.bundle, valve.data).stdout


def test_python_gives_by_name_what_predict_prints(valve, valvewatch, tmp_path):
    header, *lines = valve.data.read_text().splitlines()
    healthy = next(line for line in lines if "normal" in line.split(","))
    gap = re.sub(r"-?\d+\.\d+", "", healthy, count=1)
    (data := tmp_path / "rows.csv").write_text("\n".join([header, *lines[:200], gap, ""]))
    said = list(csv.DictReader(valvewatch("predict", valve.bundle, data).stdout.splitlines()))
    verdicts = trainer.predict(trainer.open_model(valve.bundle), data)
    assert verdicts.state_names == [line["state"] for line in said]
    assert verdicts.predicted_names == [line["predicted"] or None for line in said]
    assert verdicts.quality_names == [line["quality"] for line in said]
    assert {"normal", "severe", "unknown"} <= set(verdicts.state_names)
    assert verdicts.quality_names[-1] == "sensor_fault"


def test_predict_takes_a_manifest_of_tables(valve, valvewatch, tmp_path):
    header, *lines = valve.data.read_text().splitlines()
    for name, rows in {"a.csv": lines[:3], "b.csv": lines[3:5]}.items():
        (tmp_path / name).write_text("\n".join([f"file,{header}", *(f"x,{r}" for r in rows), ""]))
    (tmp_path / "list.csv").write_text("file,speed_rpm\na.csv,900\nb.csv,\n")
    model = trainer.open_model(valve.bundle)
    assert (
        trainer.predict(model, tmp_path / "list.csv").file.tolist() == ["a.csv"] * 3 + ["b.csv"] * 2
    )
    assert trainer.predict(model, tmp_path / "a.csv").file is None
    refused = valvewatch("predict", valve.bundle, valve.data, "--speed", 900, code=1)
    assert "a speed is for recordings" in refused.output


def test_evaluate_takes_a_manifest_of_either_kind(valve, pump, tmp_path):
    (tmp_path / "list.csv").write_text(f"file,label\n{valve.data},severe\n{valve.data},\n")
    found = trainer.evaluate(trainer.open_model(valve.bundle), tmp_path / "list.csv")
    assert [sum(row) for row in found.scores.confusion] == [809, 165, 398, 59 + 1431]
    assert trainer.evaluate(trainer.open_model(pump.bundle), pump.data).macro_f1_most_probable > 0.8


def test_someone_elses_bundle_is_not_run_until_it_is_trusted(valve, valvewatch, tmp_path):
    key = Ed25519PrivateKey.generate()
    trainer.build(valve.model_dir, tmp_path / "theirs.vwb", key)
    refused = valvewatch("predict", tmp_path / "theirs.vwb", valve.data, code=1)
    assert ("--trust" in refused.stderr, refused.stdout) == (True, "")
    valvewatch("predict", tmp_path / "theirs.vwb", valve.data, "--trust", public_line(key))


def test_a_key_is_made_once_and_kept_private(valvewatch, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    first, second = valvewatch("key"), valvewatch("key")
    assert (first.stdout, second.stderr) == (second.stdout, "")
    assert "Made a new signing key" in first.stderr
    (path,) = tmp_path.rglob("*.pem")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.chmod(0o644)
    assert "chmod 600" in valvewatch("key", code=1).stderr


def test_two_first_uses_at_once_get_the_same_key(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    delays_s = [0.3, 0.1]

    def slowly(*arguments, **options):
        time.sleep(delays_s.pop())
        write_atomically(*arguments, **options)

    monkeypatch.setattr("codegen.keys.write_atomically", slowly)
    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(lambda _: public_line(user_key()), range(2)))) == 1


def test_a_failed_build_leaves_nothing(valvewatch, tmp_path):
    assert (
        "not a model directory"
        in valvewatch("build", tmp_path, "--out", tmp_path / "x.vwb", code=1).stderr
    )
    assert not list(tmp_path.iterdir())
