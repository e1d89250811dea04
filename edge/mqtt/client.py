"""paho's client, with few system calls.

paho makes four for each packet that it reads and one for each that it writes. Every call hands the
interpreter to another thread, which costs more than the packet does. The methods that are replaced
here are private: should paho drop them, this is the plain client again.
"""

import contextlib
import io
from functools import cache
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import LogLevel
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

BUFFER_BYTES = 2**16  # over a TLS record, so that none is left half read


class BufferedClient(paho.Client):
    """Once it `gathers`, what it writes waits for `flush`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.gathers, self.unsent = False, bytearray()
        self._received, self._unread_bytes = io.BytesIO(), 0
        self._may_receive = False

    def read(self) -> bool:
        """Handle one buffer of packets, so a flood starves no writing. False if it has ended."""
        self._may_receive = True
        while not self.loop_read():
            if not self._unread_bytes:
                return True
        return False

    def flush(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while self.unsent:
                del self.unsent[: super()._sock_send(self.unsent)]

    def _easy_log(self, level: LogLevel, fmt: str, *args: Any) -> None:
        if level == paho.MQTT_LOG_ERR:  # the rest describe each packet, at length
            super()._easy_log(level, fmt, *args)

    def _sock_recv(self, bufsize: int) -> bytes:
        if not self._unread_bytes:
            if not self._may_receive:
                raise BlockingIOError
            self._may_receive, block = False, super()._sock_recv(BUFFER_BYTES)
            self._received, self._unread_bytes = io.BytesIO(block), len(block)
        data = self._received.read(bufsize)
        self._unread_bytes -= len(data)
        return data

    def _sock_send(self, buf: bytes | bytearray) -> int:
        if not self.gathers:
            return super()._sock_send(buf)
        self.unsent += buf
        return len(buf)


@cache
def expiring(after_s: int) -> Properties:
    """Packed once, since paho takes longer to pack properties than to send a message."""
    properties = Properties(PacketTypes.PUBLISH)
    properties.MessageExpiryInterval = after_s
    vars(properties)["pack"] = cache(properties.pack)
    return properties
