import math
import socket
import struct

import pytest
from pymodbus.client import ModbusTcpClient

from tests.scada import point_list, servers
from tests.station import free_port, listening, tone, until

PUMP = """[[asset]]
name = "p"
slot = 3
alarms = { on_delay = 0 }
limits = { velocity_mm_s = { high = 1, severity = "medium" } }
[asset.source]
kind = "pcm"
path = "pump.fifo"
format = "f32le"
rate = 2000
channels = [{ unit = "m/s2" }, { unit = "m/s2", scale = 2 }]
max_age = 600
real_time = false
"""


def test_a_client_reads_the_listed_points_and_can_write_none(station):
    port = free_port()
    gateway = station.running(PUMP + servers(modbus=port))
    points = point_list(gateway)
    until(lambda: listening(port), "the server")
    with ModbusTcpClient("127.0.0.1", port=port) as client:

        def read(point, asset="p"):
            row = points[asset, point]
            words = client.read_input_registers(int(row["register"]), count=2).registers
            is_float = row["type"] == "M_ME_TF_1"
            return struct.unpack(">f", struct.pack(">HH", *words))[0] if is_float else words[0]

        assert (read("code"), read("quality")) == (10, 5) and math.isnan(read("velocity_mm_s"))
        with gateway.fifo() as fifo:
            fifo.write(tone(4, channels=2).tobytes())
        until(lambda: read("severity") == 2)
        assert [read(p) for p in ("code", "machine_alarm", "shelved", "quality")] == [22, 1, 0, 1]
        assert read("velocity_mm_s") == pytest.approx(4.5, rel=0.03)  # of the higher channel
        beat = read("heartbeat", "")
        until(lambda: read("heartbeat", "") > beat)

        assert client.read_holding_registers(301, count=2, device_id=255).registers == [22, 2]
        refused = [
            client.write_register(302, 0),
            client.write_registers(302, [0]),
            client.write_coil(303, False),
            client.read_input_registers(399, count=2),
        ]
        assert [reply.exception_code for reply in refused] == [1, 1, 1, 2]
        assert read("severity") == 2
    with socket.create_connection(("127.0.0.1", port), 30) as sock, sock.makefile("rb") as replies:
        for request in ("ffff 0000 0006 01 04 0000 007e", "ffff 0000 0004 01 04 0000"):
            sock.sendall(bytes.fromhex(request))  # too many registers, and no count
            assert replies.read(9) == bytes.fromhex("ffff 0000 0003 01 84 03")
