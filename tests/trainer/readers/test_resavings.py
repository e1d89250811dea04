"""One table and one recording, saved in the ordinary ways, read and predict the same."""

import csv
import io
import json
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
import soundfile
import xlwt
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

from trainer.readers import read_manifest, read_recording, read_table


def delimited(rows, separator=",", ending="\n", encoding="utf-8", **dialect):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator=ending, **dialect).writerows(rows)
    return out.getvalue().encode(encoding)


def respelled(rows, kind, spell):
    return [rows[0], *([spell(c) if isinstance(c, kind) else c for c in row] for row in rows[1:])]


def numbers(rows, marks, grouped=True):
    table = str.maketrans(",.", marks)
    return respelled(rows, float, lambda x: format(x, "," if grouped else "").translate(table))


def dates(spelling):
    return lambda rows: delimited(respelled(rows, datetime, lambda t: t.strftime(spelling)))


def xlsx(rows, above=(), left=0, cover=False):
    book = openpyxl.Workbook()
    sheet = book.active
    if cover:
        sheet.append(["Notes"])
        sheet.append(["Readings are on the next sheet."])
        sheet = book.create_sheet("Readings")
    for row in [*above, *rows]:
        sheet.append([None] * left + list(row))
    book.save(out := io.BytesIO())
    return out.getvalue()


def xls(rows):
    book = xlwt.Workbook()
    sheet, stamp = book.add_sheet("Readings"), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm:ss")
    for r, row in enumerate(rows):
        for c, cell in enumerate(row):
            sheet.write(r, c, cell, *[stamp] * isinstance(cell, datetime))
    book.save(out := io.BytesIO())
    return out.getvalue()


def json_lines(rows):
    objects = (dict(zip(rows[0], row, strict=True)) for row in rows[1:])
    return "".join(json.dumps(row, default=str) + "\n" for row in objects).encode()


def aligned(rows):
    return "".join("".join(f"{cell!s:>40}" for cell in row) + "\n" for row in rows).encode()


def with_units_row(rows):
    split = [name.removesuffix("]").partition(" [") for name in rows[0]]
    return delimited([[s[0] for s in split], [s[2] for s in split], *rows[1:]])


TITLES = [["Converter station export"], ["Station:", "North"], ["Pole", 1], []]
ANY_GRID = {
    "semicolons": lambda rows: delimited(rows, ";"),
    "tabs": lambda rows: delimited(rows, "\t"),
    "bars": lambda rows: delimited(rows, "|"),
    "aligned": aligned,
    "crlf": lambda rows: delimited(rows, ending="\r\n"),
    "cr": lambda rows: delimited(rows, ending="\r"),
    "no final newline": lambda rows: delimited(rows).rstrip(),
    "quoted": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL),
    "sep line": lambda rows: b"sep=;\n" + delimited(rows, ";"),
    "space after separator": lambda rows: delimited(rows).replace(b",", b", "),
    "trailing separator": lambda rows: delimited([[*row, ""] for row in rows]),
    "decimal commas": lambda rows: delimited(numbers(rows, ".,", grouped=False), ";"),
    "quoted decimal commas": lambda rows: delimited(numbers(rows, ".,", grouped=False)),
    "thousands commas": lambda rows: delimited(numbers(rows, ",.")),
    "thousands points": lambda rows: delimited(numbers(rows, ".,"), ";"),
    "thousands spaces": lambda rows: delimited(numbers(rows, "\u202f,"), "\t"),
    "bom": lambda rows: delimited(rows, encoding="utf-8-sig"),
    "utf-16": lambda rows: delimited(rows, "\t", "\r\n", "utf-16"),
    "gbk": lambda rows: delimited([["换流阀巡检记录"], *rows], encoding="gb18030"),
    "latin-1": lambda rows: delimited([["Kühlanlage Süd"], *rows], encoding="cp1252"),
    "titles": lambda rows: delimited([*TITLES, *rows]),
    "padded titles": lambda rows: delimited(
        [(r + [""] * 99)[: len(rows[0])] for r in TITLES + rows]
    ),
    "units row": with_units_row,
    "empty rows": lambda rows: delimited([x for row in rows for x in (row, [], [""] * len(row))]),
    "empty columns": lambda rows: delimited([["", row[0], "", *row[1:]] for row in rows]),
    "footer": lambda rows: delimited([*rows, [], ["Total", *rows[1][1:]], ["End of report"]]),
    "cut short": lambda rows: delimited(rows) + delimited([rows[1][:2]]).rstrip(),
    "repeated header": lambda rows: delimited([*rows[:-9], rows[0], *rows[-9:]]),
    "loud header": lambda rows: delimited(
        [[f" {n[:3].upper()}{n[3:]} " for n in rows[0]], *rows[1:]]
    ),
    "reordered": lambda rows: delimited([row[::-1] for row in rows]),
    "xlsx": xlsx,
    "xlsx with cover": lambda rows: xlsx(rows, above=[[], *TITLES], left=2, cover=True),
    "xls": xls,
    "parquet": lambda rows: pd.DataFrame(rows[1:], columns=rows[0]).to_parquet(),
    "json lines": json_lines,
}
TABLES = ANY_GRID | {
    "loud labels": lambda rows: delimited(respelled(rows, str, lambda t: f" {t.upper()} ")),
    "day first": dates("%d/%m/%Y %H:%M:%S"),
    "month first": dates("%m/%d/%Y %I:%M:%S %p"),
    "dotted dates": dates("%d.%m.%y %H:%M:%S"),
    "month names": dates("%d-%b-%Y %H:%M:%S"),
    "chinese dates": dates("%Y年%m月%d日 %H:%M:%S"),
    "clock first": dates("%H:%M:%S %d-%m-%Y"),
    "utc": dates("%Y-%m-%dT%H:%M:%SZ"),
}


