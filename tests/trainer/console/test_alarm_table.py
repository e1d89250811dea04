"""Many alarms with long names, from a real gateway."""

import signal

import pytest
from playwright.sync_api import expect

from edge.basics.clock import utc_text
from edge.domain.messages import ActiveAlarm, Code, State
from edge.domain.status import AssetStatus, Status
from edge.field.commands import Acknowledge
from edge.mqtt.settings import MqttSettings
from tests.station import BASE, until
from tests.trainer.console.pulled import GATEWAY
from trainer.field.fleet import Fleet

NAMES = [f"pole_1_valve_hall_cooling_main_circulation_pump_{letter}" for letter in "abcdefgh"]
ASSET = """
[[asset]]
name = "{name}"
source = {{ kind = "mqtt", topic = "scada/{name}", max_age = 600 }}
limits = {{ winding_temperature_c = {{ high = 60 }} }}
alarms = {{ on_delay = 0, off_delay = 0 }}
"""
# Whatever is cut off, or lies outside the window.
OUT_OF_SIGHT = """() => [...document.querySelectorAll("td, td *")]
    .filter((e) => e.scrollWidth > e.clientWidth + 1 && e.clientWidth > 0
        || e.getBoundingClientRect().right > innerWidth)
    .map((e) => e.outerHTML)"""


def send(station, name, value):
    """Until the alarm has followed."""

    def has_followed():
        station.client.publish(f"scada/{name}", {"winding_temperature_c": value})
        return bool(station.client.standing(name)) == (value > 60)

    until(has_followed)


@pytest.fixture
def gateway(station):
    """All but the first asset are in alarm, and the last is listed first."""
    gateway = station.running("".join(ASSET.format(name=name) for name in NAMES))
    for name in NAMES[1:]:
        send(station, name, 75)
    return gateway


@pytest.fixture
def rows(page, serve, station, gateway):
    page.set_viewport_size({"width": 1280, "height": 600})
    page.goto(serve(station.broker.url))
    expect(rows := page.locator(".alarms tbody tr")).to_have_count(7)
    return rows


def acknowledged(station):
    return [name for name in NAMES if station.client.on(f"{name}/event", event="acknowledged")]


def test_long_names_and_a_shelf_leave_every_word_and_button_in_sight(page, rows):
    rows.first.get_by_role("button", name="Shelve…").click()
    page.get_by_role("textbox", name="Reason").fill("the seal is changed in the outage " * 3)
    page.keyboard.press("Enter")
    expect(rows.locator(".shelved")).to_be_visible()
    for width in (768, 1280):
        page.set_viewport_size({"width": width, "height": 600})
        assert page.evaluate(OUT_OF_SIGHT) == []
        assert min(row.locator("td").nth(2).bounding_box()["width"] for row in rows.all()) > 200


def test_a_double_click_meets_one_alarm_and_rows_move_once_the_pointer_has_left(
    page, station, rows
):
    box = rows.first.get_by_role("button", name="Acknowledge").bounding_box()
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    expect(rows.get_by_role("button", name="Acknowledged")).to_have_count(1)
    send(station, NAMES[0], 75)
    send(station, NAMES[-2], 20)
    expect(rows.last).to_contain_text(NAMES[0])
    expect(rows.nth(1)).to_contain_text("cleared")
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    expect(rows.first).to_contain_text(NAMES[-1])

    page.mouse.move(5, 5)
    expect(rows.get_by_role("link")).to_have_text([NAMES[0], *NAMES[-3:0:-1], NAMES[-1]])
    assert acknowledged(station) == [NAMES[-1]]


def test_focus_and_scroll_position_outlast_an_action_and_a_new_alarm(page, station, rows):
    own, scroller = rows.filter(has_text=NAMES[3]), page.locator(".alarms .scroll")
    (acknowledge := own.get_by_role("button", name="Acknowledge")).focus()
    scroller.evaluate("(element) => (element.scrollTop = 60)")
    page.keyboard.press("Enter")
    expect(rows.last).to_contain_text(NAMES[3])
    expect(acknowledge).to_be_focused()
    send(station, NAMES[0], 75)
    expect(rows).to_have_count(8)
    expect(acknowledge).to_be_focused()
    assert scroller.evaluate("(element) => element.scrollTop") == 60

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.get_by_role("textbox", name="Reason").press("Enter")
    expect(own.get_by_role("button", name="Unshelve")).to_be_focused()


def test_a_console_started_after_a_crash_lists_the_last_known_alarms(
    page, serve, station, gateway, user_key
):
    send(station, NAMES[1], 20)
    with Fleet(MqttSettings(url=station.broker.url), user_key) as fleet:
        fleet.send(GATEWAY, Acknowledge(asset=NAMES[2]))
    station.client.wait(f"{NAMES[2]}/state", acknowledged=True, machine_alarm=True)
    until(lambda: not station.client.on(f"{NAMES[1]}/announced")[-1]["standing"])
    gateway.stop(signal.SIGKILL)
    station.client.wait("status", online=False)
    page.goto(serve(station.broker.url))
    rows = page.locator(".alarms tbody tr", has_text="last known")
    expect(rows.get_by_role("link")).to_have_text(NAMES[:1:-1])
    expect(rows.last).to_contain_text("winding_temperature_c is 75, above 60")
    expect(rows.get_by_role("button", name="Acknowledged")).to_have_count(1)


def test_the_header_counts_alarms_and_not_states_and_a_graded_one_says_what_and_since_when(
    page, serve, station
):
    def publish(code, *alarms):
        same = {"state": "leak", "quality": "good", "model": None, "shelved_until": None}
        unused = {"origin": "", "previous": None, "shadow": None, "diagnosed": 1, "sources": ()}
        own = AssetStatus(kind="pump", classes=(), alarms=alarms, **same, **unused)
        flags = dict.fromkeys(("machine_alarm", "instrument_alarm", "acknowledged", "shelved"), 0)
        times = {"since": utc_text(), "time": utc_text(), "heartbeat": 1, "heartbeat_s": 60}
        state = State(asset="a1", code=code, severity=0, alarms="", **same, **flags, **times)
        station.client.publish(f"{BASE}/a1/state", state.encode(), retain=True)
        status = Status(online=True, time=utc_text(), assets={"a1": own})
        station.client.publish(f"{BASE}/status", status.encode(), retain=True)

    publish(Code.FAULT)  # before its delay has passed
    page.goto(serve(station.broker.url))
    tallies, alarms = page.locator("#summary .state"), page.locator(".alarms")
    expect(tallies).to_have_text(["1 to check"])
    expect(alarms).to_contain_text("None is active")

    low = ActiveAlarm(
        alarm="unlearned", kind="machine", severity="low", detail="", since=utc_text()
    )
    publish(Code.UNFAMILIAR, low)
    expect(page.locator(".now")).to_have_text("unlearned operating point")
    expect(tallies).to_have_text(["1 to check"])

    graded = {"finding": "outer_race", "where": "casing", "deviation": 18.25}
    graded |= {
        "alarm": "unfamiliar",
        "severity": "critical",
        "first_raised": "2026-01-01T08:00:00Z",
    }
    publish(Code.UNFAMILIAR, ActiveAlarm(**low.model_dump() | graded))
    expect(tallies).to_have_text(["1 in alarm"])
    expect(alarms).to_contain_text("outer race at casing, deviation 18.3 dB2026-01-01 08:00")
    expect(page.locator("tr.asset .severity")).to_have_text("critical")
