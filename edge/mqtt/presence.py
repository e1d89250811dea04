"""The `status` topic: our status, cut to what the broker takes, and any other gateway's."""

import contextlib
import logging
import math
import time
from collections import deque

from edge.domain.status import Status
from edge.mqtt.limits import ID_TAKEN
from edge.mqtt.link import Link

log = logging.getLogger(__name__)

DUPLICATE_NAME = (
    "another gateway is running under the same station and gateway name, and so with the same "
    "client id and topics; give each its own name"
)
_MIN_DUPLICATE_MEMORY_S = 10.0


def will(base_topic: str) -> tuple[str, bytes]:
    return f"{base_topic}/status", Status(online=False).encode()


def is_name_clash(problem: str) -> bool:
    return problem.startswith((DUPLICATE_NAME, ID_TAKEN))


class Presence:
    def __init__(self, link: Link, base_topic: str, heartbeat_s: float) -> None:
        self._link, self._topic = link, will(base_topic)[0]
        self._duplicate_memory_s = max(5 * heartbeat_s, _MIN_DUPLICATE_MEMORY_S)
        self._duplicate_at = -math.inf
        self._nonces: deque[str] = deque(maxlen=4)  # by which we know our own statuses
        self._cut: str | None = None
        link.subscribe(self._topic, self._on_status, echo=False)

    @property
    def duplicate(self) -> str | None:
        age_s = time.monotonic() - self._duplicate_at
        return DUPLICATE_NAME if age_s < self._duplicate_memory_s else None

    @property
    def is_contested(self) -> bool:
        """Whether what the broker holds under our name may be another gateway's."""
        return bool(self.duplicate) or self._link.limits.is_id_taken

    @property
    def problems(self) -> list[str]:
        link = self._link
        return [*filter(None, [self._cut, self.duplicate]), *link.limits.problems, *link.problems]

    def publish(self, status: Status) -> None:
        if status.nonce and status.nonce not in self._nonces:
            self._nonces.append(status.nonce)
        others = tuple(problem for problem in status.problems if problem != self._cut)
        payload = status.model_copy(update={"problems": others}).encode()
        if len(payload) <= (room := self._link.room(self._topic)):
            self._cut = None
        else:
            cause = self._link.limits.too_large("the whole status", len(payload))
            cut = f"status leaves out some assets, since {cause}"
            if not self._cut:
                log.warning("%s", cut)
            self._cut = cut
            payload = _cut_to(room, status.model_copy(update={"problems": (cut, *others)}))
        self._link.retain(self._topic, payload, qos=1)

    def _on_status(self, _: str, payload: bytes, retained: bool) -> None:
        if retained or any(nonce.encode() in payload for nonce in list(self._nonces)):
            return
        with contextlib.suppress(ValueError):
            if Status.model_validate_json(payload).online:
                if not self.duplicate:
                    log.warning("%s", DUPLICATE_NAME)
                self._duplicate_at = time.monotonic()


def _cut_to(room_bytes: int, status: Status) -> bytes:
    """The nonce and the first problem always stay. Then come the rest, and assets in alarm."""
    short = status.model_copy(update={"assets": {}})
    while len(short.problems) > 1 and len(short.encode()) > room_bytes:
        short = short.model_copy(update={"problems": short.problems[: len(short.problems) // 2]})
    room_bytes -= len(short.encode())
    kept = {}
    for name, asset in sorted(status.assets.items(), key=lambda item: not item[1].alarms):
        room_bytes -= len(f'"{name}":{asset.model_dump_json()},'.encode())
        if room_bytes >= 0:
            kept[name] = asset
    return short.model_copy(update={"assets": kept}).encode()
