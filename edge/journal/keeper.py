"""Keeps messages safe when the journal file is full, unwritable or corrupt."""

import contextlib
import logging
import secrets
import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path

from edge.clock import utc_text
from edge.errors import ValvewatchError
from edge.journal.store import Entry, Journal, Stored, Tier

log = logging.getLogger(__name__)

SPARE_BYTES = 8 * 2**20
RETRY_S = 2.0
FAILURES = (sqlite3.Error, OSError, ValvewatchError, KeyError, ValueError)


class Keeper:
    """Writes to the file or, until that works again, to a spare journal in memory.

    The spare has its own epoch, so no number is used twice even if the power fails meanwhile.
    """

    def __init__(self, path: Path, max_bytes: int) -> None:
        self._path, self._max_bytes = path, max_bytes
        self._retry_at = 0.0
        self.file: Journal | None = None
        self.spare: Journal | None = None
        self.problem: str | None = None
        self.set_aside: list[str] = []
        self.sent: dict[Journal, set[int]] = {}  # acknowledged, and not yet marked
        self._recover()
        if self.file is None:  # a corrupt file was just moved away
            self._recover()

    @property
    def journals(self) -> list[Journal]:
        """Oldest messages first; the last is the one being written."""
        return [journal for journal in (self.file, self.spare) if journal]

    def commit(self, entries: Sequence[Entry], saved: Mapping[str, str], now: float) -> None:
        if self.spare and now >= self._retry_at:
            self._retry_at = now + RETRY_S
            self._recover()
        try:
            self._commit(self.journals[-1], entries, saved)
        except FAILURES as error:
            self._retry_at = now + RETRY_S
            self._commit(self.fail(error), entries, saved)

    def fail(self, error: Exception) -> Journal:
        """Turn to the spare, and return it."""
        problem = f"the journal cannot be written: {error}"
        if problem != self.problem:
            log.error("%s: %s", self._path, problem)
        self.problem = problem
        spare = self.spare = self.spare or Journal(None, SPARE_BYTES)
        if _is_corruption(error):
            with contextlib.suppress(OSError):
                self._set_aside(spare)
        return spare

    def close(self) -> None:
        for journal in self.journals:
            journal.close()

    def _commit(self, journal: Journal, entries: Sequence[Entry], saved: Mapping[str, str]) -> None:
        if entries or saved or self.sent.get(journal):
            journal.commit(entries, saved, self.sent.get(journal, ()))
            self.sent.pop(journal, None)

    def _recover(self) -> None:
        try:
            self.file = self.file or Journal(self._path, self._max_bytes)
            if spare := self.spare:
                self._commit(spare, (), {})
                self._commit(self.file, (), {})
                self.file.adopt(spare.history(), spare.saved(), spare.dropped)
                self.spare, self.problem = None, None
                spare.close()
                log.info("the journal is being written again")
        except FAILURES as error:
            self.fail(error)

    def _set_aside(self, spare: Journal) -> None:
        if file := self.file:
            # Whatever can still be read is kept: the alarms' state, then each unsent message.
            with contextlib.suppress(*FAILURES):
                spare.adopt((), {**file.saved(), **spare.saved()})
            for tiers in ((Tier.ALARM,), (Tier.ROUTINE, Tier.NOTABLE)):
                rescued: list[Stored] = []
                with contextlib.suppress(*FAILURES):
                    while rescued := file.unsent(tiers, rescued[-1].id if rescued else 0, 50):
                        spare.adopt(rescued, {})
            self.sent.pop(file, None)
            self.file = None
            file.close()
        day = utc_text()[:10]
        aside = self._path.with_name(f"{self._path.name}.corrupt-{day}-{secrets.token_hex(3)}")
        for suffix in ("-wal", "-shm", ""):
            with contextlib.suppress(FileNotFoundError):
                Path(f"{self._path}{suffix}").rename(f"{aside}{suffix}")
        self.set_aside.append(aside.name)
        log.error("the corrupt journal was set aside as %s", aside)


def _is_corruption(error: Exception) -> bool:
    """A full, locked or failing disk raises OperationalError, and may mend."""
    if isinstance(error, sqlite3.OperationalError):
        return error.sqlite_errorcode == sqlite3.SQLITE_ERROR  # such as a table that is gone
    return isinstance(error, sqlite3.DatabaseError | KeyError | ValueError)
