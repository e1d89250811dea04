"""Train, build, gateway, mosquitto, subscriber: what is published is what `predict` says."""

import csv
import json
import time

import pytest
from pymodbus.client import ModbusTcpClient

from tests.arm import TARGETS, arm_python, emulator
from tests.scada import Master, Outstation, point_list, servers
from tests.station import free_port, listening, until
from trainer.readers import read_recording


def predictions(valvewatch, bundle, file):
    return list(csv.DictReader(valvewatch("predict", bundle, file).stdout.splitlines()))


def assert_same(published, predicted, tolerance=1e-9):
    for message, line in zip(published, predicted, strict=True):
        assert [message[key] or "" for key in ("state", "predicted", "quality")] == list(
            line.values()
        )[:3]
        shares = {f"p_{name}": share for name, share in message["probabilities"].items()}
        assert shares == pytest.approx({key: float(line[key]) for key in shares}, abs=tolerance)


def rows_of(table, separator):
    return list(csv.DictReader(table.read_text().splitlines(), delimiter=separator))


def publish_rows(station, rows, asset="v"):
    for sent, row in enumerate(rows, 1):
        station.client.paho.publish(f"rows/{asset}", json.dumps(row), qos=1)
        if sent % 200 == 0:  # a source may send 1,000 messages a second
            until(lambda sent=sent: len(station.client.raw(f"{asset}/diagnosis")) >= sent)
            station.client.status()
    return station.client.wait(f"{asset}/diagnosis", len(rows))


def valve_asset(bundle, name="v"):
    source = f'source = {{ kind = "mqtt", topic = "rows/{name}", max_age = 600 }}'
    return f'[[asset]]\nname = "{name}"\nbundle = "{bundle}"\nreport_interval = 0\n{source}\n'


def pump_asset(bundle, recording):
    return f"""[[asset]]
    name = "p"
    bundle = "{bundle}"
    report_interval = 0
    [asset.source]
    kind = "pcm"
    path = "pump.fifo"
    format = "f32le"
    rate = {recording.rate_hz}
    channels = {len(recording.channels)}
    max_age = 600
    real_time = false
    """


def play(station, gateway, files, windows):
    for played, file in enumerate(files):
        with gateway.fifo() as fifo:
            fifo.write(read_recording(file).read().tobytes())
        station.client.status(lambda s, n=played: s["assets"]["p"]["sources"][0]["gaps"] > n)
    return station.client.wait("p/diagnosis", windows)


def test_real_rows(shared_data, station, valvewatch, tmp_path):
    table, bundle = shared_data / "espset-features/features.csv", tmp_path / "v.vwb"
    options = ("--label", "label", "--group", "esp_id", "--quick", "--out", tmp_path / "model")
    valvewatch("train", "valve", table, *options)
    valvewatch("build", tmp_path / "model", "--out", bundle)
    rows, predicted = rows_of(table, ";"), predictions(valvewatch, bundle, table)
    assert len(rows) == len(predicted) == 6032
    pumps = sorted({row["esp_id"] for row in rows})  # each has its own offsets
    station.running("".join(valve_asset(bundle, pump) for pump in pumps))
    for pump in pumps:
        own = [at for at, row in enumerate(rows) if row["esp_id"] == pump]
        published = publish_rows(station, [rows[at] for at in own], pump)
        assert_same(published, [predicted[at] for at in own])


def test_real_vibration(shared_data, station, valvewatch, tmp_path):
    folder, bundle = shared_data / "uestc-bearing", tmp_path / "p.vwb"
    valvewatch("train", "pump", folder / "by-speed.csv", "--quick", "--out", tmp_path / "model")
    valvewatch("build", tmp_path / "model", "--out", bundle)
    files = sorted(folder.glob("*.mat"))
    predicted = [line for file in files for line in predictions(valvewatch, bundle, file)]
    gateway = station.running(pump_asset(bundle, read_recording(files[0])))
    assert {line["predicted"] for line in predicted} == {"normal", "ball", "inner", "outer"}
    assert_same(play(station, gateway, files, len(predicted)), predicted)


@pytest.mark.parametrize("target", TARGETS)
def test_an_emulated_arm_gateway_gives_the_same_classes_and_speaks_with_scada(
    target, program, station, valvewatch, valve, pump
):
    qemu = emulator(target, program)
    files = [
        pump.data.parent / line["file"]
        for line in csv.DictReader(pump.data.read_text().splitlines())
    ][:8]
    assets = valve_asset(valve.bundle) + pump_asset(pump.bundle, read_recording(files[0]))
    source, port, modbus = (free_port() for _ in range(3))
    outstation = station.closing(Outstation(source, {5: ("M_ME_NC_1", 20.0)}))
    assets += f"""[[asset]]
    name = "w"
    source = {{ kind = "iec104", host = "127.0.0.1", port = {source}, points = {{ t = 5 }} }}
    limits = {{ t = {{ high = 30 }} }}
    {servers(port, modbus)}"""
    gateway = station.gateway(assets).start([*arm_python(target, qemu), "-m", "edge"])
    until(lambda: station.client.on("status") or gateway.process.poll(), timeout_s=240)
    assert station.client.status()["versions"]["machine"].startswith(target)
    until(lambda: listening(port), "the outstation")
    master = station.closing(Master(port, point_list(gateway)))
    master.wait("w", "column:t", 20, invalid=False)
    outstation.change(5, 95.5)
    rows = predictions(valvewatch, valve.bundle, valve.data)[:300]
    assert_same(publish_rows(station, rows_of(valve.data, ",")[: len(rows)]), rows)
    windows = [line for file in files for line in predictions(valvewatch, pump.bundle, file)]
    published = play(station, gateway, files, len(windows))
    assert len({line["predicted"] for line in windows}) == 4
    assert_same(published, windows, tolerance=0.2)
    assert master.wait("w", "severity", 3).unix_s == pytest.approx(time.time(), abs=600)
    with ModbusTcpClient("127.0.0.1", port=modbus) as client:
        assert client.read_input_registers(301, count=2).registers == [22, 3]
