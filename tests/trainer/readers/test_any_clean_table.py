"""The search for titles, units and footers takes nothing from a table that has none."""

import csv
import io

from hypothesis import given, settings
from hypothesis import strategies as st

from trainer.readers import read_table

NAMES = ["a", "x", "t", "V", "id", "state", "inlet temp", "p1", "温度", "max", "flow rate", "s"]
KINDS = [
    st.integers(-3, 2000).map(str),
    st.integers(0, 1).map(str),
    st.integers(-999, 99_999).map(lambda n: f"{n / 100:g}"),
    st.sampled_from(["none", "slight", "severe", "water leak", "正常"]),
    st.sampled_from(["V1", "V2", "A", "B", "C"]),
    st.sampled_from(["2024-03-09T10:00:00", "2024-03-19T11:30:00"]),
]


@st.composite
def tables(draw):
    names = draw(st.lists(st.sampled_from(NAMES), min_size=2, max_size=6, unique=True))
    kinds = [draw(st.sampled_from(KINDS)) for _ in names]
    row = st.tuples(*(st.one_of(kind, kind, st.just("")) for kind in kinds))
    return names, draw(st.lists(row.filter(any), min_size=1, max_size=8))


@settings(max_examples=300)
@given(table=tables(), separator=st.sampled_from(",;\t"))
def test_every_cell_comes_back(table, separator, tmp_path_factory):
    names, rows = table
    csv.writer(out := io.StringIO(), delimiter=separator).writerows([names, *rows])
    path = tmp_path_factory.getbasetemp() / "clean.csv"
    path.write_bytes(out.getvalue().encode("utf-8-sig"))
    found = {column.name: column.texts() for column in read_table(path).columns}
    assert found == {name: [row[i] or None for row in rows] for i, name in enumerate(names)}
