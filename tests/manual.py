"""Reads the manual's blocks, and runs its commands as a reader would type them."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.conftest import ROOT

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
COMMANDS = ("sh", "python", "console")
# The only commands that are not run here, by their beginning.
_NOT_RUN = (
    "make test",  # is what runs this
    "make demo",  # these four need a network or a minute: see tests/test_package.py
    "python3 -m venv",
    "pip install",
    "valvewatch demo",
    "sh firmware_cfg/install.sh",  # needs root: see tests/edge/test_firmware.py
)


def blocks(page, *languages):
    """(language, text) of those in the `languages`, or of all."""
    found = re.findall(r"^ *```(\S*)\n(.*?)^ *```", PAGES[page].read_text(), re.S | re.M)
    return [own for own in found if not languages or own[0] in languages]


def script(page):
    """Its commands, in order. A TOML block that begins with its file's name is written there."""
    parts = []
    for language, text in blocks(page, "toml", *COMMANDS):
        if language == "python":
            parts.append(f"python - <<'END'\n{text}END\n")
        elif language != "toml":
            lines = text.splitlines(keepends=True)
            if language == "console":
                lines = [line[2:] for line in lines if line.startswith(("$ ", "# "))]
            parts += [line for line in lines if not line.startswith(_NOT_RUN)]
        elif named := re.match(r"# (\S+\.toml)\n", text):
            parts.append(f"cat > {named[1]} <<'END'\n{text}END\n")
    return "".join(parts)


def made_before(made):
    """A shell function by which exactly these commands copy what the suite has already made."""
    cases = ""
    for command, path in made.items():
        out = command.partition("--out ")[2].split()[0]
        cases += f"{shlex.quote(command)}) cp -r {shlex.quote(str(path))} {out};; "
    return f'valvewatch() {{ case "$*" in {cases}*) command valvewatch "$@";; esac; }}\n'


def run(text, folder, **env):
    """Returns what it printed. Whatever it leaves running is ended."""
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    out, err = folder / "stdout", folder / "stderr"
    with out.open("w") as stdout, err.open("w") as stderr:
        shell = subprocess.Popen(
            ["bash", "-exc", text],
            cwd=folder,
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            process_group=0,
        )
        try:
            code = shell.wait(600)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert code == 0, out.read_text()[-1500:] + err.read_text()[-3000:]
    return out.read_text()
