"""`replay` on tables, against an engine that is given every row and ticks. All are synthetic."""

import csv
from datetime import datetime

import numpy as np
import polars as pl
import pytest

from codegen.build import build
from edge.config.gateway import parse_config
from edge.errors import ValvewatchError
from tests.edge.engine.bench import HEAD, Bench
from trainer import train_valve
from trainer.classes import ClassOptions
from trainer.field import history
from trainer.field.folder import FieldFolder
from trainer.field.hours import read_hours
from trainer.readers import ReadOptions, read_parts, read_table
from trainer.replay import tables
from trainer.replay.run import replay
from trainer.valve.options import ValveOptions

PACE_S, START = 20, np.datetime64("2025-01-01T00:00:00", "ms")
ASSET = """source = { kind = "mqtt", topic = "t" }
limits = { sink_c = { high = 66 }, spare = { low = 1 } }
"""


def plant(count, seed=0, hotter=0):
    rng = np.random.default_rng(seed)
    load = rng.uniform(0.5, 1, count)
    sink = 30 + 30 * load**2 + hotter + rng.normal(0, 0.5, count)
    times = START + np.arange(count) * PACE_S * 1000
    return pl.DataFrame(
        {"time": times, "load": load, "sink_c": sink, "flow": rng.normal(9, 1, count)}
    )


def trained(folder, table, **options):
    table.write_csv(folder / "rows.csv")
    classes = ClassOptions(baseline="label" not in options)
    chosen = ValveOptions(given=["load"], classes=classes, quick=True, **options)
    train_valve([folder / "rows.csv"], folder / "m", chosen)
    return build(folder / "m", folder / "m.vwb").model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("replayed")


@pytest.fixture(scope="module")
def baseline(folder):
    return trained(folder, plant(1000))


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    faulty = np.arange(1000) // 50 % 5 == 0
    table = plant(1000, hotter=3 * faulty).with_columns(state=np.where(faulty, "hot", "normal"))
    return trained(tmp_path_factory.mktemp("classifier"), table, label="state", history=5)


def eventful(seed):
    """Quiet rows between a slow rise, a far load, a dead and a frozen sensor, a limit and a gap."""
    at = np.arange(1500)
    table = plant(1500, seed, np.clip(at - 100, 0, None) / 20 * (at < 330)).with_row_index("at")

    def during(first, last, value, name):
        inside = pl.col("at").is_between(first, last)
        return pl.when(inside).then(value).otherwise(pl.col(name)).alias(name)

    table = table.with_columns(
        during(700, 720, 3.0, "load"), during(900, 905, None, "flow"), spare=5.0
    )
    table = table.with_columns(during(1000, 1030, 9.5, "flow"), during(1200, 1201, 0.5, "spare"))
    return table.filter(~pl.col("at").is_between(1300, 1320)).drop("at")


def live(model, table, asset=ASSET):
    bench = Bench(asset, model, unix_s=START.astype(float) / 1000, tick_s=1)
    for row in table.to_dicts():
        bench.wait((row.pop("time") - START.item()).total_seconds() + 1000 - bench.now)
        if (command := row.pop("running", None)) is not None:
            bench.command(command, live=bench.now > 1000)
        bench.row(row)
    return bench.on("alarm")


