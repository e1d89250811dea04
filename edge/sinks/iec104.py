"""A read-only IEC 60870-5-104 outstation."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Self

from hat import aio
from hat.drivers import net
from hat.drivers.iec60870 import apci
from hat.drivers.iec60870.apci import common, encoder
from pydantic import Field, model_validator

from edge.basics.clock import TokenBucket
from edge.sinks.asdus import Item, Speaker
from edge.sinks.base import Peer, ProtocolError, Saved, Sink, SinkSettings, paced
from edge.sinks.changes import Change, ChangeLog
from edge.sinks.points import DEVIATION, SLOT_SIZE, Block, Point, PointType, Update, Value

log = logging.getLogger(__name__)
logging.getLogger("hat").setLevel(logging.CRITICAL)  # a failure is reported once, by us

_QUEUED_FRAMES = 16
_DEVIATION_STEP = 0.25  # it scatters about zero, where a share of its value is no deadband


class OutstationSettings(SinkSettings):
    common_address: int = Field(default=1, ge=1, le=65534)
    local_time: bool = False
    deadband: float = Field(default=0.01, ge=0, le=1)  # a share of the value last sent
    # The standard's names, ranges and defaults.
    t1: float = Field(default=15.0, gt=0, le=255)
    t2: float = Field(default=10.0, gt=0, le=255)
    t3: float = Field(default=20.0, gt=0, le=172_800)
    k: int = Field(default=12, ge=1, le=255)
    w: int = Field(default=8, ge=1, le=255)

    @model_validator(mode="after")
    def _acknowledges_in_time(self) -> Self:
        if self.t2 >= self.t1:
            raise ValueError(f"t2 ({self.t2:g} s) must be shorter than t1")
        return self

    @property
    def name(self) -> str:
        return f"iec104 {self.listen}"

    def open(self, blocks: Sequence[Block], saved: Saved) -> "Outstation":
        return Outstation(self, blocks, saved)


class Outstation(Sink):
    def __init__(self, settings: OutstationSettings, blocks: Sequence[Block], saved: Saved) -> None:
        super().__init__(settings)
        self.settings = settings
        self.speaker = Speaker(settings.common_address, settings.local_time)
        self.changes = ChangeLog(saved, [block.slot for block in blocks], time.time())
        self.current: dict[int, Update] = {}  # by slot
        self.sessions: set[_Session] = set()

    def take(self, update: Update) -> None:
        self.current[update.block.slot] = update
        self.changes.take(update)
        self.lost = self.changes.lost
        for session in self.sessions:
            session.notice(update.block.slot)

    async def serve(self, peer: Peer) -> None:
        settings, frames = self.settings, _Frames(peer)
        link = apci.Connection(
            transport=frames,
            always_enabled=False,
            response_timeout=settings.t1,
            supervisory_timeout=settings.t2,
            test_timeout=settings.t3,
            send_window_size=settings.k,
            receive_window_size=settings.w,
            send_queue_size=_QUEUED_FRAMES,
            receive_queue_size=_QUEUED_FRAMES,
        )
        session = _Session(self, link, peer)
        link.register_enabled_cb(session.switch)
        try:
            await link.wait_closing()
        finally:
            session.switch(False)
            link.close()
        if error := frames.error or session.error:
            raise error
        if peer.is_working and not (frames.has_ended or peer.writer.is_closing()):
            self.warn(f"{peer.host} is cut off, since it does not acknowledge as it should")


class _Frames:
    """What `apci.Connection` reads and writes, over a peer that is paced and bounded."""

    def __init__(self, peer: Peer) -> None:
        self._peer, self.async_group = peer, aio.Group()
        address = net.TcpAddress(peer.host, 0)
        self.info = net.TcpConnectionInfo(None, address, address)  # only for its logger
        self.error: ProtocolError | None = None
        self.has_ended = False

    async def read(self) -> common.APDU:
        await self._peer.await_turn()
        try:
            head = await self._peer.reader.readexactly(2)
            rest = await self._peer.reader.readexactly(encoder.get_next_apdu_size(head) - 2)
            return encoder.decode(head + rest)
        except (EOFError, OSError):
            self.has_ended = True
        except Exception:  # hat-drivers raises nothing narrower
            self.error = ProtocolError("it does not speak IEC 104")
        raise ConnectionError

    async def write(self, apdu: common.APDU) -> None:
        self._peer.write(encoder.encode(apdu))

    async def drain(self) -> None:
        pass


class _Session:
    """One master's connection. Alarm changes go first, so that nothing old follows what is new."""

    def __init__(self, outstation: Outstation, link: apci.Connection, peer: Peer) -> None:
        self._outstation, self._link, self._peer = outstation, link, peer
        self._changes, self._speaker = outstation.changes, outstation.speaker
        self._tasks: aio.Group | None = None
        self._requests: asyncio.Queue[bytes] = asyncio.Queue(1)
        self._request_limit = TokenBucket(per_s=2, burst=10)  # an interrogation is much work
        self._has_work, self._has_sent = asyncio.Event(), asyncio.Event()
        self._told: dict[int, Value] = {}  # by address
        self._unsent_slots: set[int] = set()
        self._sent = self._newest_at_start = 0  # changes, by number
        self.error: ProtocolError | None = None

    def switch(self, is_on: bool) -> None:
        """The master has started or stopped the transfer of data."""
        if self._tasks and not is_on:
            self._tasks.close()
            self._tasks = None
            self._outstation.sessions.discard(self)
        elif is_on and not self._tasks and self._link.is_open:
            self._peer.is_working = True
            self._told = {item.address: item.value for item in self._all_items()}
            self._sent = self._changes.start_for(self._peer.host)
            self._newest_at_start = self._changes.newest
            self._outstation.sessions.add(self)
            self._tasks = self._link.async_group.create_subgroup()
            for job in (self._send, self._receive, self._note_acknowledgements):
                self._tasks.spawn(self._until_cut_off, job)

    def notice(self, slot: int) -> None:
        self._unsent_slots.add(slot)
        self._has_work.set()

    async def _until_cut_off(self, job: Callable[[], Awaitable[None]]) -> None:
        try:
            with contextlib.suppress(ConnectionError):
                await job()
        except ProtocolError as error:
            self.error = error
        except Exception:
            log.exception("%s failed", self._outstation.name)
        self._link.close()

    async def _receive(self) -> None:
        while True:
            request = bytes(await self._link.receive())
            await paced(self._request_limit)
            await self._requests.put(request)
            self._has_work.set()

    async def _send(self) -> None:
        while True:
            if changes := self._changes.after(self._sent):
                for change in changes:
                    await self._write(self._speaker.changes(self._news_in(change)))
                    self._sent = change.number
                    self._unsent_slots.add(change.slot)
                    self._has_sent.set()
            elif self._unsent_slots or not self._requests.empty():
                # Both are read now, since a change may come while they go out.
                moved, items = list(self._moved_items()), None
                if not self._requests.empty():
                    items = self._all_items()
                await self._write(self._speaker.changes(moved))
                if items is not None:
                    answer = self._speaker.answer(self._requests.get_nowait(), self._telling(items))
                    await self._write(answer)
            else:
                self._has_work.clear()
                await self._has_work.wait()

    async def _note_acknowledgements(self) -> None:
        while await self._has_sent.wait():
            self._has_sent.clear()
            sent = self._sent
            await self._link.drain(wait_ack=True)
            if self._link.is_enabled:  # a stopped link discards what it is given
                self._changes.acknowledge(self._peer.host, sent)

    async def _write(self, asdus: Iterable[bytes]) -> None:
        for asdu in asdus:
            await self._link.send(asdu)

    def _all_items(self) -> list[Item]:
        return [
            Item(update.block.address(point), point.type, value, update.unix_s)
            for update in self._outstation.current.values()
            for point, value in update.values.items()
        ]

    def _telling(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            self._told[item.address] = item.value
            yield item

    def _news_in(self, change: Change) -> Iterator[Item]:
        """`code` may have gone ahead of its alarm, with the diagnosis."""
        is_missed = change.number <= self._newest_at_start
        for point, value in change.values.items():
            address = change.slot * SLOT_SIZE + point.place
            if is_missed or self._told.get(address) != value:
                self._told[address] = value
                yield Item(address, point.type, value, change.unix_s)

    def _moved_items(self) -> Iterator[Item]:
        deadband, current = self._outstation.settings.deadband, self._outstation.current
        while self._unsent_slots:
            if update := current.get(self._unsent_slots.pop()):
                for point, value in update.values.items():
                    address = update.block.address(point)
                    if _has_moved(point, self._told.get(address), value, deadband):
                        self._told[address] = value
                        yield Item(address, point.type, value, update.unix_s)


def _has_moved(point: Point, told: Value | None, value: Value, deadband: float) -> bool:
    if told is None or point.type is not PointType.FLOAT or told[1:] != value[1:]:
        return told != value
    step = _DEVIATION_STEP if point is DEVIATION and deadband else deadband * abs(told.number)
    return abs(value.number - told.number) > step
