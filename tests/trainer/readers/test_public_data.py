"""The public files, against other libraries told each file's layout."""

import numpy as np
import pandas as pd
import pytest
from nptdms import TdmsFile
from scipy.io import loadmat, wavfile

from edge.errors import ValvewatchError
from trainer.readers import read_manifest, read_recording, read_table


def files(folder, pattern):
    found = sorted(folder.glob(pattern))
    assert found
    return found


def csv(**layout):
    return lambda path: pd.read_csv(path, **layout)


TABLES = {
    "espset-features/*.csv": csv(sep=";"),
    "dga-faults/*.xlsx": lambda path: pd.read_excel(path, engine="openpyxl"),
    "hydraulic-uci/[A-Z]*.txt": csv(sep="\t", header=None),
    "hydraulic-uci/profile.txt": csv(sep="\t", header=None),
    "pump-cavitation-scada/*": csv(sep="\t", parse_dates=[0], date_format="%H:%M:%S %d-%m-%Y"),
    "skab/*/*.csv": csv(sep=";", parse_dates=[0]),
    "field-formats/gbk/*": csv(encoding="gbk", parse_dates=[4, 5]),
    "field-formats/logger/*": csv(
        sep=";", decimal=",", encoding="latin-1", skiprows=[0, 2], parse_dates=[0, 34, 40]
    ),
}


@pytest.mark.parametrize("pattern", TABLES)
def test_tables_match_pandas(pattern, shared_data):
    for path in files(shared_data, pattern):
        table, frame = read_table(path), TABLES[pattern](path)
        assert (table.rows, len(table.columns)) == frame.shape, path
        for column, (_, expected) in zip(table.columns, frame.items(), strict=True):
            if column.kind == "category":
                assert not pd.api.types.is_numeric_dtype(expected)
                assert column.texts() == [None if t != t else " ".join(t.split()) for t in expected]
            else:
                np.testing.assert_array_equal(column.values, expected, f"{path} {column.name}")


@pytest.mark.parametrize(
    ("name", "layout", "spelling"),
    [
        ("lect_test.csv", {"sep": ";", "decimal": ","}, "%d/%m/%Y %H:%M:%S"),
        ("MainArchive0.csv", {"usecols": range(5)}, "%m/%d/%Y %I:%M:%S %p"),
    ],
)
def test_wincc_archives_match_a_pandas_pivot(name, layout, spelling, shared_data):
    path = shared_data / "field-formats" / "wincc" / name
    long = csv(**layout)(path).query("~VarName.str.startswith('$')")
    long = long.assign(
        time=pd.to_datetime(long.TimeString, format=spelling),
        value=long.VarValue.where(long.Validity == 1),
    )
    wide, table = long.pivot(index="time", columns="VarName", values="value"), read_table(path)
    assert len(table.columns) == 1 + wide.shape[1]
    np.testing.assert_array_equal(table.columns[0].values, wide.index)
    for tag, expected in wide.items():
        np.testing.assert_array_equal(table.column(tag).values, expected)


def from_wav(path):
    rate_hz, data = wavfile.read(path)
    return rate_hz, data / (1 if data.dtype.kind == "f" else -float(np.iinfo(data.dtype).min))


def from_tdms(path):
    channels = TdmsFile.read(path).groups()[0].channels()
    return 1 / channels[0].properties["wf_increment"], np.column_stack([c[:] for c in channels])


def from_uff(path):
    """By the specification: record 7 has the count and step, and data follow record 11."""
    *header, data = path.read_bytes().split(b"\n", 13)
    _, count, _, _, step_s, _ = map(float, header[8].split())
    if b"58b" in header[1]:
        return 1 / step_s, np.frombuffer(data, "<f4", int(count))
    return 1 / step_s, np.array(data.split()[: int(count)], float)


RECORDINGS = {
    "pump-cavitation-vib/*.dat": lambda path: (6400, np.loadtxt(path, skiprows=8)[:, 1:]),
    "brito-rotor-4ch/*.csv": lambda path: (
        25000,
        np.loadtxt(path, skiprows=1, delimiter=",")[:, 1:],
    ),
    "uestc-bearing/*.mat": lambda path: (20000, loadmat(path)["Data"]),
    "hit-sm-bearing/*/*.wav": from_wav,
    "field-formats/wav/*": from_wav,
    "field-formats/tdms/*": from_tdms,
    "field-formats/uff/Sample_UFF58*": from_uff,
    "field-formats/uff/time-history*": from_uff,
}


@pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")
@pytest.mark.parametrize("pattern", RECORDINGS)
def test_recordings_match_other_readers(pattern, shared_data):
    for path in files(shared_data, pattern):
        recording, (rate_hz, expected) = read_recording(path), RECORDINGS[pattern](path)
        assert recording.rate_hz == pytest.approx(rate_hz, rel=1e-5), path
        assert np.array_equal(recording.read(), expected.astype("f4").reshape(len(expected), -1)), (
            path
        )


@pytest.mark.parametrize("name", ["non_ascii_header.uff", "sample_dataset58_psd.uff"])
def test_spectra_are_refused_by_name(name, shared_data):
    with pytest.raises(ValvewatchError, match=f"{name}: holds a spectrum"):
        read_recording(shared_data / "field-formats" / "uff" / name)


def test_manifests_match_pandas(shared_data):
    for path in files(shared_data, "*/by-*.csv"):
        expected = pd.read_csv(path, dtype=str)
        assert [(e.file, e.label, e.group, e.rate_hz) for e in read_manifest(path)] == [
            ((path.parent / r.file).resolve(), r.label, r.group, float(r.rate))
            for r in expected.itertuples()
        ]
