import errno
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from edge.cli import main
from edge.config.gateway import parse_config
from edge.errors import PlainErrors, ValvewatchError

CONFIG = """station = "s"
gateway = "g"
heartbeat = 2
asset = [{ name = "a", source = { kind = "mqtt", topic = "t" } }]
[mqtt]
url = "mqtts://broker"
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("heartbeat = 2", "journal_mb = 2e6", "journal_mb: must be at most 1,000,000"),
        ("= 2", '= "2 s"', "heartbeat: must be a number, without a unit"),
        ('"s"', "7", "station: must be text, in quotation marks"),
        (', topic = "t"', "", "asset.0.source.0.topic: is missing; add it"),
        ('{ kind = "mqtt", topic = "t" }', "[]", "asset.0.source: must list at least 1"),
        ("heartbeat = 2", 'trusted_keys = "k"', "trusted_keys: must be a list, in square brackets"),
        ('"a",', '"a", alarms = 5,', "asset.0.alarms: must be a table of keys"),
    ],
)
def test_a_mistake_in_the_config_is_told_once_in_its_own_terms(old, new, message):
    with pytest.raises(ValvewatchError) as error:
        parse_config(CONFIG.replace(old, new).encode(), Path())
    assert str(error.value) == message


def test_an_option_out_of_range_is_named_as_it_was_typed(tmp_path):
    (config := tmp_path / "gateway.toml").write_text(CONFIG)
    result = CliRunner().invoke(main, ["shelve", str(config), "a", "--for", "91d"])
    assert result.stderr == "Error: --for: must be at most 90 days\n"


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.ENOMEM, "mmap")])
def test_running_out_of_memory_is_one_line_with_a_remedy(error):
    def hungry():
        raise error

    group = PlainErrors(commands=[click.Command("hungry", callback=hungry)])
    result = CliRunner().invoke(group, ["hungry"], catch_exceptions=False)
    assert result.exit_code == 1 and result.stderr.startswith("Error: out of memory; close")
