"""One command for a fleet of valves."""

import json
import re
from pathlib import Path

from edge.bundles.bundle import bundle_id
from edge.config.gateway import read_config
from tests.conftest import ROOT
from tests.edge.field.test_install import ROW
from tests.station import BASE

VALVES = [f"valve-{n}" for n in range(1, 49)]


def test_the_example_fleet_is_48_valves_in_under_120_lines():
    path = ROOT / "firmware_cfg/gateway-fleet.toml"
    assert [asset.name for asset in read_config(path).asset] == VALVES
    assert len(path.read_text().splitlines()) < 120


def test_commands_reach_each_matching_asset_and_a_bundle_is_sent_and_loaded_once(
    station,
    valve,
    valvewatch,
    variant,
):
    gateway = station.running(
        f'[defaults]\nbundle = "{valve.bundle}"\nsource = {{ kind = "mqtt", topic = "{{name}}" }}\n'
        + "".join(f'[[asset]]\nname = "{name}"\n' for name in ["spare", *VALVES])
        + '[[asset]]\nname = "valve-0"\nbundle = false\nsource.columns = ["t"]\n',
        top="",
    )
    (path, new), old = variant("new"), bundle_id(valve.bundle.read_bytes())

    def run(*arguments, code=0):
        return valvewatch(*arguments, "--config", gateway.config, code=code)

    def models():
        return {name: a["model"] for name, a in station.client.status()["assets"].items()}

    done = run("deploy", path, "valve-*", code=1)
    assert done.stdout.splitlines() == [f"test/gw1: {name} runs model {new}" for name in VALVES]
    assert re.match("valve-0 FAILED: .*needs columns.*\nError: 1 of 49 assets refused", done.stderr)
    sent = [
        payload for topic, payload, _ in station.client.received if topic == f"{BASE}/cmd/request"
    ]
    assert (
        path.stat().st_size
        < sum(len(p) for p in sent if b'"upload"' in p)
        < 2 * path.stat().st_size
    )
    libraries = Path(f"/proc/{gateway.process.pid}/maps").read_text().splitlines()
    assert len([line for line in libraries if "r-xp" in line and "(deleted)" in line]) == 2

    assert run("rollback", "valve-4?").stdout.count(f"runs model {old}") == 9
    assert run("shelve", "valve-[12]", "--for", "90d").stdout.count("is shelved until") == 2
    assert gateway.command("shelve", "*-1", "--for", "0") == "valve-1 is not shelved\n"
    assert models() == {
        **dict.fromkeys(VALVES, new),
        **dict.fromkeys(["spare", *VALVES[39:]], old),
        "valve-0": None,
    }
    station.client.publish("valve-3", json.dumps(ROW))
    station.client.wait("valve-3/diagnosis", model=new)
    done = run("capture", "valve-[34]", code=1)
    assert "valve-3: capturing as" in done.stdout and "valve-4 has had no input" in done.stderr
    assert "no asset matches 'pump-*'" in run("rollback", "pump-*", code=1).stderr
