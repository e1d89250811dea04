import json
import subprocess
import sys

import numpy as np
import pytest


def test_a_table_is_described(valvewatch, save):
    path = save(
        "Bericht\nZeit;Temp [°C];Rost\n13.03.2024 10:00;40,5;none\n13.03.2024 10:01;---;none\n",
        encoding="cp1252",
    )
    report = json.loads(valvewatch("inspect", path, "--json").stdout)
    assert (report["rows"], report["rate"], report["duration_s"]) == (2, None, 60)
    assert (report["encoding"], report["header_row"], report["skipped"]) == (
        "cp1252",
        2,
        {"above the table": 1},
    )
    assert [(c["name"], c["kind"], c["mean"], c["missing"]) for c in report["columns"]] == [
        ("Zeit", "time", None, 0),
        ("Temp", "number", 40.5, 0.5),
        ("Rost", "category", None, 0),
    ]
    shown = valvewatch("inspect", path).stdout
    assert all(
        part in shown for part in ("cp1252", "50.0%", "40.5 to 40.5", "none (2)", "skipped 1 row")
    )


def test_a_recording_is_described_in_its_own_units(valvewatch, save):
    path = save("time,x [g]\n" + "".join(f"{i / 2000},{i % 2 * 3 - 1}\n" for i in range(1000)))
    report = json.loads(valvewatch("inspect", path, "--json").stdout)
    assert (report["rows"], report["rate"], report["duration_s"]) == (1000, 2000, 0.5)
    assert [(c["name"], c["unit"], c["mean"]) for c in report["columns"]] == [("x", "g", 0.5)]


def test_a_recording_needs_no_rate(valvewatch, tmp_path):
    np.save(path := tmp_path / "a.npy", np.array([1.0, -3.0, np.nan]))
    report = json.loads(valvewatch("inspect", path, "--json").stdout)
    assert (report["rows"], report["rate"], report["columns"][0]["mean"]) == (3, None, -1)
    assert "use --rate" in valvewatch("inspect", path).stdout


def test_a_spectrum_is_refused_but_a_drive_frequency_is_a_reading(valvewatch, save):
    rows = [f"{i / 2},{i % 3}" for i in range(20)]
    assert "spectrum" in valvewatch("inspect", save("\n".join(["f [Hz],x", *rows])), code=1).stderr
    valvewatch("inspect", save("\n".join(["drive [Hz],x,state", *(f"{row},ok" for row in rows)])))


@pytest.mark.parametrize(("mark", "mean"), [("comma", 1.234), (".", 1234)])
def test_an_option_settles_what_the_error_names(mark, mean, valvewatch, save):
    path = save("a\tb\n1,234\t1\n")
    assert "--decimal comma" in valvewatch("inspect", path, code=1).stderr
    report = json.loads(valvewatch("inspect", path, "--json", "--decimal", mark).stdout)
    assert report["columns"][0]["mean"] == mean


def test_a_csv_file_loads_no_other_format_library(save):
    script = "import sys, trainer.readers as r; r.read_table(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, save("a,b\n1,x\n")], text=True)
    heavy = {"pandas", "pyarrow", "scipy", "soundfile", "nptdms", "python_calamine", "h5py"}
    assert not heavy & set(loaded.split())
