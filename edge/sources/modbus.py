"""Rows polled from Modbus TCP or RTU."""

import logging
import struct
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, model_validator
from pymodbus.client import ModbusSerialClient, ModbusTcpClient

from edge.errors import ValvewatchError
from edge.records import Record
from edge.sources.base import MAX_COLUMNS, Source
from edge.sources.polled import PolledSettings

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # a failure is reported once, by us

MAX_REGISTERS = 125  # in one request
_CODES = {
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "float32": "f",
    "int64": "q",
    "uint64": "Q",
    "float64": "d",
}
_READERS = {
    "holding": "read_holding_registers",
    "input": "read_input_registers",
    "coil": "read_coils",
    "discrete": "read_discrete_inputs",
}
_BUSES: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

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
        return self.address + (1 if self.is_bit else struct.calcsize(f">{_CODES[self.type]}") // 2)

    def value(self, words: Sequence[int], word_order: WordOrder) -> float | None:
        if self.is_bit:
            return int(words[0])
        if (self.word_order or word_order) == "little":
            words = words[::-1]
        (raw,) = struct.unpack(f">{_CODES[self.type]}", struct.pack(f">{len(words)}H", *words))
        return None if raw == self.invalid else float(raw * self.scale + self.offset)


class Settings(PolledSettings):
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


class ModbusSource(Source):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._settings = settings
        self.is_exclusive = settings.serial is not None
        self._requests = plan_requests(settings.registers)
        self._bus = _BUSES[settings.serial] if settings.serial else threading.Lock()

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
                with self._bus:
                    self.deliver(self._poll(client))
                self.stopping.wait(due - time.monotonic())
        finally:
            client.close()

    def _poll(self, client: Client) -> dict[str, object]:
        if not client.connect():
            raise ValvewatchError("cannot connect")
        values: dict[str, object] = {}
        refused: list[str] = []
        try:
            for request in self._requests:
                self._ask(client, request, values, refused)
        except Exception:
            if self._settings.serial:  # RTU replies bear no number: let a late one pass unheard
                self.stopping.wait(self._settings.timeout)
            raise
        finally:
            if self._settings.serial:  # the port is exclusive, and other devices share the bus
                client.close()
        self.report(f"the device refused {', '.join(refused[:5])}" if refused else None)
        return values

    def _ask(
        self, client: Client, request: list[Register], values: dict[str, object], refused: list[str]
    ) -> None:
        first = request[0]
        count = max(register.end for register in request) - first.address
        reply = getattr(client, _READERS[first.table])(
            first.address, count=count, device_id=self._settings.device_id
        )
        if reply.isError() and len(request) > 1:  # find the one bad address, and keep the rest
            for register in request:
                self._ask(client, [register], values, refused)
        elif reply.isError():
            values[first.name] = None
            refused.append(f"{first.name} (exception {reply.exception_code})")
        else:
            words = reply.bits[:count] if first.is_bit else reply.registers
            if len(words) != count:
                raise ValvewatchError(f"asked for {count} values and got {len(words)}")
            for register in request:
                own = words[register.address - first.address : register.end - first.address]
                values[register.name] = register.value(own, self._settings.word_order)
