"""Every block of the manual is run or read. Pages that build on each other share a test."""

import json
import re
import shutil
import tomllib

import jsonschema
import pytest
from nptdms import ChannelObject, TdmsWriter

from codegen.keys import key_path
from edge.basics.files import write_atomically
from edge.config.gateway import parse_config
from edge.domain.evidence import Evidence
from edge.gateway.schemas import json_schemas
from tests.certificates import Authority
from tests.conftest import ROOT
from tests.edge.engine.bench import HEAD
from tests.manual import COMMANDS, PAGES, blocks, made_before, run, script
from tests.station import Broker, free_port, tone
from trainer import read_machine
from trainer.classes import ClassOptions, resolve_classes
from trainer.readers import read_manifest

MESSAGES = ("diagnosis", "alarm", "event", "state", "status", "resend", "request", "reply")
FOLLOWED = set()
# Where a reader would simply wait.
ONLINE = "mosquitto_sub -t 'valvewatch/+/+/status' -C 1\n"


def follows(*pages):
    """Gives a test the `commands` of these pages."""
    FOLLOWED.update(pages)
    return pytest.mark.parametrize("commands", ["".join(map(script, pages))], ids=["+".join(pages)])


def validate(message, name):
    jsonschema.validate(message, json.loads((ROOT / f"docs/schemas/{name}.json").read_text()))


@pytest.fixture
def at_a_station(program, public_key, tmp_path):
    """Runs commands with a broker of their own in place of the one at the usual port."""
    log = tmp_path / "broker.log"
    settings = f"allow_anonymous true\nlog_type subscribe\nlog_dest file {log}"
    broker, own = Broker(program("mosquitto"), tmp_path, settings), tmp_path / "config/valvewatch"
    own.mkdir(parents=True)
    shutil.copy(key_path(), own)
    (own / "workstation.toml").write_text(f'mqtt.url = "{broker.url}"')
    options = f'-h 127.0.0.1 -p {broker.port} -i "client-$id" "$@"'
    clients = "".join(
        f"{name}() {{ id=$BASHPID; timeout --foreground 60 {program(name)} {options}; }}\n"
        for name in ("mosquitto_sub", "mosquitto_pub")
    )
    ours = {"<output of valvewatch key>": public_key, "1883": broker.port, "5020": free_port()}

    def run_there(text):
        text = re.sub("|".join(ours), lambda found: str(ours[found[0]]), text)
        return run(clients + text, tmp_path, XDG_CONFIG_HOME=str(own.parent))

    yield run_there
    broker.stop()


@pytest.fixture
def valve_gateway(valve, tmp_path):
    """The commands that start the gateway of its page."""
    shutil.copytree(valve.model_dir, tmp_path / "valve-model")
    shutil.copy(valve.bundle, tmp_path / "valve.vwb")
    config = blocks("gateway.md", "toml")[0][1]
    return f"cat > gateway.toml <<'END'\n{config}END\nvalvewatch-edge run gateway.toml &\n{ONLINE}"


@follows("README.md")
def test_the_readme(commands, tmp_path):
    run("valvewatch simulate valve --out valves.csv\n" + commands, tmp_path)
    assert (tmp_path / "model/report.html").exists()


@follows("start.md")
def test_one_recording_leads_to_an_alarm_in_the_control_room_and_a_report(
    commands, at_a_station, tmp_path
):
    alarm = """sleep() { for _ in {1..300}; do
      mosquitto_sub -t 'valvewatch/+/+/+/state' -C 1 | grep -q '"severity":2' && break
      command sleep 0.2
    done; }\n"""
    said = at_a_station(alarm + commands)
    assert "outer_race: outer race of the drive-end bearing" in said
    assert re.search(r"^unknown,,unfamiliar,,2,[\d.]+,outer_race,", said, re.M)
    assert "severity 2\n" in said
    assert re.search("^pump-a +medium +outer race of the drive-end", said, re.M)
    assert "Have a spare ready" in (tmp_path / "trial/report.html").read_text()


@follows("findings.md")
def test_the_findings_example_finds_its_fault(commands, tmp_path):
    (tmp_path / "machine.toml").write_text(blocks("findings.md", "toml")[0][1])
    assert "outer_race: outer race of the drive-end bearing" in run(commands, tmp_path)
    assert "outer race of the drive-end bearing" in (tmp_path / "page.html").read_text()


@follows("own-data.md")
def test_own_data(commands, pump, tmp_path):
    made = {
        "simulate pump --out runs": pump.data.parent,
        "train pump runs/manifest.csv --out pump-model --quick": pump.model_dir,
        "build pump-model --out pump.vwb": pump.bundle,
    }
    run(made_before(made) + commands, tmp_path)


@follows("valve.md")
def test_the_valve_model(commands, valve, tmp_path):
    shutil.copy(valve.data, tmp_path / "valves.csv")
    run(commands, tmp_path)


@follows("pump.md")
def test_the_pump_model(commands, tmp_path):
    """On healthy runs, since the suite trains classifiers by the same call."""
    healthy = "valvewatch simulate pump --out runs --runs 6; sed -i '1b;/,normal,/!d' runs/*.csv\n"
    run(healthy + commands, tmp_path)


@follows("expected.md", "history.md", "outlook.md")
def test_a_year_is_learned_replayed_and_reported(commands, tmp_path):
    assert re.search(r"^valve-03 .*\n.* should reach ", run(commands, tmp_path), re.M)


