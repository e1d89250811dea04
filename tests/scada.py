"""IEC 104 peers on loopback, from c104, which shares no code with the gateway's library."""

import csv
import struct
import time
from datetime import UTC
from typing import NamedTuple

import c104
from click.testing import CliRunner

from edge.cli import main
from tests.station import until

START = bytes.fromhex("680407000000")
STOP = bytes.fromhex("680413000000")
_UNTIMED = {1: "<3sB", 11: "<3shB", 13: "<3sfB"}  # by type: address, value and quality


def servers(iec104=None, modbus=None, more=""):
    """The tables that end a config."""
    tables = f'[modbus_server]\nlisten = "127.0.0.1:{modbus}"\n' * bool(modbus)
    return tables + f'[iec104]\nlisten = "127.0.0.1:{iec104}"\n{more}\n' * bool(iec104)


def point_list(gateway):
    done = CliRunner().invoke(main, ["points", str(gateway.config)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    rows = csv.DictReader(done.stdout.splitlines())
    return {(row["asset"], row["point"]): row for row in rows}


def i_frame(asdu, sent=0, received=0):
    return struct.pack("<BBHH", 0x68, len(asdu) + 4, sent << 1, received << 1) + asdu


class Heard(NamedTuple):
    value: float
    invalid: bool
    not_topical: bool
    unix_s: float | None  # its own time, which only a spontaneous change has
    arrival_s: float


class Master:
    """It has imported the point list, as a control room does. It acknowledges every `w` frames."""

    def __init__(self, port, points, common_address=1, w=1):
        self.heard = {key: [] for key in points}
        self.frames = []  # (whether we sent it, bytes)
        self._keys = {int(row["address"]): key for key, row in points.items()}
        self.client = c104.Client(tick_rate_ms=50, command_timeout_ms=20_000)
        # Left to itself, c104 on a busy machine sometimes never starts the transfer.
        self.connection = self.client.add_connection("127.0.0.1", port, c104.Init.MUTED)
        self.connection.protocol_parameters.receive_window_size = w
        self.station = self.connection.add_station(common_address)

        # c104 checks the names and annotations of its callbacks.
        def on_point(
            point: c104.Point, previous_info: c104.Information, message: c104.IncomingMessage
        ) -> c104.ResponseState:
            info = message.info
            self.heard[self._keys[point.io_address]].append(
                Heard(
                    float(info.value if isinstance(info.value, float) else int(info.value)),
                    bool(info.quality.value & 0x80),
                    bool(info.quality.value & 0x40),
                    info.recorded_at.replace(tzinfo=UTC).timestamp(),
                    time.time(),
                )
            )
            return c104.ResponseState.SUCCESS

        def on_received(connection: c104.Connection, data: bytes) -> None:
            self.frames.append((False, data))
            # A c104 point takes only its own type, and not an interrogation's, which has no time.
            if len(data) > 12 and data[8] == c104.Cot.INTERROGATED_BY_STATION.value:
                for address, *number, quality in struct.iter_unpack(_UNTIMED[data[6]], data[12:]):
                    value = number[0] if number else quality & 1
                    self.heard[self._keys[int.from_bytes(address, "little")]].append(
                        Heard(value, bool(quality & 0x80), bool(quality & 0x40), None, time.time())
                    )

        def on_sent(connection: c104.Connection, data: bytes) -> None:
            self.frames.append((True, data))

        for row in points.values():
            point = self.station.add_point(int(row["address"]), getattr(c104.Type, row["type"]))
            point.on_receive(on_point)
        self.connection.on_receive_raw(on_received)
        self.connection.on_send_raw(on_sent)
        self.client.start()
        until(lambda: self.connection.is_connected, "the master to connect")
        self.connection.unmute()
        until(lambda: self.connection.state == c104.ConnectionState.OPEN, "the transfer to start")
        self.connection.interrogation(common_address, wait_for_response=False)
        self.await_answers("64010a")  # the interrogation's end

    def await_answers(self, *heads):
        """Each head is a type, count and cause in hex. c104's own wait misses a quick answer."""
        until(
            lambda: set(heads) <= {data[6:9].hex() for sent, data in self.frames if not sent},
            f"the answers {heads}",
        )

    def changes(self, asset, point):
        return [heard for heard in self.heard[asset, point] if heard.unix_s]

    def wait(self, asset, point, value=None, **fields):
        """The newest of a point, once it has this value and these fields."""
        wanted = fields if value is None else {"value": value, **fields}

        def newest():
            last = self.heard[asset, point][-1:]
            return last and all(getattr(last[0], k) == v for k, v in wanted.items()) and last[0]

        return until(newest, f"{asset} {point} to be {wanted}")

    def settle(self):
        """Wait until the gateway has had our acknowledgement of all that we have heard."""
        beats = self.heard["", "heartbeat"]
        seen = len(beats)
        until(lambda: len(beats) >= seen + 2, "heartbeats")

    def close(self):
        self.client.stop()


class Outstation:
    """`values` maps an address to its type and value."""

    def __init__(self, port, values, common_address=1):
        self.server = c104.Server("127.0.0.1", port, tick_rate_ms=50)
        self.station = self.server.add_station(common_address)
        for address, (type_, value) in values.items():
            self.station.add_point(address, getattr(c104.Type, type_)).value = value
        self.server.start()

    def change(self, address, value, quality=None):
        point = self.station.get_point(address)
        point.value = value
        point.quality = quality or c104.Quality()
        assert point.transmit(c104.Cot.SPONTANEOUS)

    def close(self):
        self.server.stop()
