"""Input past a limit is refused before time or memory is spent on it."""

import re
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import openpyxl
import polars as pl
import pytest

from edge.errors import ValvewatchError
from trainer.readers import limits, read_table

# Caps the memory that may be added once the libraries are loaded, and times the refusal alone.
REFUSE = """
import re, resource, sys, time
from pathlib import Path
from edge.errors import ValvewatchError
from trainer.readers.summary import summarize
summarize(Path(sys.argv[1]))
used = int(re.search(r"VmData:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + 300 * 2**20,) * 2)
for path in sys.argv[2:]:
    start = time.process_time()
    try:
        summarize(Path(path))
    except ValvewatchError as error:
        print(time.process_time() - start, error)
"""


def long_text(path):
    path.write_bytes(b"a,b\n" + b"1,2\n" * (limits.MAX_ROWS + 1))


def long_json_lines(path):
    path.write_bytes(b'{"a":1}\n' * (limits.MAX_ROWS + 1))


def long_parquet(path):
    pl.select(a=pl.repeat(1, limits.MAX_ROWS + 1, dtype=pl.Int8)).write_parquet(path)


def wide_text(path):
    path.write_text(("1," * limits.MAX_COLUMNS + "1\n") * 500)


def one_endless_line(path):
    path.write_bytes(b"1," * 20_000_000)


def wide_array(path):
    with path.open("wb") as file:
        np.save(file, np.zeros((limits.MAX_COLUMNS + 1,) * 2, np.int8))


def large_wav(path):
    with path.open("wb") as file:
        file.write(b"RIFF\0\0\0\0WAVE")
        file.truncate(limits.MAX_BYTES + 1)


def swelling_workbook(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", "<worksheet/>")
        archive.infolist()[0].file_size = limits.MAX_BYTES + 1


def far_flung_workbook(path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ1048576"] = 1
    book.save(path)


def far_flung_workbook_without_dimension(path):
    far_flung_workbook(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, re.sub(rb"<dimension.*?>", b"", part))


def swelling_mat(path):
    packed = zlib.compress(struct.pack("<II", 14, limits.MAX_BYTES + 1))
    header = b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM"
    path.write_bytes(header + struct.pack("<II", 15, len(packed)) + packed)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory through /proc and setrlimit")
def test_input_past_a_limit_is_refused_quickly_in_little_memory(tmp_path, save):
    writers = [
        long_text,
        long_json_lines,
        long_parquet,
        wide_text,
        one_endless_line,
        wide_array,
        large_wav,
        swelling_workbook,
        far_flung_workbook,
        far_flung_workbook_without_dimension,
        swelling_mat,
    ]
    paths = [tmp_path / write.__name__ for write in writers]
    for write, path in zip(writers, paths, strict=True):
        write(path)
    command = [sys.executable, "-c", REFUSE, save("a,b\n1,2\n"), *paths]
    lines = subprocess.check_output(command, text=True).splitlines()
    for path, line in zip(paths, lines, strict=True):
        path.unlink()
        seconds, message = line.split(" ", 1)
        assert message.startswith(f"{path}: ") and "the limit of" in message
        assert float(seconds) < 2, message


def test_a_table_at_the_limits_is_read(save, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 600)
    monkeypatch.setattr(limits, "MAX_COLUMNS", 3)
    table = "Title\na,b,c\n" + "1,2,3\n" * 600
    assert read_table(save(table + "\nEnd of report\n")).rows == 600
    with pytest.raises(ValvewatchError, match="limit of 600 rows"):
        read_table(save(table + "1,2,3\n"))


def test_too_many_tags_are_refused(save):
    rows = "".join(f"2024-03-09,tag {i},1\n" for i in range(limits.MAX_COLUMNS + 1))
    with pytest.raises(ValvewatchError, match="limit of 2,000"):
        read_table(save("time,tag,value\n" + rows))
