import numpy as np
import pytest

from trainer.classes import ClassOptions, resolve_classes
from trainer.folds import ALWAYS_TRAINS, assign_folds, split_units
from trainer.readers import read_table
from trainer.valve.dataset import LabelledTable, gather
from trainer.valve.options import ValveOptions
from trainer.valve.preparation import first_copies, prepare


def dropped(training, rows=None):
    preparation = training.prepare(training.rows if rows is None else rows)
    return {training.names[at]: why for at, why in preparation.dropped.items()}


def test_constant_redundant_and_noise_columns_are_dropped(load, rng):
    x = rng.normal(size=1000)
    noise = {f"noise{i}": rng.normal(size=1000) for i in range(10)}
    _, training = load({"x": x, "again": 2 * x + 1, "flat": 0 * x, **noise, "state": x > 1})
    found = dropped(training)
    assert found.pop("flat") == "constant"
    assert found.pop("again") == "redundant: it follows x"
    assert set(found) <= set(noise) and len(found) >= 5


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rule", [lambda a, b: a * b > 0, lambda a, b: a**2 + b**2 > 3])
def test_columns_that_matter_only_non_linearly_stay(load, rule, seed):
    columns = {f"x{i}": np.random.default_rng([seed, i]).normal(size=1000) for i in range(25)}
    _, training = load({**columns, "state": rule(columns["x0"], columns["x1"])})
    assert not {"x0", "x1"} & set(dropped(training))


@pytest.mark.parametrize("two_sided", [False, True])
def test_one_clear_column_among_two_thousand_is_not_crowded_out(rng, two_sided):
    labels, rows = (rng.random(150) < 0.4) * 1, np.arange(150)
    features = rng.normal(size=(150, 2000)).astype(np.float32)
    features[:, -1] += 8 * labels * (-1) ** (rows * two_sided)
    inputs = prepare(features, labels, rows, list(map(str, range(2000))), {}, seed=0).inputs
    assert 1999 in inputs and len(inputs) <= 32  # the most candidates at a split


def test_near_twins_stay_if_their_difference_is_the_signal(load, rng):
    inlet, faulty = rng.normal(40, 10, 1000), rng.random(1000) < 0.2
    outlet = inlet + faulty + rng.normal(0, 0.1, 1000)
    assert not dropped(load({"inlet": inlet, "outlet": outlet, "state": faulty})[1])


def test_preparation_sees_only_its_own_rows(load, rng):
    x, late = rng.normal(size=400), np.arange(400) >= 200
    _, training = load({"x": x, "late": late * x**2, "state": abs(x) > 1})
    assert dropped(training, training.rows[:200]) == {"late": "constant"}
    assert not dropped(training)


def test_copied_rows_go_but_coinciding_findings_stay(rng):
    readings, findings = rng.normal(size=(100, 4)), rng.random((200, 4)) < 0.3
    labels = np.zeros(200, np.intp)
    assert (
        first_copies(np.vstack([readings, readings]), labels).tolist()
        == [True] * 100 + [False] * 100
    )
    assert first_copies(findings.astype(np.float32), labels).all()


def test_ids_clocks_and_label_copies_are_left_out(load, rng):
    n, state = 300, rng.choice(["normal", "leak", "rust"], 300)
    suspects = {
        "record": np.arange(n) + 17,
        "shuffled": rng.permutation(n),
        "sample_id": rng.choice(10**6, n, replace=False),
        "epoch": 1.7e9 + np.cumsum(rng.uniform(1, 9, n)),
        "when": np.datetime64("2025-01-01", "ms") + np.arange(n) * 60_000,
        "ticket": [f"T-{i:x}-z" for i in range(n)],
        "code": np.unique(state, return_inverse=True)[1] * 10,
        "remark": np.char.add(state, rng.choice([" seen", " confirmed"], n)),
        "is_bad": (state != "normal") * 1,
    }
    real = {
        "temperature": rng.normal(size=n) + 50 * (state == "leak"),
        "pulses": rng.integers(0, 5000, n),
        "rust_seen": (state == "rust") * 1,
        "rare_flag": (np.arange(n) == 5) * 1,
    }
    data, _ = load({**suspects, **real, "state": state})
    assert [column.name for column in data.layout.columns] == list(real)
    assert data.layout.left_out["code"] == "a copy of the label"
    data, _ = load({**suspects, **real, "state": state}, keep=("IS_BAD", "record"))
    assert {"is_bad", "record"} < {column.name for column in data.layout.columns}


def test_folds_keep_groups_whole_and_a_lone_class_in_training(rng):
    groups = rng.integers(0, 9, 900)
    labels = np.where((groups == 4) & (rng.random(900) < 0.3), 2, rng.random(900) < 0.2)
    folds = assign_folds(labels, split_units(labels, groups, 0), 4, seed=0)
    assert all(np.ptp(folds[groups == group]) == 0 for group in range(9))
    assert ((folds == ALWAYS_TRAINS) == (groups == 4)).all()
    assert [len(set(groups[folds == fold])) for fold in range(4)] == [2] * 4


def test_timed_rows_are_split_in_stretches(load, rng):
    _, training = load({"x": rng.normal(size=600), "state": np.arange(600) >= 480}, history=5)
    folds = assign_folds(training.labels, training.units, 4, seed=0)
    assert np.count_nonzero(np.diff(folds)) < 24
    assert np.bincount(folds[480:]).tolist() == [30] * 4


def test_a_files_name_does_not_make_its_rows_timed(write, rng):
    first = write("timestamp.csv", x=rng.normal(size=30))
    second = write("more.csv", x=rng.normal(size=30), y=rng.normal(size=30))
    sources = [LabelledTable(read_table(file), file.name, "normal") for file in (first, second)]
    layout = gather(sources, ValveOptions(), resolve_classes(["normal"], ClassOptions())).layout
    assert (layout.left_out, layout.timed) == ({"y": "not in timestamp.csv"}, False)
