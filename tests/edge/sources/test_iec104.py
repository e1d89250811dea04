import socket
from contextlib import ExitStack, closing

import c104
import pytest

from edge.domain.observations import Row
from tests.edge.sources.reading import Reading
from tests.scada import Outstation
from tests.station import Relay, free_port, until

VALUES = {
    1: ("M_ME_NC_1", 61.5),
    2: ("M_ME_TE_1", c104.Int16(-120)),
    3: ("M_ME_NA_1", c104.NormalizedFloat(0.5)),
    4: ("M_SP_TB_1", True),
    5: ("M_DP_NA_1", c104.Double.OFF),
    6: ("M_ST_NA_1", c104.Int7(9)),
    101: ("M_ME_NC_1", 70.0),
}


@pytest.fixture
def outstation():
    with closing(Outstation(free_port(), VALUES)) as outstation:
        yield outstation


def reading(port, points, **more):
    fields = {"kind": "iec104", "host": "127.0.0.1", "port": port, "interval": 0.02}
    return Reading(fields, points=points, **more)


def problem(reading, text):
    until(lambda: text in (reading.source.problem or ""), text)


def test_each_type_is_read_and_a_doubtful_value_is_missing(outstation):
    points = {
        "t": 1,
        "leak": {"address": 2, "scale": 0.5, "offset": 1},
        "load": {"address": 3, "scale": 100},
        "unit": {"address": 4, "states": ["healthy", "faulty"]},
        "breaker": 5,
        "tap": 6,
        "absent": 7,
    }
    with reading(outstation.server.port, points) as rows:
        expected = [61.5, -59, pytest.approx(50, abs=0.01), "faulty", 0, 9, None]
        assert rows.row() == dict(zip(points, expected, strict=True))
        for quality, word in [("Invalid", "invalid"), ("NonTopical", "not topical")]:
            outstation.change(1, 62.0, getattr(c104.Quality, quality))
            problem(rows, f"t is {word}, absent is not sent")
            assert rows.row()["t"] is None
        outstation.change(1, 63.0)
        outstation.change(2, c104.Int16(32767))
        outstation.change(5, c104.Double.INTERMEDIATE)
        until(lambda: rows.row()["breaker"] is None)
        assert (rows.row()["t"], rows.of(Row)[-1].sentinels) == (63, {"leak"})


def test_sources_share_one_connection_and_a_wrong_station_harms_no_other(outstation):
    port = outstation.server.port
    with ExitStack() as stack:
        first, second, wrong = (
            stack.enter_context(reading(port, {"t": 1}, **more))
            for more in ({}, {"base_address": 100, "interrogate": 0.1}, {"common_address": 9})
        )
        assert (first.row(), second.row()) == ({"t": 61.5}, {"t": 70})
        problem(wrong, "check common_address")
        outstation.station.get_point(101).value = 71.0  # and it does not tell
        until(lambda: second.row() == {"t": 71})
        assert outstation.server.open_connection_count == 1
    until(lambda: not outstation.server.has_open_connections)


def test_held_values_end_with_a_link_that_has_gone_silent(outstation):
    with closing(Relay(outstation.server.port)) as relay:
        port = int(relay.url.rpartition(":")[2])
        with reading(port, {"t": 1}, timeout=0.5) as rows:
            rows.row()
            relay.swallowing = True
            problem(rows, "no answer in 0.5 s")
            seen = len(rows.of(Row))
            outstation.station.get_point(1).value = 5.0
            relay.swallowing = False
            assert until(lambda: rows.of(Row)[seen:])[0].values == {"t": 5}


def test_a_peer_that_is_no_outstation_is_named():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        with reading(server.getsockname()[1], {"t": 1}) as rows, server.accept()[0] as peer:
            peer.sendall(b"HTTP/1.1 400 Bad Request\r\n")
            problem(rows, "is not understood")
    with reading(free_port(), {"t": 1}) as rows:
        problem(rows, "cannot connect: Connection refused")
