"""`replay` on a route of synthetic snapshots."""

import pytest
import soundfile

from edge.config.gateway import parse_config
from edge.errors import ValvewatchError
from tests.edge.engine.bench import HEAD, PUMP_SOURCE
from tests.variable_pump import amplified
from trainer.field.folder import FieldFolder
from trainer.field.hours import read_hours
from trainer.pump.simulator import RATE_HZ, simulate_state
from trainer.replay.run import replay

RISES_DB = (0, 0, 0, 9, 9, 9, 15, 15, 25, 25, 0)


def route(folder, rises_db, pump="a", first_day=1):
    lines = []
    for day, rise_db in enumerate(rises_db, first_day):
        speed_rpm = (900, 1300, 1450)[day % 3]
        samples = simulate_state("normal", 2.5, day, speed_rpm=speed_rpm)
        soundfile.write(
            folder / f"{pump}{day}.wav",
            amplified(samples, 0, (200, 1000), rise_db),
            RATE_HZ,
            "FLOAT",
        )
        lines.append(f"{pump}{day}.wav,m/s2,{speed_rpm},2026-03-{day:02} 08:00,{pump}")
    return lines


def manifest(folder, lines):
    (folder / "route.csv").write_text("\n".join(["file,unit,speed_rpm,time,pump", *lines]))
    return folder / "route.csv"


def test_a_worsening_pump_escalates_and_its_sibling_stays_quiet_at_any_speed(driven, tmp_path):
    path = manifest(tmp_path, route(tmp_path, RISES_DB)[::-1] + route(tmp_path, [0] * 6, "b"))
    alarms = replay(driven.model, path, group="pump", out=tmp_path / "field")
    grave = [a for a in alarms if a.severity != "low"]
    assert {alarm.asset for alarm in grave} == {"a"}
    firsts = {a.severity: a.time[8:10] for a in reversed(grave) if a.active}
    assert firsts.keys() == {"medium", "high", "critical"}
    assert (
        "04" <= firsts["medium"] <= "05" and firsts["high"] == "07" and firsts["critical"] == "09"
    )
    assert (grave[-1].event, grave[-1].time[8:10]) == ("cleared", "11")
    field = FieldFolder(tmp_path / "field")
    folder = field.asset(*next(iter(field.assets())))
    assert sum(capture.info.reason == "alarm" for capture in folder.captures()) >= 3
    hours = read_hours(folder)
    deviation = next(own for own in hours.quantities if own.measure == "deviation")
    assert hours.series(deviation).mean[[0, 8]].round(-1).tolist() in ([0, 20], [0, 30])
    assert hours.frame["sound_s"].sum() == pytest.approx(11 * 86400, rel=1e-3)


def test_a_configs_limit_alarms(driven, tmp_path):
    toml = HEAD + PUMP_SOURCE + "limits = { rms = { high = 1e-3 } }"
    config = parse_config(toml.encode(), tmp_path)
    alarms = replay(driven.model, manifest(tmp_path, route(tmp_path, [0])), config=config)
    assert [(alarm.asset, alarm.alarm) for alarm in alarms] == [("a", "limit:rms:high")]


def test_two_machines_need_a_group_and_a_failure_leaves_no_half_history(driven, tmp_path):
    lines = route(tmp_path, [0, 0]) + route(tmp_path, [0], "b")
    with pytest.raises(ValvewatchError, match="--group"):
        replay(driven.model, manifest(tmp_path, lines))
    soundfile.write(tmp_path / "b1.wav", simulate_state("normal", 0.2), RATE_HZ, "FLOAT")
    with pytest.raises(ValvewatchError, match=r"b1\.wav.*shorter"):
        replay(driven.model, manifest(tmp_path, lines), group="pump", out=tmp_path / "field")
    assert not list(FieldFolder(tmp_path / "field").assets())
