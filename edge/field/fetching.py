"""The answers that `pull` needs, from a running gateway or a copy of its state directory."""

import hashlib
import zlib
from fnmatch import fnmatchcase
from itertools import islice

from edge.field import commands as c
from edge.field.captures import CaptureStore
from edge.journal.hours import HourStore
from edge.journal.store import Journal

_LISTED = 5000
_LISTED_BYTES = 64  # each, as JSON
_HISTORY_BYTES = 600_000


def answer_fetch(
    action: c.ListCaptures | c.ReadCapture, captures: CaptureStore, max_bytes: int = c.CHUNK_BYTES
) -> c.Reply:
    """`max_bytes` bounds the listing, or the data."""
    if isinstance(action, c.ListCaptures):
        later = (kept for kept in captures.listing() if kept.number > action.after)
        if action.assets != "*":  # which costs opening each
            later = (kept for kept in later if fnmatchcase(kept.asset(), action.assets))
        page = islice(later, min(_LISTED, max(max_bytes // _LISTED_BYTES, 1)))
        listed = (c.ListedCapture(number=k.number, id=k.id, pulled=k.pulled) for k in page)
        return c.Reply(captures=tuple(listed))
    if (path := captures.path(action.id)) is None:
        return c.Reply()  # it made room for a newer one
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest() if action.offset == 0 else ""
        size = file.seek(0, 2)
        file.seek(min(action.offset, size))
        return c.Reply(data=file.read(min(c.CHUNK_BYTES, max_bytes)), size=size, sha256=sha256)


def read_history(
    action: c.ReadHistory, journal: Journal, max_bytes: int = _HISTORY_BYTES
) -> c.Reply:
    """The next journaled messages as zlib-compressed JSON lines; no data once all are read."""
    after = start = action.after if action.epoch == journal.epoch else 0
    lines = bytearray()
    for message in list(journal.history(after, 500)):
        if fnmatchcase(message.topic.partition("/")[0], action.assets):
            if lines and len(lines) + len(message.payload) > min(_HISTORY_BYTES, max_bytes):
                break
            lines += message.payload + b"\n"
        after = message.id
    data = zlib.compress(lines, 1) if after > start else b""
    return c.Reply(data=data, epoch=journal.epoch, after=after, keeps_hours=True)


class HoursReader:
    """Holds the page that is being fetched: zlib-compressed JSON."""

    def __init__(self, store: HourStore) -> None:
        self._store, self._page = store, b""

    def read(self, action: c.ReadHours, max_bytes: int = c.CHUNK_BYTES) -> c.Reply:
        if not action.offset:
            page = self._store.page(action.epoch, action.after, action.assets)
            self._page = zlib.compress(page.model_dump_json().encode(), 1)
        page_bytes, stop = self._page, action.offset + min(c.CHUNK_BYTES, max_bytes)
        if stop >= len(page_bytes):
            self._page = b""
        sha256 = "" if action.offset else hashlib.sha256(page_bytes).hexdigest()
        return c.Reply(data=page_bytes[action.offset : stop], size=len(page_bytes), sha256=sha256)
