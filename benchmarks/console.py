"""Times the console in Chromium, on 128 assets, a year of trend and 10,000 captures.

Every asset has a diagnosis each 10 s, hourly summaries, and wear to forecast. Assets of one kind
share their data files by hard link, and one pump has most of the captures, which is the hardest
case for its page.
"""

import os
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.measure import VALVEWATCH, print_table
from edge.basics.clock import utc_text
from edge.domain import messages as m
from edge.domain.capture import Capture, CaptureInfo, Reason
from edge.domain.decision import Quality
from edge.domain.status import AssetStatus, Status
from edge.domain.summaries import DEVIATION, HOUR_S, RESIDUAL, Level, Summaries, Tracked
from tests.station import Broker, Client
from trainer.field import history
from trainer.field.folder import AssetFolder, FieldFolder, Pulled
from trainer.field.hours import add_hours
from trainer.pump import simulator as pumps
from trainer.valve import simulator as valves

GATEWAYS = [f"synthetic/gw{number}" for number in range(1, 9)]
NAMES = [f"pump-{letter}" for letter in "abcd"] + [f"valve-{n:02}" for n in range(1, 13)]
CAPTURES, CAPTURES_OF_OTHERS = 10_000, 10
YEAR_S, DIAGNOSIS_S, CAPTURE_S = 365 * 86400, 10, 30
END = datetime.now(UTC).replace(tzinfo=None, microsecond=0)
FAULT = pumps.STATES[1]
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--no-pings"]
REPEATS = 5
# Playwright's own waits look at growing intervals, which would add to the times.
WAIT_UNTIL_DRAWN = """async (done) => {
    const deadline = performance.now() + 60_000;
    do {
        await new Promise(requestAnimationFrame);
        if (performance.now() > deadline) throw new Error(`nothing matches ${done}`);
    } while (!document.querySelector(done));
    await new Promise((drawn) => setTimeout(drawn));
}"""


def stamp(seconds_ago: float) -> str:
    return f"{(END - timedelta(seconds=seconds_ago)).isoformat(timespec='milliseconds')}Z"


def write_history(folder: AssetFolder, is_pump: bool) -> None:
    """Slow wear with a daily swing, ending in a fault, and an alarm each week."""
    rng, count = np.random.default_rng(0), YEAR_S // DIAGNOSIS_S
    ago_s = np.arange(count)[::-1] * DIAGNOSIS_S
    wear = np.exp(-ago_s / (25 * 86400))
    level = 1 + 1.5 * wear + 0.05 * np.sin(2 * np.pi * ago_s / 86400)
    states = pumps.STATES if is_pump else valves.STATES
    names = [f"sensor_{number} value" for number in range(12)]
    if is_pump:
        measures = ("velocity_mm_s", "rms", "crest_factor", "kurtosis")
        names = [f"{channel.name} {measure}" for measure in measures for channel in pumps.CHANNELS]
    columns = {f"p_{states[0]}": 1 - wear, f"p_{states[1]}": wear}
    for at, name in enumerate(names):
        noise = 1 + 0.02 * rng.standard_normal(count, np.float32)
        columns[name] = np.round((1.6 - 0.3 * (at % 4)) * level * noise, 3)
    write_hours(folder, {name: columns[name] for name in names}, 5 * wear)
    frame = pl.DataFrame(columns).cast(pl.Float32)
    state = pl.when(pl.Series(wear) > 0.5).then(pl.lit(states[1])).otherwise(pl.lit(states[0]))
    frame = frame.with_columns(
        time=np.datetime64(END, "ms") - ago_s.astype("timedelta64[s]"),
        seq=np.arange(count),
        epoch=pl.lit("1"),
        state=state,
        predicted=state,
        quality=pl.lit("good"),
        model=pl.lit("0" * 12),
    )
    (trend := folder.path / "history" / "trend").mkdir(parents=True)
    for (month,), rows in frame.group_by(pl.col("time").dt.truncate("1mo").alias("month")):
        rows.select(frame.columns).write_parquet(trend / f"{month:%Y-%m}.parquet")
    alarm = {"event": "raised", "alarm": "unfamiliar", "severity": "medium", "kind": "machine"}
    messages = []
    for week in range(1, 52):
        when = stamp(week * 7 * 86400)
        shared = {"asset": "", "time": when, "epoch": "1", "seq": week, "detail": "synthetic"}
        raised = m.Alarm(**shared, **alarm, since=when, active=True)
        messages.append(raised if week % 17 else m.Event(**shared, event="model", model="0" * 12))
    history.add_messages(lambda _: folder, messages)


