"""Fixtures for the whole suite. Trained models are made once and shared between workers."""

import compileall
import os
import shutil
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner
from filelock import FileLock
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


def pytest_configure():
    """Where Python writes no bytecode, each command that a test starts would compile it anew."""
    for package in ("edge", "codegen", "trainer"):
        compileall.compile_dir(ROOT / package, quiet=2)


@dataclass(frozen=True)
class Trained:
    data: Path  # the table, or the manifest
    model_dir: Path
    bundle: Path


@pytest.fixture(scope="session")
def shared_tmp(tmp_path_factory):
    """A folder that all workers of this run share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def user_key(shared_tmp):
    """The signing key of a user whose config folder is the run's own."""
    from codegen.keys import user_key

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(shared_tmp / "config"))
        with FileLock(shared_tmp / "key.lock"):
            key = user_key()
        yield key


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def program():
    """The path of a system program. Without it a test skips, or under CI fails."""

    def find(name):
        path = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        if path is None:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {name}")
        return path

    return find


@pytest.fixture(scope="session")
def valvewatch():
    """Runs the command in this process, and checks that it exits with `code`."""
    from trainer.cli.main import main

    def run(*arguments, code=0):
        result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


def _trained(folder, valvewatch, kind, simulated, data, *options):
    trained = Trained(folder / data, folder / "model", folder / f"{kind}.vwb")
    with FileLock(folder.with_suffix(".lock")):
        if not trained.bundle.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            valvewatch("simulate", kind, "--out", folder / simulated)
            valvewatch("train", kind, trained.data, "--out", trained.model_dir, "--quick", *options)
            valvewatch("build", trained.model_dir, "--out", trained.bundle)
    return trained


@pytest.fixture(scope="session")
def valve(shared_tmp, valvewatch):
    """A quick valve model of simulated rows."""
    folder = shared_tmp / "trained-valve"
    return _trained(folder, valvewatch, "valve", "rows.csv", "rows.csv", "--label", "state")


@pytest.fixture(scope="session")
def pump(shared_tmp, valvewatch):
    """A quick pump model of simulated runs."""
    return _trained(shared_tmp / "trained-pump", valvewatch, "pump", "runs", "runs/manifest.csv")


@pytest.fixture(scope="session")
def driven(tmp_path_factory):
    """A baseline of a variable-speed pump."""
    from tests.variable_pump import train_driven

    return train_driven(tmp_path_factory.mktemp("driven"))


@pytest.fixture(scope="session")
def public_key(user_key):
    from edge.bundles.signatures import public_line

    return public_line(user_key)


@pytest.fixture
def station(program, tmp_path, public_key):
    """A real mosquitto with a subscriber; its gateways trust the user's key."""
    from tests.station import Station

    with closing(Station(program("mosquitto"), tmp_path, [public_key])) as station:
        yield station
        log = tmp_path / "gateway.log"
        print(log.read_text() if log.exists() else "")  # shown if the test fails


@pytest.fixture
def variant(valve, user_key, public_key, tmp_path):
    """Makes another bundle of the same valve model, and returns its path and id."""
    from codegen.packing import Contents, pack
    from edge.bundles.bundle import bundle_id, read_bundle

    def make(name, key=user_key, change=lambda files: None, **fields):
        bundle = read_bundle(valve.bundle, [public_key])
        files = {m: bundle.read(m) for m in bundle.members if m != "manifest.json"} | {name: b""}
        change(files)
        data = pack(Contents(bundle.manifest.model_copy(update=fields), files), key)
        (tmp_path / name).write_bytes(data)
        return tmp_path / name, bundle_id(data)

    return make
