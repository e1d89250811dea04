"""An address never moves."""

import json
import shutil

import pytest
from click.testing import CliRunner

from edge.cli import main
from edge.domain.decision import Quality
from edge.domain.evidence import MEASURES
from edge.domain.symptoms import Finding
from edge.sinks import points as p
from tests.conftest import ROOT
from tests.scada import point_list, servers
from tests.station import Gateway, free_port, listening

DEFAULTS = '[defaults]\nsource = { kind = "mqtt", topic = "{name}" }\n'


def tables(*assets):
    """Each is a name, and after a space any more keys."""
    parts = (asset.partition(" ") for asset in assets)
    return DEFAULTS + "".join(f'[[asset]]\nname = "{name}"\n{more}\n' for name, _, more in parts)


@pytest.fixture
def configured(tmp_path):
    return lambda *assets: Gateway(tmp_path, "mqtt://127.0.0.1", [], tables(*assets))


@pytest.fixture
def slots(configured):
    def listed(*assets):
        rows = point_list(configured(*assets)).items()
        return {name: int(row["address"]) // 100 for (name, point), row in rows if point == "code"}

    return listed


def refusal(gateway):
    done = CliRunner().invoke(main, ["points", str(gateway.config)], catch_exceptions=False)
    assert done.exit_code == 1
    return done.stderr


def test_slots_outlast_adding_removing_and_reordering_and_are_never_reused(slots):
    assert slots("a", "b", "c slot = 2") == {"a": 1, "b": 3, "c": 2}
    assert slots("d", "c", "A") == {"A": 1, "c": 2, "d": 4}
    assert slots("b", "d slot = 9", "e") == {"b": 3, "d": 9, "e": 5}
    assert slots("f", "d", "a") == {"a": 1, "d": 9, "f": 6}


def test_a_clash_is_an_error_and_changes_nothing(configured, slots):
    slots("a", "b")
    assert "a and c both have slot 1" in refusal(configured("a", "c slot = 1"))
    assert "c and d both have slot 7" in refusal(configured("c slot = 7", "d slot = 7"))
    assert "from 1 to 654" in refusal(configured("c slot = 655"))
    assert slots("b slot = 1", "a slot = 2", "c") == {"a": 2, "b": 1, "c": 3}
    assert slots("renamed slot = 3") == {"renamed": 3}
    assert "both have slot 3" in refusal(configured("renamed", "c"))


def test_a_column_keeps_its_address_as_limits_come_and_go_and_is_never_a_formula(configured):
    def addresses(*columns):
        limits = "\n".join(f'limits."{column}".high = 1' for column in columns)
        rows = point_list(configured(f"a {limits}")).items()
        assert all(cell[:1] != "=" for _, row in rows for cell in row.values())
        return {point: row["address"] for (_, point), row in rows if point.startswith("column:")}

    assert addresses("t", "=u") == {"column:t": "140", "column:=u": "142"}
    assert addresses("code", "=U") == {"column:=U": "142", "column:code": "144"}
    assert max(addresses(*range(40)).values()) == "198"


def test_the_first_format_gives_the_addresses_that_it_gave(configured, slots, tmp_path):
    (tmp_path / "state").mkdir()
    shutil.copy(ROOT / "tests/formats/scada-1/slots.json", tmp_path / "state")
    assert slots("new", "valve-1") == {"new": 4, "valve-1": 3}
    listed = point_list(configured("valve-1 limits.leak.high = 1"))
    assert [f"{point} {row['address']}" for (_, point), row in listed.items()] == [
        *("heartbeat 1", "code 301", "severity 302", "machine_alarm 303", "instrument_alarm 304"),
        *("shelved 305", "finding 306", "quality 307", "deviation 310", "column:leak 342"),
    ]
    (tmp_path / "state/slots.json").write_text(json.dumps({"format": 2}))
    assert "upgrade valvewatch" in refusal(configured("a"))


def test_with_damaged_slots_a_gateway_diagnoses_and_guesses_no_address(station):
    port = free_port()
    gateway = station.gateway(tables("a") + servers(modbus=port))
    gateway.state.mkdir()
    (gateway.state / "slots.json").write_text("{")
    assert "slots.json cannot be read; restore it" in refusal(gateway)
    gateway.start()
    station.client.status(lambda status: "no points are served" in str(status["problems"]))
    station.client.publish("a", {"t": 1})
    station.client.wait("a/diagnosis")
    assert not listening(port)


def test_every_finding_quality_and_measure_has_a_number_of_its_own():
    for numbers, all_ in [
        (p.FINDING_NUMBERS, Finding),
        (p.QUALITY_NUMBERS, Quality),
        (p.MEASURE_PLACES, MEASURES),
    ]:
        assert len({numbers[each] for each in all_}) == len(all_) and min(numbers.values()) > 0
