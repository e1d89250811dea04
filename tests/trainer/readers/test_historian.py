import pytest

from trainer.readers import read_table

T0, T1 = "2024-03-09T10:00:00", "2024-03-09T10:00:05"


def contents(table):
    return {column.name: column.texts() for column in table.columns}


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("Validity", 1, 0),
        ("Quality", "Good", "Bad"),
        ("Quality", "Good", "Uncertain"),
        ("Quality", 192, 24),
        ("StatusCode", 0, 2**31),
        ("Status", "OK", "Bad"),
    ],
)
def test_tags_become_columns_and_invalid_values_go_missing(column, good, bad, save):
    lines = [
        f"Tag;Timestamp;Value;{column};Unit",
        f"temp;{T1};41,5;{bad};°C",
        f"temp;{T0};40,5;{good};°C",
        f"rust;{T0};slight;{good};",
        f"rust;{T1};none;{good};",
    ]
    table = read_table(save("\n".join(lines)))
    assert contents(table) == {
        "Timestamp": [T0, T1],
        "rust": ["slight", "none"],
        "temp": ["40.5", None],
    }
    assert table.column("temp").unit == "°C"
    assert "1 value marked invalid" in table.notes()[0]


def test_an_asset_column_keeps_readings_apart_and_a_label_is_carried(save):
    rows = [
        f"{T0},{v},{tag},{i},{s}"
        for i, (v, s) in enumerate([("V1", "ok"), ("V2", "leak")])
        for tag in "ab"
    ]
    assert contents(read_table(save("\n".join(["time,valve,tag,value,state", *rows])))) == {
        "time": [T0, T0],
        "a": ["0", "1"],
        "b": ["0", "1"],
        "valve": ["V1", "V2"],
        "state": ["ok", "leak"],
    }


def test_a_repeated_reading_is_counted(save):
    table = read_table(save(f"time,tag,value\n{T0},a,1\n{T0},b,2\n{T0},a,3\n{T1},b,4\n"))
    assert contents(table) == {"time": [T0, T1], "a": ["3", None], "b": ["2", "4"]}
    assert sum(table.skipped.values()) == 1


def test_wincc_day_numbers_tell_day_from_month(save):
    lines = [
        "VarName,TimeString,VarValue,Validity,Time_ms",
        "a,03/09/2024 12:00:00,1,1,45360500000",
    ]
    assert read_table(save("\n".join(lines))).columns[0].texts() == ["2024-03-09T12:00:00"]


def test_a_quality_column_beside_a_tag_marks_its_values(save):
    table = read_table(save("T1,T1 Quality,oil,oil quality\n1,Good,5,clear\n2,Bad,6,dark\n"))
    assert contents(table) == {
        "T1": ["1", None],
        "oil": ["5", "6"],
        "oil quality": ["clear", "dark"],
    }
