"""What the MQTT sources share: the topic, and the limits on size and rate."""

import time
from typing import Annotated

from pydantic import AfterValidator

from edge.clock import Allowance
from edge.mqtt.link import Link
from edge.mqtt.messages import MAX_INPUT_BYTES
from edge.sources.base import Source, SourceSettings

MAX_MESSAGES_PER_S = 1000


def _one_topic(topic: str) -> str:
    if not 0 < len(topic.encode()) < 1000 or set(topic) & set("+#") or not topic.isprintable():
        raise ValueError("name one topic, without wildcards")
    return topic


Topic = Annotated[str, AfterValidator(_one_topic)]


class SubscribedSource(Source):
    """Queues (payload, arrival, retained) from the link's thread; `decode` does the rest."""

    def __init__(self, settings: SourceSettings, topic: str) -> None:
        super().__init__(settings)
        self._topic = topic
        self._allowance = Allowance(MAX_MESSAGES_PER_S, MAX_MESSAGES_PER_S)
        self._session = 0

    def begin(self, link: Link) -> None:
        def receive(_: str, payload: bytes, retained: bool) -> None:
            if link.session != self._session:  # whatever was sent meanwhile is gone
                self._session = link.session
                self.gap()
            self.receive(payload, retained, time.monotonic())

        link.subscribe(self._topic, receive)

    def count(self, payload: bytes) -> int:
        """How many rows or samples a payload counts as."""
        return 1

    def receive(self, payload: bytes, retained: bool, now: float) -> None:
        if self.stopping.is_set():
            return
        if len(payload) > MAX_INPUT_BYTES:
            self.refuse("too_large", payload, f"a message is over {MAX_INPUT_BYTES:,} bytes", True)
        elif not self._allowance.take(now):
            self.refuse("too_fast", payload, f"over {MAX_MESSAGES_PER_S} messages a second", True)
        else:
            self.put((payload, now, retained), self.count(payload), len(payload))

    def refuse(self, cause: str, payload: bytes, problem: str, new: bool = False) -> None:
        self.drop(cause, self.count(payload), new)
        self.problem = problem  # shown in status, and not logged, since a sender could flood it
        if new:
            self.gap()
