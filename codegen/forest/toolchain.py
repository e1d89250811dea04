"""Compiles the walker and a forest's tables with ziglang, for any target from any workstation."""

import gc
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from codegen.forest.assembler import ForestAssembler
from codegen.forest.tables import TableInterpreter
from codegen.forest.trees import Trees
from edge.basics.records import Record
from edge.errors import ValvewatchError
from edge.forest.native import library_name, this_platform

NATIVE_DIR = Path(__file__).parents[2] / "native"
TARGETS_DIR = Path(__file__).parents[2] / "firmware_cfg" / "targets"


class Target(Record):
    platform: str  # as edge.forest.native.this_platform names it
    triple: str
    cpu: str


def targets() -> dict[str, Target]:
    """By platform: the gateway profiles, and the workstation if it is none of them."""
    texts = [path.read_text(encoding="utf-8") for path in sorted(TARGETS_DIR.glob("*.toml"))]
    found = {target.platform: target for target in (Target(**tomllib.loads(t)) for t in texts)}
    system, _, machine = (here := this_platform()).partition("-")
    found.setdefault(here, Target(platform=here, triple=f"{machine}-{system}", cpu="baseline"))
    return found


def table_source(trees: Trees, n_features: int) -> str:
    """The text of `vw_tables.h`."""
    collects = gc.isenabled()
    gc.disable()  # the syntax tree has no cycles, and searching it for them doubles the time
    try:
        return TableInterpreter(n_features).interpret(ForestAssembler(trees).assemble())
    finally:
        if collects:
            gc.enable()


def compile_library(tables: str, target: Target) -> bytes:
    with tempfile.TemporaryDirectory(prefix="valvewatch-") as folder:
        Path(folder, "vw_tables.h").write_text(tables, encoding="ascii")
        name = Path(library_name(target.platform)).name
        command = [sys.executable, "-m", "ziglang", "cc", "-target", target.triple]
        command += [f"-mcpu={target.cpu}", "-O2", "-shared", "-s", "-fPIC", "-I.", "-o", name]
        caches: dict[str, str] = {}
        if target.platform.startswith("linux"):
            # With no C library to link, zig has no runtime to build and keep, so a throwaway
            # cache will do: it needs no writable home, and does not grow with every model.
            command += ["-nostdlib", "-ffreestanding", "-fno-stack-protector", "-Wl,-z,defs"]
            caches = {f"ZIG_{scope}_CACHE_DIR": f"{folder}/cache" for scope in ("GLOBAL", "LOCAL")}
        done = subprocess.run(
            [*command, str(NATIVE_DIR / "vw_forest.c")],
            cwd=folder,
            env=os.environ | caches,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            raise ValvewatchError(
                f"zig could not compile the forest for {target.platform}: {done.stderr.strip()}"
            )
        return Path(folder, name).read_bytes()