def write_hours(folder: AssetFolder, columns: dict[str, Any], deviation: Any) -> None:
    """Of each "SUBJECT MEASURE" in `columns`. The first column of rows has the residual."""
    levels = (Level(value=6, severity="medium"), Level(value=12, severity="high"))
    deviation = deviation + np.random.default_rng(1).normal(0, 1, len(deviation))
    followed = {Tracked(subject="", measure=DEVIATION, levels=levels): deviation}
    for name, values in columns.items():
        subject, _, measure = name.rpartition(" ")
        followed[Tracked(subject=subject, measure=measure)] = values
    if "sensor_0 value" in columns:
        followed[Tracked(subject="sensor_0", measure=RESIDUAL, levels=levels)] = deviation
    each, hours = HOUR_S // DIAGNOSIS_S, YEAR_S // HOUR_S
    by_hour = [values.reshape(hours, each) for values in followed.values()]
    figures = np.array([[own.mean(1), own.min(1), own.max(1)] for own in by_hour], np.float32).T
    start_s = END.replace(tzinfo=UTC).timestamp() - HOUR_S * np.arange(hours, 0.0, -1)
    seconds = np.tile([float(HOUR_S), 0], (hours, 1))
    add_hours(folder, [Summaries(tuple(followed), start_s, np.full(hours, each), seconds, figures)])


def write_originals(folder: AssetFolder, is_pump: bool) -> list[Pulled]:
    """Eight routine captures, then two alarms."""
    written = []
    for seed in range(CAPTURES_OF_OTHERS):
        reason: Reason = "schedule" if seed < 8 else "alarm"
        healthy, length = reason == "schedule", CAPTURE_S * pumps.RATE_HZ if is_pump else 120
        states = pumps.STATES if is_pump else valves.STATES
        state, onset = states[0 if healthy else 1], 0 if healthy else length // 3
        said: dict[str, Any] = {
            "state": state,
            "predicted": state,
            "probabilities": {},
            "evidence": {},
        }
        info = CaptureInfo(
            id=f"{seed:012x}",
            asset=folder.path.name,
            reason=reason,
            event=f"{seed:012x}",
            time=stamp(0),
            span=(onset, length),
            rate_hz=pumps.RATE_HZ if is_pump else None,
            channels=pumps.CHANNELS if is_pump else (),
            diagnosis=m.Diagnosis(time=stamp(0), asset="", model="0", quality=Quality.GOOD, **said),
        )
        if is_pump:
            before, after = (pumps.simulate_state(s, CAPTURE_S, seed) for s in (states[0], state))
            capture = Capture(info, samples=np.concatenate([before[:onset], after[onset:]]))
        else:
            usual, later = (valves.simulated_rows(s, length, seed) for s in (states[0], state))
            rows = [*usual[:onset], *later[onset:]]
            capture = Capture(info, rows=[(stamp(length - i), row) for i, row in enumerate(rows)])
        written.append(folder.write_files(capture))
    return written


