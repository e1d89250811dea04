import json
import re
import shutil
from datetime import date

import numpy as np
import pytest

from edge.domain.evidence import Evidence
from edge.domain.summaries import Level, Summaries, Tracked
from edge.domain.symptoms import Finding
from tests.conftest import ROOT
from tests.trainer.console.pulled import GATEWAY, MARKUP, START, add_event, diagnosis
from trainer import field_report
from trainer.field.folder import FieldFolder
from trainer.field.history import add_messages
from trainer.field.hours import add_hours

HOURS = np.arange(100 * 24)  # from 1 January to 10 April 2026
DAYS = HOURS / 24
STEPS = tuple(Level(value=v, severity=s) for v, s in ((4, "medium"), (8, "high"), (16, "critical")))


@pytest.fixture
def field(tmp_path):
    return FieldFolder(tmp_path / "field")


def add_valve(field, name, excess=0 * DAYS, hours=HOURS, column="temp", limits=(), gateway=GATEWAY):
    """It reads 50 and 5 more at the day's peak, besides its `excess`."""
    load = np.sin(2 * np.pi * DAYS)
    residual = excess + np.random.default_rng(list(name.encode())).normal(0, 0.2, len(DAYS))
    quantities = {
        Tracked(subject="", measure="severity"): 2 * (residual > 4),
        Tracked(subject="", measure="deviation", levels=STEPS): abs(residual),
        Tracked(subject="load", measure="value"): load,
        Tracked(subject=column, measure="value", levels=limits): 50 + 5 * load + residual,
        Tracked(subject=column, measure="residual", unit="K", levels=STEPS): residual,
    }
    figures = np.array([list(quantities.values())] * 3, np.float32).transpose(2, 0, 1)[hours]
    seconds, time_s = np.tile([3600.0, 0], (len(hours), 1)), START.timestamp() + 3600.0 * hours
    folder = field.asset(gateway, name)
    add_hours(folder, [Summaries(tuple(quantities), time_s, 1 + 0 * hours, seconds, figures)])
    return folder


def alarm(folder, day, severity, event="raised", name="unfamiliar", kind="machine", **fields):
    fields = {"detail": "temp is hot", "where": "temp"} | fields
    add_event(folder, 24 * day, event, alarm=name, kind=kind, severity=severity, **fields)


def wear(per_day):
    return per_day * np.maximum(DAYS - 40, 0)


@pytest.fixture
def station(field):
    add_valve(field, "a-healthy")
    add_valve(field, "b-slow", wear(0.04))  # 4 on 21 May
    add_valve(field, "c-fast", wear(0.06))  # 4 on 17 April
    alarm(add_valve(field, "d-deaf"), 90, "medium", name="sensor_fault", kind="instrument")
    alarm(add_valve(field, "e-stepped", 5.0 * (DAYS > 50)), 51, "medium")
    alarm(repaired := add_valve(field, "f-repaired", 9.0 * (abs(DAYS - 25) < 5)), 20, "high")
    alarm(repaired, 30, "high", "cleared")
    alarm(add_valve(field, "g-hot", wear(0.2)), 80, "high")
    return field


def rank(field):
    return [own.standing for own in field_report(field.path).assets]


def assets_of(valvewatch, *arguments):
    assets = json.loads(valvewatch("report", *arguments, "--json").stdout)["assets"]
    return {own["asset"]: own for own in assets}


def test_assets_rank_by_severity_and_then_by_growth(station):
    ranked = rank(station)
    assert [(own.asset[0], own.severity) for own in ranked[:5]] == list(
        zip("gedcb", (3, 2, 2, 0, 0), strict=True)
    )
    assert ranked[0].reason == "temp is hot (as raised on 22 Mar 2026)"
    assert ranked[3].reason == "no alarm yet, but temp residual is rising"


def test_json_has_the_dates_and_where_they_lie_against_the_outage(station, valvewatch):
    assets = assets_of(valvewatch, station.path, "--until", "2026-05-01")
    fast, slow = assets["c-fast"]["forecast"], assets["b-slow"]["forecast"]
    assert "2026-04-16T" < fast["early"] < fast["likely"] < fast["late"] < "2026-04-20T"
    assert (fast["limit"], fast["until"], slow["until"]) == (4, "before", "after")
    assert assets["g-hot"]["forecast"]["limit"] == 16
    for name in ("a-healthy", "e-stepped", "f-repaired"):
        assert (assets[name]["forecast"], assets[name]["no_forecast"]) == (None, "no trend")
    between = assets_of(valvewatch, station.path, "--until", slow["likely"])
    assert between["b-slow"]["forecast"]["until"] == "possibly before"


def test_a_past_period_knows_nothing_of_what_came_later(station, valvewatch):
    assets = assets_of(valvewatch, station.path, "--to", "2026-01-25")
    assert next(iter(assets)) == "f-repaired" and assets["f-repaired"]["severity"] == 3
    assert not any(own["forecast"] for own in assets.values()) and not assets["g-hot"]["severity"]


def test_a_period_counts_its_own_alarms_and_changes(station):
    report = field_report(station.path, start=date(2026, 1, 26))
    periods = {asset.name[0]: asset.period for asset in report.assets}
    assert (periods["f"].first_severity, periods["f"].raised) == (3, ())
    assert periods["f"].alarm_s == 5 * 86400 and len(periods["g"].raised) == 1
    assert not periods["a"].moved and periods["e"].moved[0].last == pytest.approx(5, abs=0.1)


def test_the_sibling_that_differs_stands_apart(field):
    for name in "abcd":
        add_valve(field, name, wear(0.1 * (name == "c")))
    add_valve(field, "another-kind", wear(0.2), column="flow")
    (group,) = field_report(field.path).siblings
    apart = {own.quantity.measure: [it.name for it in own.apart] for own in group.comparisons}
    assert group.names == tuple("abcd")
    assert apart == {"deviation": ["c"], "residual": ["c"], "value": []}


