"""Training and deploying from the page."""

import json
import shutil

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from playwright.sync_api import expect

from codegen.modeldir import read_recipe
from codegen.packing import Contents, pack
from edge.bundles.bundle import bundle_id, read_bundle
from edge.bundles.signatures import public_line
from tests.conftest import ROOT
from tests.trainer.console.pulled import GATEWAY, MARKUP, add_capture
from trainer.field.folder import FieldFolder
from trainer.pump.simulator import simulate_state
from trainer.valve.simulator import simulated_rows

ASSET = """
[[asset]]
name = "a1"
source = { kind = "mqtt", topic = "scada/a1", max_age = 600 }
alarms = { on_delay = 0, off_delay = 0 }
"""
JOB_MS = 300_000


def click(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def ending(page, title):
    """How the job ended; the strip is then dismissed."""
    strip = page.locator("#job:not(.running)", has_text=title)
    strip.wait_for(timeout=JOB_MS)
    text = strip.text_content()
    click(strip, "Dismiss")
    return text


def add_labelled(folder, number, state, label):
    pulled = add_capture(folder, number, simulated_rows(state, 40, seed=number))
    folder.set_labels({pulled.file: label})


def test_from_labels_to_a_named_fault_and_back(page, open_tab, station, folder, tmp_path):
    def diagnose(state):
        seen = station.client.status()["assets"]["a1"]["diagnosed"]
        for row in simulated_rows(state, 3, seed=99):
            station.client.publish("scada/a1", row)
        return station.client.status(lambda s: s["assets"]["a1"]["diagnosed"] == seen + 3)

    def deploy(card, title):
        click(card, "Deploy…")
        click(page.get_by_role("dialog"), "Deploy")
        return ending(page, title)

    for number, state in enumerate(["normal"] * 4 + ["severe"] * 3):
        add_labelled(folder, number, state, {"normal": "normal", "severe": "leak"}[state])
    add_labelled(folder, 7, "severe", None)
    station.running(ASSET)
    diagnose("normal")
    open_tab("Models", station.broker.url)
    cards, state = page.locator("article"), page.locator(".state.large")

    page.get_by_label("Quick").check()
    click(page, "Train a baseline")
    assert "done" in ending(page, "Train a baseline")
    (baseline,) = (tmp_path / "models").iterdir()
    assert read_recipe(baseline).baseline
    assert list(read_recipe(baseline).learned.values()) == ["normal"] * 4
    assert "runs model" in deploy(cards, "Deploy")
    expect(cards.locator(".running")).to_be_visible()
    first = diagnose("severe")["assets"]["a1"]["model"]
    expect(state).to_have_text("unfamiliar")

    click(cards, "Retrain")
    assert "Keep the candidate" in ending(page, "Retrain")
    expect(cards).to_have_count(2)
    candidate = cards.first
    expect(candidate).to_contain_text("compared better")
    expect(candidate.locator("table").first).to_contain_text("False alarms")
    expect(candidate.locator("details table")).to_contain_text(f"Cost: {baseline.name}")
    candidate.get_by_text("Each event").click()
    candidate.get_by_role("row", name="leak").get_by_role("link", name="2026-01-07").click()
    expect(page.locator("[aria-selected=true]")).to_contain_text(["2026-01-07"])
    page.go_back()
    page.get_by_label("Quick").check()

    click(candidate, "Run as shadow")
    assert "as a shadow" in ending(page, "Deploy")
    assert diagnose("severe")["assets"]["a1"]["model"] == first
    expect(page.locator(".tab")).to_contain_text("unknown → leak")
    expect(page.locator("h1 + .bar")).to_contain_text("shadow differs")
    click(page, "End shadow")
    expect(page.locator(".mark.shadow")).to_have_count(0)

    assert "Compiling" not in deploy(candidate, "Deploy")
    diagnose("severe")
    expect(state).to_have_text("leak")
    click(cards.last, "Retrain")  # what runs has seen these events, and is no fair rival
    expect(page.locator("#job.running")).to_contain_text(f"compared with {baseline.name}")
    click(page, "Cancel")
    ending(page, "Retrain")

    # On another asset the comparison says nothing, and a lost class needs a yes.
    add_capture(FieldFolder(tmp_path / "field").asset(GATEWAY, "a2"), 1, [{"flow": 1.5}])
    here = page.url
    page.goto(here.replace("/a1/", "/a2/"))
    expect(candidate).to_contain_text("not been compared on the captures of test/gw1/a2")
    expect(page.get_by_text("compared better")).to_have_count(0)
    page.goto(here)
    click(cards.last, "Deploy…")
    click(page.get_by_role("dialog"), "Deploy")
    expect(page.get_by_label("Lose the fault classes leak")).not_to_be_checked()
    click(page.get_by_role("dialog"), "Cancel")

    click(page, "Roll back…")
    expect(page.get_by_role("dialog")).to_contain_text("It cannot name leak")
    click(page.get_by_role("dialog"), "Roll back")
    expect(cards.last.locator(".running")).to_be_visible()
    assert station.client.status()["assets"]["a1"]["model"] == first

    # One that compared worse must be forced.
    worse = tmp_path / "models" / "worse"
    shutil.copytree(baseline, worse)
    read_recipe(worse).model_copy(update={"comparison": "worse"}).save(worse)
    page.reload()
    click(page.get_by_role("article", name="worse"), "Deploy…")
    click(page.get_by_role("dialog"), "Deploy")
    page.get_by_label("Force").check()
    click(page.get_by_role("dialog"), "Deploy")
    expect(page.locator("#job.done")).to_contain_text("runs model", timeout=JOB_MS)
    assert station.client.status()["assets"]["a1"]["model"] != first
    expect(page.locator("h1 + .bar")).to_contain_text("model worse")
    click(page, "Roll back…")
    click(page.get_by_role("dialog"), "Roll back")
    expect(page.locator("h1 + .bar")).to_contain_text(f"model {baseline.name}")
    assert page.locator("#job").is_hidden()


def test_a_rollback_from_a_second_tab_goes_no_further(page, open_tab, station, valve, user_key):
    gateway, ids = station.running(ASSET), []
    contents = read_bundle(valve.bundle, [public_line(user_key)])
    files = {name: contents.read(name) for name in contents.members if name != "manifest.json"}
    for name in "abc":
        data = pack(Contents(contents.manifest, files | {name: b""}), user_key)
        (path := station.folder / name).write_bytes(data)
        gateway.command("install", "a1", path)
        ids.append(bundle_id(data))
    station.client.status()
    open_tab("Models", station.broker.url)
    click(page, "Roll back…")
    expect(page.get_by_role("dialog")).to_contain_text(ids[1])
    gateway.command("rollback", "a1")
    click(page.get_by_role("dialog"), "Roll back")
    expect(page.locator(".notice.failed")).to_contain_text(f"is not {ids[1]}")
    assert station.client.status()["assets"]["a1"]["model"] == ids[1]


def test_a_report_opens_with_no_script_and_its_warnings_reach_the_deploy_dialog(
    page, open_tab, station, tmp_path
):
    old = shutil.copytree(ROOT / "tests/formats/v1/valve", tmp_path / "models/old")
    read_recipe(old).model_copy(update={"comparison": "better"}).save(old)
    new = shutil.copytree(old, tmp_path / "models/new")
    (new / "metrics.json").write_text(
        json.dumps({"verdict": "Use with care", "warnings": [MARKUP]})
    )
    (new / "report.html").write_text("<h1>Findings</h1>")
    station.running(ASSET)
    open_tab("Models", station.broker.url)
    card = page.get_by_role("article", name="old")
    expect(card).to_contain_text(json.loads((old / "metrics.json").read_text())["warnings"][0])
    expect(card).to_contain_text("not compared")
    expect(card.get_by_role("button", name="Report")).to_have_count(0)

    click(card := page.get_by_role("article", name="new"), "Report")
    expect(page.frame_locator("iframe").get_by_role("heading")).to_have_text("Findings")
    assert page.locator("iframe").get_attribute("sandbox") == ""
    assert page.frames[1].evaluate("origin") == "null"
    click(page, "Close")
    click(card, "Deploy…")
    for place in (card, page.get_by_role("dialog")):
        expect(place).to_contain_text("Use with care")
        expect(place.get_by_role("listitem")).to_have_text([MARKUP])


def test_a_pumps_baseline_is_trained_from_its_vibration(page, open_tab, folder, tmp_path):
    for number in range(4):
        pulled = add_capture(folder, number, simulate_state("normal", 8, number)[:, :2])
        folder.set_labels({pulled.file: "Healthy"})
    open_tab("Models")
    click(page, "Train a baseline")
    assert "done" in ending(page, "Train")
    recipe = read_recipe(next((tmp_path / "models").iterdir()))
    assert (recipe.kind, recipe.classes.names) == ("pump", ("Healthy",))


def test_a_job_that_is_cancelled_or_fails_leaves_nothing_and_bundles_get_the_given_key(
    page, open_tab, folder, tmp_path
):
    models, key = tmp_path / "models", Ed25519PrivateKey.generate()
    for number in range(3):
        add_labelled(folder, number, "normal", "normal")
    open_tab("Models", key=key)
    click(page, "Train a baseline")
    expect(page.locator("#job.running")).to_contain_text("Learning from 3 capture(s)")
    click(page, "Cancel")
    assert "cancelled" in ending(page, "Train")
    assert list(models.iterdir()) == []

    click(page, "Train a baseline")
    assert "done" in ending(page, "Train")
    (model,) = models.iterdir()
    click(page, "Retrain")
    assert "failed" in (text := ending(page, "Retrain")) and "nothing to learn" in text
    assert list(models.iterdir()) == [model]

    expect(page.get_by_role("button", name="Deploy…")).to_be_disabled()
    (users := models / f"{model.name}.vwb").write_bytes(b"the user's own")
    click(page, "Build")
    assert "Wrote" in ending(page, "Build")
    assert read_bundle(models / "bundles" / users.name, [public_line(key)]).manifest.baseline
    assert users.read_bytes() == b"the user's own"