@pytest.mark.parametrize("kind", ["baseline", "classifier"])
@pytest.mark.parametrize("part_cells", [10**6, 700])
def test_the_alarms_are_those_of_a_gateway(request, tmp_path, monkeypatch, kind, part_cells):
    model, table = request.getfixturevalue(kind), eventful(seed=part_cells)
    slices = [tmp_path / f"{at}.csv" for at in range(0, len(table), part_cells // 7)]
    for path, part in zip(slices, table.iter_slices(part_cells // 7), strict=True):
        part.write_csv(path)
    monkeypatch.setattr(tables, "read_parts", lambda *_: map(read_table, slices))
    config = parse_config((HEAD + ASSET).encode(), tmp_path)
    found, expected = replay(model, slices[0], config=config), live(model, table)
    kinds = {"unlearned", "sensor_fault", "stale", "limit:sink_c:high", "limit:spare:low"}
    assert {alarm.alarm for alarm in expected} > kinds
    assert_alike(found, expected)


def assert_alike(found, expected):
    for name in {alarm.alarm for alarm in expected + found}:
        ours, theirs = ([a for a in alarms if a.alarm == name] for alarms in (found, expected))
        assert [(a.event, a.severity, a.finding) for a in ours] == [
            (a.event, a.severity, a.finding) for a in theirs
        ], name
        for a, b in zip(ours, theirs, strict=True):
            apart = datetime.fromisoformat(a.time) - datetime.fromisoformat(b.time)
            assert abs(apart.total_seconds()) <= PACE_S
            assert a.detail == b.detail or name == "stale"


@pytest.mark.parametrize("words", [(1, 0), ("on", "off")])
def test_a_run_signal_excuses_a_stop_as_on_a_gateway(baseline, tmp_path, capsys, words):
    at = np.arange(900)
    is_off, is_chatter = (at >= 180) & (at < 540), (at >= 600) & (at < 620) & (at % 2 == 0)
    table = plant(900, hotter=-25 * is_off + 4 * (at > 800))
    table = table.with_columns(running=np.where(is_off | is_chatter, words[1], words[0]), spare=5.0)
    table = table.with_columns(running=pl.when(pl.int_range(900) % 7 < 6).then("running"))
    asset = ASSET + 'running = { kind = "mqtt", topic = "r", settle = 50 }'
    config = parse_config((HEAD + asset).encode(), tmp_path)
    table.write_csv(tmp_path / "with.csv")
    found = replay(baseline, tmp_path / "with.csv", config=config, out=tmp_path / "f")
    assert_alike(found, live(baseline, table, asset))
    assert "run_signal" in {alarm.alarm for alarm in found}
    assert min(a.time for a in found if a.kind == "machine") > "2025-01-01T04:26"
    field = FieldFolder(tmp_path / "f")
    hours = read_hours(field.asset(*next(iter(field.assets())))).frame
    assert hours["stopped_s"][1:3].to_list() == [3600, 3600]

    table.drop("running").write_csv(tmp_path / "without.csv")
    assert replay(baseline, tmp_path / "without.csv", config=config)[0].time < "2025-01-01T01:05"
    assert "add its run signal as the column 'running'" in capsys.readouterr().err


def fleet(names=("=A 1", "b")):
    parts = [
        plant(400, i, 9 * i * (np.arange(400) > 200)).with_columns(unit=pl.lit(n))
        for i, n in enumerate(names)
    ]
    return pl.concat(parts)


def test_each_group_is_an_asset_and_a_field_folder_gets_its_history(
    baseline, folder, tmp_path, valvewatch
):
    fleet(("b", "=A 1")).write_csv(tmp_path / "fleet.csv")
    command = (
        "replay",
        folder / "m.vwb",
        tmp_path / "fleet.csv",
        "--group",
        "unit",
        "--out",
        tmp_path / "f",
    )
    lines = list(csv.DictReader(valvewatch(*command).stdout.splitlines()))
    assert list(lines[0]) == ["time", "asset", "alarm", "event", "severity", "detail"]
    assert {line["asset"] for line in lines} == {"'=A 1"} and lines[-1]["severity"] == "critical"
    field = FieldFolder(tmp_path / "f")
    (address, first), (_, second) = field.assets()
    assert (first, second) == ("A_1", "b")
    asset = field.asset(address, first)
    assert history.events(asset).collect()["severity"].to_list() == [
        line["severity"] for line in lines
    ]
    assert history.trend(asset).collect()["severity"].max() == 4
    hours = read_hours(asset)
    residual = next(q for q in hours.quantities if (q.subject, q.measure) == ("sink_c", "residual"))
    assert hours.series(residual).mean[[0, -1]] == pytest.approx([0, 9], abs=0.3)
    assert residual.levels[0].value == pytest.approx(2.25, abs=0.3) and residual.unit == "K"
    assert hours.frame["count"].to_list() == [180, 180, 40]
    assert "earlier replay" in valvewatch(*command, code=1).output


def test_the_newest_row_may_come_first_and_an_hour_may_repeat(baseline, tmp_path):
    table = fleet().filter(unit="b")
    forms = table, table.reverse(), pl.concat([table[:100], table[80:]])
    for at, form in enumerate(forms):
        form.write_csv(tmp_path / f"{at}.csv")
    found = [
        [(a.time, a.severity) for a in replay(baseline, tmp_path / f"{at}.csv")] for at in range(3)
    ]
    assert found[0] and found[0] == found[1] == found[2]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda table: table, {}, "--group"),
        (lambda table: table.drop("time"), {}, "no column of times"),
        (
            lambda table: table.sample(fraction=1, shuffle=True, seed=0),
            {"group": "unit"},
            "sort it",
        ),
        (lambda table: table, {"group": "unti"}, "unti"),
    ],
)
def test_a_table_that_is_no_history_is_refused(baseline, tmp_path, change, options, message):
    change(fleet()).write_csv(tmp_path / "rows.csv")
    with pytest.raises(ValvewatchError, match=message):
        replay(baseline, tmp_path / "rows.csv", **options)


@pytest.mark.parametrize(
    ("dates", "in_parts"), [("%Y-%m-%d %H:%M:%S", True), ("%d/%m/%Y %H:%M:%S", False)]
)
def test_a_long_table_is_read_in_parts_unless_its_dates_need_the_whole(tmp_path, dates, in_parts):
    plant(250_000).write_csv(tmp_path / "long.csv", datetime_format=dates)
    parts, whole = (
        list(read_parts(tmp_path / "long.csv", ReadOptions(), 10**5)),
        read_table(tmp_path / "long.csv"),
    )
    assert (len(parts) > 1) == in_parts
    for at, column in enumerate(whole.columns):
        np.testing.assert_array_equal(
            np.concatenate([p.columns[at].values for p in parts]), column.values
        )