def test_a_limit_on_a_column_is_reached_at_the_peak_of_its_load(field):
    add_valve(field, "a", wear(0.04), limits=(Level(value=58, severity="critical"),))
    outlook = rank(field)[0].outlook
    assert outlook.forecast.level.value == 58
    assert (outlook.forecast.likely_s - START.timestamp()) / 86400 == pytest.approx(115, abs=2)


def test_a_limit_that_is_in_alarm_is_not_forecast(field):
    alarm(add_valve(field, "a", wear(0.06)), 99, "medium")
    assert rank(field)[0].outlook.forecast.level.severity == "high"


def test_a_shelf_hides_no_severity(field):
    add_event(add_valve(field, "a", wear(0.1)), 24, "shelved", detail="for a month")
    assert rank(field)[0].severity == 2


def test_missing_data_is_counted_and_silence_is_not_called_normal(field, valvewatch, tmp_path):
    add_valve(field, "gaps", hours=HOURS[(DAYS < 20) | (DAYS >= 45)])
    add_valve(field, "silent", hours=HOURS[DAYS < 50])
    assets = assets_of(valvewatch, field.path, "--out", tmp_path / "page.html")
    assert assets["gaps"]["availability"] == pytest.approx(0.75, abs=0.001)
    assert assets["silent"]["reason"] == "no alarm; no data since 19 Feb 2026"
    page = (tmp_path / "page.html").read_text()
    assert "No recent data: silent." in page and ">no data<" in page and "25 days" in page


def test_a_life_of_hours_is_forecast_from_its_diagnoses(field, valvewatch):
    folder, minutes = add_valve(field, "a", hours=HOURS[:2]), np.arange(100)
    deviations = (minutes - 40).clip(0) / 10 + np.random.default_rng(0).normal(0, 0.1, 100)
    said = [diagnosis(0, Evidence(), {}) for _ in minutes]
    times = (f"2026-01-01T{minute // 60:02}:{minute % 60:02}:00.000Z" for minute in minutes)
    changes = (
        {"seq": seq, "time": at, "deviation": deviations[seq]} for seq, at in enumerate(times)
    )
    add_messages(
        lambda _: folder,
        (own.model_copy(update=new) for own, new in zip(said, changes, strict=True)),
    )
    found = assets_of(valvewatch, field.path)["a"]["forecast"]
    assert found["limit"] == 8 and "2026-01-01T01:57" < found["likely"] < "2026-01-01T02:03"


def test_the_page_is_whole_loads_nothing_and_keeps_text_as_text(station, valvewatch, tmp_path):
    for gateway in ("one/gw", "two/gw"):
        folder = add_valve(station, "twin", wear(0.1), column=MARKUP, gateway=gateway)
        alarm(folder, 85, "medium", detail=MARKUP, where=MARKUP, finding=Finding.OUTER_RACE)
    valvewatch("report", station.path, "--until", "2026-05-01", "--out", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert len(re.findall("<h2>", page)) == 7 and "Look at g-hot first" in page
    assert "two/gw/twin" in page and "the bearing at &lt;img" in page and "<b>" not in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert not re.search(r"\bnan\b|\bNone\b|remaining", re.sub(r'src="[^"]*"', "", page))


def test_a_version_1_folder_gets_a_report(valvewatch, tmp_path):
    path = shutil.copytree(ROOT / "tests/formats/v1/field", tmp_path / "field")
    assets = assets_of(valvewatch, path, "--out", tmp_path / "page.html")
    assert [(name, own["severity"]) for name, own in assets.items()] == [("valve", 3), ("pump", 0)]
    assert assets["valve"]["no_forecast"] == "too little history"
    assert "diagnosed as hot" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (["--to", "31/03/2026"], 2, "is not a date; write"),
        (["--until", "9999-01-01"], 1, "check the date"),
        (["--from", "2026-03-01", "--to", "2026-02-01"], 1, "swap --from and --to"),
        (["--to", "2025-01-01"], 1, "no history then"),
        (["--from", "2027-01-01"], 1, "no history then"),
    ],
)
def test_a_wrong_period_is_explained(field, valvewatch, options, code, words):
    add_valve(field, "a")
    assert words in valvewatch("report", field.path, *options, code=code).output


def test_another_folder_is_refused_and_left_alone(valvewatch, tmp_path):
    assert "is no field folder" in valvewatch("report", tmp_path, code=1).output
    assert not list(tmp_path.iterdir())


def test_a_damaged_file_is_named(field, valvewatch):
    (file,) = add_valve(field, "a").path.glob("history/hours/*.parquet")
    file.write_bytes(file.read_bytes()[:1000])
    assert "gw1/a has a damaged history" in valvewatch("report", field.path, code=1).output
    (field.path / "field.json").write_text("{")
    assert "field.json is damaged" in valvewatch("report", field.path, code=1).output


def test_a_finding_that_stands_is_not_past_the_last_limit(field):
    quantities = (
        Tracked(subject="", measure="deviation", unit="dB", levels=STEPS),
        Tracked(subject="casing", measure="outer_race", unit="dB", levels=STEPS[:1]),
    )
    figures = np.random.default_rng(0).normal(6, 0.2, (len(HOURS), 3, 2)).astype(np.float32)
    seconds, time_s = np.tile([3600.0, 0], (len(HOURS), 1)), START.timestamp() + 3600.0 * HOURS
    part = Summaries(quantities, time_s, 1 + 0 * HOURS, seconds, figures)
    add_hours(field.asset(GATEWAY, "pump"), [part])
    assert rank(field)[0].no_forecast == "no trend"
