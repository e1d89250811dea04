"""The gateway's years of hourly summaries, in a bounded file of their own."""

import logging
import secrets
import sqlite3
import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
from pydantic import ConfigDict, TypeAdapter

from edge.basics.clock import DAY_S
from edge.basics.files import spare_bytes
from edge.basics.records import Name, Part, require_format
from edge.domain.summaries import Summaries, Tracked
from edge.errors import ValvewatchError

log = logging.getLogger(__name__)

HOURS_FORMAT = 1
HOURS_FILE = "hours.sqlite"
_KEPT_S = 2 * 366 * DAY_S
_WRITE_EVERY_S = 60.0
_MOST_WAITING = 20_000  # summaries, while the disk cannot be written
_PAGE_BYTES, _PAGE_ROWS = 2**20, 20_000
_DROPPED_AT_ONCE = 64
_QUANTITIES = TypeAdapter(tuple[Tracked, ...], config=ConfigDict(defer_build=True))
_TABLES = f"""
BEGIN;
CREATE TABLE epoch (name TEXT NOT NULL);
CREATE TABLE layouts (id INTEGER PRIMARY KEY, quantities BLOB NOT NULL UNIQUE);
CREATE TABLE hours (id INTEGER PRIMARY KEY AUTOINCREMENT, asset TEXT NOT NULL,
    start_s REAL NOT NULL, layout INTEGER NOT NULL, record BLOB NOT NULL, UNIQUE (start_s, asset));
PRAGMA user_version = {HOURS_FORMAT};
"""


def _record(quantities: int) -> np.dtype[np.void]:
    figures = "figures", "<f4", (3, quantities)
    return np.dtype([("start_s", "<f8"), ("count", "<i8"), ("seconds", "<f8", 2), figures])


class _Run(Part):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    asset: Name
    layout: int
    records: bytes


class HoursPage(Part):
    """The summaries up to the number `after`, in the file with that `epoch`."""

    epoch: str = ""
    after: int = 0
    has_more: bool = False
    layouts: dict[int, tuple[Tracked, ...]] = {}
    runs: tuple[_Run, ...] = ()

    def summaries(self) -> Iterator[tuple[str, Summaries]]:
        for run in self.runs:
            quantities = self.layouts[run.layout]
            records = np.frombuffer(run.records, _record(len(quantities)))
            fields = (records[name].copy() for name in records.dtype.names or ())
            yield run.asset, Summaries(quantities, *fields)


