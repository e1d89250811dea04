from datetime import datetime

import numpy as np
import pytest
import soundfile

from edge.domain.channels import Channel
from edge.errors import ValvewatchError
from trainer.readers import Entry, is_manifest, read_manifest, read_table
from trainer.spreadsheet import write_csv


@pytest.fixture
def run(tmp_path):
    (tmp_path / "runs").mkdir()
    (path := tmp_path / "runs" / "1.10").write_text("1,5,-2\n-1,2,3\n4,0,1\n")
    return path


def test_cells_stay_text_and_paths_start_at_the_manifest(run, save):
    lines = [
        "Label;File;Remark;Rate [kHz];Channels;Group;Unit",
        r"Dry Run;runs\1.10;x;25,6;2,0;007;g",
        "dry  run;runs/1.10;;;;;",
    ]
    first, second = read_manifest(path := save("\n".join(lines)))
    assert first == Entry(run, "Dry Run", "007", 25600, ("2", "0"), "g")
    assert second == Entry(run, "Dry Run")
    assert first.open().read()[0].tolist() == [-2, 1]
    assert is_manifest(read_table(path))
    assert not is_manifest(read_table(run))


def test_speeds_and_times_are_read_as_people_write_them(run, save):
    lines = [
        "File;Speed (rpm);Time",
        "runs/1.10;1480,5;14.03.2026 09:30",
        "# a remark;fast;soon",
        "runs/1.10;0;",
        "runs/1.10;;after lunch",
    ]
    assert [(e.speed_rpm, e.time) for e in read_manifest(save("\n".join(lines)))] == [
        (1480.5, datetime(2026, 3, 14, 9, 30)),
        *[(None, None)] * 2,
    ]


@pytest.mark.parametrize("speed", ["fast", "-900", "25 Hz", "inf"])
def test_a_speed_that_is_none_is_refused(run, save, speed):
    with pytest.raises(ValvewatchError, match=r"line 3: the speed .* is no number of rpm"):
        read_manifest(save(f"file,speed_rpm\nruns/1.10,900\nruns/1.10,{speed}\n"))


def test_a_manifest_of_ours_keeps_labels_that_look_like_formulas(run, tmp_path):
    labels = ["=1+1", "-3 dB", "'@home", "-1"]
    with (path := tmp_path / "manifest.csv").open("wb") as out:
        write_csv({"file": ["runs/1.10"] * 4, "label": labels}, out)
    assert [entry.label for entry in read_manifest(path)] == labels
    assert read_table(path).column("label").texts() == labels


def test_a_list_of_files_with_spaces_is_one_column(save):
    files = [save("1\n", name) for name in ("01 1 s700 a.dat", "02 1 s700 b.dat")]
    entries = read_manifest(save("file\n01 1 s700 a.dat\n02 1 s700 b.dat\n"))
    assert [entry.file for entry in entries] == files


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,label\nx,y\n", "no column 'file'"),
        ("file,label\nruns/1.10,a\nruns/2,b\n", "line 3: there is no file"),
        ("file,label\n,a\nruns/1.10,a\n", "line 2: names no file"),
        ("file,rate\nruns/1.10,fast\n", "line 2: the rate 'fast'"),
        ("file,rate\nruns/1.10,-5\n", "line 2: the rate '-5'"),
        ("file,label,rate\nruns/1.10,a,5\nruns/1.10,b", "line 3 is incomplete"),
    ],
)
def test_a_mistake_is_refused_with_its_line(text, message, run, save):
    with pytest.raises(ValvewatchError, match=message):
        read_manifest(save(text))


def test_a_scale_multiplies_the_values_and_the_level_of_clipping(tmp_path, save):
    soundfile.write(tmp_path / "a.wav", np.array([-32768, 16384], np.int16), 8000)
    save("x [V]\n1\n-2\n", "b.csv")
    wav, volts = read_manifest(save("file;unit;scale\na.wav;g;32.768\nb.csv;g;0,5\n"))
    assert wav.open().channels == (Channel("", "g", 32.768),)
    np.testing.assert_allclose(wav.open().read()[:, 0], [-32.768, 16.384], rtol=1e-6)
    assert (volts.open().channels[0].unit, volts.open().read()[1, 0]) == ("g", -1)


@pytest.mark.parametrize("scale", ["0", "ten", "inf", '"1,000"'])
def test_a_scale_must_be_a_plain_factor(scale, run, save):
    with pytest.raises(ValvewatchError, match="line 2: the scale"):
        read_manifest(save(f"file,scale\nruns/1.10,{scale}\n"))


def test_a_rate_with_three_decimals_is_not_in_thousands(run, save):
    assert read_manifest(save("file,rate\nruns/1.10,128.000\n"))[0].rate_hz == 128
    with pytest.raises(ValvewatchError, match="not one clear number"):
        read_manifest(save("file;rate\nruns/1.10;128.000\n"))


def test_bad_is_a_label_and_a_dash_is_none(run, save):
    entries = read_manifest(save("file,label\nruns/1.10,Bad\nruns/1.10,-\n"))
    assert [entry.label for entry in entries] == ["Bad", None]
