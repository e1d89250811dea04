"""Fetches a gateway's captures and history. A pull that is cut off goes on where it stopped."""

import contextlib
import hashlib
import shutil
import sqlite3
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

from filelock import FileLock
from pydantic import Field, TypeAdapter, ValidationError

from edge.basics.files import write_atomically
from edge.domain.capture import decode_capture
from edge.domain.messages import Alarm, Diagnosis, Event
from edge.domain.summaries import Summaries
from edge.errors import ValvewatchError
from edge.field import commands as c
from edge.field.captures import CAPTURES_FOLDER, CaptureStore
from edge.field.fetching import HoursReader, answer_fetch, read_history
from edge.journal.hours import HOURS_FILE, HoursPage, HourStore
from edge.journal.store import ADDRESS_KEY, JOURNAL_FILE, Journal
from trainer.field import history
from trainer.field.fleet import Fleet
from trainer.field.folder import FieldFolder, Pulled
from trainer.field.hours import add_hours
from trainer.progress import progress

_CAPTURES_PER_SAVE = 50
_PAGES_PER_SAVE = 200  # of up to 500 messages
_HOURS_PAGES_PER_SAVE = 100  # of a megabyte
_MAX_PAGE_BYTES = 2**24
_MESSAGE: TypeAdapter[Diagnosis | Alarm | Event] = TypeAdapter(
    Annotated[Diagnosis | Alarm | Event, Field(union_mode="left_to_right")]
)


@dataclass
class PullResult:
    address: str
    captures: int = 0
    messages: int = 0
    assets: set[str] = field(default_factory=set)  # those with something new
    problems: list[str] = field(default_factory=list)  # what could not be had

    def __str__(self) -> str:
        return f"{self.address}: {self.captures} new capture(s), {self.messages} message(s)"


def pull(send: c.Send, address: str, out: FieldFolder, assets: str = "*") -> PullResult:
    """`assets` is a name or a pattern."""
    result, folder = PullResult(address), out.gateway(address)
    folder.mkdir(parents=True, exist_ok=True)
    out.mark_format()
    with FileLock(folder / ".lock"):
        try:
            _pull_captures(send, address, out, assets, result)
            if _pull_history(send, address, out, assets, result):
                _pull_hours(send, address, out, assets)
        except ValvewatchError as error:  # one gateway's trouble must not cost the others' data
            result.problems.append(str(error))
        finally:
            _complete_manifests(address, out, result)
        for name in result.assets:
            history.export(out.asset(address, name))
    return result


def pull_fleet(fleet: Fleet, out: Path, assets: str = "*") -> list[PullResult]:
    folder = FieldFolder(out)
    return [pull(fleet.sender(address), address, folder, assets) for address in fleet.addresses()]


def pull_copy(state_dir: Path, out: Path, assets: str = "*") -> PullResult:
    """Pull from a copy of a gateway's state directory, and leave that untouched."""
    if not (state_dir / JOURNAL_FILE).is_file():
        raise ValvewatchError(f"{state_dir} has no {JOURNAL_FILE}; give a gateway's state_dir")
    captures = CaptureStore(state_dir / CAPTURES_FOLDER, 0)
    with tempfile.TemporaryDirectory() as scratch:
        for name in (JOURNAL_FILE, f"{JOURNAL_FILE}-wal", HOURS_FILE, f"{HOURS_FILE}-journal"):
            if (state_dir / name).exists():
                shutil.copyfile(state_dir / name, Path(scratch, name))
        hours = HoursReader(HourStore(Path(scratch, HOURS_FILE), 2**40))
        try:
            with contextlib.closing(Journal(Path(scratch, JOURNAL_FILE), 2**40)) as journal:
                address = journal.saved().get(ADDRESS_KEY, "unknown/unknown")
                send = partial(_answer, journal, captures, hours)
                return pull(send, address, FieldFolder(out), assets)
        except sqlite3.Error as error:
            raise ValvewatchError(
                f"{state_dir / JOURNAL_FILE}: {error}; copy it again with the gateway stopped"
            ) from error


def _answer(journal: Journal, captures: CaptureStore, hours: HoursReader, action: Any) -> c.Reply:
    if isinstance(action, c.ReadHours):
        return hours.read(action)
    if isinstance(action, c.ReadHistory):
        return read_history(action, journal)
    return c.Reply() if isinstance(action, c.MarkPulled) else answer_fetch(action, captures)


def _complete_manifests(address: str, out: FieldFolder, result: PullResult) -> None:
    """Every asset's, since a spreadsheet that was open during an earlier pull may have saved."""
    for _, name in out.assets(address):
        try:
            if out.asset(address, name).complete_manifest():
                result.assets.add(name)
        except (ValvewatchError, OSError) as error:
            result.problems.append(f"{error}; the next pull adds the rows that it lacks")


