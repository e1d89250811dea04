"""Rows polled from Modbus TCP or RTU."""

import logging
import socket
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Self, cast

from pydantic import Field, model_validator
from pymodbus.client import ModbusSerialClient, ModbusTcpClient
from pymodbus.exceptions import ModbusIOException
from serial import serial_for_url

from edge.basics.records import Record
from edge.domain.observations import MAX_COLUMNS
from edge.errors import ValvewatchError
from edge.sources.base import Source
from edge.sources.polled import PolledSettings
from edge.valve.encoding import SENTINELS

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # a failure is reported once, by us

MAX_REGISTERS = 125  # in one request
_READERS = {
    "holding": "read_holding_registers",
    "input": "read_input_registers",
    "coil": "read_coils",
    "discrete": "read_discrete_inputs",
}
# Exceptions that tell of the whole device, not of a register.
_AWAY = {
    0x06: "the device is busy",
    0x0A: "the Modbus gateway has no path to the device",
    0x0B: "the device does not answer the Modbus gateway",
}
# With these, the ends of each integer type, and -32768 read as unsigned.
_SENTINELS = {*SENTINELS, 2**15, 2**16 - 1, -(2**31), 2**31 - 1, 2**32 - 1}
_POLLS_TO_TRUST = 2

Client = ModbusTcpClient | ModbusSerialClient
WordOrder = Literal["big", "little"]


class Register(Record):
    name: str
    address: int = Field(ge=0, le=65535)  # as sent on the wire: 40001 is holding register 0
    table: Literal["holding", "input", "coil", "discrete"] = "holding"
    type: Literal["int16", "uint16", "int32", "uint32", "float32", "int64", "uint64", "float64"] = (
        "uint16"
    )
    word_order: WordOrder | None = None
    scale: float = 1.0
    offset: float = 0.0
    invalid: float | None = None  # the raw value by which the device says "no reading"

    @property
    def is_bit(self) -> bool:
        return self.table in ("coil", "discrete")

    @property
    def end(self) -> int:
        _, words = ModbusTcpClient.DATATYPE[self.type.upper()].value
        return self.address + (1 if self.is_bit else int(words))

    def raw(self, words: Sequence[int], word_order: WordOrder) -> float:
        if self.is_bit:
            return int(words[0])
        type_, order = ModbusTcpClient.DATATYPE[self.type.upper()], self.word_order or word_order
        return cast(float, ModbusTcpClient.convert_from_registers(list(words), type_, order))

    def value(self, raw: float | None) -> float | None:
        if raw is None or self.is_bit:
            return raw
        return None if raw == self.invalid else float(raw * self.scale + self.offset)

    def hides_sentinel(self, raw: float | None) -> bool:
        """Whether scaling makes a reading of what usually means none. `invalid` settles that."""
        return self.invalid is None and raw in _SENTINELS and self.value(raw) != raw


class ModbusSettings(PolledSettings):
    host: str | None = None
    port: int = Field(default=502, ge=1, le=65535)
    serial: str | None = None
    baudrate: int = Field(default=19200, gt=0)
    parity: Literal["N", "E", "O"] = "E"
    stopbits: Literal[1, 2] = 1
    device_id: int = Field(default=1, ge=0, le=255)
    word_order: WordOrder = "big"
    registers: tuple[Register, ...] = Field(min_length=1, max_length=MAX_COLUMNS)

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if (self.host is None) == (self.serial is None):
            raise ValueError("give host for Modbus TCP or serial for Modbus RTU")
        return self

    @property
    def name(self) -> str:
        return f"modbus {self.serial or f'{self.host}:{self.port}'} device {self.device_id}"

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(register.name for register in self.registers)

    def open(self) -> "ModbusSource":
        return ModbusSource(self)


def plan_requests(registers: Sequence[Register]) -> list[list[Register]]:
    """Neighbours share a request. Holes are not read, since devices refuse unmapped addresses."""
    requests: list[list[Register]] = []
    for register in sorted(registers, key=lambda r: (r.table, r.address)):
        last = requests[-1] if requests else None
        if (
            last
            and last[0].table == register.table
            and register.address <= max(r.end for r in last)
            and register.end - last[0].address <= MAX_REGISTERS
        ):
            last.append(register)
        else:
            requests.append([register])
    return requests


class _OutOfStepError(ValvewatchError):
    """Requests and replies may no longer pair up."""


