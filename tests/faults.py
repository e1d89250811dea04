"""A seeded run of faults against a real gateway and mosquitto, and an audit of what came out."""

import json
import os
import random
import resource
import signal
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass

import numpy as np

from edge.journal.store import JOURNAL_FILE, Journal
from tests.station import BASE, Relay, Station, until
from trainer.pump.simulator import simulate_state
from trainer.valve.simulator import simulated_rows

WINDOW = 2380
FAULTS = ("kill", "broker_restart", "black_hole", "full_disk", "dead_source", "garbage")
ASSETS = """keepalive = 1
[[asset]]
name = "pump"
bundle = "{pump}"
report_interval = 0
source = {{ kind = "pcm", path = "pump.fifo", format = "f32le", rate = 2000, channels = 4 }}
[[asset]]
name = "valve"
bundle = "{valve}"
report_interval = 0
source = {{ kind = "mqtt", topic = "scada/valve" }}
[[asset]]
name = "bad-pump"
bundle = "{pump}"
report_interval = 0
source = {{ kind = "pcm", path = "bad.fifo", format = "f32le", rate = 2000, channels = 4 }}
[[asset]]
name = "bad-valve"
bundle = "{valve}"
report_interval = 0
source = {{ kind = "mqtt", topic = "scada/bad" }}
"""


@dataclass
class Audit:
    faults: Counter
    journaled: int
    lost: int  # journaled, and never received
    reused: int  # one epoch and seq with two contents
    holes: int  # numbers missing from an epoch of the journal file
    inputs: int  # rows and windows, in the gateway lives that were audited
    unaccounted: int  # taken, and neither diagnosed nor counted as dropped
    bad_diagnoses: int
    bad_shown_normal: int


class Instruments:
    """Feeds good input to `pump` and `valve`, and on request only bad input to the other two."""

    def __init__(self, station, seed):
        self._station, self._random = station, random.Random(seed)
        self._signal = simulate_state("normal", 11.9).astype("<f4")
        self._rows = simulated_rows("normal", 20)
        self._fifos, self.lock, self._open = {}, threading.Lock(), True
        for name in ("pump", "bad"):
            os.mkfifo(station.folder / f"{name}.fifo")
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _write(self, name, data):
        try:
            if name not in self._fifos:
                path = self._station.folder / f"{name}.fifo"
                self._fifos[name] = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
                os.set_blocking(self._fifos[name], True)
            os.write(self._fifos[name], data)
        except OSError:
            self.unplug(name)

    def unplug(self, name):
        if name in self._fifos:
            os.close(self._fifos.pop(name))

    def _run(self):
        while self._open:
            with self.lock:
                start = self._random.randrange(9 * WINDOW)
                self._write("pump", self._signal[start : start + WINDOW].tobytes())
                row = json.dumps(self._random.choice(self._rows))
                self._station.client.paho.publish("scada/valve", row)
            time.sleep(0.03)

    def die(self):
        with self.lock:
            self._write("pump", self._signal[:1000].tobytes() + b"cut")
            self.unplug("pump")
            time.sleep(0.3)

    def garbage(self):
        window, row, pick = self._signal[:WINDOW], self._rows[0], self._random.choice
        noise = np.frombuffer(self._random.randbytes(window.nbytes), "<f4")
        bad_rows = [
            {},
            dict.fromkeys(row),
            dict.fromkeys(row, "Bad"),
            {**row, "thyristor_temp_c": "n/a"},
            {**row, "thyristor_temp_c": 1e30},
        ]
        payloads = [
            *map(json.dumps, bad_rows),
            self._random.randbytes(99),
            "[" * 9999,
            " " * 1_100_000,
        ]
        with self.lock:
            for _ in range(4):
                spoilt = pick([window * 0, window * np.nan, window.clip(-0.05, 0.05), noise])
                self._write("bad", spoilt.tobytes())
                self._station.client.paho.publish("scada/bad", pick(payloads))

    def close(self):
        self._open = False
        self._thread.join()
        for name in list(self._fifos):
            self.unplug(name)


