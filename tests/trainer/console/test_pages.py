"""Plots and labelling in Chromium, on a pulled folder with no broker."""

import json
import re

import pytest
from playwright.sync_api import expect

from edge.bundles.bundle import bundle_id
from edge.domain.evidence import Evidence
from edge.domain.symptoms import Finding
from tests.edge.machinery.rig import Rig
from tests.station import tone, until
from tests.trainer.console.drawn import drawn_peaks
from tests.trainer.console.pulled import (
    GATEWAY,
    MARKUP,
    RATE_HZ,
    add_capture,
    add_event,
    add_trend,
    diagnosis,
)
from tests.trainer.field.plant import HOT, USUAL, Plant
from trainer.field import history


@pytest.fixture
def files(folder):
    """Newest first: an alarm of two captures, then three routine ones."""
    routine = [add_capture(folder, n, tone(1, channels=2, seed=n)) for n in (1, 2, 3)]
    loud = tone(1, channels=2, hz=120) * [4, 8]
    alarm = [add_capture(folder, n, loud, "alarm", event=4) for n in (4, 5)]
    return [pulled.file for pulled in reversed(routine + alarm)]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def type_label(page, name):
    press(page, "n")
    page.get_by_role("textbox", name="Name").fill(name)
    press(page, "Enter")


def test_events_are_labelled_by_keyboard_and_undone_step_by_step(page, open_tab, folder, files):
    folder.set_labels({files[3]: "old"})
    open_tab("Captures")
    labels = page.locator(".rows .label")
    expect(labels).to_have_text(["", "", "old", ""])

    type_label(page, "worn  bearing")
    expect(labels).to_have_text(["worn bearing", "", "old", ""])
    press(page, "Shift+ArrowDown", "1", "3")  # without waiting for the first to be saved
    expect(labels).to_have_text(["worn bearing", "normal", "normal", "worn bearing"])
    worn = dict.fromkeys([*files[:2], files[4]], "worn bearing")
    assert folder.labels() == worn | dict.fromkeys(files[2:4], "normal")

    press(page, "a", "0")
    expect(labels).to_have_text([""] * 4)
    press(page, "u", "Control+z", "u")
    expect(labels).to_have_text(["worn bearing", "", "old", ""])
    press(page, "u")
    expect(page.get_by_role("button", name="Undo")).to_be_disabled()
    assert folder.labels() == {files[3]: "old"}

    type_label(page, "unknown")
    expect(page.locator(".notice.failed")).to_contain_text("cannot be a class")
    assert folder.labels() == {files[3]: "old"}


def test_keys_keep_their_labels_after_a_reload(page, open_tab, folder, files):
    open_tab("Captures")
    expect(page.locator(".rows .event")).to_have_count(4)
    for name in ("worn", "dry"):
        type_label(page, name)
        expect(page.locator(".keys")).to_contain_text(name)
    page.reload()
    expect(page.locator(".keys")).to_contain_text("1normal2worn3dry")
    press(page, "End", "2")
    until(lambda: folder.labels().get(files[-1]) == "worn")


def test_one_capture_shows_its_own_verdicts_and_is_labelled_apart(
    page, open_tab, folder, classifier
):
    plant = Plant(folder, classifier)
    plant.run((5, USUAL), (120, HOT))
    alarm, *routine = (pulled.file for pulled in plant.pull())
    open_tab("Captures")
    said = page.locator(".said")
    expect(said).to_contain_text("Reason alarm: faultDiagnosis hotSeverity high")
    expect(said).to_contain_text(re.compile(r"above expected at temp.*All rows 5 normal, 25 hot"))
    press(page, "ArrowRight")
    expect(said).to_contain_text("Reason routine")
    press(page, "o", "1")
    expect(said).to_contain_text("Label normalCheck the label: the gateway said hot")
    assert folder.labels() == {routine[0]: "normal"}
    press(page, "o")
    type_label(page, "overheated")
    expect(page.locator(".rows .label")).to_have_text("normal, overheated")
    assert folder.labels()[alarm] == "overheated"


def test_a_version_1_capture_of_healthy_running_is_no_part_of_the_alarms_event(
    page, open_tab, folder
):
    alarm = add_capture(folder, 1, tone(1, channels=1), "alarm")
    add_capture(folder, 2, tone(1, channels=1), event=1)
    open_tab("Captures")
    expect(page.locator(".rows .event")).to_have_count(2)
    press(page, "End")
    type_label(page, "worn")
    until(lambda: folder.labels() == {alarm.file: "worn"})