def link_captures(
    source: AssetFolder, originals: list[Pulled], folder: AssetFolder, count: int
) -> None:
    (folder.path / "captures").mkdir()
    rng, linked = np.random.default_rng(0), []
    for number in range(count):
        left = count - number
        is_alarm = left % 7 in (1, 2) and left < max(count // 20, 3)
        original = originals[8 + number % 2 if is_alarm else number % 8]
        id_ = rng.bytes(6).hex()
        files = {original.whole: f"captures/{id_}.whole.csv", original.file: f"captures/{id_}.csv"}
        for old, new in files.items():
            os.link(source.path / old, folder.path / new)
        changes = {"id": id_, "event": id_, "time": stamp(left / count * YEAR_S)}
        info = original.info.model_copy(update=changes)
        linked.append(Pulled(info=info, file=files[original.file], whole=files[original.whole]))
    folder.register(linked)
    folder.complete_manifest()


def write_field(scratch: Path) -> Path:
    field = FieldFolder(scratch / "field")
    most = CAPTURES - CAPTURES_OF_OTHERS * (len(GATEWAYS) * len(NAMES) - 1)
    for kind in ("pump", "valve"):
        source = AssetFolder(scratch / kind)
        write_history(source, kind == "pump")
        originals = write_originals(source, kind == "pump")
        for address in GATEWAYS:
            for name in (name for name in NAMES if name.startswith(kind)):
                folder = field.asset(address, name)
                shutil.copytree(
                    source.path / "history", folder.path / "history", copy_function=os.link
                )
                is_first = (address, name) == (GATEWAYS[0], NAMES[0])
                link_captures(source, originals, folder, most if is_first else CAPTURES_OF_OTHERS)
    return field.path


def publish_fleet(client: Client, beat: int) -> None:
    """What eight gateways say at each heartbeat. The first pump of every other one has a fault."""
    for number, address in enumerate(GATEWAYS):
        assets = {}
        for name in NAMES:
            faulty, is_pump = name == NAMES[0] and number % 2 == 0, name.startswith("pump")
            alarm = m.ActiveAlarm(
                alarm="fault", kind="machine", severity="high", detail=FAULT, since=stamp(3600)
            )
            shared: dict[str, Any] = {
                "state": FAULT if faulty else "normal",
                "quality": Quality.GOOD,
                "model": "5e1f0c27a9d3",
                "shelved_until": None,
            }
            assets[name] = AssetStatus(
                kind="pump" if is_pump else "valve",
                classes=pumps.STATES if is_pump else valves.STATES,
                origin="installed",
                previous=None,
                shadow=None,
                diagnosed=beat,
                alarms=(alarm,) * faulty,
                sources=(),
                **shared,
            )
            state = m.State(
                asset=name,
                code=m.Code.FAULT if faulty else m.Code.NORMAL,
                severity=3 * faulty,
                since=stamp(3600),
                time=utc_text(),
                heartbeat=beat,
                heartbeat_s=2.0,
                machine_alarm=faulty,
                instrument_alarm=False,
                alarms="fault" * faulty,
                acknowledged=not faulty,
                shelved=False,
                **shared,
            )
            client.paho.publish(f"valvewatch/{address}/{name}/state", state.encode(), retain=True)
        status = Status(online=True, time=utc_text(), assets=assets)
        client.publish(f"valvewatch/{address}/status", status.encode(), retain=True)


@contextmanager
def beating_fleet(scratch: Path) -> Iterator[str]:
    """Yields the broker's URL."""
    with ExitStack() as stack:
        broker = Broker(shutil.which("mosquitto") or "/usr/sbin/mosquitto", scratch)
        stack.callback(broker.stop)
        client, ended = stack.enter_context(closing(Client(broker.port, "none"))), threading.Event()

        def keep_beating() -> None:
            beat = 0
            while not ended.wait(2.0):
                publish_fleet(client, beat := beat + 1)

        publish_fleet(client, 0)
        thread = threading.Thread(target=keep_beating)
        thread.start()
        stack.callback(thread.join)
        stack.callback(ended.set)
        yield broker.url


@contextmanager
def running_console(scratch: Path, field: Path, broker_url: str) -> Iterator[str]:
    """Yields its address."""
    argv = [VALVEWATCH, "console", "--no-browser", "--field", str(field), "--broker", broker_url]
    env = os.environ | {"XDG_CONFIG_HOME": str(scratch / "config")}
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, cwd=scratch, env=env) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def timed_ms(page: Page, act: Callable[[], object], done: str) -> float:
    """From `act` until the selector `done` matches and the next frame has been drawn."""
    page.evaluate("document.querySelectorAll('[aria-busy]').forEach((e) => (e.ariaBusy = null))")
    start = time.perf_counter()
    act()
    page.evaluate(WAIT_UNTIL_DRAWN, done)
    return 1000 * (time.perf_counter() - start)


