import pytest

from edge.errors import ValvewatchError
from edge.machinery.machine import Machine, read_machine

GEOMETRY = "[[bearing]]\nballs = 9\nball_mm = 7.94\npitch_mm = 39.04\n"


def read(tmp_path, text):
    (tmp_path / "machine.toml").write_text(text)
    return read_machine(tmp_path / "machine.toml")


def test_geometry_gives_the_makers_orders_of_a_6205(tmp_path):
    faults = read(tmp_path, f'{GEOMETRY}name = "drive end"').faults()
    assert {fault.finding: fault.order for fault in faults} == pytest.approx(
        {"outer_race": 3.585, "inner_race": 5.415, "rolling_element": 4.714, "cage": 0.398},
        abs=1e-3,
    )
    assert faults[0].bearing == "the drive-end bearing"


def test_what_is_absent_is_not_looked_for(tmp_path):
    assert read(tmp_path, "") == Machine()
    machine = read(tmp_path, "[[bearing]]\n[[bearing]]\norders = { outer = 3.1 }")
    assert [fault[:3] for fault in machine.faults()] == [("bearing 2", "outer_race", 3.1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("speed = 1450", "speed: unknown key"),
        ("speed_rpm = nan", "speed_rpm: must be"),
        ("speed_rpm = 0", "speed_rpm: must be above 0"),
        ("vanes = 6.5", "vanes: must be a whole number"),
        ("vanes 6", "not TOML.*line 1"),
        ("[bearing]\nballs = 9", "double brackets"),
        ("[[bearing]]\nballs = 9", "lacks ball_mm and pitch_mm"),
        (GEOMETRY + "orders = { outer = 3 }", "not both"),
        (GEOMETRY.replace("39.04", "19.52"), "do not fit"),
        ("[[bearing]]\norders = { outer = 5.4, inner = 3.6 }", "swapped"),
        ("[[bearing]]\norders = { cage = 11.9 }", "cage: must be below 1"),
        pytest.param("#" * 70_000, "over 64 kB", id="large"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(tmp_path, text, message):
    with pytest.raises(ValvewatchError, match=f"machine.toml: .*{message}"):
        read(tmp_path, text)
