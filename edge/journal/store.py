"""The journal file: numbered messages, and the small state that must survive with them."""

import logging
import secrets
import sqlite3
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from edge.basics.records import require_format
from edge.domain.outgoing import JournalEntry, Tier
from edge.errors import ValvewatchError

log = logging.getLogger(__name__)

JOURNAL_FORMAT = 1
JOURNAL_FILE = "journal.sqlite"
ADDRESS_KEY = "address"  # STATION/GATEWAY, for whoever is handed a copy

# Flash wears by bytes written, and a commit writes each page that it touches whole.
_PAGE_BYTES = 512
_MAX_WAL_BYTES = 2**20
_ROWS_AT_ONCE = 16  # in one statement, since each hands the interpreter to another thread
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


class DamageError(sqlite3.DatabaseError):
    """The file holds what no journal writes."""


_UNSENT = (Tier.ROUTINE, Tier.NOTABLE, Tier.ALARM)
_IS_UNSENT = f"tier IN ({', '.join(str(tier.value) for tier in _UNSENT)})"


class Stored(NamedTuple):
    id: int
    topic: str
    epoch: str
    seq: int
    tier: int
    payload: bytes


class Journal:
    """For one thread at a time. With no `path` it lives in memory, under an epoch of its own.

    `read_only` writes no byte and checks nothing, so it opens on a full or read-only disk, and
    gives what is left of a damaged file.
    """

    def __init__(self, path: Path | None, max_bytes: int, read_only: bool = False) -> None:
        self._path, self._wal_bytes = path, min(_MAX_WAL_BYTES, max_bytes // 8)
        self._max_pages = (max_bytes - 2 * self._wal_bytes) // _PAGE_BYTES
        self.backlog = self.dropped = self._last_id = 0
        self._streams: dict[tuple[str, str], int] = {}
        self._last_seq: dict[int, int] = {}
        self._is_checked = False
        self.committed: list[Stored] = []  # by the last `commit`
        self._open(read_only)

    def reopen(self) -> None:
        """Open it afresh, since SQLite never writes to a file that it once found read-only.

        If that fails, it can still be read.
        """
        self._db.close()
        try:
            self._open(read_only=False)
        except BaseException:
            with suppress(sqlite3.Error, OSError, ValvewatchError):
                self._open(read_only=True)
            raise

    def _open(self, read_only: bool) -> None:
        self._db = _connect(self._path, read_only)
        try:
            version = self._value("PRAGMA user_version")
            require_format(version, JOURNAL_FORMAT, self._path)
            if not read_only:
                self._prepare(version)
            self._load_saved()
            with suppress(*([sqlite3.DatabaseError] if read_only else [])):
                self._load_streams()
        except BaseException as error:
            self._db.close()
            if isinstance(error, KeyError | ValueError | TypeError):  # all of it read from the file
                raise DamageError(f"its own records are unreadable: {error!r}") from error
            raise

    def _prepare(self, version: int) -> None:
        wal_bytes = self._wal_bytes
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
        if not self._is_checked and self._db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise DamageError("database disk image is malformed")
        self._is_checked = True

    def _load_saved(self) -> None:
        saved = self.saved()
        self.epoch = saved["epoch"]
        self.dropped = int(saved.get("dropped", 0))
        self._last_id = max(int(saved.get("id", 0)), self._last_id)

    def _load_streams(self) -> None:
        self.backlog = self._value(f"SELECT count(*) FROM messages WHERE {_IS_UNSENT}")
        self._last_id = max(self._value("SELECT max(id) FROM messages"), self._last_id)
        streams = self._db.execute(
            """SELECT topic, epoch, id, max(last_seq,
            coalesce((SELECT max(seq) FROM messages WHERE stream = streams.id), 0)) FROM streams"""
        ).fetchall()
        self._streams = {(t, e): id_ for t, e, id_, _ in streams}
        self._last_seq = {id_: seq for _, _, id_, seq in streams}

    def close(self) -> None:
        self._db.close()

    def saved(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT key, value FROM saved"))

    def last_numbers(self) -> dict[tuple[str, str], int]:
        """The highest `seq` that it has held of each topic and epoch."""
        return {stream: self._last_seq[id_] for stream, id_ in self._streams.items()}

    def begin_epoch(self) -> None:
        epoch = secrets.token_hex(8)
        self.commit((), {"epoch": epoch}, ())
        self.epoch = epoch

    def commit(
        self, entries: Sequence[JournalEntry], saved: Mapping[str, str], sent: Collection[int]
    ) -> int:
        """Number and store `entries`, keep `saved`, and mark the ids in `sent`: all or nothing.

        What cannot be encoded is left out, and its count returned.
        """
        sound = {key: value for key, value in saved.items() if _is_text(key, value)}
        with self._transaction():
            if sent:
                self.backlog -= self._db.execute(
                    f"""UPDATE messages NOT INDEXED SET tier = tier - 2
                    WHERE id IN (SELECT value FROM json_each(?)) AND {_IS_UNSENT}""",
                    [str(list(sent))],
                ).rowcount
            rows = []
            for entry in entries:
                stream = self._stream(entry.topic, self.epoch)
                seq = self._last_seq[stream] + 1
                try:
                    payload = entry.message.numbered(self.epoch, seq)
                except Exception as error:
                    log.error("a message on %s cannot be encoded: %r", entry.topic, error)
                else:
                    self._last_seq[stream] = seq
                    rows.append(
                        Stored(self._next_id(), entry.topic, self.epoch, seq, entry.tier, payload)
                    )
            self._insert(rows)
            self._save(sound)
        self.committed = rows
        return len(entries) - len(rows) + len(saved) - len(sound)

    def adopt(self, messages: Iterable[Stored], saved: Mapping[str, str], dropped: int = 0) -> None:
        """Take over another journal's messages, each with its epoch, number and bytes."""
        with self._transaction():
            rows = []
            for message in messages:
                stream = self._stream(message.topic, message.epoch)
                self._last_seq[stream] = max(self._last_seq[stream], message.seq)
                if not self.between(message.topic, message.epoch, message.seq, message.seq, 1):
                    rows.append(message._replace(id=self._next_id()))
            self._insert(rows)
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
                raise DamageError(f"message {id_} fails its checksum") from error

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

    def _next_id(self) -> int:
        """Ids are ours: SQLite's restart when a table empties, and `pull` resumes by them."""
        self._last_id += 1
        return self._last_id

    def _insert(self, messages: Sequence[Stored]) -> None:
        for start in range(0, len(messages), _ROWS_AT_ONCE):
            rows = [
                (m.id, self._streams[m.topic, m.epoch], m.seq, m.tier, _packed(m.payload))
                for m in messages[start : start + _ROWS_AT_ONCE]
            ]
            places = ", ".join(["(?, ?, ?, ?, ?)"] * len(rows))
            self._db.execute(f"INSERT OR IGNORE INTO messages VALUES {places}", [*chain(*rows)])
        self.backlog += sum(message.tier in _UNSENT for message in messages)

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


def _packed(payload: bytes) -> bytes:
    """zlib's own window and tables take longer to clear than a message takes to pack."""
    packer = zlib.compressobj(1, wbits=11, memLevel=4)
    return packer.compress(payload) + packer.flush()


def _connect(path: Path | None, read_only: bool) -> sqlite3.Connection:
    address = path.absolute().as_uri() if path else ":memory:"
    if read_only:
        # The log's index is kept in memory and not in a file, which needs the exclusive mode. That
        # mode's lock needs a writable file, so none is taken: the state directory has its own.
        has_log = Path(f"{path}-wal").exists()
        address += "?mode=ro&vfs=unix-none" if has_log else "?immutable=1"
    db = sqlite3.connect(
        address, timeout=0.2, isolation_level=None, check_same_thread=False, uri=True
    )
    if read_only:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
    return db


def _is_text(key: str, value: str) -> bool:
    try:
        (key + value).encode()
    except (UnicodeError, TypeError) as error:
        log.error("the state %r cannot be encoded: %r", key, error)
        return False
    return True
