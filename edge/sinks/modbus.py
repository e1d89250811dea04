"""A read-only Modbus TCP server."""

import asyncio
import logging
import math
import struct
from collections.abc import Sequence

from pymodbus import ExcCodes, ModbusIOException
from pymodbus.client import ModbusTcpClient
from pymodbus.framer.base import FramerSocket
from pymodbus.pdu import ModbusPdu, PDUexception

from edge.sinks.base import Peer, ProtocolError, Saved, Sink, SinkSettings
from edge.sinks.points import SLOT_SIZE, Block, PointType, Update

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # a failure is reported once, by us

_HEADER = struct.Struct(">HHH")  # transaction, protocol, and the length of the rest
_LENGTHS = range(2, 255)
_READS = (3, 4)  # holding and input registers, which are the same here
_SILENCE_S = 300.0  # after which a connection is taken for dead, to free its place


class ModbusServerSettings(SinkSettings):
    @property
    def name(self) -> str:
        return f"modbus_server {self.listen}"

    def open(self, blocks: Sequence[Block], saved: Saved) -> "ModbusServer":
        return ModbusServer(self, blocks)


class ModbusServer(Sink):
    """pymodbus's own server takes any address, and queues requests and replies without bound."""

    def __init__(self, settings: ModbusServerSettings, blocks: Sequence[Block]) -> None:
        super().__init__(settings)
        self._registers = [0] * (max(block.slot for block in blocks) + 1) * SLOT_SIZE
        self._framer = FramerSocket(True, None)

    def take(self, update: Update) -> None:
        for point, value in update.values.items():
            address = update.block.address(point)
            if point.type is PointType.FLOAT:
                self._registers[address : address + 2] = ModbusTcpClient.convert_to_registers(
                    math.nan if value.invalid else value.number, ModbusTcpClient.DATATYPE.FLOAT32
                )
            else:
                self._registers[address] = int(value.number)

    async def serve(self, peer: Peer) -> None:
        while True:
            await peer.await_turn()
            async with asyncio.timeout(_SILENCE_S):
                header = await peer.reader.readexactly(_HEADER.size)
                transaction, protocol, length = _HEADER.unpack(header)
                if protocol or length not in _LENGTHS:
                    raise ProtocolError("it does not speak Modbus TCP")
                body = await peer.reader.readexactly(length)
            reply = await self._answer(header + body, function=body[1])
            reply.dev_id, reply.transaction_id = body[0], transaction
            peer.is_working |= not reply.isError()
            peer.write(self._framer.buildFrame(reply))

    async def _answer(self, frame: bytes, function: int) -> ModbusPdu:
        if function not in _READS:
            return PDUexception(0, function, ExcCodes.ILLEGAL_FUNCTION)
        try:
            _, request = self._framer.handleFrame(frame, 0, 0)
        except ModbusIOException:
            request = None
        if request is None:
            return PDUexception(0, function, ExcCodes.ILLEGAL_VALUE)
        return await request.build_response(self._read, self._refuse)

    async def _read(self, _: int, __: int, address: int, count: int) -> list[int] | ExcCodes:
        found = self._registers[address : address + count]
        return found if len(found) == count else ExcCodes.ILLEGAL_ADDRESS

    async def _refuse(self, *_: object) -> ExcCodes:
        return ExcCodes.ILLEGAL_FUNCTION
