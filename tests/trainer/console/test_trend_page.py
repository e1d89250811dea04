"""The ranking and the trend in Chromium, on a pulled folder with no broker."""

import math
from itertools import pairwise

import numpy as np
from playwright.sync_api import expect

from edge.domain.symptoms import Finding
from tests.station import until
from tests.trainer.console.drawn import drawn, drawn_peaks
from tests.trainer.console.pulled import (
    GATEWAY,
    MARKUP,
    add_column_hours,
    add_event,
    add_trend,
    unix_ms,
)
from trainer.field.folder import FieldFolder
from trainer.outlook.report import field_report


def drag(page, start, stop):
    """Between these shares of the plot's width."""
    box = page.locator(".canvas").first.bounding_box()
    (left, right), y = (box["x"] + share * box["width"] for share in (start, stop)), box["y"] + 99
    page.mouse.move(left, y)
    page.mouse.down()
    page.mouse.move(right, y, steps=4)
    page.mouse.up()
    return right, y


def test_the_first_page_ranks_as_the_report_does_and_leads_to_the_forecast(page, serve, tmp_path):
    field, hours = FieldFolder(tmp_path / "field"), np.arange(60 * 24)
    noise = np.random.default_rng(0).normal(0, 0.2, len(hours))
    for name, rise in {"a-flat": 0, "b-slow": 2, "c-alarmed": 0, "d-fast": 3}.items():
        add_column_hours(field.asset(GATEWAY, name), hours, 50, noise + rise * hours / hours[-1])
    cause = {"detail": MARKUP, "finding": Finding.OUTER_RACE, "where": "casing"}
    add_event(field.asset(GATEWAY, "c-alarmed"), 9, "raised", alarm="x", severity="low", **cause)
    add_event(field.asset(GATEWAY, "c-alarmed"), 8, "model", model="5e1f0c27a9d3", detail="")
    order = [own.name for own in field_report(field.path).assets]
    assert order == ["c-alarmed", "d-fast", "b-slow", "a-flat"]
    (damaged := field.asset(GATEWAY, "a-damaged").path / "history/hours").mkdir(parents=True)
    (damaged / "2026.parquet").write_text("not Parquet")

    page.goto(serve())
    rows = page.locator("tr.asset")
    expect(rows.get_by_role("link")).to_have_text([*order, "a-damaged"])
    expect(rows.first).to_contain_text(f"5e1f0c27a9d3outer race at casing: {MARKUP}")
    expect(rows.first.locator(".severity")).to_have_text("low")
    expect(rows.nth(3)).to_contain_text("no trend")
    expect(rows.last).to_contain_text("parquet")
    expect(page.locator(".sketch")).to_have_count(4)

    page.get_by_label("Filter").fill("should reach")
    expect(rows).to_have_count(2)
    page.get_by_role("link", name="d-fast").click()
    expect(page.locator("[aria-busy=false] figure").last).to_contain_text("should reach 4 K")
    expected, measured, residual, forecast = drawn_peaks(page)
    assert (round(expected), round(measured - residual), round(forecast)) == (50, 50, 4)
    page.go_back()
    expect(rows).to_have_count(2)


def test_a_trend_leaves_gaps_empty_zooms_and_shows_all_on_a_double_click(page, open_tab, folder):
    hours = [*range(300), 500, *range(700, 1000)]
    add_trend(folder, hours, [7.5 if hour == 100 else 2.5 for hour in hours])
    add_event(folder, 100, "raised", alarm="fault", severity="high", detail="leak")
    add_event(folder, 800, "model", model="abc", detail="installed")
    open_tab("Trend")
    tab = page.locator("[aria-busy=false]")
    expect(tab).to_contain_text("2 events in view")
    assert drawn_peaks(page, "Patch") == [7.5]
    ((x, _),) = drawn(page)
    steps = [after - before for before, after in pairwise(x)]
    assert max(filter(math.isfinite, steps)) <= unix_ms(2) - unix_ms(0)
    assert drawn(page, "Scatter")[-1][0] == [unix_ms(500)]

    left, y = drag(page, 0.6, 0.9)
    expect(tab).to_contain_text("1 event in view")
    expect(tab.locator("tbody")).to_contain_text("model changed")
    assert drawn_peaks(page, "Patch") == [2.5]
    page.mouse.move(left - 20, y)
    expect(page.locator(".cursor .value")).to_have_text("2.5")

    add_trend(folder, [1200], [3.5])  # as a pull does
    for click_count in (1, 2):  # by a hand that is not quite still
        page.mouse.down(click_count=click_count)
        page.mouse.move(left - 20 + 7 * click_count, y)
        page.mouse.up(click_count=click_count)
    expect(tab.locator(".period")).to_have_text("2026-01-01 00:00 to 2026-02-20 00:00")
    assert drawn(page, "Scatter")[-1][0] == [unix_ms(500), unix_ms(1200)]
    assert "range" not in page.url

    page.locator(".brand").click()
    until(lambda: page.evaluate("Bokeh.documents.length + Bokeh.index.roots.length") == 0)


def test_a_trend_outlasts_back_and_a_reload_but_not_its_console(page, open_tab, servers, folder):
    add_trend(folder, range(400), [2.5] * 400)
    open_tab("Trend")
    tab = page.locator("[aria-busy=false]")
    page.get_by_label("Quantity").select_option("RMS")
    page.get_by_role("button", name="24 h").click()
    last_day = "2026-01-16 15:00 to 2026-01-17 15:00"
    expect(tab.locator(".period")).to_have_text(last_day)
    page.locator(".brand").click()
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(tab.locator(".period")).to_have_text(last_day)
        assert drawn_peaks(page) == [0.5]

    servers.close()
    page.get_by_label("Quantity").select_option("Velocity, mm/s RMS")
    expect(tab.locator(".failed")).to_contain_text("the console does not answer")
    assert drawn(page) == []
