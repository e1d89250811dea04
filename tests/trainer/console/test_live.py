"""The fleet's page, with a real broker and gateway."""

import re
import signal
import threading

import pytest
from playwright.sync_api import expect

from edge.basics.clock import utc_text
from edge.domain.status import Status
from tests.station import BASE, until
from tests.trainer.console.pulled import MARKUP

ASSET = f"""
[[asset]]
name = "a1"
source = {{ kind = "mqtt", topic = "scada/a1", max_age = 600 }}
limits = {{ "{MARKUP}" = {{ high = 60 }} }}
alarms = {{ on_delay = 0, off_delay = 0 }}
captures = {{ rows_before = 3, rows_after = 1, every = 0 }}
"""
DEAD, IDLE = re.compile("dead"), re.compile("idle")


@pytest.fixture
def gateway(station):
    gateway = station.running(ASSET)
    until(lambda: send(station, 20) or station.client.on("a1/state", code=3))
    return gateway


def send(station, value):
    station.client.publish("scada/a1", {MARKUP: value})


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_an_alarm_is_shown_acknowledged_shelved_captured_and_pulled(
    page, serve, station, gateway, folder
):
    page.goto(serve(station.broker.url))
    row, alarms = page.locator("tr.asset"), page.locator(".alarms")
    expect(row).to_contain_text("no model")
    expect(alarms).to_contain_text("None is active")

    send(station, 75)
    expect(row).to_have_class("asset alarm")
    expect(alarms).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    click(page, "Acknowledge")
    station.client.wait("a1/event", event="acknowledged")
    expect(page.get_by_role("button", name="Acknowledged")).to_be_disabled()

    click(page, "Shelve…")
    page.get_by_role("textbox", name="Reason").fill("seal change")
    click(page, "Shelve")
    shelf = re.compile(r"shelved until [\d-]{10} \d\d:\d\d \(4 h left\): seal change")
    for place in (row, alarms):
        expect(place).to_contain_text(shelf)
    expect(page.locator("#summary .state")).to_have_text(["1 shelved"])
    assert "seal change" in station.client.wait("a1/event", event="shelved")[0]["detail"]

    row.get_by_role("link", name="a1").click()
    send(station, 76)
    until(lambda: list(gateway.state.glob("captures/*alarm.vwc")))
    click(page, "Unshelve")
    station.client.wait("a1/event", event="unshelved")
    click(page, "Capture now")
    expect(page.locator(".notice")).to_contain_text("Capturing as")
    send(station, 77)
    until(lambda: list(gateway.state.glob("captures/*request.vwc")))
    click(page, "Pull")
    expect(page.locator("#job.done")).to_contain_text("Pulled 2 new capture(s)")
    assert [pulled.info.reason for pulled in folder.captures()] == ["alarm", "request"]
    expect(page.locator(".tab")).to_contain_text("alarm raised")
    page.locator(".brand").click()
    expect(row).to_contain_text("1 to label")  # requested during the alarm, so one event


def test_whatever_dies_between_the_gateway_and_the_page_looks_dead(
    page, serve, servers, station, gateway
):
    page.goto(serve(station.broker.url))
    row, banner = page.locator("tr.asset"), page.get_by_role("alert")

    def expect_dead(cause):
        expect(row).to_contain_text(cause)
        expect(row).to_have_class(DEAD)
        expect(page.locator(".alarms")).to_contain_text("not all is live")
        expect(page.get_by_role("button", name="Pull all")).to_be_disabled()

    expect(row).to_have_class(IDLE)
    gateway.process.send_signal(signal.SIGSTOP)  # its connection stays open, so there is no will
    expect_dead("gateway silent")
    gateway.process.send_signal(signal.SIGCONT)
    expect(row).to_have_class(IDLE)

    station.broker.stop()
    expect_dead("broker lost")
    expect(banner).to_contain_text("Nothing here is live")
    station.broker.start()
    expect(row).to_have_class(IDLE)
    expect(banner).to_be_hidden()

    gateway.stop(signal.SIGKILL)
    expect_dead("gateway offline")


def test_a_page_whose_console_has_ended_looks_dead(page, serve, servers, station, gateway):
    page.goto(serve(station.broker.url))
    expect(page.locator("tr.asset")).to_have_class(IDLE)
    servers.close()
    expect(page.locator("tr.asset")).to_have_class(DEAD)
    expect(page.get_by_role("alert")).to_contain_text("the console does not answer")
    assert "console" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.parametrize("time", ["2020-01-01T00:00:00.000Z", "2999-01-01T00:00:00.000Z"])
def test_a_retained_status_is_live_only_if_it_is_recent(page, serve, station, time):
    station.client.publish(f"{BASE}/status", Status(online=True, time=time).encode(), retain=True)
    page.goto(serve(station.broker.url))
    state = page.locator("h3 + .state")
    state.wait_for()
    assert state.inner_text().startswith("gateway silent")
    station.client.publish(f"{BASE}/status", Status(online=True, time=utc_text()).encode())
    expect(state).to_have_text("online")