class HourStore:
    """`keep` never waits for the disk. A full file gives up its oldest hours."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        self._path, self._max_bytes = path, max_bytes
        self._waiting: deque[tuple[str, Summaries]] = deque(maxlen=_MOST_WAITING)
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self.thread = threading.Thread(target=self._run, name="hours", daemon=True)
        self.problem: str | None = None
        self._warning: str | None = None

    def keep(self, asset: str, part: Summaries) -> None:
        self._waiting.append((asset, part))

    def close(self) -> None:
        self._stopping.set()
        self.write()

    def write(self) -> None:
        """What cannot be written waits for the next try."""
        with self._lock:
            parts = [self._waiting.popleft() for _ in range(len(self._waiting))]
            try:
                if parts:
                    with closing(self._connect()) as db, db:
                        self._make_room(db)
                        self._insert(db, parts)
                    self.problem = self._warning
            except (sqlite3.Error, OSError, ValvewatchError) as error:
                self._waiting.extendleft(reversed(parts))
                self._fail(error)

    def page(self, epoch: str | None, after: int, assets: str) -> HoursPage:
        """The next summaries of the assets that match."""
        self.write()
        if not self._path.exists():
            return HoursPage(epoch=epoch or "", after=after)
        try:
            with self._lock, closing(self._connect()) as db:
                return _page(db, epoch, after, assets)
        except sqlite3.Error as error:
            raise ValvewatchError(f"{HOURS_FILE} cannot be read: {error}") from error

    def _run(self) -> None:
        while not self._stopping.wait(_WRITE_EVERY_S):
            self.write()

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self._path)
        try:
            version = db.execute("PRAGMA user_version").fetchone()[0]
            require_format(version, HOURS_FORMAT, self._path)
            # With less, a power cut could undo a commit whose numbers a pull has already taken.
            db.executescript("PRAGMA synchronous = EXTRA; PRAGMA cache_size = -256;")
            if not version:
                epoch = secrets.token_hex(8)
                db.executescript(f"{_TABLES} INSERT INTO epoch VALUES ('{epoch}'); END;")
        except BaseException:
            db.close()
            raise
        return db

    def _insert(self, db: sqlite3.Connection, parts: list[tuple[str, Summaries]]) -> None:
        for asset, part in parts:
            listed = (_QUANTITIES.dump_json(part.quantities),)
            db.execute("INSERT OR IGNORE INTO layouts (quantities) VALUES (?)", listed)
            (layout,) = db.execute("SELECT id FROM layouts WHERE quantities = ?", listed).fetchone()
            records = np.empty(len(part.count), _record(len(part.quantities)))
            for name in records.dtype.names or ():
                records[name] = getattr(part, name)
            # An hour that has grown gets a new number, so that the next pull takes it again.
            db.executemany(
                "INSERT OR REPLACE INTO hours (asset, start_s, layout, record) VALUES (?, ?, ?, ?)",
                ((asset, float(own["start_s"]), layout, own.tobytes()) for own in records),
            )

    def _make_room(self, db: sqlite3.Connection) -> None:
        def value(query: str) -> float:
            return float(db.execute(query).fetchone()[0] or 0)

        free_bytes = spare_bytes(self._path.parent)
        if (size_bytes := self._path.stat().st_size) + free_bytes <= 0:
            raise OSError("the disk is nearly full")
        # It stops growing on a full disk, and gives up no more than it then must.
        room_bytes = min(self._max_bytes, size_bytes + max(free_bytes, 0))
        pages = room_bytes / value("PRAGMA page_size")
        while value("PRAGMA page_count") - value("PRAGMA freelist_count") > pages:
            kept_s = value("SELECT (SELECT max(start_s) FROM hours) - min(start_s) FROM hours")
            oldest = f"SELECT id FROM hours ORDER BY id LIMIT {_DROPPED_AT_ONCE}"
            if not db.execute(f"DELETE FROM hours WHERE id IN ({oldest})").rowcount:
                return
            if kept_s < _KEPT_S:
                self._warning = (
                    f"the history holds only {kept_s / DAY_S:.0f} days; raise hours_mb, or pull "
                    "more often than that"
                )

    def _fail(self, error: Exception) -> None:
        if self.problem is None:
            log.warning("the history cannot be written: %s", error)
        self.problem = f"the history cannot be written: {error}"
        if type(error) is sqlite3.DatabaseError:  # its subclasses are troubles that pass
            try:
                aside = self._path.replace(self._path.with_suffix(".corrupt"))
                self._warning = f"a corrupt history was set aside as {aside.name}"
            except OSError as other:
                log.warning("nor can it be set aside: %s", other)


def _page(db: sqlite3.Connection, epoch: str | None, after: int, assets: str) -> HoursPage:
    (own_epoch,) = db.execute("SELECT name FROM epoch").fetchone()
    (newest,) = db.execute("SELECT coalesce(max(id), 0) FROM hours").fetchone()
    after = after if epoch == own_epoch and after <= newest else 0  # else it was restored
    query = (
        f"SELECT id, asset, layout, record FROM hours WHERE id > ? ORDER BY id LIMIT {_PAGE_ROWS}"
    )
    runs, size_bytes = defaultdict[tuple[str, int], bytearray](bytearray), 0
    for number, asset, layout, record in db.execute(query, (after,)):
        after = number
        if fnmatchcase(asset, assets):
            runs[asset, layout] += record
            if (size_bytes := size_bytes + len(record)) >= _PAGE_BYTES:
                break
    query = "SELECT quantities FROM layouts WHERE id = ?"
    return HoursPage(
        epoch=own_epoch,
        after=after,
        has_more=after < newest,
        layouts={
            layout: _QUANTITIES.validate_json(db.execute(query, (layout,)).fetchone()[0])
            for layout in {layout for _, layout in runs}
        },
        runs=tuple(_Run(asset=a, layout=at, records=bytes(own)) for (a, at), own in runs.items()),
    )
