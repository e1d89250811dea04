"""The journal file: numbered messages, and the small state that must survive with them."""

import secrets
import sqlite3
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from edge.errors import ValvewatchError
from edge.mqtt.messages import Journaled

JOURNAL_FORMAT = 1
JOURNAL_FILE = "journal.sqlite"
ADDRESS_KEY = "address"  # STATION/GATEWAY, for whoever is handed a copy
# Flash wears by bytes written, and a commit writes each page that it touches whole.
_PAGE_BYTES = 512
_MAX_WAL_BYTES = 2**20
_CHECKED_BELOW_BYTES = 8 * 2**20

_TABLES = f"""
BEGIN;
CREATE TABLE streams (id INTEGER PRIMARY KEY, topic TEXT NOT NULL, epoch TEXT NOT NULL,
    last_seq INTEGER NOT NULL DEFAULT 0, UNIQUE (topic, epoch));
CREATE TABLE messages (id INTEGER PRIMARY KEY, stream INTEGER NOT NULL, seq INTEGER NOT NULL,
    tier INTEGER NOT NULL, payload BLOB NOT NULL);
CREATE UNIQUE INDEX by_seq ON messages (stream, seq);
CREATE INDEX by_tier ON messages (tier);
CREATE TABLE saved (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
PRAGMA user_version = {JOURNAL_FORMAT};
"""
_SELECT = """SELECT m.id, s.topic, s.epoch, m.seq, m.tier, m.payload
    FROM messages m CROSS JOIN streams s ON s.id = m.stream"""


class Tier(IntEnum):
    """A full journal gives up low tiers first. Being sent lowers a message's tier by 2."""

    ROUTINE_SENT = 0
    NOTABLE_SENT = 1
    ROUTINE = 2
    NOTABLE = 3  # a changed diagnosis, and one an hour for the trend
    ALARM_SENT = 4
    ALARM = 6


_UNSENT = (Tier.ROUTINE, Tier.NOTABLE, Tier.ALARM)
_IS_UNSENT = f"tier IN ({', '.join(str(tier.value) for tier in _UNSENT)})"


@dataclass(frozen=True, slots=True)
class Entry:
    topic: str  # below the gateway's base topic
    message: Journaled
    tier: Tier


@dataclass(frozen=True, slots=True)
class Stored:
    id: int
    topic: str
    epoch: str
    seq: int
    tier: int
    payload: bytes


