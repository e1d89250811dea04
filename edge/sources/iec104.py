"""Rows of the values that an IEC 60870-5-104 outstation holds."""

import asyncio
import contextlib
import logging
import os
import threading
import time
from collections.abc import Iterator
from typing import Annotated, Any, Self

from hat.drivers import iec104, net
from pydantic import BeforeValidator, Field, model_validator

from edge.basics.records import Record
from edge.domain.observations import MAX_COLUMNS
from edge.errors import ValvewatchError
from edge.sources.base import Source
from edge.sources.polled import PolledSettings
from edge.valve.encoding import SENTINELS

logging.getLogger("hat").setLevel(logging.CRITICAL)  # a failure is reported once, by us

_ADDRESSES = range(1, 2**24)
_WHOLE_STATION = 20
_LOOK_S = 0.05
_FAILURE_STANDS_S = 0.15  # so that sources which try again together make one attempt
_ACKNOWLEDGE_S = 1.0  # t2, well within any outstation's t1
_DOUBTS = ("invalid", "not_topical", "blocked", "overflow")
_SWITCH = {iec104.DoubleValue.OFF: 0, iec104.DoubleValue.ON: 1}
_GOING_ON = (
    iec104.CommandResCause.ACTIVATION_CONFIRMATION,
    iec104.CommandResCause.ACTIVATION_TERMINATION,
)


class RemotePoint(Record):
    address: int
    scale: float = 1.0
    offset: float = 0.0
    states: tuple[str, ...] = ()  # the words that 0, 1, 2 and so on stand for

    def value(self, raw: float) -> float | str | None:
        if self.states:
            return self.states[int(raw)] if raw in range(len(self.states)) else None
        return float(raw * self.scale + self.offset)


def _bare_address(fields: Any) -> Any:
    return fields if isinstance(fields, dict) else {"address": fields}


class Iec104Settings(PolledSettings):
    host: str
    port: int = Field(default=2404, ge=1, le=65535)
    common_address: int = Field(default=1, ge=1, le=65534)
    points: dict[str, Annotated[RemotePoint, BeforeValidator(_bare_address)]] = Field(
        min_length=1, max_length=MAX_COLUMNS
    )
    base_address: int = Field(
        default=0, ge=0
    )  # added to each, so that like machines share `points`
    interrogate: float = Field(default=60.0, ge=0.1, le=1e9)
    timeout: float = Field(default=10.0, gt=0, le=60)

    @model_validator(mode="after")
    def _addressable(self) -> Self:
        for name, point in self.points.items():
            if self.base_address + point.address not in _ADDRESSES:
                raise ValueError(f"points.{name}: an address goes from 1 to {_ADDRESSES[-1]:,}")
        return self

    @property
    def name(self) -> str:
        return f"iec104 {self.host}:{self.port} station {self.common_address}"

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(self.points)

    def open(self) -> "Iec104Source":
        return Iec104Source(self)


class Iec104Source(Source):
    is_exclusive = True  # an outstation may send its changes to the newest master only

    def __init__(self, settings: Iec104Settings) -> None:
        super().__init__(settings)
        self._settings = settings

    def read(self) -> None:
        with _reading(self._settings) as (connection, held):
            due = 0.0
            while not self.stopping.is_set():
                if problem := connection.problem or held.problem:
                    raise ValvewatchError(problem)
                if held.was_interrogated and (now := time.monotonic()) >= due:
                    due = now + self._settings.interval
                    self._deliver(held)
                self.stopping.wait(min(max(due - time.monotonic(), 0) or _LOOK_S, 0.5))

    def _deliver(self, held: "_Held") -> None:
        settings, raws = self._settings, dict(held.values)
        values: dict[str, float | str | None] = {}
        doubts, sentinels = [], []
        for name, point in settings.points.items():
            raw = raws.get(settings.base_address + point.address, "not sent")
            if isinstance(raw, str):
                doubts.append(f"{name} is {raw}")
                values[name] = None
            else:
                values[name] = point.value(raw)
                if raw in SENTINELS and values[name] != raw:
                    sentinels.append(name)
        self.report(", ".join(doubts[:5]) or None)
        self.deliver(values, sentinels)


class _Held:
    """One source's values by address: a number, or why there is none."""

    def __init__(self, settings: Iec104Settings) -> None:
        self.settings = settings
        self.addresses = {settings.base_address + own.address for own in settings.points.values()}
        self.values: dict[int, float | str] = {}
        self.ask_at = self.heard_at = 0.0
        self.was_interrogated = False
        self.problem: str | None = None


