"""One broker connection that renews itself.

One thread makes every paho call, and each attempt gets a new client. So paho holds no queue of its
own, no lock is shared with its callbacks, and an exception ends a connection but not the thread.
"""

import contextlib
import logging
import re
import selectors
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.matcher import MQTTMatcher
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from edge.errors import ValvewatchError
from edge.mqtt.settings import MqttSettings, read_password

log = logging.getLogger(__name__)

Handler = Callable[[str, bytes, bool], None]  # topic, payload, retained
_RETRY_S = (0.1, 5.0)
_MAX_IN_FLIGHT = 100
_MAX_PACKET_BYTES = 16 * 2**20
_UNSUPPORTED_PROTOCOL = 132
_HUNG_UP = r"EOF|reset by peer|Broken pipe|was closed"


@dataclass(frozen=True, slots=True)
class _Outgoing:
    topic: str
    payload: bytes
    qos: int = 1
    retain: bool = False
    expiry_s: int | None = None
    on_answer: Callable[[bool], None] | None = None


class Link:
    """Callbacks run on the link's thread and must only enqueue."""

    def __init__(
        self, settings: MqttSettings, client_id: str, will: tuple[str, bytes] | None = None
    ) -> None:
        self._settings, self._client_id, self._will = settings, client_id, will
        self._tls = settings.tls()
        self._password = read_password(settings.password_file)
        self._version_5 = settings.protocol != "3.1.1"
        self._handlers: dict[str, list[Handler]] = {}
        self._matcher = MQTTMatcher()
        self._retained: dict[str, _Outgoing] = {}
        self._due: dict[str, None] = {}  # retained topics to send, as an ordered set
        self._queue: deque[tuple[int, _Outgoing]] = deque()
        self._in_flight: dict[int, _Outgoing] = {}
        self._subscribing: dict[int, str] = {}
        self._room = _MAX_IN_FLIGHT
        self._closing = threading.Event()
        self._deadline = float("inf")
        self._alarm, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        self.thread = threading.Thread(target=self._run, name="mqtt", daemon=True)
        self.ready = threading.Event()  # connected, and every subscription answered
        self.session = 0  # counts connections; 0 while there is none
        self._sessions = 0
        self.problem: str | None = None
        self.denied: dict[str, str] = {}  # "publish TOPIC" or "subscribe TOPIC" -> reason
        self.on_session: Callable[[], None] = lambda: None

    @property
    def protocol(self) -> str:
        return "5" if self._version_5 else "3.1.1"

    @property
    def problems(self) -> list[str]:
        refusals = [
            f"the broker refused to {what}: {why}" for what, why in dict(self.denied).items()
        ]
        return ([self.problem] if self.problem else []) + refusals

    def subscribe(self, topic: str, handler: Handler) -> None:
        """Call before `start`."""
        self._matcher[topic] = self._handlers.setdefault(topic, [])
        self._handlers[topic].append(handler)

    def start(self) -> None:
        self.thread.start()

    def wait_until_ready(self, timeout_s: float) -> None:
        """For commands, which should name the first failure and not retry for ever."""
        deadline = time.monotonic() + timeout_s
        while not (self.ready.wait(0.02) or self.problem or time.monotonic() > deadline):
            pass
        if self.problems or not self.ready.is_set():
            raise ValvewatchError("; ".join(self.problems) or f"{self._settings.url} is silent")

    def retain(self, topic: str, payload: bytes, qos: int = 0, expiry_s: int | None = None) -> None:
        """Publish a current value: only the newest is kept, and it goes before all else."""
        self._retained[topic] = _Outgoing(topic, payload, qos, True, expiry_s)
        self._due[topic] = None
        self._wake()

    def publish(
        self,
        topic: str,
        payload: bytes,
        on_answer: Callable[[bool], None] | None = None,
        session: int | None = None,
    ) -> None:
        """QoS 1 on this connection only. `on_answer` learns whether the broker took it."""
        if self.session:
            message = _Outgoing(topic, payload, on_answer=on_answer)
            self._queue.append((self.session if session is None else session, message))
            self._wake()

    def close(self, timeout_s: float = 2.0) -> None:
        """Send what is waiting, for at most `timeout_s`, and disconnect."""
        self._deadline = time.monotonic() + timeout_s
        self._closing.set()
        self._wake()
        if self.thread.is_alive():
            self.thread.join(timeout_s + 0.5 if self.session else 0.1)
        if not self.thread.is_alive():
            self._alarm.close()
            self._bell.close()

    def _wake(self) -> None:
        with contextlib.suppress(OSError):  # a full socket already rings
            self._bell.send(b"!")

    def _run(self) -> None:
        wait_s = _RETRY_S[0]
        while not self._closing.is_set():
            client, began, protocol = self._client(), time.monotonic(), self.protocol
            self._refusal: str | None = None
            try:
                self._connect(client)
                self._serve(client)
            except ssl.SSLCertVerificationError as error:
                self._refusal = f"its certificate is not trusted: {error.verify_message}"
            except Exception as error:
                self._refusal = self._refusal or str(error) or repr(error)
            was_up, self.session = self.session, 0
            self.ready.clear()
            self._in_flight.clear()
            self._queue.clear()
            if sock := client.socket():
                sock.close()
            if self._closing.is_set():
                return
            if protocol != self.protocol:
                continue
            self.on_session()
            cause = self._refusal or "the connection was closed"
            if re.search(r"alert (unknown ca|.*certificate)", cause):
                cause = f"it refused our client certificate ({cause})"
            elif self._tls and not was_up and re.search(_HUNG_UP, cause):
                # Under TLS 1.3 the broker's reset may overtake the alert that gives its reason.
                cause = f"it probably refused our client certificate, or wants one ({cause})"
            problem = f"{'lost' if was_up else 'cannot connect to'} {self._settings.url}: {cause}"
            if problem != self.problem:
                log.warning("%s", problem)
            self.problem = problem
            steady = was_up and time.monotonic() - began > _RETRY_S[0] * 10
            wait_s = _RETRY_S[0] if steady else min(wait_s * 1.5, _RETRY_S[1])
            self._closing.wait(wait_s)

    def _client(self) -> paho.Client:
        client = paho.Client(
            CallbackAPIVersion.VERSION2,
            self._client_id,
            protocol=paho.MQTTv5 if self._version_5 else paho.MQTTv311,
            reconnect_on_failure=False,
        )
        client.max_inflight_messages = 0  # we follow the broker's Receive Maximum instead
        if self._tls:
            client.tls_set_context(self._tls)
        if self._settings.username:
            client.username_pw_set(self._settings.username, self._password)
        if self._will:
            client.will_set(*self._will, qos=1, retain=True)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_subscribe, client.on_publish = self._on_subscribe, self._on_publish
        client.on_message, client.on_log = self._on_message, self._on_log
        return client

    def _connect(self, client: paho.Client) -> None:
        properties = None
        if self._version_5:
            properties = Properties(PacketTypes.CONNECT)
            properties.MaximumPacketSize = _MAX_PACKET_BYTES
        client.connect(*self._settings.address, self._settings.keepalive, properties=properties)
        if isinstance(sock := client.socket(), socket.socket):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _serve(self, client: paho.Client) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._alarm, selectors.EVENT_READ)
            registered = False
            while (sock := client.socket()) is not None:
                events = selectors.EVENT_READ | selectors.EVENT_WRITE * client.want_write()
                (selector.modify if registered else selector.register)(sock, events)
                registered = True
                decrypted = isinstance(sock, ssl.SSLSocket) and sock.pending()
                readable = bool(decrypted)
                for key, mask in selector.select(0 if decrypted else 0.5):
                    if key.fileobj is self._alarm:
                        self._alarm.recv(65536)
                    else:
                        readable |= bool(mask & selectors.EVENT_READ)
                if (readable and client.loop_read()) or client.loop_misc():
                    return
                if client.want_write() and client.loop_write():
                    return
                self._send(client)
                if self._closing.is_set():
                    busy = self._due or self._queue or self._in_flight or client.want_write()
                    if not (busy and self.session):
                        client.disconnect()
                        return
                    if time.monotonic() > self._deadline:
                        return  # without a DISCONNECT, so that the will is published

    def _send(self, client: paho.Client) -> None:
        while self.session and len(self._in_flight) < self._room and not client.want_write():
            if self._due:
                topic = list(self._due)[0]  # noqa: RUF015 (a copy: other threads add to it)
                del self._due[topic]
                message = self._retained[topic]
            elif self._queue:
                session, message = self._queue.popleft()
                if session != self.session:
                    continue
            else:
                return
            properties = None
            if message.expiry_s and self._version_5:
                properties = Properties(PacketTypes.PUBLISH)
                properties.MessageExpiryInterval = message.expiry_s
            sent = client.publish(
                message.topic, message.payload, message.qos, message.retain, properties
            )
            if message.qos:
                self._in_flight[sent.mid] = message

    def _on_connect(
        self, client: paho.Client, _: Any, __: Any, reason: ReasonCode, properties: Any
    ) -> None:
        if reason.is_failure:
            self._refusal = f"it refused the login: {reason}"
            if reason.value == _UNSUPPORTED_PROTOCOL and self._settings.protocol == "auto":
                self._version_5 = False
            return
        self._room = min(getattr(properties, "ReceiveMaximum", _MAX_IN_FLIGHT), _MAX_IN_FLIGHT)
        self._subscribing = {client.subscribe(t, qos=1)[1] or 0: t for t in self._handlers}
        self._due.update(dict.fromkeys(list(self._retained)))
        self._sessions += 1
        self.session, self.problem = self._sessions, None
        log.info("connected to %s with MQTT %s", self._settings.url, self.protocol)
        if not self._subscribing:
            self.ready.set()
        self.on_session()

    def _on_disconnect(self, _: Any, __: Any, ___: Any, reason: ReasonCode, ____: Any) -> None:
        if reason.is_failure and reason != "Unspecified error":
            self._refusal = self._refusal or str(reason)

    def _on_log(self, _: Any, __: Any, level: int, text: str) -> None:
        # Under TLS 1.3 a refused client certificate shows only here, as an alert on first read.
        if level == paho.MQTT_LOG_ERR:
            self._refusal = self._refusal or text

    def _on_subscribe(self, _: Any, __: Any, mid: int, reasons: list[ReasonCode], ___: Any) -> None:
        self._note(f"subscribe to {self._subscribing.pop(mid)}", reasons[0])
        if not self._subscribing:
            self.ready.set()

    def _on_publish(self, _: Any, __: Any, mid: int, reason: ReasonCode, ___: Any) -> None:
        if message := self._in_flight.pop(mid, None):
            self._note(f"publish to {message.topic}", reason)
            if message.on_answer:
                message.on_answer(not reason.is_failure)

    def _on_message(self, _: Any, __: Any, message: paho.MQTTMessage) -> None:
        for handlers in self._matcher.iter_match(message.topic):
            for handler in handlers:
                handler(message.topic, message.payload, bool(message.retain))

    def _note(self, action: str, reason: ReasonCode) -> None:
        if not reason.is_failure:
            self.denied.pop(action, None)
        elif action not in self.denied:
            log.warning("the broker refused to %s: %s; check its ACL", action, reason)
            self.denied[action] = str(reason)
