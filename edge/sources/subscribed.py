"""What the MQTT sources share: the topic, and the limits on size and rate."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import AfterValidator

from edge.basics.clock import TokenBucket
from edge.domain.observations import Delivery, Row
from edge.mqtt.link import Link
from edge.mqtt.topics import MAX_INPUT_BYTES
from edge.sources.base import Source, SourceSettings

MAX_MESSAGES_PER_S = 1000
SLOW_S = 60.0  # a source whose rows last longer than this is slow
_PATIENCE_S = 1.0


def _one_topic(topic: str) -> str:
    if not 0 < len(topic.encode()) < 1000 or set(topic) & set("+#") or not topic.isprintable():
        raise ValueError("name one topic, without wildcards")
    return topic


Topic = Annotated[str, AfterValidator(_one_topic)]


@dataclass(frozen=True, slots=True)
class Received:
    payload: bytes
    retained: bool
    at: float
    connection: object  # where it changes, messages may have been missed


@dataclass(frozen=True, slots=True)
class _Late:
    payload: bytes
    sent_after: float | None


class SubscribedSource(Source):
    """Queues messages from the link's thread. A subclass implements `parse`."""

    def __init__(self, settings: SourceSettings, topic: str) -> None:
        super().__init__(settings)
        self.topic, self._merges = topic, settings.merges
        self.route: Callable[[Received], None] = self.hear  # where the link's messages go
        self._rate_limit = TokenBucket(MAX_MESSAGES_PER_S, MAX_MESSAGES_PER_S)
        self._connection: object = None

    @property
    def needs_every_row(self) -> bool:
        """Whether a missed row would leave a wrong value standing. A new model may change this."""
        return not self.channels and (self._merges or self.max_age_s > SLOW_S)

    def start(self, announce: Callable[[], None]) -> None:
        self._announce = announce  # it has no thread of its own

    def subscribe(self, link: Link) -> None:
        def receive(_: str, payload: bytes, retained: bool) -> None:
            self.route(Received(payload, retained, time.monotonic(), link.session))

        link.subscribe(self.topic, receive)

    def hear(self, heard: Received) -> None:
        self._note_connection(heard.connection)
        self.receive(heard.payload, heard.retained, heard.at)

    def hear_late(self, heard: Received, sent_after: float | None) -> None:
        """Take a row that waited at the broker since `sent_after` at the earliest.

        A backlog comes faster than any instrument sends, so this waits for room in the queue.
        """
        self._note_connection(heard.connection)
        if len(heard.payload) > MAX_INPUT_BYTES:
            self.receive(heard.payload, False, heard.at)  # to be refused
        else:
            self.put(_Late(heard.payload, sent_after), 1, len(heard.payload), _PATIENCE_S)

    def _note_connection(self, connection: object) -> None:
        if connection != self._connection:
            self._connection = connection
            self.gap()

    def parse(self, payload: bytes, arrived: float, retained: bool) -> list[Delivery]:
        raise NotImplementedError

    def decode(self, item: tuple[bytes, float, bool] | _Late) -> list[Delivery]:
        if not isinstance(item, _Late):
            return self.parse(*item)
        # It counts as the oldest that it can be, which is no older than the row before it.
        now, bounds = time.monotonic(), (item.sent_after, self.last_at)
        at = max((bound for bound in bounds if bound is not None), default=None)
        live = at is not None and self.max_age_s > SLOW_S and now - at <= self.max_age_s
        return [
            replace(found, at=at, live=live) if isinstance(found, Row) else found
            for found in self.parse(item.payload, now, False)
        ]

    def count(self, payload: bytes) -> int:
        """How many rows or samples a payload counts as."""
        return 1

    def receive(self, payload: bytes, retained: bool, now: float) -> None:
        if self.stopping.is_set():
            return
        if len(payload) > MAX_INPUT_BYTES:
            self.refuse("too_large", payload, f"a message is over {MAX_INPUT_BYTES:,} bytes", True)
        elif not self._rate_limit.take(now):
            self.refuse("too_fast", payload, f"over {MAX_MESSAGES_PER_S} messages a second", True)
        else:
            self.put((payload, now, retained), self.count(payload), len(payload))

    def refuse(self, cause: str, payload: bytes, problem: str, new: bool = False) -> None:
        self.drop(cause, self.count(payload), new)
        self.problem = problem  # shown in status, and not logged, since a sender could flood it
        if new:
            self.gap()


def subscribe(sources: Iterable[Source], link: Link) -> None:
    """Connect those of `sources` that read from the broker."""
    for source in sources:
        if isinstance(source, SubscribedSource):
            source.subscribe(link)
