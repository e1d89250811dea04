"""What every source shares: a bounded queue, honest counts, and a thread that reconnects."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pydantic import Field

from edge.basics.records import PositiveSeconds, Record
from edge.domain.channels import Channel
from edge.domain.observations import Delivery, Gap, Row
from edge.domain.status import SourceStatus

log = logging.getLogger(__name__)

MAX_QUEUE_BYTES = 4 * 2**20

_ITEM_BYTES = 200  # what an empty item costs, so that small ones are bounded too
_RETRY_S = (0.2, 5.0)


class SourceSettings(Record):
    kind: str
    max_age: PositiveSeconds = 60.0

    @property
    def name(self) -> str:
        """Says where the input comes from, in status and logs."""
        raise NotImplementedError

    @property
    def column_names(self) -> tuple[str, ...]:
        """The columns that it is known to deliver, if the config tells."""
        return ()

    @property
    def merges(self) -> bool:
        """Whether a row leaves the values that it lacks standing."""
        return False

    @property
    def interval_s(self) -> float | None:
        """Between rows, if it is the gateway that asks for them."""
        return None

    def open(self) -> "Source":
        raise NotImplementedError


class SignalSettings(SourceSettings):
    """A source of vibration."""

    max_age: PositiveSeconds = 10.0
    rate: float = Field(ge=10, le=1e6)
    real_time: bool = True  # if not, it sends recordings, whose pace says nothing of their rate

    @property
    def signal_channels(self) -> tuple[Channel, ...]:
        raise NotImplementedError

    @property
    def repeats(self) -> bool:
        """Whether the same samples are meant to come round again."""
        return False


class Source:
    """A subclass implements `read`, or is `put` to from outside and implements `decode`."""

    is_exclusive = False  # whether a second reader would take input from the first

    def __init__(self, settings: SourceSettings) -> None:
        self.name, self.max_age_s = settings.name, settings.max_age
        self.channels = settings.signal_channels if isinstance(settings, SignalSettings) else ()
        self.problem: str | None = None
        self.has_ended = False  # as a file does; no more will come
        self.last_at: float | None = None
        self.stopping = threading.Event()
        self._lock = threading.Condition()
        self._queue: deque[tuple[Any, int]] = deque()
        self._bytes = self._taken = self._gaps = 0
        self._dropped: Counter[str] = Counter()
        self._open_gap: Gap | None = None
        self._announced = False
        self._announce: Callable[[], None] = lambda: None
        self._thread = threading.Thread(target=self._run, name=self.name, daemon=True)

    def start(self, announce: Callable[[], None]) -> None:
        """`announce` is called when there is something to `take`, and not again until it is."""
        self._announce = announce
        self._thread.start()

    def read(self) -> None:
        """Connect and `put` until `stopping` is set. After an error it is called again."""
        raise NotImplementedError

    def decode(self, item: Any) -> list[Delivery]:
        """What a queued item holds. It runs in the taker's thread."""
        return [item]

    def join(self, timeout_s: float) -> None:
        if self._thread.is_alive():
            self._thread.join(timeout_s)

    def put(self, item: object, count: int, size_bytes: int, patience_s: float = 0.0) -> None:
        """Queue `count` rows or samples or, with no room after `patience_s`, count them lost."""
        with self._lock:
            self._taken += count
            if not self._lock.wait_for(lambda: self._bytes < MAX_QUEUE_BYTES, patience_s):
                self._dropped["overflow"] += count
                self.gap()
                return
            self._queue.append((item, size_bytes + _ITEM_BYTES))
            self._bytes += size_bytes + _ITEM_BYTES
            self._open_gap = None
            self._wake()

    def deliver(self, values: Mapping[str, object], sentinels: Iterable[str] = ()) -> None:
        """Queue one polled row."""
        self.put(
            Row(values, time.monotonic(), sentinels=frozenset(sentinels)), 1, 100 * len(values)
        )

    def gap(self, presumed: bool = False) -> None:
        """One gap counts once, however often it is told. A presumed one may be confirmed."""
        with self._lock:
            if self._taken and self._open_gap not in (Gap(), Gap(presumed)):
                self._gaps += self._open_gap is None
                self._open_gap = Gap(presumed)
                self._queue.append((self._open_gap, 0))
                self._wake()

    def drop(self, cause: str, count: int = 1, new: bool = False) -> None:
        """Count input that gets no diagnosis; `new` if it was never `put`."""
        with self._lock:
            self._taken += count * new
            if count:
                self._dropped[cause] += count

    def take(self) -> list[Delivery]:
        """One item's deliveries. Taking one at a time lets a busy source starve no other."""
        with self._lock:
            self._announced = False
            if not self._queue:
                return []
            item, size_bytes = self._queue.popleft()
            self._bytes -= size_bytes
            self._lock.notify()
            if self._queue:
                self._wake()
        return [item] if isinstance(item, Gap) else self.decode(item)

    def report(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.warning("%s: %s", self.name, problem)
        self.problem = problem

    def fresh(self, now: float) -> bool:
        return self.last_at is not None and now - self.last_at <= self.max_age_s

    def status(self, now: float) -> SourceStatus:
        with self._lock:
            return SourceStatus(
                name=self.name,
                healthy=self.fresh(now) and not self.problem,
                problem=self.problem,
                age_s=None if self.last_at is None else round(now - self.last_at, 1),
                taken=self._taken,
                dropped=dict(self._dropped),
                gaps=self._gaps,
            )

    def _wake(self) -> None:
        if not self._announced:
            self._announced = True
            self._announce()

    def _run(self) -> None:
        wait_s = _RETRY_S[0]
        while not self.stopping.is_set():
            taken = self._taken
            try:
                self.read()
                wait_s = 0.0
            except Exception as error:
                self.report(str(error) or type(error).__name__)
                wait_s = 0.0 if self._taken > taken else wait_s * 1.5
                wait_s = min(max(wait_s, _RETRY_S[0]), _RETRY_S[1])
            if not self.stopping.is_set():
                self.gap()
            self.stopping.wait(wait_s)
