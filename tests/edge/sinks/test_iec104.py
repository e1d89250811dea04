"""The outstation of a real gateway, before an independent master."""

import contextlib
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from datetime import datetime

import c104
import pytest
from pymodbus.client import ModbusTcpClient

from edge.sinks.base import MAX_PEERS
from tests.edge.engine.bench import model_of, rows_called
from tests.scada import START, STOP, Master, Outstation, i_frame, point_list, servers
from tests.station import free_port, listening, until

QUICK = "alarms = { on_delay = 0, off_delay = 0 }\nreport_interval = 0\n"
HOT = f"""[[asset]]
name = "v"
source = {{ kind = "mqtt", topic = "v" }}
limits = {{ t = [{{ high = 80, severity = "medium" }}, {{ high = 90, severity = "critical" }}] }}
{QUICK}"""
INTERROGATION = bytes.fromhex("6401 0600 0100 000000 14")


def serving(station, assets=HOT, more="", modbus=None):
    port = free_port()
    gateway = station.running(assets + servers(port, modbus, more))
    until(lambda: listening(port), "the outstation")
    return gateway, port, point_list(gateway)


def heat(station, *temperatures):
    """Each raises or clears the limit's alarm. Returns the times of those alarms."""
    seen = len(station.client.on("v/alarm"))
    for count, t in enumerate(temperatures, seen + 1):
        station.client.publish("v", {"t": t})
        station.client.wait("v/alarm", count)
    return [unix_s(alarm) for alarm in station.client.on("v/alarm")[seen:]]


def unix_s(alarm):
    return datetime.fromisoformat(alarm["time"]).timestamp()


def connect(port, source="127.0.0.1"):
    return socket.create_connection(("127.0.0.1", port), 10, (source, 0))


def is_cut_off(sock):
    with contextlib.suppress(ConnectionError):
        while sock.recv(65536):
            pass
    return True  # or else it has timed out


def tshark(program, frames, folder, *options):
    """Reads the frames of a connection as one TCP stream."""
    lines = (f"{'I' if sent else 'O'} 0000 {data.hex(' ')}\n" for sent, data in frames)
    (folder / "frames.txt").write_text("".join(lines))
    wrap = [program("text2pcap"), "-q", "-D", "-T", "40000,2404", "frames.txt", "frames.pcap"]
    subprocess.run(wrap, cwd=folder, check=True, capture_output=True)
    read = [program("tshark"), "-n", "-r", "frames.pcap", "-T", "fields", *options]
    return subprocess.run(read, cwd=folder, check=True, capture_output=True, text=True).stdout


def test_a_master_sees_a_valve_fail_and_mend_and_a_dead_sensor_and_tshark_reads_it_all(
    station, valve, public_key, program, tmp_path
):
    model = model_of(valve, public_key)
    normal, severe = (rows_called(state, model) for state in ("normal", "severe"))
    asset = f"""[[asset]]
    name = "v"
    bundle = "{valve.bundle}"
    source = {{ kind = "mqtt", topic = "v", max_age = 2 }}
    limits = {{ thyristor_temp_c = {{ high = 500 }} }}
    {QUICK}"""
    _, port, points = serving(station, asset)
    master = station.closing(Master(port, points))
    master.connection.clock_sync(1, wait_for_response=False)
    master.connection.test(1, wait_for_response=False)
    master.await_answers("670107", "6b0107")  # both confirmed

    def send_until(rows, **state):
        for row in rows * 5:
            seen = len(station.client.raw("v/state"))
            station.client.publish("v", row)
            last = station.client.wait("v/state", seen + 1)[-1]
            if all(last[key] == value for key, value in state.items()):
                return
        pytest.fail(f"the state never became {state}")

    send_until(normal[:1], code=1, severity=0)
    master.wait("v", "code", 1, invalid=False)
    temperature = pytest.approx(normal[0]["thyristor_temp_c"])
    master.wait("v", "column:thyristor_temp_c", temperature, invalid=False)
    send_until(severe, machine_alarm=True)
    master.wait("v", "code", 30)
    raised = master.wait("v", "machine_alarm", 1)
    assert master.wait("v", "severity").value >= 3
    send_until(normal, machine_alarm=False)
    cleared = master.wait("v", "machine_alarm", 0)
    alarms = station.client.on("v/alarm", kind="machine")
    assert [raised.unix_s, cleared.unix_s] == pytest.approx(
        [unix_s(alarms[0]), unix_s(alarms[-1])], abs=0.1
    )

    send_until([{**normal[0], "thyristor_temp_c": None}], quality="sensor_fault")
    for point in ("code", "machine_alarm", "column:thyristor_temp_c"):
        master.wait("v", point, invalid=True)
    master.wait("v", "instrument_alarm", 1, invalid=False)
    master.wait("v", "code", invalid=True, not_topical=True)  # once nothing comes
    master.wait("v", "severity", 3, invalid=False, not_topical=False)

    assert all(any(each.unix_s is None for each in heard) for heard in master.heard.values())
    fields = ("-e", "iec60870_asdu.typeid", "-e", "_ws.malformed", "-e", "_ws.expert.message")
    decoded = [
        line.split("\t") for line in tshark(program, master.frames, tmp_path, *fields).splitlines()
    ]
    assert not [line for line in decoded if any(line[1:])]
    assert {int(line[0]) for line in decoded if line[0]} == {1, 11, 13, 30, 35, 36, 100, 103, 107}


