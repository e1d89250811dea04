"""The manual's commands run as written, in the order that a reader meets them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from edge.gateway.schemas import json_schemas
from tests.conftest import ROOT

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
MESSAGES = ("diagnosis", "alarm", "event", "state", "status", "resend", "request", "reply")


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in found if language in languages]


def script(*pages):
    parts = []
    for language, text in (block for page in pages for block in blocks(page, "sh", "python")):
        if not text.startswith("make "):  # `make test` is what runs this
            parts.append(text if language == "sh" else f"python - <<'END'\n{text}END\n")
    return "".join(parts)


def run(text, folder):
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with (folder / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-exc", text],
            cwd=folder,
            env=env,
            stdout=output,
            stderr=output,
            process_group=0,
        )
        try:
            code = shell.wait(600)
        finally:
            subprocess.run(["kill", "-KILL", "--", f"-{shell.pid}"], capture_output=True)
    assert code == 0, (folder / "output").read_text()[-3000:]


def validate(message, name):
    jsonschema.validate(message, json.loads((ROOT / f"docs/schemas/{name}.json").read_text()))


def test_the_readme(tmp_path):
    run("valvewatch simulate valve --out valves.csv\n" + script("README.md"), tmp_path)
    assert (tmp_path / "model/report.html").exists()


def test_the_findings_page(tmp_path):
    (tmp_path / "machine.toml").write_text(blocks("docs/findings.md", "toml")[0][1])
    run(script("docs/findings.md"), tmp_path)
    assert "outer race of the drive-end bearing" in (tmp_path / "page.html").read_text()


def test_from_own_data_to_a_gateway_its_messages_and_the_field_loop(
    station, public_key, program, tmp_path
):
    port = str(station.broker.port)
    config = blocks("docs/gateway.md", "toml")[0][1].replace(
        "<output of valvewatch key>", public_key
    )
    (tmp_path / "gateway.toml").write_text(config.replace("1883", port))
    clients = "".join(
        f'{name}() {{ timeout 60 {program(name)} -h 127.0.0.1 -p {port} "$@"; }}\n'
        for name in ("mosquitto_sub", "mosquitto_pub")
    )
    # Where a reader would simply wait: for the gateway to come up, and for rows to be captured.
    online = "mosquitto_sub -t 'valvewatch/+/+/status' -C 1\n"
    rows = """python - <<'END' | mosquitto_pub -t scada/valve-1 -q 1 -l
import json, trainer.valve.simulator as s
print(*map(json.dumps, s.simulated_rows("normal", 200)), sep="\\n")
END
until ls state/captures/*.vwc; do sleep 0.2; done
"""
    gateway = script("docs/gateway.md", "docs/scada.md").replace("&\n", f"&\n{online}")
    text = (
        clients
        + script("docs/own-data.md", "docs/valve.md", "docs/expected.md", "docs/history.md")
        + script("docs/outlook.md", "docs/pump.md", "docs/security.md")
        + gateway
    )
    text += script("docs/mqtt.md") + rows + script("docs/field-loop.md")
    run(text.replace("1883", port), tmp_path)
    for name in ("diagnosis", "alarm", "event", "state", "status", "reply"):
        validate(json.loads((tmp_path / f"{name}.json").read_text()), name)
    assert (tmp_path / "again.json").read_text() == (tmp_path / "diagnosis.json").read_text()


def test_each_message_has_a_current_schema_and_a_valid_example():
    assert {p.name: p.read_text() for p in ROOT.glob("docs/schemas/*")} == json_schemas()
    assert set(json_schemas()) == {f"{name}.json" for name in MESSAGES}
    for name, (_, example) in zip(MESSAGES, blocks("docs/mqtt.md", "json"), strict=True):
        validate(json.loads(example), name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