def rows_of(frame):
    frame = frame.astype(object).where(frame.notna(), None)
    plain = (
        [c.to_pydatetime() if isinstance(c, pd.Timestamp) else c for c in r] for r in frame.values
    )
    return [list(frame.columns), *plain]


def readings(rows):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "time": pd.date_range("2024-03-09", periods=rows, freq="7h"),
            "valve": rng.choice(["v1", "v2"], rows),
            "inlet temp [°C]": rng.normal(40, 5, rows).round(2),
            "current [A]": rng.normal(2500, 900, rows).round(1),
            "offset": rng.normal(0, 1, rows).round(3),
            "corrosion": rng.choice(["none", "slight", "severe"], rows),
        }
    )


@pytest.mark.parametrize("rows", [25, 1500])
@pytest.mark.parametrize("kind", TABLES)
def test_a_resaved_table_reads_the_same(kind, rows, save, small_blocks):
    frame = readings(rows)
    table = read_table(save(TABLES[kind](rows_of(frame)), "export"))
    assert (table.rows, len(table.columns)) == frame.shape
    assert table.column("inlet temp").unit == "°C"
    for name, expected in frame.items():
        column = table.column(name)
        values = [t.lower() for t in column.texts()] if column.kind == "category" else column.values
        np.testing.assert_array_equal(values, expected)


def wav(signals, rate_hz):
    soundfile.write(out := io.BytesIO(), signals.to_numpy(), rate_hz, "FLOAT", format="WAV")
    return out.getvalue()


def mat(signals, rate_hz):
    savemat(out := io.BytesIO(), {"data": signals.to_numpy().T, "Fs": rate_hz}, do_compression=True)
    return out.getvalue()


def npy(signals, rate_hz):
    np.save(out := io.BytesIO(), np.column_stack([np.arange(len(signals)) / rate_hz, signals]))
    return out.getvalue()


def tdms(signals, rate_hz):
    with TdmsWriter(out := io.BytesIO()) as writer:
        for half in np.array_split(np.arange(len(signals)), 2):
            writer.write_segment(
                [
                    ChannelObject(
                        "run", name, values.to_numpy()[half], {"wf_increment": 1 / rate_hz}
                    )
                    for name, values in signals.rename(columns=lambda n: n.split(" [")[0]).items()
                ]
            )
    return out.getvalue()


def timed(signals, name, times):
    return rows_of(pd.concat([pd.Series(times, name=name), signals], axis=1))


def in_seconds(signals, rate_hz):
    return timed(signals, "time [s]", np.arange(len(signals)) / rate_hz)


def grid(kind):
    return lambda signals, rate_hz: ANY_GRID[kind](in_seconds(signals, rate_hz))


RECORDINGS = {kind: grid(kind) for kind in ANY_GRID if kind != "reordered"} | {
    "wav": wav,
    "mat": mat,
    "npy": npy,
    "tdms": tdms,
    "headerless": lambda s, rate_hz: delimited(in_seconds(s, rate_hz)[1:], " "),
    "milliseconds": lambda s, hz: delimited(timed(s, "time_ms", np.arange(len(s)) * 1e3 / hz)),
    "unix time": lambda s, hz: delimited(timed(s, "timestamp", 1.7e9 + np.arange(len(s)) / hz)),
    "stamps": lambda s, hz: delimited(
        timed(
            s, "time", pd.date_range("2024-03-09 23:59:59.5", periods=len(s), freq=f"{1e6 / hz}us")
        )
    ),
    "rate in preamble": lambda s, hz: delimited(
        [[f"Sample rate: {hz / 1000} kHz"], *timed(s, "index", np.arange(len(s)))]
    ),
}


@pytest.mark.parametrize("kind", RECORDINGS)
def test_a_resaved_recording_reads_the_same(kind, save, small_blocks):
    noise = np.random.default_rng(0).normal(size=(1500, 2)).round(5)
    signals = pd.DataFrame(noise, columns=["radial [g]", "axial [g]"])
    recording = read_recording(save(RECORDINGS[kind](signals, 2000), "export"))
    assert recording.rate_hz == 2000
    np.testing.assert_array_equal(recording.read(), noise.astype(np.float32))


def test_resaved_tables_give_identical_predictions(valve, valvewatch, save):
    frame = pd.read_csv(valve.data)
    frame = frame.dropna().iloc[:: len(frame) // 40]
    rows = rows_of(frame)
    expected = valvewatch("predict", valve.bundle, save(delimited(rows))).stdout
    assert len({line.split(",")[0] for line in expected.splitlines()[1:]}) > 1
    for kind, resave in TABLES.items():
        assert valvewatch("predict", valve.bundle, save(resave(rows))).stdout == expected, kind


def test_resaved_recordings_give_identical_predictions(pump, valvewatch, save):
    recording = read_manifest(pump.data)[-1].open()
    names = [f"{c.name or f'#{i}'} [{c.unit or ''}]" for i, c in enumerate(recording.channels)]
    signals = pd.DataFrame(recording.read()[:5000].astype(float).round(5), columns=names)
    rate_hz = int(recording.rate_hz)
    expected = valvewatch(
        "predict", pump.bundle, save(delimited(in_seconds(signals, rate_hz)))
    ).stdout
    assert len(expected.splitlines()) > 2
    for kind, resave in RECORDINGS.items():
        path = save(resave(signals, rate_hz))
        assert valvewatch("predict", pump.bundle, path).stdout == expected, kind
