"""Keeps messages safe when the journal file is full, unwritable or corrupt."""

import contextlib
import logging
import secrets
import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path

from edge.basics.clock import utc_text
from edge.domain.messages import Alarm
from edge.domain.outgoing import JournalEntry, Tier
from edge.errors import ValvewatchError
from edge.journal.stamp import STAMP_KEY, CopyDetector
from edge.journal.store import DamageError, Journal, Stored

log = logging.getLogger(__name__)

SPARE_BYTES = 8 * 2**20
# Soon at first, since what the spare holds is lost if the process is killed.
RETRY_S = (0.05, 2.0)
_STAMP_LIFE_S = 60.0
_STAMP_REST_S = 1.0  # each takes three syncs, for which a flood of alarms must not keep waiting
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_DAMAGE_TEXTS = ("no such table", "no such column", "unsupported file format", "Could not decode")
FAILURES = (sqlite3.Error, OSError, ValvewatchError, KeyError, ValueError)


class FailoverJournal:
    """Writes to the file or, until that works again, to a spare journal in memory.

    The spare has its own epoch, so no number is used twice even if the power fails meanwhile.
    """

    def __init__(self, path: Path, max_bytes: int) -> None:
        self._path, self._max_bytes = path, max_bytes
        self._failed_at = self._retry_at = self._stamp_at = self._stamped_at = 0.0
        self._stamps = CopyDetector(path)
        self._is_checked = False  # whether the file is known not to be a copy
        self._is_outdated = False
        self._is_stamped = True  # whether the stamp is as new as the newest message
        self.file: Journal | None = None
        self.spare: Journal | None = None
        self.problem: str | None = None
        self.set_aside: list[str] = []
        self.unencodable = 0
        self.sent: dict[Journal, set[int]] = {}  # acknowledged, and not yet marked
        self._recover()
        if self.set_aside:
            self._recover()

    @property
    def journals(self) -> list[Journal]:
        """Oldest messages first; the last is the one being written."""
        return [journal for journal in (self.file, self.spare) if journal]

    def saved(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for journal in self.journals:
            with contextlib.suppress(*FAILURES):
                found |= journal.saved()
        return found

    def commit(self, entries: Sequence[JournalEntry], saved: Mapping[str, str], now: float) -> None:
        if self.spare and now >= self._retry_at:
            self._retry_at = now + min(max((now - self._failed_at) / 10, RETRY_S[0]), RETRY_S[1])
            self._recover()
        try:
            self._commit(self.journals[-1], entries, saved)
        except FAILURES as error:
            self._failed_at, self._retry_at = now, now + RETRY_S[0]
            self._commit_to_spare(self.fail(error), entries, saved)
        if entries or saved:
            self._is_stamped = False
        if any(isinstance(entry.message, Alarm) for entry in entries):
            self._stamp_at = min(self._stamp_at, self._stamped_at + _STAMP_REST_S)

    def stamp_if_due(self, now: float) -> None:
        """Soon after the start and after an alarm, and otherwise rarely, to spare the flash."""
        if self.file and not (self.spare or self._is_stamped) and now >= self._stamp_at:
            self._stamp_at, self._stamped_at = now + _STAMP_LIFE_S, now
            with contextlib.suppress(*FAILURES):  # the last stamp then stands
                self._stamp(self.file)

    def begin_epoch(self) -> None:
        """The file proves to be older than what subscribers have seen."""
        self._is_checked, self._is_outdated = False, True
        self._recover()

    def fail(self, error: Exception) -> Journal:
        """Turn to the spare, and return it."""
        if self.problem is None:
            self.problem = f"the journal cannot be written: {error}"
            log.error("%s: %s", self._path, self.problem)
        spare = self.spare = self.spare or Journal(None, SPARE_BYTES)
        if _is_corruption(error):
            with contextlib.suppress(OSError):
                self._set_aside(spare)
        return spare

    def close(self) -> None:
        self.stamp_if_due(self._stamp_at)
        for journal in self.journals:
            journal.close()

    def _commit(
        self, journal: Journal, entries: Sequence[JournalEntry], saved: Mapping[str, str]
    ) -> None:
        if entries or saved or self.sent.get(journal):
            self.unencodable += journal.commit(entries, saved, self.sent.get(journal, ()))
            self.sent.pop(journal, None)

    def _commit_to_spare(
        self, spare: Journal, entries: Sequence[JournalEntry], saved: Mapping[str, str]
    ) -> None:
        """One at a time, since the trouble may lie in one of them and not in the disk."""
        parts: list[tuple[list[JournalEntry], dict[str, str]]] = [
            ([entry], {}) for entry in entries
        ]
        for part in parts + [([], {key: value}) for key, value in saved.items()]:
            try:
                self._commit(spare, *part)
            except FAILURES as error:
                log.error("a message cannot be stored: %r", error)
                self.unencodable += 1

    def _stamp(self, file: Journal) -> None:
        self._stamps.renew(lambda stamp: self._commit(file, (), {STAMP_KEY: stamp}))
        self._is_stamped = True

    def _recover(self) -> None:
        try:
            file = self._open()
            if not self._is_checked:
                self._check_for_copy(file)
                self._is_checked, self._is_outdated = True, False
            if spare := self.spare:
                self._commit(spare, (), {})
                self._commit(file, (), {})
                saved = {key: value for key, value in spare.saved().items() if key != STAMP_KEY}
                file.adopt(spare.history(), saved, spare.dropped)
                self.spare, self.problem, self._is_stamped = None, None, False
                spare.close()
                log.info("the journal is being written again")
        except FAILURES as error:
            self.fail(error)

    def _open(self) -> Journal:
        """The file, for writing. If that fails, `file` is what can be read of it."""
        if self.file:
            self.file.reopen()
            return self.file
        try:
            self.file = Journal(self._path, self._max_bytes)
        except FAILURES:
            with contextlib.suppress(*FAILURES):
                self.file = Journal(self._path, self._max_bytes, read_only=True)
            raise
        return self.file

    def _check_for_copy(self, file: Journal) -> None:
        recorded = file.saved().get(STAMP_KEY)
        if self._is_outdated or self._stamps.is_copy(recorded):
            file.begin_epoch()
            if file.last_numbers():
                log.warning("%s is a copy, such as a backup; a new epoch begins", self._path)
        elif recorded:
            return
        self._stamp(file)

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
            self.file, self._is_checked = None, False
            file.close()
        day = utc_text()[:10]
        aside = self._path.with_name(f"{self._path.name}.corrupt-{day}-{secrets.token_hex(3)}")
        for suffix in ("-wal", "-shm", ""):
            with contextlib.suppress(FileNotFoundError):
                Path(f"{self._path}{suffix}").rename(f"{aside}{suffix}")
        self.set_aside.append(aside.name)
        log.error("the corrupt journal was set aside as %s", aside)


def _is_corruption(error: Exception) -> bool:
    """Only what speaks of the file's content. A full, locked or failing disk may mend."""
    if not isinstance(error, sqlite3.DatabaseError):
        return False
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # the high bits refine it
    return (
        isinstance(error, DamageError)
        or code in _DAMAGE_CODES
        or str(error).startswith(_DAMAGE_TEXTS)
    )