def visit(browser: Browser, url: str, round_: int) -> Iterator[tuple[str, float]]:
    """One pass through the console, in a browser with an empty cache."""
    with closing(browser.new_page(viewport={"width": 1440, "height": 900})) as page:
        drawn, press = "[aria-busy=false]", page.keyboard.press

        def click(selector: str) -> Callable[[], None]:
            return lambda: page.evaluate("(s) => document.querySelector(s).click()", selector)

        def drag() -> None:
            box = page.locator(".canvas").first.bounding_box()
            assert box
            page.mouse.move(600, y := box["y"] + 100)
            page.mouse.down()
            page.mouse.move(700, y, steps=2)
            page.mouse.up()

        def choose() -> None:
            page.select_option("select", index=1 + round_ % 3)

        def scroll() -> None:
            page.evaluate("document.querySelector('.long-list').scrollTop = 1e5")

        last_row = f"tr.asset.ok:nth-child({len(GATEWAYS) * len(NAMES)})"
        first_pump = f"tr.asset a[href^='#/{GATEWAYS[0]}/{NAMES[0]}/']"
        valve = f"location.hash = '#/{GATEWAYS[round_]}/{NAMES[-1]}/captures'"
        steps: list[tuple[str, Callable[[], object], str]] = [
            ("Open the fleet's page", lambda: page.goto(url, wait_until="commit"), last_row),
            ("Rank and forecast every asset", lambda: None, f"{last_row} .sketch"),
            ("Open a year of trend, loading the plot library", click(first_pump), drawn),
            ("Zoom the trend", drag, drawn),
            ("Show another quantity", choose, drawn),
            ("Open the list of captures, and plot one", click("nav a:nth-child(2)"), drawn),
            ("Go to the next capture", lambda: press("j"), drawn),
            ("Show another channel", lambda: press("c"), drawn),
            (
                "Label, save, and plot the next",
                lambda: press("1"),
                f"body:has(.rows .label[title=normal]) {drawn}",
            ),
            ("Undo", lambda: press("u"), f"body:not(:has(.rows .label[title=normal])) {drawn}"),
            ("Scroll the list", scroll, ".rows:not(:has([aria-selected=true]))"),
            ("Open a capture of rows", lambda: page.evaluate(valve), f"{drawn} .columns"),
            ("Return to the fleet", click(".brand"), last_row),
        ]
        for name, act, done in steps:
            yield name, timed_ms(page, act, done)


def main() -> None:
    times_ms: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        scratch = Path(folder)
        field = write_field(scratch)
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
        )
        with closing(browser), beating_fleet(scratch) as broker_url:
            for round_ in range(REPEATS):
                start = time.perf_counter()
                with running_console(scratch, field, broker_url) as url:
                    started = ("Start the command", 1000 * (time.perf_counter() - start))
                    for name, elapsed_ms in (started, *visit(browser, url, round_)):
                        times_ms.setdefault(name, []).append(elapsed_ms)
    print_table(
        f"Console: {len(GATEWAYS) * len(NAMES)} assets, a year of trend, {CAPTURES:,} captures; "
        f"{REPEATS} fresh starts",
        ("Step", "Median, ms", "Worst, ms"),
        [(name, statistics.median(own), max(own)) for name, own in times_ms.items()],
    )


if __name__ == "__main__":
    main()
