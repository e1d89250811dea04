import json
import re
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from codegen.build import build
from codegen.modeldir import file_digest, read_recipe
from edge.domain.observations import Observation
from edge.errors import ValvewatchError
from tests.trainer.report.pages import assert_no_figure_for
from trainer import predict
from trainer.readers import Entry
from trainer.training import extend
from trainer.valve import simulator


@pytest.fixture
def train(valvewatch, tmp_path):
    def run(*arguments, code=0):
        out = tmp_path / "model"
        result = valvewatch("train", "valve", *arguments, "--out", out, "--quick", code=code)
        assert out.exists() == (code == 0)
        return result.output

    return run


@pytest.fixture
def plain(rng):
    x = rng.normal(size=(2, 200))
    return {"temp": x[0], "flow": x[1], "state": np.where(x[0] > 0.8, "hot", "normal")}


def metrics(model_dir):
    return json.loads((model_dir / "metrics.json").read_text())


def test_the_simulator_has_the_papers_shape(valve):
    table = pl.read_csv(valve.data)
    counts = dict(table["state"].value_counts().rows())
    assert [counts[state] for state in simulator.STATES] == [809, 398, 165, 59]
    assert table.width == 39 + 1 and len(simulator.INFORMATIVE) == 19
    (row,) = simulator.simulated_rows("severe", 1)
    assert list(json.loads(json.dumps(row))) == table.columns[:-1]


def test_simulated_states_overlap_but_are_learned(valve):
    found = metrics(valve.model_dir)
    assert 0.7 < found["scores"]["accuracy"] < 0.97
    assert set(simulator.INFORMATIVE) <= set(found["importances"])
    assert {found["dropped"][name] for name in simulator.CONSTANT} == {"constant"}
    assert found["unfamiliar"]["value"] <= 0.05


def test_a_model_directory_repeats_and_holds_no_path(valve, train, tmp_path):
    def undated(path):
        return re.sub(rb"<time>[\d-]{10}</time>", b"", path.read_bytes())

    train(valve.data, "--label", "state", "--jobs", "1")
    for path in valve.model_dir.iterdir():
        assert str(valve.data.parent).encode() not in path.read_bytes()
        assert undated(path) == undated(tmp_path / "model" / path.name), path.name


def test_predicting_loads_no_training_library(valve):
    code = (
        "import sys, trainer; trainer.predict(trainer.open_model(sys.argv[1]), sys.argv[2]);"
        "assert not {'numba', 'sklearn', 'scipy', 'tensorflow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, valve.bundle, valve.data], check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--label", "stat"], "no column 'stat'; the closest are 'state'"),
        (["--label", "state", "--group", "pump"], "no column 'pump'"),
        (["--label", "state", "--ignore", "tmp"], "no column 'tmp'"),
        (["--label", "state", "--ignore", "temp", "--ignore", "flow"], "no column is left"),
        (["--label", "state", "--baseline"], "healthy data only"),
        ([], "--label"),
    ],
)
def test_a_wrong_option_is_one_clear_error(train, write, plain, options, message):
    assert message in train(write(**plain), *options, code=1)


def test_one_row_is_refused(train, write):
    table = write(temp=[1.5], state=["normal"])
    assert "rows.csv: training needs at least 10" in train(table, "--label", "state", code=1)


def test_costs_must_match_the_classes(train, write, plain):
    costs = write("costs.csv", true=["normal", "cold"], normal=[0, 5], cold=[1, 0])
    assert "costs.csv" in train(write(**plain), "--label", "state", "--costs", costs, code=1)


def test_tables_must_agree_on_columns_and_units(train, write, plain):
    first = write("a.csv", **{"p [bar]": plain["flow"], "state": plain["state"]})
    other = write("b.csv", **{"p [kPa]": plain["flow"], "state": plain["state"]})
    assert "b.csv: column 'p' is in kPa" in train(first, other, "--label", "state", code=1)
    assert "rows.csv: has no column 'p'" in train(first, write(**plain), "--label", "state", code=1)


def test_a_class_of_one_and_blank_labels_are_stated(train, write, plain, tmp_path):
    plain["state"][:3] = ["burnt", "", ""]
    said = train(write(**plain), "--label", "state")
    assert "burnt occurs in only one" in said and "2 with a blank label" in said
    assert read_recipe(tmp_path / "model").unvalidated == ("burnt",)


def test_the_report_admits_a_useless_model_and_keeps_text_as_text(train, write, rng, tmp_path):
    state = np.where(rng.random(400) < 0.4, "<i>bad</i>", "normal")
    train(write(**{"<script>x": rng.normal(size=400).round(), "state": state}), "--label", "state")
    page = (tmp_path / "model" / "report.html").read_text()
    assert "no better than always alarming" in page and "of held-out healthy rows" in page
    assert "&lt;script&gt;x" in page and "<script>" not in page and "<i>" not in page