def test_no_alarm_change_is_missed_across_a_reconnection_or_a_restart(station):
    gateway, port, points = serving(station)

    def missed():
        with contextlib.closing(Master(port, points)) as master:
            master.settle()
            return master.changes("v", "severity"), master.heard["v", "severity"][-1].value

    times = heat(station, 85, 95, 20)
    changes, _ = missed()
    assert [change.value for change in changes] == [2, 4, 0]
    assert [change.unix_s for change in changes] == pytest.approx(times, abs=0.1)

    times = heat(station, 95, 20)
    gateway.stop()
    gateway.start()
    station.client.status()
    times += heat(station, 85)
    station.client.status()
    station.client.status(lambda status: not status["backlog"])
    gateway.stop(signal.SIGKILL)
    gateway.command("shelve", "v", "--for", "1h")
    gateway.start()
    until(lambda: listening(port), "the outstation")
    changes, now = missed()
    assert ([change.value for change in changes], now) == ([4, 0, 2, 0], 0)
    assert [change.unix_s for change in changes[:3]] == pytest.approx(times, abs=0.1)
    assert missed() == ([], 0)


def test_two_masters_are_served_and_what_one_leaves_unacknowledged_comes_again(station):
    gateway, port, points = serving(station)
    masters = [station.closing(Master(port, points)) for _ in range(2)]

    def severities(then=b""):
        """As a master at another address gets them, which acknowledges nothing."""
        with connect(port, "127.0.0.2") as sock, sock.makefile("rb") as stream:
            sock.sendall(START + i_frame(INTERROGATION))
            found = []
            while (frame := stream.read(stream.read(2)[1]))[4:5] != b"\x64":
                if frame[4:5] == b"\x23":  # scaled values with their times, 13 bytes each
                    objects = [frame[at : at + 13] for at in range(10, len(frame), 13)]
                    found += [each[3] for each in objects if each[:3] == bytes([102, 0, 0])]
            sock.sendall(then)
            return found

    assert severities() == []
    heat(station, 85, 20)
    for master in masters:
        master.settle()
        assert [change.value for change in master.changes("v", "severity")] == [2, 0]
    assert severities(then=STOP) == severities() == [2, 0]
    assert "cut off" not in gateway.log  # they left by themselves


def test_commands_are_refused_and_the_clock_stays(station):
    _, port, points = serving(station, more="common_address = 7")
    master = station.closing(Master(port, points, common_address=7))
    for address, type_, value in [
        (900, c104.Type.C_SC_NA_1, True),
        (901, c104.Type.C_SE_NC_1, 1.0),
    ]:
        command = master.station.add_point(address, type_)
        command.value = value
        assert not command.transmit(c104.Cot.ACTIVATION)
    master.await_answers("2d016c", "32016c")  # negative, for an unknown type

    def answer(asdu):
        with connect(port) as sock, sock.makefile("rb") as stream:
            sock.sendall(START + i_frame(asdu))
            while (frame := stream.read(stream.read(2)[1]))[4:5] != asdu[:1]:
                pass
            return frame[4:]

    assert answer(INTERROGATION)[2] == 0x40 | 46  # for another station
    assert answer(bytes.fromhex("6401 0600 ffff 000000 14"))[2:6] == bytes([7, 0, 7, 0])
    assert answer(bytes.fromhex("6401 0600 0700 000000 15"))[2] == 0x40 | 7  # of a group
    in_2001 = answer(bytes.fromhex("6701 0600 0700 000000 0000 00 00 01 01 01"))
    assert (in_2001[2], in_2001[-1]) == (7, time.gmtime().tm_year % 100)
    heat(station, 85)
    assert master.wait("v", "severity", 2).unix_s == pytest.approx(time.time(), abs=60)


