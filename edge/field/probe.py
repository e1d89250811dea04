"""Runs a new bundle's known answers in a child process, where a crash harms nothing."""

import subprocess
import sys
from collections.abc import Sequence

from edge.bundle import open_bundle
from edge.errors import ValvewatchError
from edge.models import load_model

_TIMEOUT_S = 90.0


def probe(data: bytes, trusted_keys: Sequence[str]) -> None:
    # -P keeps the working folder, which anyone may have written to, off the import path.
    command = [sys.executable, "-P", "-m", __name__, *trusted_keys]
    try:
        child = subprocess.run(command, input=data, capture_output=True, timeout=_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        raise ValvewatchError(f"its self-test did not end in {_TIMEOUT_S:g} s") from None
    if child.returncode < 0:
        raise ValvewatchError(f"its self-test crashed with signal {-child.returncode}")
    if child.returncode:
        lines = child.stderr.decode(errors="replace").strip().splitlines()
        raise ValvewatchError(lines[-1] if lines else "its self-test failed")


if __name__ == "__main__":
    try:
        load_model(open_bundle(sys.stdin.buffer.read(), sys.argv[1:]))
    except ValvewatchError as error:
        sys.exit(str(error))
