"""Whether the broker takes what the gateway sends, and gives what it must read."""

import contextlib
import queue
import secrets
import threading
import time
from collections.abc import Iterator

from edge.commissioning.line import Line
from edge.config.gateway import Config
from edge.domain.status import Status
from edge.errors import ValvewatchError
from edge.field.commands import REQUEST_TOPIC
from edge.mqtt.link import REFUSED, Link
from edge.mqtt.presence import DUPLICATE_NAME, is_name_clash

_BROKER_S = 8.0
_ECHO_S = 3.0
# What a running gateway adds to its status: its counts, and an alarm on each asset.
_COUNTS_BYTES, _ALARM_BYTES = 200, 200


class BrokerCheck:
    """Sources subscribe on `link`, and then the caller starts it."""

    def __init__(self, config: Config) -> None:
        self._config, self._topic = config, f"{config.base_topic}/check"
        # The will is retained like the gateway's; being empty, it leaves nothing.
        client_id = f"valvewatch-check-{secrets.token_hex(4)}"
        self.link = link = Link(config.mqtt, client_id, (self._topic, b""))
        self._statuses: queue.Queue[tuple[bytes, bool]] = queue.Queue()
        self._echoed = threading.Event()
        link.subscribe(f"{config.base_topic}/status", lambda _, *heard: self._statuses.put(heard))
        link.subscribe(self._topic, lambda *_: self._echoed.set())
        for topic in (REQUEST_TOPIC, "resend"):  # some brokers refuse the subscription itself
            link.subscribe(f"{config.base_topic}/{topic}", lambda *_: None)

    def lines(self, status: Status, gateway_runs: bool) -> Iterator[Line]:
        link, alarms_bytes = self.link, _ALARM_BYTES * len(status.assets)
        if problem := self._problem(len(status.encode()) + _COUNTS_BYTES + alarms_bytes):
            yield Line(f"broker: {problem}", failed=True)
        else:
            blind = ", under which an ACL denial cannot be seen" * (link.protocol != "5")
            url = self._config.mqtt.url
            yield Line(f"broker: {url} takes messages over MQTT {link.protocol}{blind}")
        if link.session and (told := self._told_by_status(gateway_runs)):
            yield Line(f"broker: {told}", failed=True)

    def _problem(self, status_bytes: int) -> str | None:
        link = self.link
        try:
            link.wait_until_ready(_BROKER_S)
        except ValvewatchError as error:
            return str(error)
        answered, problems = self._try_message(b"{}".ljust(status_bytes)), link.problems
        if status_bytes > link.room(self._topic):
            what = "the status with an alarm on each asset"
            problems = [link.limits.too_large(what, status_bytes)]
        if problems := problems + link.limits.problems or ["no answer"] * (not answered):
            return "; ".join(problems)
        if not self._echoed.wait(_ECHO_S):  # mosquitto grants any subscription, and then withholds
            return (
                f"a message on {self._topic} did not come back; "
                f"let the ACL give this gateway {self._config.base_topic}/# to read and write"
            )
        return None

    def _try_message(self, payload: bytes) -> bool:
        """Whether it was answered. It is sent on each connection, since a broker may hang up."""
        answers: list[bool] = []
        deadline, tried = time.monotonic() + _BROKER_S, 0
        while not answers and time.monotonic() < deadline:
            if (session := self.link.session) not in (0, tried):
                tried = session
                self.link.publish(self._topic, payload, answers.append, session)
            time.sleep(0.02)
        return bool(answers)

    def _told_by_status(self, gateway_runs: bool) -> str | None:
        """Of another gateway under this one's name, or of what the running one was refused."""
        patience_s = min(2 * self._config.heartbeat + 1, _BROKER_S)
        wait_s = 0.0 if self.link.limits.retains else patience_s
        with contextlib.suppress(queue.Empty, ValueError):
            while True:
                payload, retained = self._statuses.get(timeout=wait_s)
                if not (status := Status.model_validate_json(payload)).online:
                    continue
                if gateway_runs:
                    ours = (p for p in status.problems if is_name_clash(p) or p.startswith(REFUSED))
                    return next(ours, None)
                if not retained:
                    return DUPLICATE_NAME
                wait_s = patience_s  # it may be left from a gateway that is gone
        return None