def test_garbage_half_frames_and_a_master_that_never_acknowledges_cost_no_diagnosis(station):
    modbus = free_port()
    gateway, port, points = serving(station, more="t1 = 2\nt2 = 1", modbus=modbus)
    master, noise = station.closing(Master(port, points)), random.Random(0)
    with contextlib.ExitStack() as stack:

        def peer(to, data):
            sock = stack.enter_context(connect(to))
            sock.sendall(data)
            return sock

        doomed = [peer(port, START + i_frame(INTERROGATION))]  # and then no acknowledgement
        for bad in (noise.randbytes(3000), b"\x68\x02\x00\x00", START + i_frame(b"\x64\x05\x06")):
            assert is_cut_off(peer(port, bad))
        assert is_cut_off(peer(port, START + i_frame(INTERROGATION[:7])))
        assert is_cut_off(peer(modbus, noise.randbytes(3000)))
        for _ in range(2 * MAX_PEERS):
            peer(port, START[:3])
            peer(modbus, bytes.fromhex("0001 0000 0006 01"))
        # Two send as fast as they can, and read nothing.
        floods = {
            port: bytes.fromhex("680443000000"),
            modbus: bytes.fromhex("0001 0000 0006 0104 0000 007d"),
        }

        def flood(sock, frame):
            with contextlib.suppress(OSError):
                sock.sendall(frame * 50_000)

        for to, frame in floods.items():
            threading.Thread(target=flood, args=(peer(to, b""), frame), daemon=True).start()
        late = station.closing(Master(port, points))
        heat(station, *[85, 20] * 25)
        assert len(station.client.wait("v/diagnosis", 50)) == 50
        for each in (master, late):
            each.settle()
            assert [change.value for change in each.changes("v", "severity")] == [2, 0] * 25
        with ModbusTcpClient("127.0.0.1", port=modbus) as client:
            assert client.read_input_registers(102).registers == [0]
        assert all(map(is_cut_off, doomed))
    until(lambda: "does not acknowledge" in gateway.log, "the warning")
    assert gateway.stop() == 0
    assert "does not speak IEC 104" in gateway.log and "Traceback" not in gateway.log


def test_a_server_waits_for_its_port_and_admits_only_so_many_of_those_allowed(station):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        gateway = station.gateway(HOT + servers(port, more='allow = ["127.0.0.2/31"]'))
        assert "cannot listen: Address already in use  FAILED" in gateway.command(
            "check", "--seconds", "0", code=1
        )
        gateway.start()
        station.client.status(lambda status: "cannot listen" in str(status["problems"]))
        heat(station, 85)
    station.client.status(lambda status: not status["problems"])
    with contextlib.ExitStack() as stack:
        assert is_cut_off(stack.enter_context(connect(port)))

        def started(source):
            sock = stack.enter_context(connect(port, source))
            sock.sendall(START)
            assert sock.recv(6) == bytes.fromhex("68040b000000")
            return sock

        oldest, *_ = [started("127.0.0.2") for _ in range(MAX_PEERS)]
        assert is_cut_off(stack.enter_context(connect(port, "127.0.0.2")))
        started("127.0.0.3")
        assert is_cut_off(oldest)
    station.client.status(lambda status: status["dropped"]["scada_connections"] == 2)


def test_a_gateway_with_no_server_loads_none_of_their_code(station):
    script = "import sys, edge.cli; edge.cli.main(standalone_mode=False); print(*sys.modules)"
    gateway = station.gateway(HOT).start([sys.executable, "-c", script], stdout=subprocess.PIPE)
    station.client.status()
    gateway.stop()
    loaded = gateway.process.communicate()[0].decode().split()
    assert "edge.gateway.service" in loaded
    assert not [m for m in loaded if "sinks" in m or m in ("hat", "pymodbus", "asyncio")]
    assert not (gateway.state / "slots.json").exists()


def test_a_valve_is_diagnosed_from_an_outstation_and_outlives_its_restart(
    station, valve, public_key
):
    model, port = model_of(valve, public_key), free_port()
    rows = {state: rows_called(state, model)[0] for state in ("normal", "severe")}
    words = {
        n: [row[n] for row in rows.values()]
        for n, v in rows["normal"].items()
        if isinstance(v, str)
    }
    points = "".join(
        f"{name} = {{ address = {address}, states = {words.get(name, [])} }}\n"
        for address, name in enumerate(rows["normal"], 1)
    )

    def outstation(state):
        numbers = [words[n].index(v) if n in words else v for n, v in rows[state].items()]
        values = {at: ("M_ME_NC_1", float(number)) for at, number in enumerate(numbers, 1)}
        return station.closing(Outstation(port, values))

    first = outstation("normal")
    station.running(
        f"""[[asset]]\nname = "v"\nbundle = "{valve.bundle}"\n{QUICK}[asset.source]
        kind = "iec104"\nhost = "127.0.0.1"\nport = {port}\ninterval = 0.1\nmax_age = 1
        [asset.source.points]\n{points}"""
    )
    station.client.wait("v/diagnosis", state="normal", quality="good")
    first.close()
    station.client.wait("v/alarm", alarm="stale", event="raised")
    outstation("severe")
    station.client.wait("v/diagnosis", state="severe", quality="good")
    station.client.wait("v/alarm", alarm="stale", event="cleared")
