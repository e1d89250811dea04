import json

from edge.sinks import points as p
from edge.sinks.base import Saved
from edge.sinks.changes import ChangeLog
from tests.conftest import ROOT


def opened(journal, slots=(1, 2), size=5):
    return ChangeLog(Saved(dict(journal), journal.update, size * 1000), slots, 99.0)


def show(log, slot, severity, code=1, alarms=None):
    values = dict.fromkeys(p.ALARM_POINTS, p.Value(0))
    values |= {p.SEVERITY: p.Value(severity), p.CODE: p.Value(code)}
    alarms = "fault" * bool(severity) if alarms is None else alarms
    log.take(p.Update(p.Block("a", slot, p.ALARM_POINTS), values, 0.0, alarms))


def owed(log, host="a"):
    return [
        (change.slot, {point.name: value.number for point, value in change.values.items()})
        for change in log.after(log.start_for(host))
    ]


def test_code_is_kept_only_when_the_alarms_change():
    log = opened({})
    for severity, code, alarms in [(0, 30, ""), (3, 22, "x"), (3, 30, "x"), (3, 30, "x,fault")]:
        show(log, 1, severity, code, alarms)
    assert owed(log) == [(1, {"code": 22, "severity": 3}), (1, {"code": 30})]


def test_a_new_master_is_owed_what_no_other_has_had_and_a_known_one_what_it_has_not():
    log = opened(journal := {})
    assert owed(log, "known") == []
    show(log, 1, 3)
    log.acknowledge("other", 1)
    show(log, 1, 0)
    log = opened(journal)
    assert (len(owed(log, "known")), owed(log, "new")) == (2, [(1, {"severity": 0})])


def test_a_full_log_drops_the_oldest_and_counts_them_and_then_presumes_no_asset_quiet():
    log = opened(journal := {})
    show(log, 2, 4)
    for severity in (1, 2, 3, 4, 3, 2):
        show(log, 1, severity)
    assert (log.lost, len(journal)) == (2, 5)
    log = opened(journal)
    assert [values["severity"] for _, values in owed(log)] == [2, 3, 4, 3, 2]
    show(log, 2, 0)
    assert owed(log)[-1][0] == 2 and owed(log)[-1][1]["severity"] == 0


def test_the_alarm_of_an_asset_that_has_left_is_cleared_once():
    show(opened(journal := {}), 2, 4)
    opened(journal, slots=[1])
    assert [values["severity"] for _, values in owed(opened(journal, slots=[1]))] == [4, 0]


def test_the_first_format_is_read_and_damage_is_skipped():
    journal = json.loads((ROOT / "tests/formats/scada-1/saved.json").read_text())
    (change,) = opened(journal | {"/iec104/3": "["}).after(1)
    assert (change.unix_s, change.slot) == (1_800_000_060.5, 1)
    assert change.values == {p.CODE: p.Value(10, True, True), p.INSTRUMENT_ALARM: p.Value(1)}
    assert len(owed(opened(journal), "192.0.2.1")) == 1
