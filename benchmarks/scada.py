"""The IEC 104 outstation before a c104 master, and one command for a fleet."""

import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import pairwise

import numpy as np

from benchmarks.gateway import proc
from benchmarks.measure import VALVEWATCH, print_table, run_command
from benchmarks.prepared import Prepared, mosquitto, prepared
from edge.sinks.changes import MAX_CHANGES
from tests.scada import Heard, Master, point_list, servers
from tests.station import BASE, Gateway, Station, free_port, listening, until
from trainer.valve.simulator import simulated_rows

ASSETS, FLEET, COLUMN = 128, 48, "thyristor_temp_c"
_ROWS = sorted(simulated_rows("normal", 200, seed=77), key=lambda row: row[COLUMN])
COOL, WARM = ([json.dumps(row) for row in _ROWS[at : at + 40]] for at in (40, 120))
LIMIT = f'{{ high = {_ROWS[100][COLUMN]}, deadband = 0, severity = "critical" }}'


@contextmanager
def valves(
    models: Prepared, count: int, defaults: str, tables: str = ""
) -> Iterator[tuple[Station, Gateway]]:
    assets = "".join(f'[[asset]]\nname = "valve-{n}"\n' for n in range(count))
    source = 'source = { kind = "mqtt", topic = "{name}" }'
    with (
        tempfile.TemporaryDirectory(dir=models.folder) as folder,
        closing(Station(mosquitto(), folder, [models.key], topic=f"{BASE}/status")) as station,
    ):
        config = f"[defaults]\n{source}\n{defaults}\n{assets}{tables}"
        yield station, station.running(config, top="")


def alarming(models: Prepared) -> str:
    """With no delays, a healthy row on the other side of the limit is a change of alarm."""
    delays = "alarms = { on_delay = 0, off_delay = 0 }"
    return f'bundle = "{models.valve}"\n{delays}\nlimits.{COLUMN} = {LIMIT}'


def play(station: Station, together: bool) -> list[list[float]]:
    """A row a second for each valve, across the limit every 4 s. Gives when each crossed it."""
    crossed: list[list[float]] = [[] for _ in range(ASSETS)]
    began = time.perf_counter()
    for second in range(40):
        for n in range(ASSETS):
            phase = 0 if together else n
            time.sleep(max(began + second + phase / ASSETS - time.perf_counter(), 0))
            if (second + phase) % 4 == 3:
                crossed[n].append(time.time())
            rows = WARM if len(crossed[n]) % 2 else COOL
            station.client.paho.publish(f"valve-{n}", rows[(second + n) % len(rows)])
    return crossed


def latencies_ms(models: Prepared, together: bool) -> np.ndarray:
    """To the master, (changes, 2): from the time of the change, and from the row's sending."""
    port = free_port()
    with valves(models, ASSETS, alarming(models), servers(port)) as (station, gateway):
        until(lambda: listening(port))
        with closing(Master(port, point_list(gateway), w=8)) as master:

            def seen(n: int) -> list[Heard]:
                heard = pairwise(master.heard[f"valve-{n}", "severity"])
                return [b for a, b in heard if (a.value == 4) != (b.value == 4)]

            waits = []
            for n, times in enumerate(play(station, together)):
                until(lambda n=n, times=times: len(seen(n)) >= len(times), "every change")
                for sent, heard in zip(times, seen(n), strict=True):
                    waits.append((heard.arrival_s - heard.unix_s, heard.arrival_s - sent))
    return np.array(waits) * 1000


def resident_mb(models: Prepared, server: str | None) -> float:
    """After more alarm changes than an outstation keeps, which two masters then fetch."""
    port = free_port()
    tables = servers(**{server: port}) if server else ""
    # Captures that wait to be written would hide the difference.
    defaults = f"{alarming(models)}\ncaptures = {{ rows_before = 0, rows_after = 1, every = 0 }}"
    with valves(models, ASSETS, defaults, tables) as (station, gateway):
        for count in range(1, MAX_CHANGES // ASSETS + 3):
            for n in range(ASSETS):
                station.client.publish(f"valve-{n}", (COOL, WARM)[count % 2][0])
            station.client.status(
                lambda s, count=count: s["assets"][f"valve-{ASSETS - 1}"]["diagnosed"] == count
            )
        if server == "iec104":
            for _ in range(2):
                station.closing(Master(port, point_list(gateway), w=8))
        station.client.status()
        return proc(gateway, "status", "VmRSS") / 1024


def deploy_s(models: Prepared) -> float:
    with valves(models, FLEET, "") as (_, gateway):
        run = run_command(VALVEWATCH, "deploy", models.valve, "valve-*", "--config", gateway.config)
        assert run.stdout.count("runs model") == FLEET
        return run.seconds


def main() -> None:
    with prepared() as models:
        rows = []
        for together, name in ((False, "in turn"), (True, "all at once")):
            waits = latencies_ms(models, together).T
            for start, own in zip(("Change of state", "Row"), waits, strict=True):
                rows += [
                    (f"{start} to master, {name}, {title} ms", np.percentile(own, share))
                    for title, share in (("median", 50), ("p99", 99))
                ]
        plain_mb = resident_mb(models, None)
        rows += [
            ("Resident MB with no server", plain_mb),
            ("MB added by the IEC 104 outstation", resident_mb(models, "iec104") - plain_mb),
            ("MB added by the Modbus server", resident_mb(models, "modbus") - plain_mb),
            (f"`deploy` to {FLEET} valves, s", deploy_s(models)),
        ]
        print_table("SCADA and fleets (synthetic)", ["Measure", "valvewatch"], rows)


if __name__ == "__main__":
    main()
