"""An asset on the bench: no threads, no disk, and a clock that the test moves."""

import time
from pathlib import Path

from edge.assets.reporter import Outlet
from edge.bundle import read_bundle
from edge.config import parse_config
from edge.gateway import make_asset
from edge.models import load_model
from edge.sources.base import Row, Samples

HEAD = 'station = "s"\ngateway = "g"\n[mqtt]\nurl = "mqtt://localhost"\n[[asset]]\nname = "a"\n'


def model_of(trained, public_key):
    return load_model(read_bundle(trained.bundle, [public_key]))


class Bench:
    def __init__(self, toml, model=None, saved=None):
        self.messages, self.states, self.captures = [], [], []
        self.saved = dict(saved or {})
        (config,) = parse_config((HEAD + toml).encode(), Path()).asset
        outlet = Outlet(self._journal, self.states.append, dict(self.saved), 2.0)
        self.asset = make_asset(config, outlet, self.captures.append)
        self.asset.use("live", model)
        self.now = time.monotonic()

    def _journal(self, entry, saved):
        self.saved |= saved or {}
        if entry:
            self.messages.append((entry.topic.partition("/")[2], entry.message))

    def on(self, stream):
        return [message for topic, message in self.messages if topic == stream]

    @property
    def alarms(self):
        return [(alarm.alarm, alarm.event) for alarm in self.on("alarm")]

    def wait(self, seconds):
        for _ in range(round(seconds * 4)):
            self.now += 0.25
            self.asset.tick(self.now, None)

    def row(self, values, source=0, live=True, age_s=0):
        at = None if age_s is None else self.now - age_s
        self.asset.receive(self.asset.sources[source], Row(values, at, live), self.now)

    def rows(self, values, seconds):
        for _ in range(seconds):
            self.row(values)
            self.wait(1)

    def command(self, value, live=True):
        self.row({"running": value}, source=-1, live=live)

    def play(self, samples):
        """In real time, in blocks of a quarter second."""
        step = round(self.asset.rate_hz / 4)
        for start in range(0, len(samples), step):
            self.now += 0.25
            self.asset.receive(
                self.asset.signal, Samples(samples[start : start + step], self.now), self.now
            )
            self.asset.tick(self.now, None)