@follows("files.md")
def test_a_file_is_read_as_its_page_shows(commands, tmp_path):
    (tmp_path / "cooling.csv").write_text(
        "Cooling log\nTime;Inlet temp (°C);Flow (l/s);Corrosion\n"
        "13.03.2024 10:00;40,5;61,2;none\n13.03.2024 10:10;---;60,8;none\n"
        "13.03.2024 10:20;41,3;60,9;slight\n",
        encoding="utf-8",
    )
    with TdmsWriter(tmp_path / "pump-a.tdms") as file:
        file.write_segment([ChannelObject("g", "radial", tone(1)[:, 0], {"wf_increment": 5e-4})])
    shown = blocks("files.md", "console")[0][1].partition("\n")[2]
    assert shown.split() == run(commands, tmp_path).split()[: len(shown.split())]


@follows("gateway.md", "scada.md")
def test_a_gateway_is_commissioned(commands, at_a_station, valve, tmp_path):
    for name in ("valve.vwb", "valve-2.vwb"):
        shutil.copy(valve.bundle, tmp_path / name)
    at_a_station(commands.replace("&\n", f"&\n{ONLINE}"))
    for line in blocks("scada.md", "text")[0][1].splitlines():
        assert line in (tmp_path / "points.csv").read_text()


@follows("mqtt.md")
def test_each_message_can_be_fetched(commands, at_a_station, valve_gateway, tmp_path):
    subscribed = 'sleep() { until grep -q "client-$! " broker.log; do command sleep 0.02; done; }\n'
    at_a_station(subscribed + valve_gateway + commands)
    for name in ("diagnosis", "alarm", "event", "state", "status", "reply"):
        validate(json.loads((tmp_path / f"{name}.json").read_text()), name)
    assert (tmp_path / "again.json").read_text() == (tmp_path / "diagnosis.json").read_text()


@follows("field-loop.md")
def test_the_field_loop(commands, at_a_station, valve_gateway):
    captured = """python - <<'END' | mosquitto_pub -t scada/valve-1 -q 1 -l
import json, trainer.valve.simulator as s
print(*map(json.dumps, s.simulated_rows("normal", 200)), sep="\\n")
END
timeout 60 sh -c 'until ls state/captures/*.vwc; do sleep 0.1; done'
"""
    at_a_station(valve_gateway + captured + commands)


@follows("console.md")
def test_the_console_starts_and_ends(commands, program, request, tmp_path):
    authority = Authority(tmp_path, "ca")
    shutil.copy(authority.file, tmp_path / "ca.pem")
    settings = "allow_anonymous true\ncertfile {}\nkeyfile {}".format(*authority.issue("broker"))
    until_it_serves = """valvewatch() {
      : > said; "$(type -P valvewatch)" "$@" >> said &
      until grep 'The console is at' said; do kill -0 $!; sleep 0.1; done
      kill $!; wait $!
    }\n"""
    broker = Broker(program("mosquitto"), tmp_path, settings)
    request.addfinalizer(broker.stop)
    commands = re.sub(r"://\S+", f"://127.0.0.1:{broker.port}", commands)
    said = run(until_it_serves + commands, tmp_path, BROWSER="true")
    assert said.count("#token=") == commands.count("valvewatch console")


@pytest.mark.parametrize("page", [own for own in PAGES if own not in FOLLOWED and script(own)])
def test_any_other_page_runs_in_a_checkout(page, tmp_path):
    (tmp_path / "firmware_cfg").symlink_to(ROOT / "firmware_cfg")
    run(script(page), tmp_path)


def read_config_part(text, path, public_key):
    try:
        parts = [text] if tomllib.loads(text) else []
    except tomllib.TOMLDecodeError:  # each line is an alternative
        parts = text.splitlines()
    for part in parts:
        source = 'source = { kind = "mqtt", topic = "t" }\n' * ("source" not in part.split("#")[0])
        whole = part if "station =" in part else HEAD + source + part
        parse_config(re.sub("<output of.*>", public_key, whole).encode(), path.parent)


@pytest.mark.parametrize("page", PAGES)
def test_each_block_that_is_no_command_is_what_the_program_reads(page, public_key, tmp_path):
    for language, text in blocks(page):
        (path := tmp_path / f"block.{language}").write_text(text)
        if language == "toml" and "[[bearing]]" in text:
            assert read_machine(path).bearing
        elif language == "toml":
            read_config_part(text, path, public_key)
        elif language == "csv" and text.startswith("file,"):
            files = [tmp_path / line.partition(",")[0] for line in text.splitlines()[1:]]
            for file in files:
                write_atomically(file, b"")
            assert [entry.file for entry in read_manifest(path)] == files
        elif language == "csv":
            names = text.splitlines()[0].split(",")[1:]
            assert resolve_classes(names, ClassOptions(costs=path)).cost_matrix.max() == 50
        elif language == "json" and page != "mqtt.md":
            assert Evidence.model_validate_json(text).columns
        else:  # `text` is a drawing, or what a command prints
            assert language in (*COMMANDS, "json", "text"), f"no test reads this block:\n{text}"


def test_each_message_has_a_current_schema_and_a_valid_example():
    assert {p.name: p.read_text() for p in ROOT.glob("docs/schemas/*")} == json_schemas()
    assert set(json_schemas()) == {f"{name}.json" for name in MESSAGES}
    for name, (_, example) in zip(MESSAGES, blocks("mqtt.md", "json"), strict=True):
        validate(json.loads(example), name)


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
