"""The gateways on one broker: their status, and signed commands to them."""

import queue
import secrets
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import ValidationError

from edge.basics.records import checked_name
from edge.bundles.signatures import seal
from edge.domain.status import Status
from edge.errors import ValvewatchError
from edge.field import commands as c
from edge.mqtt.link import Link
from edge.mqtt.settings import MqttSettings

_CONNECT_S = 10.0
_FIRST_STATUS_S = 3.0
_RETAINED_S = 0.3  # MQTT does not say when the last retained message has come
_ANSWER_S = 10.0
_SELF_TEST_S = 120.0
_REPEATABLE = (
    c.ListAssets,
    c.ListCaptures,
    c.ReadCapture,
    c.MarkPulled,
    c.ReadHistory,
    c.ReadHours,
    c.GetStatus,
)
_TRIES = 3
_LEAST_PIECE_BYTES = 512


class _HungUpError(ValvewatchError):
    """The connection ended during an upload."""


class Fleet:
    """A gateway's address is STATION/GATEWAY. Subscribe on `link` before entering the block."""

    def __init__(self, settings: MqttSettings, key: Ed25519PrivateKey, only: str | None = None):
        if only is not None:
            split_address(only)
        self._key, self._only = key, only
        self._waiting: dict[str, queue.Queue[c.Reply]] = {}
        self._heard = threading.Event()
        self._settled_at = 0.0
        self.statuses: dict[str, Status] = {}
        # Takes an address, its status or None once that is cleared, and whether it was retained.
        self.on_status: Callable[[str, Status | None, bool], None] = lambda *_: None
        self.topic = f"valvewatch/{only or '+/+'}"
        self.link = Link(settings, f"valvewatch-workstation-{secrets.token_hex(4)}")
        self.link.subscribe(f"{self.topic}/status", self._on_status)
        self.link.subscribe(f"{self.topic}/{c.REPLY_TOPIC}/+", self._on_reply)

    def __enter__(self) -> Self:
        self.link.start()
        try:
            self.link.wait_until_ready(_CONNECT_S)
        except BaseException:
            self.link.close()
            raise
        self._settled_at = time.monotonic() + _RETAINED_S * (self._only is None)
        return self

    def __exit__(self, *_: object) -> None:
        self.link.close()

    def addresses(self) -> list[str]:
        self._await_statuses()
        if not self.statuses:
            raise ValvewatchError(
                f"no gateway has a status under {self.topic} on this broker; "
                "check the name, that it has run, and that the ACL lets you read it"
            )
        return sorted(self.statuses)

    def the_gateway(self) -> str:
        """The one that was named, or the only one there is."""
        first, *others = self.addresses()
        if others:
            raise ValvewatchError(f"choose with --gateway among {first}, {', '.join(others)}")
        return first

    def sender(self, address: str) -> c.Send:
        return partial(self.send, address)

    def send(self, address: str, action: c.Action) -> c.Reply:
        """Have a gateway carry out `action`. A refusal or silence raises ValvewatchError."""
        slow = isinstance(action, c.Install | c.Rollback)
        for _ in range(_TRIES if isinstance(action, _REPEATABLE) else 1):
            if reply := self._ask(address, action, _SELF_TEST_S if slow else _ANSWER_S):
                if not reply.ok:
                    raise c.RefusedError(f"{address}: {reply.text}")
                return reply
        cause = "; ".join(self.link.problems) or "see its status for whether it was carried out"
        raise ValvewatchError(f"{address} did not answer {action.do}: {cause}")

    def deploy(self, address: str, asset: str, bundle: bytes, shadow: bool, force: bool) -> c.Reply:
        sha256 = self.upload(address, bundle)
        return self.send(address, c.Install(asset=asset, sha256=sha256, shadow=shadow, force=force))

    def upload(self, address: str, bundle: bytes) -> str:
        """Send a bundle in pieces that the broker takes. One that states no limit hangs up."""
        most_bytes = c.CHUNK_BYTES
        while True:
            self._await_statuses()
            piece_bytes = min(most_bytes, c.data_room(self.link.room(_request_topic(address))))
            try:
                return c.upload(self.sender(address), bundle, piece_bytes)
            except _HungUpError:
                if (most_bytes := min(piece_bytes, len(bundle)) // 4) < _LEAST_PIECE_BYTES:
                    raise

    def _await_statuses(self) -> None:
        self.link.ready.wait(_CONNECT_S)
        self._heard.wait(_FIRST_STATUS_S)
        time.sleep(max(self._settled_at - time.monotonic(), 0))

    def _ask(self, address: str, action: c.Action, timeout_s: float) -> c.Reply | None:
        self._await_statuses()
        status = self.statuses.get(address)
        if not (status and status.online and status.nonce):
            raise ValvewatchError(f"{address} is offline")
        request = c.Request(id=secrets.token_hex(8), to=address, nonce=status.nonce, action=action)
        replies = self._waiting[request.id] = queue.Queue()

        def on_answer(accepted: bool) -> None:
            if not accepted:
                replies.put(c.Reply(ok=False, text="; ".join(self.link.problems)))

        sealed = seal(request.encode(), "command", self._key)
        session = self.link.session
        self.link.publish(_request_topic(address), sealed, on_answer)
        deadline = time.monotonic() + timeout_s
        try:
            while time.monotonic() < deadline and self.statuses.get(address, status).online:
                try:
                    return replies.get(timeout=0.2)
                except queue.Empty:
                    if isinstance(action, c.Upload) and not 0 < session == self.link.session:
                        raise _HungUpError(
                            "the broker keeps hanging up on the upload; check its log and limits"
                        ) from None
            return None
        finally:
            del self._waiting[request.id]

    def _on_status(self, topic: str, payload: bytes, retained: bool) -> None:
        address = "/".join(topic.split("/")[1:3])
        try:
            split_address(address)
            self.statuses[address] = Status.model_validate_json(payload)
        except (ValidationError, ValvewatchError):  # such as the empty message that clears one
            self.statuses.pop(address, None)
        self.on_status(address, self.statuses.get(address), retained)
        self._heard.set()

    def _on_reply(self, topic: str, payload: bytes, _: bool) -> None:
        if replies := self._waiting.get(topic.rpartition("/")[2]):
            try:
                replies.put(c.Reply.model_validate_json(payload))
            except ValidationError:
                replies.put(c.Reply(ok=False, text="its reply cannot be read"))


def _request_topic(address: str) -> str:
    return f"valvewatch/{address}/{c.REQUEST_TOPIC}"


def split_address(address: str) -> tuple[str, str]:
    try:
        station, gateway = map(checked_name, address.split("/"))
    except ValueError:
        raise ValvewatchError(f"{address!r} is not a gateway's STATION/GATEWAY") from None
    return station, gateway
