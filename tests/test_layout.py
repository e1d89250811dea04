"""Imports run one way, and light commands stay light."""

import ast
import subprocess
import sys

import pytest

from tests.conftest import ROOT

HEAVY = {"tensorflow", "keras", "sklearn", "scipy", "pandas", "numba", "polars", "matplotlib"}


def imported_by(package):
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def loaded_by(*arguments):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    argv = [
        sys.executable,
        "-c",
        f"{script}\nfrom trainer.cli.main import main; main()",
        *arguments,
    ]
    return set(subprocess.run(argv, capture_output=True, text=True, check=True).stderr.split())


@pytest.mark.parametrize(
    ("package", "banned"), [("edge", {"trainer", "codegen", *HEAVY}), ("codegen", {"trainer"})]
)
def test_imports_run_from_trainer_through_codegen_to_edge(package, banned):
    found = set(imported_by(package))
    assert "numpy" in found
    assert not found & banned


def test_help_loads_not_even_numpy():
    assert not loaded_by("--help") & {"numpy", "pydantic", *HEAVY}


def test_valve_commands_never_load_tensorflow(valve, tmp_path):
    assert loaded_by("predict", valve.bundle, valve.data) & HEAVY == {"polars"}
    assert "tensorflow" not in loaded_by("build", valve.model_dir, "--out", tmp_path / "v.vwb")
