import shutil
import struct
import subprocess

import numpy as np
import polars as pl
import pytest

from codegen.forest import toolchain
from codegen.modeldir import read_assurance
from edge.errors import ValvewatchError
from trainer import CSERFClassifier, open_model


def test_a_bundle_holds_a_library_for_each_gateway(valve):
    bundle = open_model(valve.bundle).bundle
    for platform, bits, machine in (("x86_64", 2, 62), ("aarch64", 2, 183), ("armv7", 1, 40)):
        library = bundle.read(f"forest/linux-{platform}.so")
        assert (library[4], *struct.unpack_from("<H", library, 18)) == (bits, machine)
    assert struct.unpack_from("<I", library, 36)[0] & 0x400  # the hard-float ABI


def test_another_workstation_is_compiled_for_too(monkeypatch, tmp_path):
    monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(toolchain, "this_platform", lambda: "macos-aarch64")
    tables = toolchain.table_source(CSERFClassifier(2).fit([[0], [1]], [0, 1]).trees_, 1)
    assert len(toolchain.targets()) == 4
    assert (
        toolchain.compile_library(tables, toolchain.targets()[toolchain.this_platform()])[:4]
        == b"\xcf\xfa\xed\xfe"
    )


def test_compiling_needs_no_home_and_repeats_exactly(monkeypatch):
    tables = toolchain.table_source(CSERFClassifier(2).fit([[0], [1]], [0, 1]).trees_, 1)
    first = toolchain.compile_library(tables, toolchain.targets()[toolchain.this_platform()])
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, "/dev/null/home")
    assert (
        toolchain.compile_library(tables, toolchain.targets()[toolchain.this_platform()]) == first
    )


def test_names_stay_text_in_exported_c(valvewatch, program, tmp_path):
    name, x = "温度 */ #error /* ??/", np.random.default_rng(0).normal(size=60)
    table = pl.DataFrame({name: x, "state": np.where(x > 0, "*/ bad \\", "normal")})
    table.write_csv(tmp_path / "rows.csv")
    model, source = tmp_path / "model", tmp_path / "forest.c"
    valvewatch(
        "train", "valve", tmp_path / "rows.csv", "--label", "state", "--out", model, "--quick"
    )
    valvewatch("build", model, "--out", tmp_path / "m.vwb", "--export-c", source)
    assert 'input[0] is "温度' in source.read_text(encoding="utf-8")
    subprocess.run(
        [program("gcc"), "-std=c99", "-Wall", "-Werror", "-fsyntax-only", source], check=True
    )


@pytest.mark.parametrize("name", ["forest.npz", "spec.json", "familiarity.npz", "known.json"])
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 cut short", b"text"])
def test_a_damaged_model_directory_is_one_clear_error(valve, valvewatch, tmp_path, name, content):
    model = shutil.copytree(valve.model_dir, tmp_path / "model")
    (model / name).write_bytes(content)
    said = valvewatch("build", model, "--out", tmp_path / "m.vwb", code=1).output
    assert name in said and "train again" in said and not (tmp_path / "m.vwb").exists()


def test_damaged_metrics_are_named_too(tmp_path):
    (tmp_path / "metrics.json").write_text('{"verdict": "Ready", "accuracy": NaN}')
    assert read_assurance(tmp_path).verdict == "Ready"
    (tmp_path / "metrics.json").write_text('{"verdict": "Rea')
    with pytest.raises(ValvewatchError, match=r"metrics\.json is damaged"):
        read_assurance(tmp_path)
