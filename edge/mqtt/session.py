"""A link for whose topics the broker queues QoS 1 messages while it is away."""

import logging
import time
from collections.abc import Callable, Collection
from typing import Any

from paho.mqtt import client as paho

from edge.mqtt.link import Link
from edge.mqtt.settings import MqttSettings

_MAX_CATCH_UP_S = 60.0  # a feed that is quicker than a round trip leaves no pause


class SessionLink(Link):
    """It is `ready` once the queue has been read; until then a message may be of any age.

    MQTT does not mark the queue's end. The broker sends more of it for each acknowledgement, so
    it has ended when a whole round trip brings nothing. With `session_s` 0 the session is ended.
    """

    # The gateway's main link already logs each outage.
    _log = logging.getLogger(__name__)
    _log.setLevel(logging.ERROR)

    def __init__(
        self, settings: MqttSettings, client_id: str, session_s: int, unwanted: Collection[str]
    ) -> None:
        super().__init__(settings, client_id)
        self._session_s, self._unwanted = session_s, set(unwanted)
        self._has_news = False
        self._catch_up_until = 0.0
        self.on_ready: Callable[[], None] = lambda: None

    def _connect(self, client: paho.Client) -> None:
        self._has_news, self._catch_up_until = False, time.monotonic() + _MAX_CATCH_UP_S
        super()._connect(client)

    def _learn_from_loss(self, lasted_s: float, unanswered_bytes: int) -> None:
        """Nothing: under another client id it would be another session."""

    def _subscribe(self, client: paho.Client) -> None:
        for topic in self._unwanted:
            client.unsubscribe(topic)
        super()._subscribe(client)

    def _subscribed(self, client: paho.Client) -> None:
        if self._has_news and time.monotonic() < self._catch_up_until:
            self._has_news = False
            super()._subscribe(client)  # for the round trip
        else:
            self.ready.set()
            self.on_ready()

    def _on_message(self, client: paho.Client, _: Any, message: paho.MQTTMessage) -> None:
        if message.retain:  # the answer to a subscription, which the main link gets too
            return
        self._has_news = True
        if message.topic not in self._handlers and message.topic not in self._unwanted:
            self._unwanted.add(message.topic)  # subscribed to under an earlier config
            client.unsubscribe(message.topic)
        super()._on_message(client, _, message)
