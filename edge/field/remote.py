"""Takes commands and resend requests from the broker, on a thread of their own."""

import logging
import queue
import re
import threading
import time
from collections.abc import Callable
from functools import partial

from pydantic import ValidationError

from edge.basics.clock import TokenBucket
from edge.errors import ValvewatchError
from edge.field import commands as c
from edge.field.authentication import Authenticator
from edge.field.handler import CommandHandler
from edge.mqtt.link import Link
from edge.mqtt.presence import Presence
from edge.mqtt.topics import MAX_INPUT_BYTES, Resend

log = logging.getLogger(__name__)

_MAX_WAITING = 16
_UPLOAD_LIFE_S = 600.0
_ID = re.compile(rb'"id": ?"([0-9a-f]{16})"')


class RemoteCommands:
    def __init__(
        self,
        handler: CommandHandler,
        authenticator: Authenticator,
        link: Link,
        presence: Presence,
        base_topic: str,
    ) -> None:
        self._handler, self._authenticator = handler, authenticator
        self._link, self._presence = link, presence
        self._reply_topic = f"{base_topic}/{c.REPLY_TOPIC}/"
        self._jobs: queue.Queue[Callable[[], object]] = queue.Queue()
        self._refusal_limit = TokenBucket(per_s=1, burst=20)
        self._resend_limit = TokenBucket(per_s=10, burst=100)
        self.refused = 0
        self.thread = threading.Thread(target=self._run, name="commands", daemon=True)
        link.subscribe(f"{base_topic}/{c.REQUEST_TOPIC}", self._on_request)
        link.subscribe(f"{base_topic}/resend", self._on_resend)

    def post(self, job: Callable[[], object]) -> None:
        self._jobs.put(job)

    def _on_request(self, _: str, payload: bytes, retained: bool) -> None:
        if retained or len(payload) > MAX_INPUT_BYTES or self._jobs.qsize() > _MAX_WAITING:
            self.refused += 1
        else:
            self.post(partial(self._answer, payload))

    def _on_resend(self, _: str, payload: bytes, retained: bool) -> None:
        try:
            if retained or len(payload) > 1000 or not self._resend_limit.take(time.monotonic()):
                self.refused += 1
            else:
                self._handler.outbox.resend(Resend.model_validate_json(payload))
        except ValidationError:
            self.refused += 1

    def _run(self) -> None:
        while True:
            try:
                job = self._jobs.get(timeout=_UPLOAD_LIFE_S)
            except queue.Empty:
                self._handler.drop_upload()
                continue
            job()

    def _answer(self, sealed: bytes) -> None:
        try:
            if clash := self._presence.duplicate:  # there is no telling which of the two is meant
                raise ValvewatchError(clash)
            request, signer = self._authenticator.admit(sealed)
        except ValvewatchError as error:
            self.refused += 1
            if self._refusal_limit.take(time.monotonic()):
                log.warning("a command was refused: %s", error)
                id_ = found[1].decode() if (found := _ID.search(sealed[:200])) else "unknown"
                self._publish(self._reply_topic + id_, c.Reply(ok=False, text=str(error)))
            return
        topic = self._reply_topic + request.id
        data_bytes = c.data_room(self._link.room(topic))
        self._publish(topic, self._handler.reply(request.action, signer, data_bytes))

    def _publish(self, topic: str, reply: c.Reply) -> None:
        payload = reply.encode()
        if len(payload) > self._link.room(topic):
            problem = self._link.limits.too_large("the reply", len(payload))
            payload = c.Reply(ok=False, text=problem).encode()
        self._link.publish(topic, payload)