def test_a_capture_is_plotted_against_a_baseline_that_follows_the_labels(
    page, open_tab, folder, files
):
    open_tab("Captures")
    drawn = page.locator(".capture[aria-busy=false]")
    expect(drawn).to_contain_text("Baseline: the earliest 3 routine")
    waveform, usual, own, _, _ = drawn_peaks(page)
    assert (waveform, usual * 2**0.5, own * 2**0.5) == pytest.approx((4.2, 1, 4), rel=0.05)

    press(page, "c", "ArrowRight")
    expect(drawn).to_contain_text("2 of 2")
    assert drawn_peaks(page)[2] * 2**0.5 == pytest.approx(8, rel=0.05)

    (folder.path / files[3]).unlink()
    press(page, "j", "1")
    expect(drawn.locator(".failed")).to_contain_text(files[3].rpartition("/")[2])
    press(page, "Home")
    expect(drawn.locator(".baseline")).to_contain_text("1 capture(s) labelled normal")


def test_a_reload_keeps_the_filter_the_capture_and_its_axes(page, open_tab, folder, files):
    open_tab("Captures")
    drawn = page.locator(".capture[aria-busy=false]")
    page.get_by_label("Show", exact=True).select_option("Routine")
    page.get_by_role("option").filter(has_text="2026-01-03").click()
    expect(drawn.locator("h2")).to_contain_text("2026-01-03")  # until then it has no channels
    press(page, "c")
    page.get_by_label("Axes").select_option("velocity")
    expect(page).to_have_url(re.compile("(?=.*axes=velocity)(?=.*channel=1)"))
    page.reload()
    expect(drawn).to_contain_text("Spectrum: mm/s RMS against Hz")
    expect(drawn.locator("h2")).to_contain_text("2026-01-03")
    expect(page.get_by_label("Channel")).to_have_value("1")
    expect(page.locator(".rows .event")).to_have_count(3)


def test_spectra_are_marked_from_the_machine_of_the_assets_model(page, open_tab, folder, tmp_path):
    rig = Rig(RATE_HZ, 1480, resonance_hz=700)
    add_capture(folder, 1, rig.run(4, Finding.OUTER_RACE, size=3).T)
    (model := tmp_path / "models/m").mkdir(parents=True)
    (model / "spec.json").write_text(json.dumps({"machine": rig.machine.model_dump()}))
    (model / "recipe.json").touch()
    model.with_suffix(".vwb").write_bytes(b"bundle")
    said = diagnosis(0, Evidence(), {}).model_copy(update={"model": bundle_id(b"bundle")})
    history.add_messages(lambda _: folder, [said])
    open_tab("Captures")
    page.get_by_label("Axes").select_option("orders")
    drawn = page.locator(".capture[aria-busy=false]")
    expect(drawn).to_contain_text("Spectrum: mm/s RMS against orders")
    expect(drawn).to_contain_text("Speed, rpm148")
    expect(drawn.locator("figcaption").last).to_contain_text("outer race")
    page.locator(".brand").click()
    expect(page.locator("tr.asset")).to_contain_text(f"{GATEWAY} · m")


def test_markup_in_names_labels_and_details_is_shown_as_text(page, open_tab, folder, tmp_path):
    def shown_as_text(*selectors):
        for selector in selectors:
            expect(page.locator(selector).first).to_contain_text(MARKUP)
        assert page.locator("img, b:has-text('x')").count() == 0

    add_trend(folder, range(3), [1.0, 2.0, 3.0], name=MARKUP)
    add_event(folder, 1, "raised", alarm=MARKUP, severity=MARKUP, detail=MARKUP)
    add_capture(folder, 1, [{MARKUP: 1.5, "note": MARKUP}, {MARKUP: 2.5, "note": MARKUP}])
    add_capture(folder, 2, tone(1, channels=1), name=MARKUP)
    open_tab("Trend")
    shown_as_text("figcaption .key", ".events td:last-child", ".events .severity")

    page.get_by_role("link", name="Captures").click()
    shown_as_text(".capture select")
    type_label(page, MARKUP)
    shown_as_text(".rows .label", ".keys", ".columns", "figcaption")


def test_a_long_list_draws_only_what_is_in_sight(page, open_tab, folder):
    first = add_capture(folder, 0, [{"flow": 1.5}, {"flow": 2.5}])
    copies = [{"id": f"{n:012x}", "event": f"{n:012x}"} for n in range(1, 3000)]
    folder.register(
        [first.model_copy(update={"info": first.info.model_copy(update=c)}) for c in copies]
    )
    open_tab("Captures")
    expect(page.locator(".side")).to_contain_text("3,000 events")
    press(page, "End")
    expect(page.locator(".capture h2 + .hint")).to_have_text(first.info.id)
    expect(page.locator("[aria-selected=true]")).to_be_in_viewport()
    assert page.locator(".rows .event").count() < 60