class _Connection:
    """Shared by an outstation's sources, since it takes few masters. It is not made again."""

    def __init__(self, settings: Iec104Settings) -> None:
        self._address, self._timeout_s = (
            net.TcpAddress(settings.host, settings.port),
            settings.timeout,
        )
        self.readers: tuple[_Held, ...] = ()
        self.problem: str | None = None
        self.failed_at = 0.0
        self._answers: dict[int, asyncio.Future[str | None]] = {}  # by common address
        self.thread = threading.Thread(target=self._run, name=settings.name, daemon=True)

    def _run(self) -> None:
        problem = "the connection has ended, or the outstation no longer answers"
        try:
            asyncio.run(self._session())
        except TimeoutError:
            problem = f"cannot connect: no answer in {self._timeout_s:g} s"
        except OSError as error:
            if error.errno:
                cause = os.strerror(error.errno) if error.errno > 0 else error.strerror
                problem = f"cannot connect: {cause}"
        except Exception as error:  # hat-drivers raises nothing narrower
            problem = f"the outstation is not understood: {error}"
        self.failed_at, self.problem = time.monotonic(), problem

    async def _session(self) -> None:
        timeout_s = self._timeout_s
        async with asyncio.timeout(timeout_s):
            link = await iec104.connect(
                self._address,
                response_timeout=timeout_s,
                supervisory_timeout=_ACKNOWLEDGE_S,
                test_timeout=timeout_s / 3,  # held values are only as good as the link
            )
        link.async_group.spawn(self._receive, link)
        link.async_group.spawn(self._interrogate, link)
        while link.is_open and self.readers:
            await asyncio.sleep(_LOOK_S)
        link.close()

    async def _receive(self, link: iec104.Connection) -> None:
        while link.is_open:
            try:
                messages = await link.receive()
            except iec104.AsduTypeError:  # such as a maker's private type
                continue
            except Exception:  # what it would have changed is not known, so start afresh
                break
            for message in messages:
                self._take(message)
        link.close()

    def _take(self, message: iec104.Msg) -> None:
        if message.is_test:
            return
        readers = [r for r in self.readers if r.settings.common_address == message.asdu_address]
        if isinstance(message, iec104.DataMsg):
            for held in readers:
                if message.io_address in held.addresses:
                    held.values[message.io_address] = _reading_of(message.data)
                    held.heard_at = time.monotonic()
        elif isinstance(message, iec104.InitializationMsg):  # it has restarted behind the link
            for held in readers:
                held.was_interrogated, held.ask_at = False, 0.0
                held.values.clear()
        elif isinstance(message, iec104.InterrogationMsg):
            answer = self._answers.get(message.asdu_address)
            if answer is None or answer.done():
                return
            if message.is_negative_confirm or message.cause not in _GOING_ON:
                answer.set_result("it refuses an interrogation; check common_address")
            elif message.cause is iec104.CommandResCause.ACTIVATION_TERMINATION:
                answer.set_result(None)

    async def _interrogate(self, link: iec104.Connection) -> None:
        """Each station by itself, so that one which does not answer holds up no other."""
        while True:
            now = time.monotonic()
            due = {held.settings.common_address for held in self.readers if held.ask_at <= now}
            for station in due - self._answers.keys():
                self._answers[station] = asyncio.get_running_loop().create_future()
                link.async_group.spawn(self._ask, link, station)
            await asyncio.sleep(_LOOK_S)

    async def _ask(self, link: iec104.Connection, station: int) -> None:
        readers = [held for held in self.readers if held.settings.common_address == station]
        asked_at = time.monotonic()
        for held in readers:
            held.ask_at = asked_at + held.settings.interrogate
        request = iec104.InterrogationMsg(
            False, 0, station, _WHOLE_STATION, False, iec104.CommandReqCause.ACTIVATION
        )
        try:
            await link.send([request])
            problem = await asyncio.wait_for(self._answers[station], self._timeout_s)
        except (TimeoutError, ConnectionError):  # some outstations never say that they are done
            is_heard = any(held.heard_at >= asked_at for held in readers)
            problem = None if is_heard else "it answers no interrogation; check common_address"
        del self._answers[station]
        for held in readers:
            held.problem, held.was_interrogated = problem, problem is None


_CONNECTIONS: dict[tuple[str, int], _Connection] = {}
_LOCK = threading.Lock()


@contextlib.contextmanager
def _reading(settings: Iec104Settings) -> Iterator[tuple[_Connection, _Held]]:
    held, key = _Held(settings), (settings.host, settings.port)
    with _LOCK:
        connection = _CONNECTIONS.get(key)
        if connection is None or (
            time.monotonic() - connection.failed_at > _FAILURE_STANDS_S
            if connection.problem
            else not connection.readers
        ):
            connection = _CONNECTIONS[key] = _Connection(settings)
        connection.readers += (held,)
        if not connection.thread.ident:
            connection.thread.start()
    try:
        yield connection, held
    finally:
        with _LOCK:
            connection.readers = tuple(other for other in connection.readers if other is not held)


def _reading_of(data: iec104.Data) -> float | str:
    if doubt := next((name for name in _DOUBTS if getattr(data.quality, name, False)), None):
        return doubt.replace("_", " ")
    if isinstance(data, iec104.DoubleData):
        return _SWITCH.get(data.value, "neither on nor off")
    value = getattr(data.value, "value", None)
    return value if isinstance(value, int | float) else "not a number"