def test_a_manifest_holds_out_whole_files(train, write, rng, tmp_path):
    labels = ["normal", "leak"] * 4
    for at, label in enumerate(labels):
        write(f"{at}.csv", flow=rng.normal(5 * (label == "leak"), 1, 30))
    train("--manifest", write("list.csv", file=[f"{at}.csv" for at in range(8)], label=labels))
    held = np.load(tmp_path / "model" / "data.npz")["held_out"].reshape(8, 30)
    assert sorted(held.sum(axis=1)) == [0] * 6 + [30] * 2
    assert read_recipe(tmp_path / "model").learned[file_digest(tmp_path / "1.csv")] == "leak"


def test_a_baseline_and_one_event_become_a_classifier(train, write, rng, tmp_path):
    def rows(name, count, flow=10, leak=0):
        time = np.datetime64("2025-01-01", "ms") + np.arange(count) * 1000
        temp = rng.normal(40, 1, count)
        return write(
            name, time=time, flow=rng.normal(flow, 0.3, count), temp=temp, leak=[leak] * count
        )

    train(rows("healthy.csv", 400), "--baseline", "--history", 5)
    copy = shutil.move(tmp_path / "model", tmp_path / "copy")
    (tmp_path / "healthy.csv").unlink()
    event = rows("event.csv", 40, flow=7, leak=1)
    entries = [Entry(event, "leak", "e1"), Entry(rows("blank.csv", 9))]
    findings = extend(copy, entries, tmp_path / "next", True)
    assert_no_figure_for("leak", tmp_path / "next", findings.summary())
    recipe = read_recipe(tmp_path / "next")
    assert (recipe.baseline, recipe.unvalidated) == (False, ("leak",))
    assert metrics(tmp_path / "next")["class_rows"] == {"normal": 400, "leak": 40}
    assert not np.load(tmp_path / "next" / "data.npz")["held_out"][400:].any()

    model = build(tmp_path / "next", tmp_path / "next.vwb").model
    for change, state in (
        ({}, "normal"),
        ({"flow": 7, "leak": 1}, "leak"),
        ({"temp": 49}, "unknown"),
    ):
        assert (
            model.stream().diagnose(Observation({"flow": 10, "temp": 40, "leak": 0} | change)).state
            == state
        )

    more = [Entry(event, "leak", "e1"), Entry(rows("second.csv", 30, flow=7), "leak", "e2")]
    extend(tmp_path / "next", more, tmp_path / "third", True)
    assert metrics(tmp_path / "third")["class_rows"] == {"normal": 400, "leak": 70}
    assert read_recipe(tmp_path / "third").unvalidated == ()
    assert metrics(tmp_path / "third")["outcome"]["classes"]["leak"]["count"] in (30, 40)


def test_unlabelled_captures_teach_nothing(valve, tmp_path):
    with pytest.raises(ValvewatchError, match="label"):
        extend(valve.model_dir, [Entry(valve.data)], tmp_path / "next")


@pytest.mark.parametrize("history", [(), ("--history", 10)])
def test_a_column_that_drifted_in_training_may_not_go_on(train, write, rng, tmp_path, history):
    warming = np.linspace(79, 129, 2000) + rng.normal(0, 0.05, 2000)
    flow = rng.normal(10, 1, 2000)
    train(write(temp=warming[:400], flow=flow[:400]), "--baseline", *history)
    model = build(tmp_path / "model", tmp_path / "m.vwb").model
    found = predict(model, write(temp=warming, flow=flow))
    assert (found.severity[:400] == 0).mean() > 0.95
    assert (found.severity[warming > 112] >= 2).all() and found.where[-1] == "temp"


def test_bad_is_a_class_and_evaluate_takes_zero_as_healthy(
    train, write, plain, valvewatch, tmp_path
):
    hot = plain["state"] == "hot"
    rows = write(**plain | {"state": np.where(hot, "Bad", "OK")})
    train(rows, "--label", "state")
    assert read_recipe(tmp_path / "model").classes.names == ("OK", "Bad")
    build(tmp_path / "model", bundle := tmp_path / "a.vwb")
    zeros = write("zeros.csv", **plain | {"state": np.where(hot, "Bad", "0")})
    named, numbered = (valvewatch("evaluate", bundle, f, "--json").stdout for f in (rows, zeros))
    assert named == numbered and json.loads(named)["unlabelled"] == 0


def test_a_table_too_wide_for_a_bundle_is_refused_before_training(train, write, rng):
    columns = {f"x{i}": rng.normal(size=128).round(2) for i in range(750)}
    rows = write(**columns, state=["normal", *(f"fault {i}" for i in range(63))] * 2)
    message = train(rows, "--label", "state", code=1)
    assert (
        "750 columns are too many for a bundle of 64 classes" in message and "--ignore" in message
    )
