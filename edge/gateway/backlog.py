"""Has the broker keep the rows of slow and change-only sources while the gateway is away.

The main link's session is clean, so commands, vibration and fast rows are never queued. A topic
that needs every row gets a lasting session of its own, since a broker bounds each session's queue
and one busy topic would push out another's monthly row. The main link stays subscribed, and serves
wherever such a session cannot be had.
"""

import logging
import math
import threading
import time
from collections.abc import Mapping, Sequence
from functools import partial

from pydantic import TypeAdapter

from edge.basics.clock import CLOCK_SLACK_S, DAY_S, instant, utc_text
from edge.basics.records import Record
from edge.journal.outbox import Outbox
from edge.mqtt.link import Link
from edge.mqtt.session import SessionLink
from edge.mqtt.settings import MqttSettings
from edge.sources.base import Source
from edge.sources.subscribed import Received, SubscribedSource

log = logging.getLogger(__name__)

MAX_SESSIONS = 16  # each is a connection and a thread; further topics share them
_SAVED_KEY = "sessions"
_SAVE_EVERY_S = 60.0
_MIN_SESSION_S = 30 * DAY_S
_PATIENCE_S = 6.0  # a little over a link's longest wait to connect again
_MAX_WAITING_BYTES = 2**20


class SavedSession(Record):
    topics: tuple[str, ...] = ()
    read_until: str | None = None  # whatever is in its queue was sent after this


_SAVED = TypeAdapter(dict[int, SavedSession], config={"defer_build": True})


class _Session:
    """One lasting session. It puts the queued rows before those that the main link hears."""

    def __init__(
        self, link: SessionLink, sources: Sequence[SubscribedSource], read_until: float | None
    ) -> None:
        self.link, self.sources, self._read_until = link, sources, read_until
        self.is_unreachable = False
        self._lock = threading.Lock()
        self._waiting: list[tuple[SubscribedSource, Received]] = []
        self._waiting_bytes = 0
        self._was_ready = False
        self._down_since: float | None = None
        link.on_ready, link.on_session = self._on_ready, self._on_session
        for source in sources:
            link.subscribe(source.topic, partial(self._from_session, source))
            source.route = partial(self._from_main, source)
        link.start()

    @property
    def read_until(self) -> float | None:
        return self.link.heard_at if self._was_ready else self._read_until

    def tick(self, now: float, main_is_up: bool) -> None:
        if (self.link.session and not self.link.denied) or not main_is_up:
            self._down_since = None
        elif self._down_since is None:
            self._down_since = now
        self.is_unreachable = self._down_since is not None and now - self._down_since > _PATIENCE_S
        if self.is_unreachable:
            self._release()

    def close(self, timeout_s: float) -> None:
        self.link.close(timeout_s)
        for source in self.sources:
            source.route = source.hear
        self._release()

    def _on_ready(self) -> None:
        self._release()
        self._was_ready = True

    def _on_session(self) -> None:
        if not self.link.session:
            self._read_until, self._was_ready = self.read_until, False

    def _from_main(self, source: SubscribedSource, heard: Received) -> None:
        with self._lock:
            is_served = self.link.ready.is_set() and not self.link.denied
            if is_served and not heard.retained:
                return
            self._waiting.append((source, heard))
            self._waiting_bytes += len(heard.payload) + 200
        if is_served or self.is_unreachable or self._waiting_bytes > _MAX_WAITING_BYTES:
            self._release()

    def _from_session(self, source: SubscribedSource, _: str, payload: bytes, __: bool) -> None:
        heard = Received(payload, False, time.monotonic(), (self.link, self.link.session))
        if self.link.ready.is_set():
            source.hear(heard)
            return
        with self._lock:
            follows = any(
                s is source and h.payload == payload and not h.retained for s, h in self._waiting
            )
        if not follows:
            source.hear_late(heard, self._read_until)

    def _release(self) -> None:
        with self._lock:
            for source, heard in self._waiting:
                source.hear(heard)
            self._waiting, self._waiting_bytes = [], 0