def _pull_captures(
    send: c.Send, address: str, out: FieldFolder, assets: str, result: PullResult
) -> None:
    have = {
        p.info.id for _, name in out.assets(address) for p in out.asset(address, name).captures()
    }
    listed: list[c.ListedCapture] = []
    after = 0
    while more := send(c.ListCaptures(after=after, assets=assets)).captures:
        listed, after = [*listed, *more], more[-1].number
    wanted = [capture for capture in listed if capture.id not in have or not capture.pulled]
    with progress(f"Pulling {len(wanted)} capture(s) from {address}", len(wanted)) as step:
        for start in range(0, len(wanted), _CAPTURES_PER_SAVE):
            batch = [capture.id for capture in wanted[start : start + _CAPTURES_PER_SAVE]]
            new: defaultdict[str, list[Pulled]] = defaultdict(list)
            try:
                for id_ in (id_ for id_ in batch if id_ not in have):
                    if pulled := _pull_capture(send, address, out, id_, result):
                        new[pulled.info.asset].append(pulled)
                        have.add(id_)
                    step()
            finally:
                for name, captures in new.items():
                    out.asset(address, name).register(captures)
                    result.assets.add(name)
                    result.captures += len(captures)
            # Only now may the gateway give them up.
            send(c.MarkPulled(ids=tuple(id_ for id_ in batch if id_ in have)))


def _pull_capture(
    send: c.Send, address: str, out: FieldFolder, id_: str, result: PullResult
) -> Pulled | None:
    first = send(c.ReadCapture(id=id_))
    part = out.gateway(address) / f".{id_}.part"
    with part.open("ab") as file:
        if file.tell() == 0:
            file.write(first.data)
        while file.tell() < first.size and (
            data := send(c.ReadCapture(id=id_, offset=file.tell())).data
        ):
            file.write(data)
    data = part.read_bytes()
    part.unlink()
    try:
        if not first.size:
            raise ValvewatchError("it is no longer on the gateway")
        if hashlib.sha256(data).hexdigest() != first.sha256:
            raise ValvewatchError("it did not arrive intact; pull again")
        capture = decode_capture(data)
    except ValvewatchError as error:
        result.problems.append(f"{address}: capture {id_}: {error}")
        return None
    return out.asset(address, capture.info.asset).write_files(capture)


def _cursor_file(folder: Path, what: str, assets: str) -> Path:
    """Each pattern has a place of its own, so that pulling some assets skips nothing of others."""
    suffix = "" if assets == "*" else f"-{hashlib.sha256(assets.encode()).hexdigest()[:12]}"
    return folder / f".{what}{suffix}.json"


def _pull_history(
    send: c.Send, address: str, out: FieldFolder, assets: str, result: PullResult
) -> bool:
    """Whether the gateway keeps hourly summaries too."""
    cursor_file, cursor = (
        _cursor_file(out.gateway(address), "history", assets),
        c.ReadHistory(assets=assets),
    )
    if cursor_file.exists():
        cursor = c.ReadHistory.model_validate_json(cursor_file.read_bytes())
    while True:
        pages: list[bytes] = []
        while len(pages) < _PAGES_PER_SAVE and (reply := send(cursor)).data:
            pages.append(reply.data)
            cursor = c.ReadHistory(epoch=reply.epoch, after=reply.after, assets=assets)
        if pages:
            messages = chain.from_iterable(_messages(address, page) for page in pages)
            counts = history.add_messages(partial(out.asset, address), messages)
            write_atomically(cursor_file, cursor.model_dump_json().encode())
            result.assets |= set(counts)
            result.messages += counts.total()
        if not reply.data:
            return reply.keeps_hours


def _pull_hours(send: c.Send, address: str, out: FieldFolder, assets: str) -> None:
    cursor_file, cursor = (
        _cursor_file(out.gateway(address), "hours", assets),
        c.ReadHours(assets=assets),
    )
    if cursor_file.exists():
        cursor = c.ReadHours.model_validate_json(cursor_file.read_bytes())
    pages = _hours_pages(send, address, cursor)
    while batch := list(islice(pages, _HOURS_PAGES_PER_SAVE)):
        parts = defaultdict[str, list[Summaries]](list)
        for asset, part in chain.from_iterable(page.summaries() for page in batch):
            parts[asset].append(part)
        for asset, own in parts.items():
            add_hours(out.asset(address, asset), own)
        cursor = c.ReadHours(epoch=batch[-1].epoch, after=batch[-1].after, assets=assets)
        write_atomically(cursor_file, cursor.model_dump_json().encode())


def _hours_pages(send: c.Send, address: str, cursor: c.ReadHours) -> Iterator[HoursPage]:
    while True:
        data = (first := send(cursor)).data
        while len(data) < min(first.size, _MAX_PAGE_BYTES) and (
            more := send(cursor.model_copy(update={"offset": len(data)})).data
        ):
            data += more
        if hashlib.sha256(data).hexdigest() != first.sha256:
            raise ValvewatchError(f"{address}: its summaries did not arrive intact; pull again")
        try:
            page = HoursPage.model_validate_json(
                zlib.decompressobj().decompress(data, _MAX_PAGE_BYTES)
            )
        except (ValidationError, zlib.error) as error:
            raise ValvewatchError(
                f"{address}: its summaries are not known here; upgrade valvewatch"
            ) from error
        yield page
        if not page.has_more:
            return
        cursor = c.ReadHours(epoch=page.epoch, after=page.after, assets=cursor.assets)


def _messages(address: str, page: bytes) -> list[Diagnosis | Alarm | Event]:
    lines = zlib.decompressobj().decompress(page, _MAX_PAGE_BYTES).splitlines()
    try:
        return list(map(_MESSAGE.validate_json, lines))
    except ValidationError as error:  # the cursor stays before it, so nothing is lost
        raise ValvewatchError(
            f"{address}: its history has a message that is not known here; upgrade valvewatch"
        ) from error
