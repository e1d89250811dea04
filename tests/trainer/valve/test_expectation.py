"""Rows judged against their expected values, through training and a bundle. All are synthetic."""

import csv
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codegen.build import build
from edge.domain.decision import Verdicts
from edge.domain.observations import Observation
from edge.errors import ValvewatchError
from edge.valve.expectation import against_others
from edge.valve.lag import accumulate
from trainer import predict, train_valve
from trainer.classes import ClassOptions
from trainer.readers import Entry
from trainer.training import extend
from trainer.valve.options import ValveOptions
from trainer.valve.seasons import DRIFTING, FAULTS_FROM, FOULING, GIVEN, year_table

SUMMER = datetime(2025, 6, 1)
HEALTHY = "valve-01"


@pytest.fixture(scope="module")
def year():
    return year_table(1).filter(pl.col("valve") <= "valve-08")


def trained(folder, table, **options):
    table.write_csv(folder / "train.csv")
    classes = ClassOptions(baseline="label" not in options)
    train_valve([folder / "train.csv"], folder / "m", ValveOptions(classes=classes, **options))
    return build(folder / "m", folder / "m.vwb").model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("spring")


@pytest.fixture(scope="module")
def spring(year, folder):
    table = year.filter(pl.col("time") < SUMMER)
    return trained(folder, table, given=GIVEN, group="valve")


@pytest.fixture
def judged(tmp_path):
    def judge(model, table):
        table.write_csv(tmp_path / "rows.csv")
        return predict(model, tmp_path / "rows.csv")

    return judge


def of(year, valve, start=datetime(2025, 5, 1), days=10):
    return year.filter(pl.col("time").is_between(start, start + timedelta(days)), valve=valve)


def streamed(model, table, machine=None):
    stream = model.stream(machine or table["valve"][0])
    return [
        stream.diagnose(Observation(row, at=row["time"].timestamp())) for row in table.to_dicts()
    ]


def hotter(table, kelvin):
    return table.with_columns(pl.col("heatsink_c") + kelvin)


def test_a_baseline_of_spring_is_quiet_all_year_and_sees_slow_faults(spring, year, judged):
    found = judged(spring, year)
    valve, days = year["valve"].to_numpy(), (year["time"] - FAULTS_FROM).dt.total_days().to_numpy()
    healthy = ~np.isin(valve, [FOULING, DRIFTING]) | (days < 0)
    assert (found.severity[healthy] > 0).mean() < 0.01 and (found.severity[healthy] > 1).sum() < 5
    for name in (FOULING, DRIFTING):
        assert (found.severity[(valve == name) & (days > 40)] > 0).mean() > 0.95
        late = (valve == name) & (days > 150) & (year["load_a"].to_numpy() > 2500)
        assert (found.severity[late] >= 2).all() and set(found.where[late]) == {"heatsink_c"}
        assert set(found.finding[late]) == {"above_expected"}


@pytest.mark.parametrize(
    ("valve", "words"), [(FOULING, "grows with load, as real heat"), (DRIFTING, "drifting sensor")]
)
def test_evidence_says_whether_the_excess_grows_with_load(spring, year, valve, words):
    verdicts = streamed(spring, of(year, valve, datetime(2025, 10, 15)))
    texts = [verdict.symptoms[0].text for verdict in verdicts[48:] if verdict.symptoms]
    assert np.mean([words in text for text in texts]) > 0.9 and len(texts) > 150
    assert texts[-1].startswith("heatsink_c ") and " K above the " in texts[-1]


def test_severity_rises_with_the_excess_and_the_text_gives_it(spring, year, judged):
    table = of(year, HEALTHY)
    grades = [np.median(judged(spring, hotter(table, k)).severity[48:]) for k in (0, 1.4, 3, 6, 15)]
    assert grades == [0, 1, 2, 3, 4]
    last = streamed(spring, hotter(table, 6))[-1]
    column = last.evidence.columns[0]
    assert column.value - column.expected == pytest.approx(6, abs=2)
    said = f"is {column.value - column.expected:.1f} K above the {column.expected:.1f} expected"
    assert said in last.symptoms[0].text


def test_a_large_change_leaves_no_lasting_one_behind(spring, year, judged):
    table = of(year, HEALTHY)
    found = judged(spring, hotter(table, 15 * (np.arange(len(table)) < 100)))
    assert (found.severity[50:100] == 4).all() and (found.severity[100:] == 0).all()


def test_one_wild_given_value_does_not_stay_in_the_lags(spring, year, judged):
    wild = pl.when(pl.int_range(pl.len()) == 50).then(65535).otherwise("load_a")
    found = judged(spring, of(year, HEALTHY).with_columns(load_a=wild))
    assert np.flatnonzero(found.severity).tolist() == [50]