class Backlogs:
    """For the main loop's thread."""

    def __init__(self, settings: MqttSettings, client_id: str, main: Link, outbox: Outbox) -> None:
        self._settings, self._client_id = settings, client_id
        self._main, self._outbox = main, outbox
        self._sources: list[SubscribedSource] = []
        self._wanted: list[SubscribedSource] | None = None
        self._sessions: dict[int, _Session] = {}
        self._save_at = 0.0
        self.problems: list[str] = []
        self._saved_text = outbox.restored.get(_SAVED_KEY, "{}")
        try:
            self._saved = _SAVED.validate_json(self._saved_text)
        except ValueError:
            self._saved = {}

    def start(self, sources: Sequence[Source]) -> None:
        self._sources = [source for source in sources if isinstance(source, SubscribedSource)]

    def tick(self, now: float, is_contested: bool) -> None:
        """Two gateways of one name would take each other's rows, so then no session is used."""
        wanted = [source for source in self._sources if source.needs_every_row]
        if is_contested:
            self.close(0.0)
        elif wanted != self._wanted:
            self._arrange(wanted, now)
        for number, session in list(self._sessions.items()):
            session.tick(now, bool(self._main.session))
            if not session.sources and session.link.ready.is_set():  # the broker has ended it
                self._sessions.pop(number).close(0.0)
                del self._saved[number]
                self._save()
        is_new = any(
            session.read_until is not None and not self._saved[number].read_until
            for number, session in self._sessions.items()
        )
        if is_new or (self._sessions and now >= self._save_at):
            self._save_at = now + _SAVE_EVERY_S
            self._save()
        causes = [p for s in self._sessions.values() if s.is_unreachable for p in s.link.problems]
        if is_contested and wanted:
            causes = ["its client id is not this gateway's alone"]
        problems = [f"the broker keeps no slow rows during an outage: {c}" for c in causes[:1]]
        if problems and not self.problems:
            log.warning("%s", problems[0])
        self.problems = problems

    def close(self, timeout_s: float = 0.2) -> None:
        if self._sessions:
            for session in self._sessions.values():
                session.close(timeout_s)
            self._save()
        self._sessions, self._wanted = {}, None

    def _arrange(self, wanted: list[SubscribedSource], now: float) -> None:
        self._save()
        self._wanted = wanted
        before = {number: saved.topics for number, saved in self._saved.items()}
        for number, topics in _assigned([source.topic for source in wanted], before).items():
            sources = [source for source in wanted if source.topic in topics]
            if running := self._sessions.get(number):
                if running.sources == sources:
                    continue
                running.close(0.0)
            saved = self._saved.get(number, SavedSession())
            read_until = instant(saved.read_until)
            if read_until is not None:  # one in the future shows that the clock was set back
                read_until = min(read_until, now) if read_until <= now + CLOCK_SLACK_S else None
            session_s = max((max(s.max_age_s, _MIN_SESSION_S) for s in sources), default=0)
            link = SessionLink(
                self._settings,
                f"{self._client_id}/rows-{number}",
                math.ceil(session_s),
                set(saved.topics) - set(topics),
            )
            self._sessions[number] = _Session(link, sources, read_until)
            self._saved[number] = saved.model_copy(update={"topics": tuple(topics)})
        self._save()

    def _save(self) -> None:
        for number, session in self._sessions.items():
            if (at := session.read_until) is not None:
                self._saved[number] = self._saved[number].model_copy(
                    update={"read_until": utc_text(at)}
                )
        if (text := _SAVED.dump_json(self._saved).decode()) != self._saved_text:
            self._saved_text = text
            self._outbox.add(None, {_SAVED_KEY: text})


def _assigned(topics: Sequence[str], before: Mapping[int, Sequence[str]]) -> dict[int, list[str]]:
    """The topics of each session. A topic stays in the session where its rows are queued."""
    sessions = {number: [t for t in held if t in topics] for number, held in before.items()}
    for topic in topics:
        if not any(topic in held for held in sessions.values()):
            # A session that is being emptied may be full of what is no longer wanted.
            number = min(range(MAX_SESSIONS), key=lambda n: (len(sessions.get(n, ())), n in before))
            sessions.setdefault(number, []).append(topic)
    return sessions
