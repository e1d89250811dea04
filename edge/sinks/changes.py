"""Alarm changes, kept until each master has acknowledged them. The journal holds a copy."""

import contextlib
import zlib
from collections import deque
from collections.abc import Collection
from typing import NamedTuple

from pydantic import TypeAdapter

from edge.sinks.base import Saved
from edge.sinks.points import ALARM_POINTS, CODE, Point, Update, Value

MAX_CHANGES = 5000
_JOURNAL_BYTES_EACH = 1000  # a change takes a tenth of this, and so of the journal at most
_MAX_HOSTS = 16
_KEY = "/iec104/"  # no asset's keys begin so
_CURSORS_KEY = f"{_KEY}acknowledged"
_INVALID, _NOT_TOPICAL = 2**8, 2**9
_QUIET = (0,) * len(ALARM_POINTS)


class Change(NamedTuple):
    number: int
    unix_s: float
    slot: int
    alarms: int  # a checksum of their names
    packed: tuple[int, ...]  # each of `ALARM_POINTS`, with its quality bits
    changed: int  # a bit for each

    @property
    def values(self) -> dict[Point, Value]:
        """Of the points that have changed."""
        return {
            point: Value(word % _INVALID, bool(word & _INVALID), bool(word & _NOT_TOPICAL))
            for at, (point, word) in enumerate(zip(ALARM_POINTS, self.packed, strict=False))
            if self.changed >> at & 1
        }


_CHANGE = TypeAdapter(Change)
_CURSORS = TypeAdapter(dict[str, int])


class ChangeLog:
    """Changes are numbered from 1. A master is known by its address."""

    def __init__(self, saved: Saved, slots: Collection[int], unix_s: float) -> None:
        self._save = saved.save
        self._size = min(MAX_CHANGES, saved.max_bytes // _JOURNAL_BYTES_EACH)
        self._cursors: dict[str, int] = {}  # the last change that each master has acknowledged
        with contextlib.suppress(ValueError):
            self._cursors = _CURSORS.validate_json(saved.restored.pop(_CURSORS_KEY, ""))
        found = []
        for key in [key for key in saved.restored if key.startswith(_KEY)]:
            with contextlib.suppress(ValueError):  # damage must not keep the gateway from starting
                found.append(_CHANGE.validate_json(saved.restored.pop(key)))
        self._changes = deque(sorted(found), self._size)
        self._latest = {change.slot: change for change in self._changes}
        self.newest = max([0, *(change.number for change in found), *self._cursors.values()])
        self._is_whole = len(self._changes) == self.newest
        self.lost = 0  # pushed out before any master had them
        for slot in self._latest.keys() - slots:  # an asset that has left raises no alarm
            self._note(slot, 0, _QUIET, unix_s)

    def take(self, update: Update) -> None:
        if update.block.slot:
            packed = tuple(
                int(number) + _INVALID * invalid + _NOT_TOPICAL * not_topical
                for number, invalid, not_topical in map(update.values.__getitem__, ALARM_POINTS)
            )
            self._note(update.block.slot, zlib.crc32(update.alarms.encode()), packed, update.unix_s)

    def after(self, number: int) -> list[Change]:
        if number >= self.newest:
            return []
        return [change for change in self._changes if change.number > number]

    def start_for(self, host: str) -> int:
        """The last change that it has. A new master is owed what no other has had."""
        if host not in self._cursors:
            self._keep(host, self._delivered)
        return self._cursors[host]

    def acknowledge(self, host: str, number: int) -> None:
        if number > self._cursors.get(host, 0):
            self._keep(host, number)

    @property
    def _delivered(self) -> int:
        return max(self._cursors.values(), default=0)

    def _keep(self, host: str, number: int) -> None:
        others = [entry for entry in self._cursors.items() if entry[0] != host]
        self._cursors = dict([*others, (host, number)][-_MAX_HOSTS:])
        self._save({_CURSORS_KEY: _CURSORS.dump_json(self._cursors).decode()})

    def _note(self, slot: int, alarms: int, packed: tuple[int, ...], unix_s: float) -> None:
        changed = 2 ** len(packed) - 1
        # Once changes have been pushed out, an asset with none left may have been in alarm.
        if (last := self._latest.get(slot)) or self._is_whole:
            before = last.packed if last else _QUIET
            if _gist(alarms, packed) == _gist(last.alarms if last else 0, before):
                return
            changed = sum((a != b) << at for at, (a, b) in enumerate(zip(packed, before)))  # noqa: B905
        self.newest += 1
        change = self._latest[slot] = Change(self.newest, unix_s, slot, alarms, packed, changed)
        if len(self._changes) == self._size:
            self.lost += self._changes[0].number > self._delivered
        self._changes.append(change)
        self._save({f"{_KEY}{change.number % self._size}": _CHANGE.dump_json(change).decode()})


def _gist(alarms: int, packed: tuple[int, ...]) -> list[int]:
    """`code` and the quality bits follow each diagnosis, and are no alarm change by themselves."""
    words = zip(ALARM_POINTS, packed, strict=False)
    return [alarms, *(word % _INVALID for point, word in words if point is not CODE)]
