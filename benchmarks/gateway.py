"""The gateway, source to subscriber through mosquitto, beside a plain script with its models."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

import edge
from benchmarks.measure import print_table
from benchmarks.prepared import Prepared, mosquitto, prepared
from edge.basics.clock import DAY_S
from tests.station import BASE, Gateway, Station, until
from trainer.pump.simulator import RATE_HZ, simulate_state
from trainer.valve.simulator import simulated_rows

WINDOW, WINDOW_S, IN_FLIGHT = 2380, 1.19, 128
SIGNAL = simulate_state("normal", 20 * WINDOW_S, seed=77).astype("<f4")
ROWS = [json.dumps(row) for row in simulated_rows("normal", 50, seed=77)]
CHANNELS = "[" + '{ unit = "m/s2" }, ' * 4 + "]"
WRITER = """
import os, sys
data = os.urandom(2**20)
while True:
    with open(sys.argv[1], "wb") as file:
        file.writelines([data] * 256)
        os.fsync(file.fileno())
"""


def assets(models: Prepared, pumps: int, valves: int, extra: str = "report_interval = 0") -> str:
    """A single pump is fed as fast as it takes samples, and a fleet in real time."""
    frames = f'format = "f32le", rate = {RATE_HZ}, channels = {CHANNELS}, max_age = 600'
    frames += ", real_time = false" * (pumps == 1)
    tables = [
        f'name = "p{i}"\nbundle = "{models.pump}"\nspeed_rpm = 1450\n'
        f'source = {{ kind = "pcm", path = "p{i}.fifo", {frames} }}'
        for i in range(pumps)
    ] + [
        f'name = "v{i}"\nbundle = "{models.valve}"\nsource = {{ kind = "mqtt", topic = "v{i}" }}'
        for i in range(valves)
    ]
    return "".join(f"[[asset]]\n{table}\n{extra}\n" for table in tables)


@contextmanager
def running(
    models: Prepared, pumps: int, valves: int, peer: bool = False, **options: str
) -> Iterator[tuple[Station, Gateway]]:
    with tempfile.TemporaryDirectory(dir=models.folder) as folder:
        topic = f"{BASE}/+/diagnosis"
        with closing(Station(mosquitto(), folder, [models.key], topic=topic)) as station:
            gateway = station.gateway(assets(models, pumps, valves, **options), top="")
            fifos = [Path(folder, f"p{i}.fifo") for i in range(pumps)]
            for fifo in fifos:
                os.mkfifo(fifo)
            if peer:
                command = [sys.executable, "-m", "benchmarks.plain_gateway", gateway.config]
                gateway.process = subprocess.Popen(command)
            else:
                gateway.start()
            yield station, gateway


def proc(gateway: Gateway, file: str, key: str) -> int:
    lines = Path(f"/proc/{gateway.process.pid}/{file}").read_text().splitlines()
    return int(next(line for line in lines if line.startswith(key)).split()[1])


def feed(station: Station, gateway: Gateway, windows: int, sample_every: int) -> list[float]:
    """Resident MB after each `sample_every` windows, fed as fast as they are taken."""
    resident, received = [], station.client.received
    with gateway.fifo("p0.fifo") as fifo:
        for _ in range(windows // sample_every):
            for _ in range(sample_every // 20):
                fifo.write(SIGNAL.tobytes())
            until(lambda: len(received) >= sample_every, timeout_s=600)
            received.clear()
            resident.append(proc(gateway, "status", "VmRSS") / 1024)
    return resident


def processor_s(gateway: Gateway) -> float:
    """Of all its threads, in the kernel too."""
    threads = Path(f"/proc/{gateway.process.pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def processor_us(models: Prepared, kind: str, count: int = 1000) -> np.ndarray:
    """For each window or row, on one core with input waiting: the gateway's and the peer's.

    They take turns, so that a machine whose speed drifts favours neither.
    """
    pumps, valves = (1, 0) if kind == "pump" else (0, 64)

    def turn(station: Station, gateway: Gateway, fifo: BinaryIO | None) -> float:
        for thread in Path(f"/proc/{gateway.process.pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), {0})
        room, began_s = threading.Semaphore(IN_FLIGHT), processor_s(gateway)
        station.client.paho.on_message = lambda *_: room.release()
        for n in range(count):
            assert room.acquire(timeout=60)
            if fifo:
                fifo.write(SIGNAL[n % 20 * WINDOW :][:WINDOW].tobytes())
            else:
                station.client.paho.publish(f"v{n % valves}", ROWS[n % len(ROWS)])
        assert all(room.acquire(timeout=60) for _ in range(IN_FLIGHT))
        return (processor_s(gateway) - began_s) / count * 1e6

    with ExitStack() as stack:
        both = [stack.enter_context(running(models, pumps, valves, peer)) for peer in (False, True)]
        fifos = [stack.enter_context(own.fifo("p0.fifo")) if pumps else None for _, own in both]
        time.sleep(3)
        turns = [
            [turn(*own, fifo) for own, fifo in zip(both, fifos, strict=True)] for _ in range(8)
        ]
    return np.mean(turns[1:], axis=0)


@contextmanager
def busy_disk(folder: Path) -> Iterator[None]:
    """As in a large install: another program writes big files to the same disk, and syncs them."""
    with subprocess.Popen([sys.executable, "-c", WRITER, folder / "busy"]) as writer:
        try:
            yield
        finally:
            writer.kill()


def latencies_ms(
    models: Prepared, peer: bool, busy: bool = False, rounds: int = 25
) -> tuple[np.ndarray, float]:
    """64 pumps at real time in ten blocks a window, evenly out of phase, and 64 valves at 1 Hz."""
    with running(models, 64, 64, peer) as (station, gateway), ExitStack() as stack:
        fifos = [stack.enter_context(gateway.fifo(f"p{i}.fifo")) for i in range(64)]
        time.sleep(3)
        steps = [
            (WINDOW_S * (b / 10 + i / 64), "p", i, b) for i in range(64) for b in range(10 * rounds)
        ]
        steps += [
            (n + i / 64, "v", i, n) for i in range(64) for n in range(round(rounds * WINDOW_S))
        ]
        if busy:
            stack.enter_context(busy_disk(station.folder))
        sent: dict[str, list[float]] = {}
        began = time.perf_counter()
        for due_s, kind, i, n in sorted(steps):
            time.sleep(max(began + due_s - time.perf_counter(), 0))
            if kind == "v" or n % 10 == 9:
                sent.setdefault(f"{BASE}/{kind}{i}/diagnosis", []).append(time.time())
            if kind == "v":
                station.client.paho.publish(f"v{i}", ROWS[n % len(ROWS)])
            else:
                fifos[i].write(SIGNAL[n % 200 * WINDOW // 10 :][: WINDOW // 10].tobytes())
        until(lambda: len(station.client.received) >= sum(map(len, sent.values())))
        waits = [at - sent[topic].pop(0) for topic, _, at in station.client.received]
        return np.array(waits) * 1000, proc(gateway, "status", "VmRSS") / 1024


def start_and_memory(models: Prepared, peer: bool) -> tuple[float, float]:
    """Seconds from the start to a diagnosis of a window that is waiting, and then resident MB."""
    with running(models, 1, 1, peer) as (station, gateway):
        began = time.perf_counter()
        with gateway.fifo("p0.fifo") as fifo:
            fifo.write(SIGNAL[:WINDOW].tobytes())
            until(lambda: station.client.received)
            seconds = time.perf_counter() - began
            for n, row in enumerate(ROWS * 4, 1):
                station.client.publish("v0", row)
                fifo.write(SIGNAL[n % 20 * WINDOW :][:WINDOW].tobytes())
                until(lambda n=n: len(station.client.received) > 2 * n)  # so that no input queues
            return seconds, proc(gateway, "status", "VmRSS") / 1024


def written_mb_a_day(models: Prepared, kind: str, reports: int = 2000) -> float:
    """Each report is committed alone, as at the default of one in 10 s. Checkpoints count."""
    extra = "report_interval = 0\ncaptures = { every = 0 }"
    with (
        running(models, kind == "pump", kind == "valve", extra=extra) as (station, gateway),
        ExitStack() as stack,
    ):
        fifo = stack.enter_context(gateway.fifo("p0.fifo")) if kind == "pump" else None
        time.sleep(3)
        arrived = threading.Semaphore(0)
        station.client.paho.on_message = lambda *_: arrived.release()
        before = proc(gateway, "io", "write_bytes")
        for n in range(reports):
            if fifo:
                fifo.write(SIGNAL[n % 20 * WINDOW :][:WINDOW].tobytes())
            else:
                station.client.paho.publish("v0", ROWS[n % len(ROWS)])
            assert arrived.acquire(timeout=30)
        return (proc(gateway, "io", "write_bytes") - before) / reports * DAY_S / 10 / 1e6


def figures(models: Prepared, peer: bool) -> dict[str, float]:
    start_s, memory_mb = start_and_memory(models, peer)
    waits, fleet_mb = latencies_ms(models, peer)
    return {
        "64 pumps and 64 valves, median ms": np.median(waits),
        "The same, p99 ms": np.percentile(waits, 99),
        "The same while the disk is busy, p99 ms": np.percentile(
            latencies_ms(models, peer, busy=True)[0], 99
        ),
        "The same, resident MB": fleet_mb,
        "One pump and one valve, resident MB": memory_mb,
        "Start to first diagnosis, s": start_s,
    }


def main() -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the peer, as the gateway sets it itself
    compileall.compile_dir(Path(edge.__file__).parent, quiet=1)  # as pip does
    with prepared() as models:
        own, plain = figures(models, False), figures(models, True)
        rows = [(f"Processor µs for a {k}", *processor_us(models, k)) for k in ("pump", "valve")]
        rows += [(name, own[name], plain[name]) for name in own]
        rows += [
            (f"Written for a {k}, MB a day", written_mb_a_day(models, k), "")
            for k in ("pump", "valve")
        ]
        print_table("Gateway (synthetic)", ["Measure", "valvewatch", "Plain script"], rows)
        if "--million" in sys.argv:
            with running(models, 1, 0) as (station, gateway):
                resident = feed(station, gateway, 1_000_000, 100_000)
            windows = [f"{n}00k" for n in range(1, 11)]
            print_table("Resident MB over a million windows (synthetic)", windows, [resident])


if __name__ == "__main__":
    main()
