import socket
import struct
import subprocess
import sys
from contextlib import contextmanager

import pytest

from edge.sources.modbus import Register, plan_requests
from tests.edge.sources.reading import Reading
from tests.station import free_port, listening, until

SERVER = """
import sys
from pymodbus.server import StartSerialServer, StartTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice
words = eval(sys.argv[2])
device = SimDevice(1, simdata=[SimData(0, values=words, datatype=DataType.REGISTERS)])
if sys.argv[1].isdigit():
    StartTcpServer(device, address=("127.0.0.1", int(sys.argv[1])))
else:
    StartSerialServer(device, port=sys.argv[1], baudrate=19200, parity="N")
"""
HIGH, LOW = struct.unpack(">HH", struct.pack(">f", 61.5))
WORDS = [0xFFFE, HIGH, LOW, LOW, HIGH, 0x8000, *range(6, 300)]
REGISTERS = [
    {"name": "signed", "address": 0, "type": "int16", "scale": 0.5, "offset": 10},
    {"name": "big", "address": 1, "type": "float32"},
    {"name": "little", "address": 3, "type": "float32", "word_order": "little"},
    {"name": "dead", "address": 5, "type": "int16", "invalid": -32768},
    {"name": "input", "address": 7, "table": "input", "type": "uint32"},
]
VALUES = {"signed": 9, "big": 61.5, "little": 61.5, "dead": None, "input": 7 * 65536 + 8}
TCP = {"kind": "modbus", "host": "127.0.0.1", "interval": 0.05, "registers": REGISTERS}


@contextmanager
def running(*argv):
    with subprocess.Popen(list(map(str, argv))) as process:
        try:
            yield
        finally:
            process.kill()


def server(where):
    return running(sys.executable, "-c", SERVER, where, WORDS)


def test_tcp_decodes_types_word_order_and_scale_and_reconnects():
    port = free_port()
    with Reading(TCP, port=port) as reading:
        with server(port):
            assert reading.row() == VALUES
        until(lambda: reading.source.problem)
        with server(port):
            assert reading.row() == VALUES


def test_more_registers_than_one_request_holds_and_one_that_the_device_refuses():
    port = free_port()
    registers = [{"name": f"r{a}", "address": a} for a in range(6, 301)]
    with server(port), Reading(TCP, port=port, registers=registers) as reading:
        until(lambda: listening(port))
        assert reading.row() == {**{f"r{a}": a for a in range(6, 300)}, "r300": None}
        assert "r300 (exception 2)" in reading.source.problem


def test_rtu_on_a_shared_bus(program, tmp_path):
    near, far = tmp_path / "near", tmp_path / "far"
    rtu = {**TCP, "host": None, "serial": str(near), "parity": "N", "timeout": 0.5}
    with running(program("socat"), f"pty,rawer,link={near}", f"pty,rawer,link={far}"):
        until(far.exists)
        with server(far), Reading(rtu) as one, Reading(rtu, registers=REGISTERS[1:2]) as other:
            assert one.row() == VALUES
            assert other.row() == {"big": 61.5}


def test_a_frozen_server_stalls_no_other_source(station):
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        station.running(
            f"""[[asset]]
            name = "frozen"
            [asset.source]
            kind = "modbus"
            host = "127.0.0.1"
            port = {frozen.getsockname()[1]}
            timeout = 60
            max_age = 1.5
            registers = [{{ name = "t", address = 0 }}]
            [[asset]]
            name = "v"
            source = {{ kind = "mqtt", topic = "scada/v" }}"""
        )
        station.client.wait("frozen/diagnosis", quality="stale", state="unknown")
        station.client.publish("scada/v", {"t": 1})
        assert station.client.wait("v/diagnosis")[0]["quality"] == "good"


@pytest.mark.parametrize(
    ("addresses", "sizes"), [([0, 2, 4], [3]), ([0, 3], [1, 1]), (range(0, 126, 2), [62, 1])]
)
def test_requests_skip_holes_and_never_split_a_value(addresses, sizes):
    registers = [Register(name=str(a), address=a, type="float32") for a in addresses]
    assert [len(request) for request in plan_requests(registers)] == sizes
