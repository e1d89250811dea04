"""The package as users install it, outside the checkout."""

import os
import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest

from tests.conftest import ROOT


def run(*argv, cwd, **options):
    done = subprocess.run(list(map(str, argv)), cwd=cwd, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def source(tmp_path, program):
    """A git repository of the files in the checkout."""
    git, source = program("git"), tmp_path / "source"
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    for name in run(git, "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).stdout.split(
        "\0"
    ):
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_bytes((ROOT / name).read_bytes())
    run(git, "init", cwd=source)
    run(git, "add", ".", cwd=source)
    run(
        git,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "commit",
        "-m",
        "-",
        cwd=source,
    )
    return source


def test_the_wheel_holds_what_a_git_url_installs_and_runs_the_demo(source, tmp_path):
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-index", "--no-build-isolation"]
    wheels = []
    for origin in (source, f"git+{source.as_uri()}"):
        run(*pip, "--wheel-dir", tmp_path / str(len(wheels)), origin, cwd=tmp_path)
        wheels += (tmp_path / str(len(wheels))).glob("*.whl")
    assert wheels[0].read_bytes() == wheels[1].read_bytes()
    names = zipfile.ZipFile(wheels[0]).namelist()
    assert {"firmware_cfg/valvewatch.service", "firmware_cfg/targets/armv7.toml"} <= set(names)
    templates = {
        f"trainer/report/templates/{p.name}" for p in ROOT.glob("trainer/report/templates/*")
    }
    assert templates and templates <= set(names)

    # The dependencies are borrowed as a plain folder, which leaves the editable install out.
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        wheels[1],
        cwd=tmp_path,
    )
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert run(python, "-c", "import edge; print(edge.__file__)", cwd=tmp_path).stdout.startswith(
        str(site)
    )
    env = {**os.environ, "XDG_CONFIG_HOME": str(tmp_path / "config"), "BROWSER": "true"}
    argv = tmp_path / "env/bin/valvewatch", "demo", "--console", "--seconds", 40
    demo = run(*argv, cwd=tmp_path, env=env)
    for line in (
        "synthetic",
        "Console: http://127.0.0.1:",
        "pump-a: fault alarm raised: shaft_deviation",
        "valve-1: fault alarm raised",
        "pump-b: sensor_fault alarm raised",
        "pump-c: unfamiliar alarm raised: outer race of",
        "grows with load, as real heat does",
        "valvewatch train valve",
    ):
        assert line in demo.stdout
    assert "tensorflow" not in (demo.stdout + demo.stderr).lower()
    assert not list(tmp_path.glob("config/**/*.pem"))


def test_the_base_install_is_light():
    from importlib.metadata import requires

    from packaging.requirements import Requirement

    def needed_by(name):
        for requirement in map(Requirement, requires(name) or ()):
            if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                yield requirement.name.lower()
                yield from needed_by(requirement.name)

    base = set(needed_by("valvewatch"))
    assert {"numpy", "ai-edge-litert", "paho-mqtt"} <= base
    assert not base & {"tensorflow", "tensorflow-cpu", "scikit-learn", "scipy", "pandas", "numba"}