class Journal:
    """For one thread at a time. With no `path` it lives in memory, under an epoch of its own."""

    def __init__(self, path: Path | None, max_bytes: int) -> None:
        wal_bytes = min(_MAX_WAL_BYTES, max_bytes // 8)
        self._max_pages = (max_bytes - 2 * wal_bytes) // _PAGE_BYTES
        self._db = sqlite3.connect(
            path or ":memory:", timeout=0.2, isolation_level=None, check_same_thread=False
        )
        try:
            self._prepare(path, wal_bytes)
            self._load()
        except BaseException:
            self._db.close()
            raise

    def _prepare(self, path: Path | None, wal_bytes: int) -> None:
        version = self._value("PRAGMA user_version")
        if version > JOURNAL_FORMAT:
            raise ValvewatchError(f"{path} has format {version}; upgrade valvewatch")
        self._db.executescript(
            f"""PRAGMA page_size = {_PAGE_BYTES}; PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY;
            PRAGMA cache_size = -256; PRAGMA wal_autocheckpoint = {wal_bytes // _PAGE_BYTES};
            PRAGMA journal_size_limit = {wal_bytes * 5 // 4};"""
        )
        if version == 0:
            epoch = secrets.token_hex(8)
            self._db.executescript(f"{_TABLES} INSERT INTO saved VALUES ('epoch', '{epoch}'); END;")
        # A large file would delay the start, so its damage is found when a page is read.
        elif self._value("PRAGMA page_count") * _PAGE_BYTES < _CHECKED_BELOW_BYTES:
            self._check()

    def _check(self) -> None:
        if self._db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise sqlite3.DatabaseError("database disk image is malformed")

    def _load(self) -> None:
        saved = self.saved()
        self.epoch = saved["epoch"]
        self.dropped = int(saved.get("dropped", 0))
        self.backlog = self._value(f"SELECT count(*) FROM messages WHERE {_IS_UNSENT}")
        self._last_id = max(self._value("SELECT max(id) FROM messages"), int(saved.get("id", 0)))
        streams = self._db.execute(
            """SELECT topic, epoch, id, max(last_seq,
            coalesce((SELECT max(seq) FROM messages WHERE stream = streams.id), 0)) FROM streams"""
        ).fetchall()
        self._streams: dict[tuple[str, str], int] = {(t, e): id_ for t, e, id_, _ in streams}
        self._last_seq: dict[int, int] = {id_: seq for _, _, id_, seq in streams}

    def close(self) -> None:
        self._db.close()

    def saved(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT key, value FROM saved"))

    def commit(
        self, entries: Sequence[Entry], saved: Mapping[str, str], sent: Collection[int]
    ) -> None:
        """Number and store `entries`, keep `saved`, and mark the ids in `sent`: all or nothing."""
        with self._transaction():
            if sent:
                self.backlog -= self._db.executemany(
                    f"UPDATE messages SET tier = tier - 2 WHERE id = ? AND {_IS_UNSENT}",
                    [(id_,) for id_ in sent],
                ).rowcount
            rows = []
            for entry in entries:
                stream = self._stream(entry.topic, self.epoch)
                seq = self._last_seq[stream] = self._last_seq[stream] + 1
                rows.append((stream, seq, entry.tier, entry.message.numbered(self.epoch, seq)))
            self._insert(rows)
            self._save(saved)

    def adopt(self, messages: Iterable[Stored], saved: Mapping[str, str], dropped: int = 0) -> None:
        """Take over another journal's messages, each with its epoch, number and bytes."""
        with self._transaction():
            self._insert(
                [(self._stream(m.topic, m.epoch), m.seq, m.tier, m.payload) for m in messages]
            )
            self.dropped += dropped
            own = {"epoch": self.epoch, "id": str(self._last_id), "dropped": str(self.dropped)}
            self._save({**saved, **own})

    def unsent(
        self, tiers: Sequence[Tier], after: int, limit: int, skip: Collection[str] = ()
    ) -> list[Stored]:
        """The oldest unsent messages of `tiers` after the id `after`, but none on `skip` topics."""
        skipped = ", ".join(str(id_) for (topic, _), id_ in self._streams.items() if topic in skip)
        each = f"{_SELECT} WHERE tier = ? AND m.id > ? AND stream NOT IN ({skipped})"
        query = " UNION ALL ".join([each] * len(tiers))
        arguments = [value for tier in tiers for value in (tier, after)]
        return list(self._read(f"{query} ORDER BY 1 LIMIT ?", *arguments, limit))

    def between(self, topic: str, epoch: str, first: int, last: int, limit: int) -> list[Stored]:
        query = f"{_SELECT} WHERE stream = ? AND seq BETWEEN ? AND ? ORDER BY seq LIMIT ?"
        return list(self._read(query, self._streams.get((topic, epoch)), first, last, limit))

    def history(self, after: int = 0, limit: int = -1) -> Iterator[Stored]:
        return self._read(f"{_SELECT} WHERE m.id > ? ORDER BY m.id LIMIT ?", after, limit)

    def _read(self, query: str, *arguments: object) -> Iterator[Stored]:
        for id_, topic, epoch, seq, tier, packed in self._db.execute(query, arguments):
            try:
                yield Stored(id_, topic, epoch, seq, tier, zlib.decompress(packed))
            except (zlib.error, TypeError) as error:
                raise sqlite3.DatabaseError(f"message {id_} fails its checksum") from error

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        before = (
            dict(self._streams),
            dict(self._last_seq),
            self._last_id,
            self.backlog,
            self.dropped,
        )
        try:
            self._db.execute("BEGIN IMMEDIATE")
            yield
            self._make_room()
            self._db.execute("COMMIT")
        except BaseException:
            self._streams, self._last_seq, self._last_id, self.backlog, self.dropped = before
            self._db.rollback()
            raise

    def _stream(self, topic: str, epoch: str) -> int:
        if (topic, epoch) not in self._streams:
            added = self._db.execute("INSERT INTO streams VALUES (NULL, ?, ?, 0)", (topic, epoch))
            self._streams[topic, epoch] = id_ = added.lastrowid or 0
            self._last_seq[id_] = 0
        return self._streams[topic, epoch]

    def _insert(self, rows: Sequence[tuple[int, int, int, bytes]]) -> None:
        # Ids are ours: SQLite's restart when a table empties, and `pull` resumes by them.
        self._db.executemany(
            "INSERT OR IGNORE INTO messages VALUES (?, ?, ?, ?, ?)",
            [
                (id_, stream, seq, tier, zlib.compress(payload, 1))
                for id_, (stream, seq, tier, payload) in enumerate(rows, self._last_id + 1)
            ],
        )
        self._last_id += len(rows)
        self.backlog += sum(tier in _UNSENT for _, _, tier, _ in rows)

    def _save(self, saved: Mapping[str, str]) -> None:
        if saved:
            self._db.executemany("REPLACE INTO saved VALUES (?, ?)", saved.items())

    def _make_room(self) -> None:
        batch = min(max(self._max_pages // 200, 1), 500)
        # The newest sent messages outlast the old trend, so that they can still be sent again.
        recent = self._last_id - self._max_pages // 8
        order = [(Tier.ROUTINE_SENT, recent), (Tier.NOTABLE_SENT, recent)]
        order += [(tier, self._last_id) for tier in Tier]
        evicted = False
        for tier, newest in order:
            while self._used_pages() > self._max_pages:
                evicted = True
                count = self._db.execute(
                    """DELETE FROM messages WHERE id IN
                    (SELECT id FROM messages WHERE tier = ? AND id <= ? ORDER BY id LIMIT ?)""",
                    (tier, newest, batch),
                ).rowcount
                if tier in _UNSENT:
                    self.backlog, self.dropped = self.backlog - count, self.dropped + count
                if not count:
                    break
            else:
                break
        if evicted:  # the deleted rows may have held the highest numbers
            self._db.executemany(
                "UPDATE streams SET last_seq = ? WHERE id = ?",
                [(seq, id_) for id_, seq in self._last_seq.items()],
            )
            self._save({"id": str(self._last_id), "dropped": str(self.dropped)})

    def _used_pages(self) -> int:
        return self._value("PRAGMA page_count") - self._value("PRAGMA freelist_count")

    def _value(self, query: str) -> int:
        return int(self._db.execute(query).fetchone()[0] or 0)