def test_a_lasting_change_ends_although_one_of_many_columns_is_always_halfway(
    rng, tmp_path, judged
):
    def rows(count):
        return pl.DataFrame(rng.normal(size=(count, 150)))

    model = trained(tmp_path, rows(1500), history=16)
    shifted = rows(300).with_columns(pl.col("column_0") + 2.5 * (np.arange(300) < 60))
    found = judged(model, shifted).severity
    assert found[40:60].all() and (found[100:] > 0).mean() < 0.05


def test_the_stream_says_what_predict_says(spring, year, judged):
    table = of(year, FOULING, datetime(2025, 7, 20), 20).filter(pl.col("time").dt.day() != 28)
    table = table.with_columns(
        pl.when(pl.int_range(pl.len()) % 50 != 7).then("inlet_c"),
        pl.when(pl.int_range(pl.len()) % 90 != 9).then("load_a").otherwise(12_000),
    )
    batch = judged(spring, table)
    singly = Verdicts.gather(batch.names, streamed(spring, table))
    assert set(batch.severity) >= {0, 1, 2} and {"load_a", "heatsink_c"} <= set(batch.where)
    for field in ("quality", "severity", "finding", "where"):
        np.testing.assert_array_equal(getattr(singly, field), getattr(batch, field))
    np.testing.assert_allclose(singly.deviation, batch.deviation, atol=1e-6)


def test_a_step_of_load_is_no_fault_at_any_start(spring, year, judged):
    table = of(year, HEALTHY, days=30)
    assert len(spring.judge.expectation.terms.lags)
    starts = np.argsort(-np.abs(np.diff(table["load_a"].to_numpy(), 1)))[:10] + 1
    assert not any(v.severity for at in starts for v in streamed(spring, table[int(at) :][:6]))


def test_an_unknown_machine_gets_wider_limits(spring, year):
    table = of(year, HEALTHY)
    own, pooled = (streamed(spring, hotter(table, 20), name)[-1] for name in (HEALTHY, "other"))
    assert pooled.severity >= 3 and pooled.deviation < own.deviation / 1.5
    for valve in ("valve-02", "valve-05", "valve-07"):
        assert not any(verdict.severity for verdict in streamed(spring, of(year, valve), "other"))


def test_a_dead_given_sensor_hides_no_large_rise(spring, year, judged):
    table = of(year, HEALTHY).with_columns(ambient_c=None)
    assert set(judged(spring, table).where) == {None}
    found = judged(spring, hotter(table, 15))
    assert set(found.quality_names) == {"sensor_fault"} and set(found.where) == {"heatsink_c"}


def plant(rng, load, hotter=0.0, **more):
    load = np.asarray(load, float)
    heat = 30 + 30 * load**2 + hotter + rng.normal(0, 0.5, len(load))
    return pl.DataFrame({"load": load, "sink_c": heat, "flow": rng.normal(9, 1, len(load)), **more})


def test_a_far_load_is_unlearned_masks_no_large_rise_and_can_be_learned(rng, tmp_path, judged):
    model = trained(tmp_path, plant(rng, rng.uniform(0.8, 1, 1000)), given=["load"])
    far = plant(rng, rng.uniform(0.3, 0.35, 100))
    found = judged(model, far)
    assert (set(found.severity), set(found.where), set(found.finding)) == ({1}, {"load"}, {None})
    assert (judged(model, plant(rng, [0.55] * 20, hotter=25)).severity >= 3).all()
    far.write_csv(tmp_path / "far.csv")
    extend(tmp_path / "m", [Entry(tmp_path / "far.csv", "normal")], tmp_path / "more")
    model = build(tmp_path / "more", tmp_path / "more.vwb").model
    assert not judged(model, plant(rng, rng.uniform(0.3, 1, 200))).severity.any()
    assert (judged(model, plant(rng, [0.32] * 50, hotter=5)).severity >= 2).all()


def test_a_bend_at_the_end_of_the_range_is_not_trusted_beyond_it(rng, tmp_path, judged):
    def rows(ambient_c, bend, hotter=0):
        heat = ambient_c - bend * (ambient_c - 15) ** 2 + hotter
        return plant(rng, rng.uniform(0.3, 1, len(heat)), heat, ambient_c=ambient_c)

    model = trained(tmp_path, rows(rng.uniform(10, 20, 600), 0.1), given=["load", "ambient_c"])
    summer_c = rng.uniform(25, 28, 100)
    assert not judged(model, rows(summer_c, 0, -2.5)).severity.any()
    assert (judged(model, rows(summer_c, 0, 5)).severity >= 2).all()


def test_an_optional_column_may_be_absent_from_later_tables_and_captures(rng, tmp_path, judged):
    def saved(name, table):
        table.write_csv(tmp_path / name)
        return tmp_path / name

    def rows(count):
        return plant(rng, rng.uniform(0.3, 1, count), door=rng.choice(["open", "shut"], count))

    options = ValveOptions(classes=ClassOptions(baseline=True), optional=["door"])
    tables = [
        saved("a.csv", rows(200).with_columns(flow=pl.when(pl.col("load") > 0.5).then("flow")))
    ]
    train_valve([*tables, saved("b.csv", rows(50).drop("door"))], tmp_path / "m", options)
    capture = Entry(saved("c.csv", rows(30).drop("door", "flow")), "normal")
    assert extend(tmp_path / "m", [capture], tmp_path / "more").class_rows == {"normal": 280}
    with pytest.raises(ValvewatchError, match="no column 'load'"):
        extend(
            tmp_path / "m", [Entry(saved("d.csv", rows(9).drop("load")), "normal")], tmp_path / "x"
        )


