"""What every sink shares: a thread of its own, and a TCP server that admits few and known peers."""

import asyncio
import contextlib
import logging
import os
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Annotated, Any, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import PlainValidator, model_validator

from edge.basics.clock import TokenBucket
from edge.basics.records import Record
from edge.sinks.points import Block, Update

log = logging.getLogger(__name__)

MAX_PEERS = 8
_FRAMES_PER_S = 500  # of one peer: five polls of 128 assets, and little of the processor
_BUFFER_BYTES = 2**16  # for a peer that does not read, beyond the kernel's
_RETRY_S = 2.0


class Endpoint(NamedTuple):
    host: IPv4Address | IPv6Address
    port: int

    def __str__(self) -> str:
        return (
            f"[{self.host}]:{self.port}" if self.host.version == 6 else f"{self.host}:{self.port}"
        )


def _endpoint(text: Any) -> Endpoint:
    with contextlib.suppress(ValueError):
        parts = urlsplit(f"//{text}" if isinstance(text, str) else "")
        if parts.port and parts.netloc == text and "@" not in text:
            return Endpoint(ip_address(parts.hostname or ""), parts.port)
    raise ValueError('must be an IP address of this gateway and a port, such as "10.0.0.5:2404"')


def _network(text: Any) -> IPv4Network | IPv6Network:
    with contextlib.suppress(ValueError):
        return ip_network(text if isinstance(text, str) else "")
    raise ValueError('must be an IP address, or a network such as "10.0.0.0/28"')


@dataclass(frozen=True)
class Saved:
    """The small state that the journal keeps across restarts."""

    restored: dict[str, str]  # a sink takes its own keys out, to free their memory
    save: Callable[[Mapping[str, str]], None]
    max_bytes: int  # of the whole journal


class SinkSettings(Record):
    listen: Annotated[Endpoint, PlainValidator(_endpoint)]
    allow: tuple[Annotated[IPv4Network | IPv6Network, PlainValidator(_network)], ...] = ()

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if not (self.allow or self.listen.host.is_loopback):
            raise ValueError(
                "the protocol has no authentication, so off loopback it needs `allow`, "
                "a list of the addresses that may connect"
            )
        return self

    @property
    def name(self) -> str:
        """Says which server is meant, in status and logs."""
        raise NotImplementedError

    def allows(self, host: str) -> bool:
        return not self.allow or any(ip_address(host) in network for network in self.allow)

    def bind(self) -> socket.socket:
        host, port = self.listen
        family = socket.AF_INET6 if host.version == 6 else socket.AF_INET
        try:
            return socket.create_server((str(host), port), family=family)
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise OSError(f"{self.name} cannot listen: {cause}") from error

    def open(self, blocks: Sequence[Block], saved: Saved) -> "Sink":
        raise NotImplementedError


class ProtocolError(Exception):
    """The peer sent what no peer should, which ends its connection."""


@dataclass(eq=False)
class Peer:
    host: str
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    is_working: bool = False  # whether it speaks the protocol; if not, it gives way to a newcomer
    _frames: TokenBucket = field(default_factory=partial(TokenBucket, _FRAMES_PER_S, 50))

    async def await_turn(self) -> None:
        """Before each frame, since reading what is already buffered lets no other peer run."""
        await paced(self._frames)

    def write(self, data: bytes) -> None:
        transport = self.writer.transport
        if transport.is_closing() or transport.get_write_buffer_size() > _BUFFER_BYTES:
            raise ConnectionError
        transport.write(data)

    def drop(self) -> None:
        self.writer.transport.abort()  # closing would wait for a peer that does not read


async def paced(bucket: TokenBucket) -> None:
    await asyncio.sleep(0)
    while not bucket.take(time.monotonic()):
        await asyncio.sleep(0.02)


class Sink:
    """A subclass implements `take` and `serve`, which both run in the sink's thread."""

    def __init__(self, settings: SinkSettings) -> None:
        self.name, self._listening = settings.name, settings
        self.problem: str | None = None
        self.refused = 0  # connections
        self.lost = 0  # changes that no peer will get
        self._peers: list[Peer] = []
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._warnings = TokenBucket(per_s=1 / 60, burst=10)
        self.thread = threading.Thread(target=self._run, name=self.name, daemon=True)

    def take(self, update: Update) -> None:
        raise NotImplementedError

    async def serve(self, peer: Peer) -> None:
        """Until the connection is to end."""
        raise NotImplementedError

    def show(self, update: Update) -> None:
        """From any thread. It never waits."""
        with contextlib.suppress(RuntimeError):  # its thread has died, which the gateway notices
            self._loop.call_soon_threadsafe(self.take, update)

    def close(self) -> None:
        if self.thread.is_alive():
            self._loop.call_soon_threadsafe(self._stopping.set)
            self.thread.join(2.0)

    def warn(self, text: str) -> None:
        if self._warnings.take(time.monotonic()):
            log.warning("%s: %s", self.name, text)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._listen())

    async def _listen(self) -> None:
        while not self._stopping.is_set():
            try:
                server = await asyncio.start_server(self._admit, sock=self._listening.bind())
            except OSError as error:  # the interface may not be up yet
                if self.problem != str(error):
                    log.error("%s", error)
                self.problem = str(error)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._stopping.wait(), _RETRY_S)
            else:
                self.problem = None
                await self._stopping.wait()
                server.close()
                await asyncio.sleep(0.05)  # for the last states to go out

    async def _admit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if (address := writer.get_extra_info("peername")) is None:  # it has left already
            writer.transport.abort()
            return
        peer = Peer(address[0], reader, writer)
        if cause := self._refusal(peer):
            self.refused += 1
            self.warn(f"{peer.host} is refused, since {cause}")
            peer.drop()
            return
        # asyncio sets this only on sockets that it made itself.
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._peers.append(peer)
        try:
            await self.serve(peer)
        except ProtocolError as error:
            self.warn(f"{peer.host} is cut off, since {error}")
        except (OSError, EOFError, asyncio.CancelledError):
            pass
        finally:
            peer.drop()
            if peer in self._peers:
                self._peers.remove(peer)

    def _refusal(self, peer: Peer) -> str | None:
        if not self._listening.allows(peer.host):
            return "`allow` does not list it"
        if len(self._peers) >= MAX_PEERS:
            if (other := self._giving_way_to(peer)) is None:
                return f"{MAX_PEERS} others are connected"
            self._peers.remove(other)
            other.drop()
        return None

    def _giving_way_to(self, peer: Peer) -> Peer | None:
        """The oldest idle one, or one of a host with over its share, so that no host starves."""
        counts = Counter(other.host for other in self._peers)
        yielding = [
            other
            for other in self._peers
            if counts[other.host] >= counts[peer.host] + 2 * other.is_working
        ]
        return max(yielding, key=lambda p: (not p.is_working, counts[p.host]), default=None)
