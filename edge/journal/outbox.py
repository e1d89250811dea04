"""The one thread that owns SQLite: it commits in groups, then publishes what is committed."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import TypeVar

from edge.domain.messages import Alarm
from edge.domain.outgoing import ALARMS_KEY, JournalEntry, Tier
from edge.errors import ValvewatchError
from edge.journal.failover import FAILURES, RETRY_S, FailoverJournal
from edge.journal.store import Journal, Stored
from edge.mqtt.link import Link
from edge.mqtt.topics import Resend

T = TypeVar("T")

_WINDOW = 200  # messages handed to the link and not yet answered
_MAX_WAITING = 5000
_MAX_RESENDS = 16
_STALL_S = 10.0
_IDLE_S = 0.5
_GROUP_S = 0.02  # the longest that a message waits for others to share its commit
_REFUSED_RETRY_S = 5.0
# Acknowledgements ride on the next commit to spare the flash; a crash only repeats those messages.
_MARK_WITHIN_S = 30.0
_LANES = ((Tier.ALARM,), (Tier.ROUTINE, Tier.NOTABLE))  # alarms pass a backlog of diagnoses


class Outbox:
    def __init__(
        self, path: Path, max_bytes: int, link: Link, base_topic: str, idle: threading.Event
    ) -> None:
        """`idle` is set while no more messages are about to come."""
        self._idle = idle
        self._journals = FailoverJournal(path, max_bytes)
        self._link, self._base_topic = link, base_topic
        self._jobs: queue.Queue[Callable[[], object]] = queue.Queue()
        self._entries: list[JournalEntry] = []
        self._saved: dict[str, str] = {}
        self._awaited: set[str] = set()  # the saved keys that belong with the alarms in `_entries`
        self._await_until = 0.0
        self._waiters: list[threading.Event] = []  # for the next commit
        self._session = 0
        self._cursors: dict[tuple[Journal, bool], int] = {}  # by whether it is for alarms
        self._in_flight: set[tuple[Journal | None, int]] = set()
        self._answers: deque[tuple[Journal | None, Stored, bool]] = deque()
        self._refused: set[str] = set()
        self._resends: deque[Resend] = deque()
        self._more = False  # whether the journals may hold something to send
        self._retry_at = self._mark_at = 0.0
        self._busy_since: float | None = None
        self._stop_at: float | None = None
        self._overflowed = 0
        self.restored = self._journals.saved()
        self.restored_numbers = {
            stream: seq for j in self._journals.journals for stream, seq in j.last_numbers().items()
        }
        # Told of each alarm or event before it is published (False), and once it was (True).
        self.on_alarm: Callable[[Stored, bool], None] = lambda *_: None
        self.set_aside = self._journals.set_aside  # one list, which grows
        self._count()
        self.thread = threading.Thread(target=self._run, name="journal", daemon=True)

    @property
    def dropped(self) -> dict[str, int]:
        return {
            "journal_full": self._evicted,
            "journal_stalled": self._overflowed,
            "unencodable": self._journals.unencodable,
        }

    @property
    def problem(self) -> str | None:
        since = self._busy_since
        if since is not None and time.monotonic() - since > _STALL_S:
            return "the journal's disk does not answer"
        return self._journals.problem

    def add(self, entry: JournalEntry | None, saved: Mapping[str, str] | None = None) -> None:
        """Journal a message, and state to restore after a restart, in one transaction.

        An alarm is committed with its asset's `ALARMS_KEY`, which must come with it or follow it.
        """
        if entry and entry.tier != Tier.ALARM and self._jobs.qsize() > _MAX_WAITING:
            self._overflowed += 1
            return
        self._jobs.put(partial(self._take, entry, saved))

    def await_commit(self) -> None:
        """Until all that was added is on the disk, or the disk has failed."""
        done = threading.Event()
        self._jobs.put(partial(self._waiters.append, done))
        if self.thread.is_alive():
            done.wait(_STALL_S)

    def leave_epoch(self, epoch: str) -> None:
        """Number nothing more in `epoch`, whose next numbers subscribers have already seen."""

        def job() -> None:
            if self._journals.file and self._journals.file.epoch == epoch:
                self._journals.begin_epoch()
                self._more = True

        self._jobs.put(job)

    def resend(self, request: Resend) -> None:
        if len(self._resends) < _MAX_RESENDS:
            self._resends.append(request)
            self.wake()

    def read(self, reader: Callable[[Journal], T]) -> T:
        """Run `reader` on the journal file, in its thread."""
        answer: Future[T] = Future()

        def job() -> None:
            try:
                if self._journals.file is None:
                    raise ValvewatchError(self._journals.problem)
                answer.set_result(reader(self._journals.file))
            except FAILURES as error:
                answer.set_exception(ValvewatchError(f"the journal cannot be read: {error}"))

        self._jobs.put(job)
        return answer.result(_STALL_S)

    def wake(self) -> None:
        self._jobs.put(lambda: None)

    def close(self, timeout_s: float = 2.0) -> None:
        """Commit everything, and go on sending for at most `timeout_s`."""
        self._jobs.put(partial(setattr, self, "_stop_at", time.monotonic() + timeout_s))
        if self.thread.ident:
            self.thread.join(timeout_s + _STALL_S)
        else:
            self._journals.close()

    def _take(self, entry: JournalEntry | None, saved: Mapping[str, str] | None) -> None:
        if entry:
            self._entries.append(entry)
            if isinstance(entry.message, Alarm):
                # Without it, a restart would not know that there is an alarm to clear.
                if not self._awaited:
                    self._await_until = time.monotonic() + _IDLE_S
                self._awaited.add(f"{entry.message.asset}/{ALARMS_KEY}")
        if saved:
            self._saved.update(saved)
            self._awaited.difference_update(saved)

    def _run(self) -> None:
        while self._stop_at is None or (self._in_flight and time.monotonic() < self._stop_at):
            try:
                self._jobs.get(timeout=RETRY_S[0] if self._journals.spare else _IDLE_S)()
                self._idle.wait(_GROUP_S)
                for _ in range(min(self._jobs.qsize(), 1000)):
                    self._jobs.get_nowait()()
            except queue.Empty:
                pass
            while self._answers:
                self._answered(*self._answers.popleft())
            now = time.monotonic()
            if self._awaited and now < self._await_until:
                continue
            self._busy_since = now
            is_due = self._entries or self._saved or self._journals.spare or now > self._mark_at
            committed = self._commit(now) if is_due else []
            while self._waiters:
                self._waiters.pop().set()
            try:
                self._send(committed, now)
            except FAILURES as error:
                self._journals.fail(error)
            self._journals.stamp_if_due(now)
            self._count()
            self._busy_since = None
        self._commit(float("inf"))
        self._journals.close()

    def _commit(self, now: float) -> list[Stored]:
        """The new messages, if they are all that there is to send."""
        journals, has_news = self._journals, bool(self._entries)
        self._more |= bool(journals.spare)
        journals.commit(self._entries, self._saved, now)
        self._entries, self._saved, self._awaited = [], {}, set()
        self._mark_at = now + _MARK_WITHIN_S
        self._more |= bool(journals.spare or self._refused)
        return journals.file.committed if has_news and journals.file and not self._more else []

    def _count(self) -> None:
        journals, sent = self._journals.journals, self._journals.sent
        self.backlog = max(sum(j.backlog - len(sent.get(j, ())) for j in journals), 0)
        self._evicted = sum(journal.dropped for journal in journals)
        self.epoch = journals[-1].epoch

    def _send(self, committed: list[Stored], now: float) -> None:
        if self._session != self._link.session:
            self._session = self._link.session
            self._in_flight.clear()
            self._rewind()
        elif self._refused and now > self._retry_at:
            self._refused.clear()
            self._rewind()
        if self._more or not self._session or len(self._in_flight) + len(committed) > _WINDOW:
            self._more |= bool(committed)
        else:  # which spares reading them back
            for message in sorted(committed, key=lambda message: message.tier != Tier.ALARM):
                self._send_next(self._journals.journals[0], message)
        if not self._session or len(self._in_flight) > _WINDOW // 2:
            return
        if self._more:
            self._more = False
            for lane in _LANES:
                for journal in self._journals.journals:
                    try:
                        self._send_lane(journal, lane)
                    except FAILURES as error:  # an unreadable file must not hold up the spare
                        self._journals.fail(error)
        while self._resends and len(self._in_flight) < _WINDOW // 2:
            self._send_again(self._resends.popleft())

    def _rewind(self) -> None:
        self._cursors.clear()
        self._more = True

    def _send_lane(self, journal: Journal, lane: tuple[Tier, ...]) -> None:
        while (room := _WINDOW - len(self._in_flight)) > 0:
            after = self._cursors.get((journal, Tier.ALARM in lane), 0)
            found = journal.unsent(lane, after, room, self._refused)
            for message in found:
                self._send_next(journal, message)
            if len(found) < room:
                return
        self._more = True

    def _send_next(self, journal: Journal, message: Stored) -> None:
        self._cursors[journal, message.tier == Tier.ALARM] = message.id
        if message.id not in self._journals.sent.get(journal, ()):
            self._publish(journal, message)

    def _send_again(self, request: Resend) -> None:
        topic, page = f"{request.asset}/{request.stream}", _WINDOW // 2
        for journal in self._journals.journals:
            found = journal.between(topic, request.epoch, request.first, request.last, page)
            for message in found:
                self._publish(None, message)
            if len(found) == page:
                self._resends.appendleft(request.model_copy(update={"first": found[-1].seq + 1}))

    def _publish(self, journal: Journal | None, message: Stored) -> None:
        if (journal, message.id) in self._in_flight:
            return
        self._in_flight.add((journal, message.id))
        if journal and message.tier == Tier.ALARM:
            self.on_alarm(message, False)
        self._link.publish(
            f"{self._base_topic}/{message.topic}",
            message.payload,
            partial(self._hear_answer, journal, message),
            self._session,
        )

    def _hear_answer(self, journal: Journal | None, message: Stored, accepted: bool) -> None:
        """In the link's thread. Most answers can wait for the next round."""
        self._answers.append((journal, message, accepted))
        if message.tier == Tier.ALARM or self._stop_at or len(self._in_flight) >= _WINDOW // 2:
            self.wake()

    def _answered(self, journal: Journal | None, message: Stored, accepted: bool) -> None:
        self._in_flight.discard((journal, message.id))
        if journal and accepted and message.tier == Tier.ALARM:
            self.on_alarm(message, True)
        if journal is None or journal not in self._journals.journals:
            return
        if accepted:
            self._journals.sent.setdefault(journal, set()).add(message.id)
        elif len(message.payload) <= self._link.room(f"{self._base_topic}/{message.topic}"):
            # One denied topic must neither be marked sent nor hold up the others. A message that
            # is too large holds up nothing, and is tried again on the next connection.
            self._refused.add(message.topic)
            self._retry_at = time.monotonic() + _REFUSED_RETRY_S
