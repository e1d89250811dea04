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
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.matcher import MQTTMatcher
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from edge.errors import ValvewatchError
from edge.mqtt.limits import BrokerLimits
from edge.mqtt.settings import MqttSettings, distrust, read_password

log = logging.getLogger(__name__)

Handler = Callable[[str, bytes, bool], None]  # topic, payload, retained
REFUSED = "the broker refused to"
_RETRY_S = (0.1, 5.0)
_MAX_IN_FLIGHT = 100
_MAX_PACKET_BYTES = 16 * 2**20
_PUBLISH_HEADER_BYTES = 15  # at most, beside the topic: type, lengths, packet id and expiry
_UNSUPPORTED_PROTOCOL, _TIMED_OUT, _TAKEN_OVER, _NO_RETAIN = 132, 141, 142, 154
_HUNG_UP = r"EOF|reset by peer|Broken pipe|was closed"


@dataclass(frozen=True, slots=True)
class _Outgoing:
    topic: str
    payload: bytes
    qos: int = 1
    retain: bool = False
    expiry_s: int | None = None
    on_answer: Callable[[bool], None] | None = None

    @property
    def size_bytes(self) -> int:
        return _PUBLISH_HEADER_BYTES + len(self.topic.encode()) + len(self.payload)


class Link:
    """Callbacks run on the link's thread and must only enqueue."""

    _log = log
    _session_s = 0  # the broker keeps our subscriptions, and what comes for them, this long

    def __init__(
        self, settings: MqttSettings, client_id: str, will: tuple[str, bytes] | None = None
    ) -> None:
        self._settings, self._will = settings, will
        self._tls = settings.tls()
        self._password = read_password(settings.password_file)
        self._version_5 = settings.protocol != "3.1.1"
        self._handlers: dict[str, list[Handler]] = {}
        self._without_echo: set[str] = set()
        self._matcher = MQTTMatcher()
        self._retained: dict[str, _Outgoing] = {}
        self._due: OrderedDict[str, None] = OrderedDict()  # retained topics to send
        self._queue: deque[tuple[int, _Outgoing]] = deque()
        self._in_flight: dict[int, _Outgoing] = {}
        self._subscribing: dict[int, str] = {}
        self._room = _MAX_IN_FLIGHT
        self._closing = threading.Event()
        self._deadline = float("inf")
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_writer.setblocking(False)
        self._is_woken = False  # and has yet to look at what there is to send
        self.thread = threading.Thread(target=self._run, name="mqtt", daemon=True)
        self.ready = threading.Event()  # connected, and every subscription answered
        self.session = 0  # counts connections; 0 while there is none
        self._sessions = 0
        self.problem: str | None = None
        self.denied: dict[str, str] = {}  # "publish TOPIC" or "subscribe TOPIC" -> reason
        self._too_large: dict[str, str] = {}  # topic -> problem
        self.limits = BrokerLimits(client_id)
        self.heard_at = 0.0  # when the broker last sent anything
        self.on_session: Callable[[], None] = lambda: None

    @property
    def protocol(self) -> str:
        return "5" if self._version_5 else "3.1.1"

    @property
    def problems(self) -> list[str]:
        refusals = [f"{REFUSED} {what}: {why}" for what, why in dict(self.denied).items()]
        too_large = list(self._too_large.values())
        return ([self.problem] if self.problem else []) + refusals + too_large

    def room(self, topic: str) -> int:
        """The most bytes that a message on `topic` may have."""
        limit_bytes = self.limits.max_packet_bytes or _MAX_PACKET_BYTES
        return limit_bytes - _Outgoing(topic, b"").size_bytes

    def subscribe(self, topic: str, handler: Handler, echo: bool = True) -> None:
        """Call before `start`. Without `echo`, an MQTT 5 broker leaves out our own messages."""
        if not echo:
            self._without_echo.add(topic)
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
            self._wake_reader.close()
            self._wake_writer.close()

    def _wake(self) -> None:
        if not self._is_woken:
            self._is_woken = True
            with contextlib.suppress(OSError):  # it may be closed
                self._wake_writer.send(b"!")

    def _run(self) -> None:
        wait_s = _RETRY_S[0]
        while not self._closing.is_set():
            client, began, protocol = self._client(), time.monotonic(), self.protocol
            self._refusal: str | None = None
            self._reason: int | None = None
            try:
                self._connect(client)
                self._serve(client)
            except ssl.SSLCertVerificationError as error:
                self._refusal = distrust(error)
            except Exception as error:
                self._refusal = self._refusal or str(error) or repr(error)
            was_up, self.session = self.session, 0
            self.ready.clear()
            unanswered_bytes = max((m.size_bytes for m in self._in_flight.values()), default=0)
            self._in_flight.clear()
            self._queue.clear()
            if sock := client.socket():
                sock.close()
            if self._closing.is_set():
                return
            if protocol != self.protocol:
                continue
            cause = self._refusal or "the connection was closed"
            if was_up:
                self._learn_from_loss(time.monotonic() - began, unanswered_bytes)
            elif self._learn_from_refusal(cause):
                continue
            self.on_session()
            if re.search(r"alert (unknown ca|.*certificate)", cause):
                cause = f"it refused our client certificate ({cause})"
            elif self._tls and not was_up and re.search(_HUNG_UP, cause):
                # Under TLS 1.3 the broker's reset may overtake the alert that gives its reason.
                cause = f"it probably refused our client certificate, or wants one ({cause})"
            problem = f"{'lost' if was_up else 'cannot connect to'} {self._settings.url}: {cause}"
            if problem != self.problem:
                self._log.warning("%s", problem)
            self.problem = problem
            steady = was_up and time.monotonic() - began > _RETRY_S[0] * 10
            wait_s = _RETRY_S[0] if steady else min(wait_s * 1.5, _RETRY_S[1])
            self._closing.wait(wait_s)

    def _learn_from_loss(self, lasted_s: float, unanswered_bytes: int) -> None:
        if self._reason == _TAKEN_OVER:
            self.limits.taken_over()
        elif self._reason == _TIMED_OUT:
            self.limits.forget()
        else:
            self.limits.hung_up(lasted_s, unanswered_bytes)

    def _learn_from_refusal(self, cause: str) -> bool:
        """Whether there is something else to try at once."""
        if self._reason == _NO_RETAIN and self.limits.retains:
            self.limits.lacks_retain()
            return True
        # Under 3.1.1 a broker that cannot retain the will hangs up, and gives no reason.
        may_be_will = self._will and not self._version_5 and re.search(_HUNG_UP, cause)
        return self.limits.refused(bool(may_be_will))

    def _client(self) -> paho.Client:
        client = paho.Client(
            CallbackAPIVersion.VERSION2,
            self.limits.client_id,
            clean_session=None if self._version_5 else not self._session_s,
            protocol=paho.MQTTv5 if self._version_5 else paho.MQTTv311,
            reconnect_on_failure=False,
        )
        client.max_inflight_messages = 0  # we follow the broker's Receive Maximum instead
        if self._tls:
            client.tls_set_context(self._tls)
        if self._settings.username:
            client.username_pw_set(self._settings.username, self._password)
        if self._will:
            client.will_set(*self._will, qos=1, retain=self.limits.retains_will)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_subscribe, client.on_publish = self._on_subscribe, self._on_publish
        client.on_message, client.on_log = self._on_message, self._on_log
        return client

    def _connect(self, client: paho.Client) -> None:
        options: dict[str, Any] = {}
        if self._version_5:
            properties = Properties(PacketTypes.CONNECT)
            properties.MaximumPacketSize = _MAX_PACKET_BYTES
            properties.SessionExpiryInterval = self._session_s
            options = {"properties": properties, "clean_start": not self._session_s}
        client.connect(*self._settings.address, self._settings.keepalive, **options)
        if isinstance(sock := client.socket(), socket.socket):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _serve(self, client: paho.Client) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._wake_reader, selectors.EVENT_READ)
            registered = False
            while (sock := client.socket()) is not None:
                events = selectors.EVENT_READ | selectors.EVENT_WRITE * client.want_write()
                (selector.modify if registered else selector.register)(sock, events)
                registered = True
                decrypted = isinstance(sock, ssl.SSLSocket) and sock.pending()
                readable = bool(decrypted)
                for key, mask in selector.select(0 if decrypted else 0.5):
                    if key.fileobj is self._wake_reader:
                        self._wake_reader.recv(65536)
                    else:
                        readable |= bool(mask & selectors.EVENT_READ)
                if (readable and client.loop_read()) or client.loop_misc():
                    return
                if readable:
                    self.heard_at = time.monotonic()
                if client.want_write() and client.loop_write():
                    return
                self._is_woken = False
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
                message = self._retained[self._due.popitem(last=False)[0]]
            elif self._queue:
                session, message = self._queue.popleft()
                if session != self.session:
                    continue
            else:
                return
            if not self._fits(message):
                continue
            properties = None
            if message.expiry_s and self._version_5:
                properties = Properties(PacketTypes.PUBLISH)
                properties.MessageExpiryInterval = message.expiry_s
            retain = message.retain and self.limits.retains
            sent = client.publish(message.topic, message.payload, message.qos, retain, properties)
            if message.qos:
                self._in_flight[sent.mid] = message

    def _fits(self, message: _Outgoing) -> bool:
        """A packet over the broker's limit would end the connection, so it is refused here."""
        if len(message.payload) <= self.room(message.topic):
            if message.retain:
                self._too_large.pop(message.topic, None)
            return True
        if message.topic not in self._too_large:
            problem = self.limits.too_large(f"a message on {message.topic}", message.size_bytes)
            self._log.warning("%s", problem)
            self._too_large[message.topic] = problem
        if message.on_answer:
            message.on_answer(False)
        return False

    def _subscribe(self, client: paho.Client) -> None:
        self._subscribing = {}
        for topic in self._handlers:
            if self._version_5 and topic in self._without_echo:
                _, mid = client.subscribe(topic, options=SubscribeOptions(qos=1, noLocal=True))
            else:
                _, mid = client.subscribe(topic, qos=1)
            self._subscribing[mid or 0] = topic

    def _subscribed(self, client: paho.Client) -> None:
        self.ready.set()

    def _on_connect(
        self, client: paho.Client, _: Any, flags: Any, reason: ReasonCode, properties: Any
    ) -> None:
        if reason.is_failure:
            self._refusal, self._reason = f"it refused the login: {reason}", reason.value
            if reason.value == _UNSUPPORTED_PROTOCOL and self._settings.protocol == "auto":
                self._version_5 = False
            return
        if not self.limits.accepted(getattr(properties, "MaximumPacketSize", None)):
            client.disconnect()
            return
        if not getattr(properties, "RetainAvailable", True):
            self.limits.lacks_retain()
        self._too_large.clear()
        self._room = min(getattr(properties, "ReceiveMaximum", _MAX_IN_FLIGHT), _MAX_IN_FLIGHT)
        self._subscribe(client)
        self._due.update(dict.fromkeys(list(self._retained)))
        self._sessions += 1
        self.session, self.problem = self._sessions, None
        self._log.info("connected to %s with MQTT %s", self._settings.url, self.protocol)
        if not self._subscribing:
            self._subscribed(client)
        self.on_session()

    def _on_disconnect(self, _: Any, __: Any, ___: Any, reason: ReasonCode, ____: Any) -> None:
        if reason.is_failure and reason != "Unspecified error":
            self._refusal = self._refusal or str(reason)
            self._reason = self._reason or reason.value

    def _on_log(self, _: Any, __: Any, level: int, text: str) -> None:
        # Under TLS 1.3 a refused client certificate shows only here, as an alert on first read.
        if level == paho.MQTT_LOG_ERR:
            self._refusal = self._refusal or text

    def _on_subscribe(
        self, client: paho.Client, _: Any, mid: int, reasons: list[ReasonCode], __: Any
    ) -> None:
        self._note(f"subscribe to {self._subscribing.pop(mid)}", reasons[0])
        if not self._subscribing:
            self._subscribed(client)

    def _on_publish(self, _: Any, __: Any, mid: int, reason: ReasonCode, ___: Any) -> None:
        if message := self._in_flight.pop(mid, None):
            self.limits.answered(message.size_bytes)
            self._note(f"publish to {message.topic}", reason)
            if message.on_answer:
                message.on_answer(not reason.is_failure)

    def _on_message(self, client: paho.Client, _: Any, message: paho.MQTTMessage) -> None:
        for handlers in self._matcher.iter_match(message.topic):
            for handler in handlers:
                handler(message.topic, message.payload, bool(message.retain))

    def _note(self, action: str, reason: ReasonCode) -> None:
        if not reason.is_failure:
            self.denied.pop(action, None)
        elif action not in self.denied:
            self._log.warning("%s %s: %s; check its ACL", REFUSED, action, reason)
            self.denied[action] = str(reason)