def run_faults(mosquitto, folder, key, valve_bundle, pump_bundle, count, seed):
    chance, faults, accounts = random.Random(seed), Counter(), []
    persistent = f"allow_anonymous true\npersistence true\npersistence_location {folder}/"
    with closing(Station(mosquitto, folder, [key], persistent, session="historian")) as station:
        relay = station.closing(Relay(station.broker.port))
        gateway = station.gateway(ASSETS.format(valve=valve_bundle, pump=pump_bundle), relay.url)
        instruments = station.closing(Instruments(station, seed))
        gateway.start()
        station.client.status()
        # Every kind comes up, in an order that the seed sets. Faults overlap, since the next
        # begins without waiting for the gateway to recover.
        for fault in chance.sample(FAULTS * -(-count // len(FAULTS)), count):
            faults[fault] += 1
            pause_s = chance.uniform(0.05, 0.6)
            if fault == "kill":
                if chance.random() < 0.3:
                    accounts.append(_account(station, instruments))
                time.sleep(pause_s)
                gateway.stop(signal.SIGKILL)
                gateway.start()
                time.sleep(chance.uniform(0, 1.5))
            elif fault == "broker_restart":
                station.broker.stop()
                time.sleep(pause_s)
                station.broker.start()
            elif fault == "black_hole":
                relay.swallowing = True
                time.sleep(pause_s * 3)
                relay.swallowing = False
            elif fault == "full_disk":  # every write to a file fails, as it does on a full disk
                station.client.status()  # unlike a full disk, this would stop a forest from loading
                resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (0, -1))
                time.sleep(pause_s)
                resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
            elif fault == "dead_source":
                instruments.die()
            else:
                instruments.garbage()
            assert gateway.process.poll() is None, gateway.log
        station.client.status()
        instruments.garbage()
        accounts.append(_account(station, instruments))
        instruments.close()
        station.client.status(lambda status: not (status["backlog"] or status["problems"]))
        assert gateway.stop() == 0
        with closing(Journal(gateway.state / JOURNAL_FILE, 2**40)) as journal:
            stored = list(journal.history())
        expected = {(f"{BASE}/{m.topic}", m.payload) for m in stored}
        with suppress(AssertionError):
            until(lambda: expected <= {m[:2] for m in list(station.client.received)}, timeout_s=10)
        return _audit(faults, stored, expected, station.client.received, accounts)


def _account(station, instruments):
    """(inputs, unaccounted) of the running gateway, once its instruments have paused."""

    def balance(status):
        inputs = missing = 0
        for asset in status["assets"].values():
            (source,), size = asset["sources"], WINDOW if asset["kind"] == "pump" else 1
            inputs += source["taken"] // size
            left = source["taken"] - sum(source["dropped"].values()) - asset["diagnosed"] * size
            missing += abs(left) // size  # less than a window may still be filling
        return inputs, missing

    with instruments.lock:
        for _ in range(10):
            found = balance(station.client.status())
            if not found[1]:
                break
        return found


def _audit(faults, stored, expected, received, accounts):
    contents, numbers, bad = defaultdict(set), defaultdict(set), {}
    for topic, payload in {message[:2] for message in received} | expected:
        message = json.loads(payload)
        if "seq" in message:
            contents[topic, message["epoch"], message["seq"]].add(payload)
        if "/bad-" in topic and "state" in message:
            bad[payload] = message["state"]
    for message in stored:
        numbers[message.topic, message.epoch].add(message.seq)
    return Audit(
        faults=faults,
        journaled=len(stored),
        lost=len(expected - {message[:2] for message in received}),
        reused=sum(len(payloads) > 1 for payloads in contents.values()),
        holes=sum(max(seqs) - len(seqs) for seqs in numbers.values()),
        inputs=sum(inputs for inputs, _ in accounts),
        unaccounted=sum(missing for _, missing in accounts),
        bad_diagnoses=sum(b'"seq"' in payload for payload in bad),
        bad_shown_normal=sum(state == "normal" for state in bad.values()),
    )