def test_no_residual_is_tracked_without_an_optional_given_value(rng, tmp_path):
    table = plant(rng, rng.uniform(0.3, 1, 300))
    stream = trained(tmp_path, table, given=["load"], optional=["load"]).stream()
    verdict = stream.diagnose(Observation({"sink_c": 43, "flow": 9}))
    assert verdict.quality == "good" and np.isnan(verdict.figures[1:]).all()


def test_a_given_category_shifts_what_is_expected_and_a_new_one_is_unlearned(rng, tmp_path, judged):
    def rows(modes, hotter=0):
        one = np.equal(modes, "one pump")
        return plant(rng, rng.uniform(0.3, 1, len(modes)), 8 * one + hotter, mode=modes)

    model = trained(tmp_path, rows(["one pump", "two pumps"] * 300), given=["load", "mode"])
    found = judged(
        model, pl.concat([rows(["one pump", "two pumps", "off"]), rows(["two pumps"], 8)])
    )
    assert found.where.tolist() == [None, None, "mode", "sink_c"]


def test_with_nothing_given_a_broken_relation_is_seen_and_named(year, tmp_path, judged):
    model = trained(tmp_path, year.filter(pl.col("time") < SUMMER), group="valve")
    table = of(year, HEALTHY, SUMMER, 200)
    assert (judged(model, table).severity == 0).mean() > 0.95
    found = judged(model, hotter(part := table.filter(pl.col("load_a") < 2400), 15))
    assert (found.severity >= 2).all() and (found.where == "heatsink_c").mean() > 0.95
    (symptom,) = streamed(model, hotter(part[:1], 15))[0].symptoms
    assert symptom.text.endswith("expected from the other columns")


def test_a_forest_of_residuals_names_a_fault_at_a_load_where_it_never_saw_it(rng, tmp_path, judged):
    healthy = plant(rng, rng.uniform(0.3, 1, 600)).with_columns(state=pl.lit("normal"))
    fouled = plant(rng, rng.uniform(0.9, 1, 60), hotter=5).with_columns(state=pl.lit("fouled"))
    options = {"label": "state", "given": ["load"], "quick": True}
    model = trained(tmp_path, pl.concat([healthy, fouled]), **options)
    found = judged(model, plant(rng, rng.uniform(0.3, 0.5, 100), hotter=5))
    assert set(found.state_names) == {"fouled"} and (found.quality == 0).mean() > 0.9
    assert (judged(model, plant(rng, rng.uniform(0.3, 1, 200))).state == 0).mean() > 0.97


@pytest.mark.parametrize(
    ("columns", "message"),
    [(["lode"], "lode"), (["load", "sink_c", "flow"], "no measurement"), (["state"], "the label")],
)
def test_a_wrong_given_column_is_refused_by_name(rng, tmp_path, columns, message):
    table = plant(rng, rng.uniform(size=50), state=["normal"] * 50)
    with pytest.raises(ValvewatchError, match=message):
        trained(tmp_path, table, label="state", given=columns)


def test_predict_prints_the_grade_and_the_time(spring, year, folder, tmp_path, valvewatch):
    hotter(of(year, HEALTHY, days=1), 15).reverse().write_csv(tmp_path / "hot.csv")
    printed = valvewatch("predict", folder / "m.vwb", tmp_path / "hot.csv").stdout
    first = next(csv.DictReader(printed.splitlines()))
    assert float(first["deviation"]) > 18
    said = [first[name] for name in ("state", "severity", "finding", "where", "time")]
    assert said == ["unknown", "4", "above_expected", "heatsink_c", "2025-05-02T00:00:00"]


@given(st.integers(1, 70), st.integers(0, 99))
def test_accumulating_by_halves_equals_the_recurrence(n, seed):
    kept, added = np.random.default_rng(seed).uniform(size=(2, n, 3))
    found, last = accumulate(kept[:, :1], added, 2.0), 2.0
    for row in range(n):
        np.testing.assert_allclose(found[row], last := kept[row, 0] * last + added[row])


def test_with_gaps_a_residual_is_never_beyond_that_of_the_columns_present(rng):
    covariance = np.cov(rng.normal(size=(5, 8)))
    offsets, kept = rng.normal(size=(1, 5)), [0, 2, 3]
    exact = against_others(offsets[:, kept], np.linalg.inv(covariance[np.ix_(kept, kept)]))
    offsets[:, [1, 4]] = np.nan
    ratios = against_others(offsets, np.linalg.inv(covariance))[:, kept] / exact
    assert ((ratios > 0) & (ratios <= 1)).all()
