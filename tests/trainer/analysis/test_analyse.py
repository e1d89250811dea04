import json
import tracemalloc
from base64 import b64decode
from contextlib import closing

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from playwright.sync_api import sync_playwright

import trainer
from edge.domain.channels import Channel
from edge.domain.symptoms import Finding
from edge.errors import ValvewatchError
from edge.machinery.baseline import fit_baseline
from tests.edge.machinery.rig import Rig
from tests.trainer.console.conftest import QUIET
from trainer.analysis.pieces import Pieces
from trainer.cli.main import main

RIG = Rig()
MACHINE = """speed_rpm = 1400
[[bearing]]
name = "<i>end</i>"
orders = { outer = 3.585, inner = 5.415, ball = 2.357, cage = 0.398 }
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "machine.toml").write_text(MACHINE)
    signal = np.concatenate([RIG.run(3, seed=1), RIG.run(3, Finding.OUTER_RACE)])
    np.savetxt("run.csv", signal.T, "%.5f", ",", header="motor,<b>$pump$", comments="")
    return tmp_path


def run(*arguments, code=0):
    result = CliRunner().invoke(main, ["analyse", *arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def wav(path, signal):
    soundfile.write(path, signal.T, 12000, subtype="FLOAT")
    return path


def test_json_has_the_measured_speed_and_the_findings(files):
    found = json.loads(run("run.csv", "--rate=12000", "--machine=machine.toml", "--json").stdout)
    assert found["speed_rpm"] == pytest.approx(RIG.rpm, abs=2)
    (finding,) = found["findings"]
    assert (finding["name"], finding["where"]) == ("outer_race", "<b>$pump$")
    assert "87 Hz" in finding["text"]


def test_with_no_speed_it_names_no_part_and_says_why(files):
    found = json.loads(run("run.csv", "--rate=12000", "--json").stdout)
    assert found["speed_rpm"] is None
    assert [finding["name"] for finding in found["findings"]] == ["bearing"]
    assert "give --speed" in found["notes"][0]


def test_speed_overrides_the_machines_and_channels_are_chosen(files):
    text = run(
        "run.csv", "--rate=12000", "--machine=machine.toml", "--speed=1500", "--channels=motor"
    ).stdout
    assert "stated as 1500" in text and "No clear finding" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "gives no sampling rate"),
        (("--rate=12000", "--speed=100"), "record for at least 7.2 s"),
        (("--rate=60", "--speed=1450"), "too slow for a shaft"),
        (("--rate=12000", "--speed=nan"), "speed"),
        (("--rate=12000", "--machine=run.csv"), "is it the machine file"),
        (("--rate=12000", "--out=run.csv"), "is an input"),
    ],
)
def test_a_mistake_is_one_line(files, arguments, message):
    assert message in run("run.csv", *arguments, code=1).stderr


def test_gaps_and_dead_channels_are_left_out_and_told(tmp_path):
    signal = np.concatenate([RIG.run(6, Finding.INNER_RACE), np.zeros((1, 72000))])
    signal[:, 30000] = np.nan
    found = trainer.analyse(wav(tmp_path / "a.wav", signal), RIG.machine)
    assert [symptom.finding for symptom in found.findings] == ["inner_race"]
    assert any("channel 1 is flat" in note for note in found.notes)
    with pytest.raises(ValvewatchError, match="every channel is flat"):
        trainer.analyse(wav(tmp_path / "b.wav", signal[1:]), RIG.machine)


def test_against_a_baseline_it_gives_the_rise(tmp_path):
    against = fit_baseline([(RIG.run(12, seed=9), 1450)], 12000, [Channel()], RIG.machine)
    found = trainer.analyse(wav(tmp_path / "a.wav", RIG.run(mm_s={1: 3.8})), against=against)
    assert [symptom.finding for symptom in found.findings] == ["shaft_1x"]
    assert "up 10 dB" in found.findings[0].text


def test_a_long_recording_is_sampled_to_its_end_in_bounded_memory(tmp_path):
    ramp = np.arange(16_000_000, dtype=np.float32)[None]
    pieces = Pieces(trainer.read_recording(wav(tmp_path / "long.wav", ramp)), 16000, [0], 1, 16000)
    tracemalloc.start()
    ends = [(piece[0, 0], piece[0, -1]) for piece in pieces]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(ends), ends[0][0], ends[-1][1]) == (48, 0, ramp[0, -1])
    assert {last - first for first, last in ends} == {15999}
    assert peak < ramp.nbytes / 2


def test_the_page_marks_the_finding_and_keeps_users_text_as_text(files, program):
    run("run.csv", "--rate=12000", "--machine=machine.toml", "--out=new/page.html")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)) as b,
    ):
        page = b.new_page(viewport={"width": 700, "height": 900})
        page.goto((files / "new/page.html").as_uri())
        assert "<i>end</i> bearing, on <b>$pump$" in page.locator(".verdict").inner_text()
        assert page.locator("h2").all_inner_texts() == ["<b>$pump$", "motor"]
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 4
        assert page.evaluate("document.documentElement.scrollWidth") == 700
        source = page.locator("img").first.get_attribute("src")
    assert b"found: outer_race" in b64decode(source.partition(",")[2])
