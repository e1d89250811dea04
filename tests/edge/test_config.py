from pathlib import Path

import pytest

from edge.config.gateway import parse_config, read_config
from edge.errors import ValvewatchError
from tests.conftest import ROOT

GOOD = """station = "楚雄"
gateway = "gw1"
[mqtt]
url = "mqtts://broker"
[[asset]]
name = "a"
bundle = "models/a.vwb"
source = { kind = "mqtt", topic = "scada/a" }
"""


def test_paths_start_at_the_file_and_notepad_may_have_saved_it(tmp_path):
    (tmp_path / "g.toml").write_text(GOOD, encoding="utf-8-sig", newline="\r\n")
    config = read_config(tmp_path / "g.toml")
    assert (config.state_dir, config.asset[0].bundle) == (
        tmp_path / "state",
        tmp_path / "models/a.vwb",
    )
    assert config.mqtt.address == ("broker", 8883)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"mqtts://broker"', '"mqtt://broker"', "not encrypted"),
        ('"mqtts://broker"', '"mqtts://me:secret@broker"', "password_file"),
        ('"mqtts://broker"', '"mqtts://broker"\npassword = "secret"', "mqtt.password: unknown key"),
        ('"mqtts://broker"', '"mqtts://broker:port"', "Port"),
        ('name = "a"', 'name = "a/#"', "asset.0.name"),
        ('name = "a"', 'name = ".."', "asset.0.name"),
        ('name = "a"', 'name = ""', "asset.0.name"),
        ('name = "a"', 'name = "cmd"', "rename"),
        ('name = "a"', 'name = "a"\nreport_intervall = 1', "report_intervall: unknown key"),
        ('name = "a"', 'name = "a"\nlimits = { t = { high = 1, low = 2 } }', "low must be below"),
        ('name = "a"', 'name = "a"\nlimits = { t = [{ high = 1 }, { high = 2 }] }', "graver"),
        ("[mqtt]", "[defaults]\nslot = 1\n[mqtt]", "defaults.slot: each asset needs its own"),
        ("[mqtt]", "[defaults]\nsorce = 1\n[mqtt]", "defaults.sorce: unknown key"),
        ("[mqtt]", "[defaults]\nalarms.on_delay = -1\n[mqtt]", "^defaults.alarms.on_delay: must"),
        ("[mqtt]", "[defaults]\nlimits" + ".a" * 5000 + " = 1\n[mqtt]", "nested"),
        ("[mqtt]", "[iec105]\n[mqtt]", "iec105: unknown key"),
        ("[mqtt]", "[iec104]\n[mqtt]", "^iec104.listen: is missing"),
        ("[mqtt]", '[iec104]\nlisten = "0.0.0.0:2404"\n[mqtt]', "^iec104: .* needs `allow`"),
        ("[mqtt]", '[modbus_server]\nlisten = "[::]:502"\n[mqtt]', "needs `allow`"),
        ("[mqtt]", "[modbus_server]\nlisten = 502\n[mqtt]", "IP address of this gateway"),
        ("[mqtt]", '[iec104]\nlisten = "127.0.0.1:1"\nallow = ["hmi"]\n[mqtt]', "iec104.allow.0"),
        ('"gw1"', '"gw1"\ntrusted_keys = ["abc"]', "valvewatch key"),
        ('kind = "mqtt"', 'kind = "can"', "one of pcm"),
        ('"scada/a"', '"scada/+"', "wildcards"),
        (', topic = "scada/a"', "", "source.0.topic"),
        (
            "[[asset]]",
            '[[asset]]\nname = "A"\nsource = { kind = "mqtt", topic = "t" }\n[[asset]]',
            "two",
        ),
        ("[mqtt]", "[mqtt", "line 3"),
        ("[mqtt]", "x = " + "[" * 5000, "not TOML"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_and_no_secret_is_repeated(old, new, cause):
    with pytest.raises(ValvewatchError, match=cause) as error:
        parse_config(GOOD.replace(old, new).encode(), Path())
    assert "secret" not in str(error.value)


def test_assets_inherit_the_defaults_that_they_do_not_replace_or_drop():
    head = GOOD.partition("[[asset]]")[0]
    plain, merged, other = parse_config(
        f"""{head}[defaults]
        bundle = "{{name}}.vwb"
        source = {{ kind = "mqtt", topic = "scada/{{name}}", max_age = 9, partial = true }}
        limits = {{ t = {{ high = 80, severity = "low" }} }}
        [[asset]]
        name = "a"
        [[asset]]
        name = "b"
        source.partial = false
        limits = {{ t.high = 90, u.low = 1 }}
        [[asset]]
        name = "c"
        source = {{ kind = "mqtt", topic = "own" }}
        bundle = false
        limits.t = false""".encode(),
        Path(),
    ).asset
    assert [asset.bundle for asset in (plain, merged, other)] == [
        Path("a.vwb"),
        Path("b.vwb"),
        None,
    ]
    assert [(s.topic, s.max_age, s.partial) for a in (plain, merged, other) for s in a.source] == [
        ("scada/a", 9, True),
        ("scada/b", 9, False),
        ("own", 60, False),
    ]
    assert [(n, level.high, level.severity) for n, (level,) in merged.limits.items()] == [
        ("t", 90, "low"),
        ("u", None, "high"),
    ]
    assert (plain.limits["t"][0].high, other.limits) == (80, {})


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("firmware_cfg/gateway*.toml")), ids=lambda p: p.name
)
def test_the_example_configs_make_working_assets(path):
    from edge.assets.asset import Asset
    from edge.engine.saved import Output

    output = Output(print, print, {}, 1)
    assert all(Asset(asset, output, print).sources for asset in read_config(path).asset)