@dataclass
class _Bus:
    lock: threading.Lock = field(default_factory=threading.Lock)
    # By device id: how many clean polls it owes, since a reply of its may still be on its way.
    doubted: Counter[int] = field(default_factory=Counter)


_BUSES: defaultdict[str, _Bus] = defaultdict(_Bus)


@dataclass
class _Poll:
    raw: dict[Register, float | None] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)


class ModbusSource(Source):
    def __init__(self, settings: ModbusSettings) -> None:
        super().__init__(settings)
        self._settings = settings
        self.is_exclusive = settings.serial is not None
        self._requests = plan_requests(settings.registers)
        self._bus = _BUSES[settings.serial] if settings.serial else _Bus()

    def read(self) -> None:
        settings = self._settings
        client: Client
        if settings.serial:
            client = ModbusSerialClient(
                settings.serial,
                baudrate=settings.baudrate,
                parity=settings.parity,
                stopbits=settings.stopbits,
                timeout=settings.timeout,
                retries=0,
            )
        else:
            client = ModbusTcpClient(
                settings.host or "", port=settings.port, timeout=settings.timeout, retries=0
            )
        # Any failure ends the connection, so that a late reply is never taken for the next one.
        try:
            while not self.stopping.is_set():
                due = time.monotonic() + settings.interval
                with self._bus.lock:
                    self._connect(client)
                    poll = self._poll_rtu(client) if settings.serial else self._poll(client)
                refused = ", ".join(poll.refused[:5])
                self.report(f"the device refused {refused}" if refused else None)
                self.deliver(
                    {register.name: register.value(raw) for register, raw in poll.raw.items()},
                    (r.name for r, raw in poll.raw.items() if r.hides_sentinel(raw)),
                )
                self.stopping.wait(due - time.monotonic())
        finally:
            client.close()

    def _connect(self, client: Client) -> None:
        if client.connect():
            return
        # pymodbus keeps the reason to itself, so the attempt is repeated without it.
        settings, reason = self._settings, ""
        try:
            if settings.serial:
                line = settings.model_dump(include={"baudrate", "parity", "stopbits"})
                serial_for_url(settings.serial, exclusive=True, **line).close()
            else:
                socket.create_connection((settings.host, settings.port), settings.timeout).close()
        except Exception as error:  # pyserial lets termios errors through
            reason = f": {getattr(error, 'strerror', None) or error}"
        raise ValvewatchError(f"cannot connect{reason}")

    def _poll_rtu(self, client: Client) -> _Poll:
        """An RTU reply bears no address, so a late one passes for the answer to the next request.

        The true answer then trails the poll, unless the busy device missed that request. So after
        a failure a poll counts only if it and the one before were each followed by silence.
        """
        doubted, device = self._bus.doubted, self._settings.device_id
        try:
            while True:
                poll = self._poll(client)
                if doubted[device]:
                    if client.recv(None):  # it waits for `timeout`
                        raise _OutOfStepError("a reply came late; raise timeout if this goes on")
                    doubted[device] -= 1
                if not doubted[device]:
                    return poll
        except _OutOfStepError:
            doubted[device] = _POLLS_TO_TRUST
            raise
        finally:
            client.close()  # the port is exclusive, and other devices share the bus

    def _poll(self, client: Client) -> _Poll:
        poll = _Poll()
        try:
            for request in self._requests:
                self._ask(client, request, poll)
        except ModbusIOException as error:
            timeout_s = self._settings.timeout
            raise _OutOfStepError(f"no valid reply came in {timeout_s:g} s") from error
        return poll

    def _ask(self, client: Client, request: list[Register], poll: _Poll) -> None:
        first = request[0]
        count = max(register.end for register in request) - first.address
        reply = getattr(client, _READERS[first.table])(
            first.address, count=count, device_id=self._settings.device_id
        )
        if not reply.isError():
            words = reply.bits[:count] if first.is_bit else reply.registers
            if len(words) != count:
                raise _OutOfStepError(f"asked for {count} values and got {len(words)}")
            for register in request:
                own = words[register.address - first.address : register.end - first.address]
                poll.raw[register] = register.raw(own, self._settings.word_order)
        elif (code := reply.exception_code) in _AWAY:
            raise ValvewatchError(f"{_AWAY[code]} (exception {code})")
        elif len(request) > 1:  # find the one bad address, and keep the rest
            for register in request:
                self._ask(client, [register], poll)
        else:
            poll.raw[first] = None
            poll.refused.append(f"{first.name} (exception {code})")
