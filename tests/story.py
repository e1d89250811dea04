"""The field loop from a bare gateway to a named fault and back, through the real commands."""

import csv
import io
import os
import shutil
import time
from dataclasses import dataclass, field
from itertools import groupby
from unittest.mock import patch

from edge.domain.messages import SEVERITIES
from tests.station import until


@dataclass
class Engineer:
    """A user with a home and a key of their own."""

    home: object
    run: object
    seconds: dict = field(default_factory=dict)

    def __call__(self, *arguments):
        began = time.perf_counter()
        with patch.dict(os.environ, XDG_CONFIG_HOME=str(self.home / "config")):
            done = self.run(*arguments)
        self.seconds[arguments[0]] = time.perf_counter() - began
        return done.stdout


def label_new(manifest, label):
    """Label every blank row, as one would in a spreadsheet that saves with semicolons."""
    text = manifest.read_text("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text), delimiter=text[4]))
    with manifest.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows({**row, "label": row["label"] or label(row)} for row in rows)


def tell_story(run, station, rate_hz, healthy, faulty, later_healthy, later_faulty, fault):
    """`run` runs `valvewatch`. Each list has a recording of 5 s or more, (samples, 4), an event.

    Returns the states of the later recordings under each model, the baseline's alarm events over
    `faulty`, what `retrain` said, and the commands' times.
    """
    first, second = (Engineer(station.folder / name, run) for name in ("first", "second"))
    station.keys = [first("key").strip(), second("key").strip()]
    gateway = station.running(
        f"""[[asset]]
        name = "p"
        report_interval = 0
        alarms = {{ on_delay = 1, off_delay = 1, unfamiliar_delay = 2 }}
        captures = {{ before = 60, after = 60, every = 0 }}
        [asset.source]
        kind = "pcm"
        path = "pump.fifo"
        format = "f32le"
        rate = {rate_hz}
        channels = 4
        max_age = 3600"""
    )
    client, broker = station.client, ("--broker", station.broker.url)
    manifest = first.home / "field/test/gw1/p/manifest.csv"

    def play(samples, then=lambda: None):
        """The states of one recording's windows. Closing the FIFO ends a capture."""
        before = len(client.raw("p/diagnosis"))
        with gateway.fifo() as fifo:
            fifo.write(samples.astype("<f4").tobytes())
            found = client.wait("p/diagnosis", before + len(samples) // round(1.19 * rate_hz))
            then()
        client.status(lambda status: status["assets"]["p"]["sources"][0]["gaps"] > len(played))
        played.append(samples)
        return [diagnosis["state"] for diagnosis in found[before:]]

    def deploy(engineer, model):
        engineer("build", model, "--out", model.with_suffix(".vwb"))
        engineer("deploy", model.with_suffix(".vwb"), "p", *broker)
        return client.status()["assets"]["p"]["model"]

    def pull(count):
        until(lambda: len(list(gateway.state.glob("captures/*.vwc"))) >= count, "the captures")
        first("pull", "--out", first.home / "field", *broker)

    played = []
    for samples in healthy:
        assert set(play(samples, lambda: first("capture", "p", *broker))) == {"unknown"}
    pull(len(healthy))
    label_new(manifest, lambda _: "normal")
    first(
        "train", "pump", manifest, "--window", round(1.19 * rate_hz), "--out", first.home / "base"
    )
    baseline = deploy(first, first.home / "base")

    for samples in faulty:  # each is captured, even if it is too brief to alarm
        play(samples)
        play(healthy[0])
    events = ((a["event"], a["severity"]) for a in client.on("p/alarm", alarm="unfamiliar"))
    alarms = []
    for event, alike in groupby(events, key=lambda own: own[0]):
        ranks = [SEVERITIES.index(severity) for _, severity in alike]
        assert ranks == sorted(set(ranks)), "an alarm is raised again only as it escalates"
        alarms.append(event)
    pull(len(healthy) + len(faulty))
    label_new(manifest, lambda row: fault if row["judged"] == "abnormal" else "")

    def later():
        return tuple([s for x in xs for s in play(x)] for xs in (later_healthy, later_faulty))

    states = {"baseline": later()}
    shutil.move(first.home / "base", second.home / "base")
    advice = second(
        "retrain", second.home / "base", manifest, "--out", second.home / "new", "--quick"
    )
    assert deploy(second, second.home / "new") != baseline
    assert client.on("p/event", event="model")[-1]["signer"] == station.keys[1]
    states["retrained"] = later()
    client.wait("p/alarm", alarm="fault", detail=fault)

    assert baseline in first("rollback", "p", *broker)
    states["rolled back"] = later()
    assert client.on("p/diagnosis")[-1]["model"] == baseline
    return states, alarms, advice, first.seconds | second.seconds
