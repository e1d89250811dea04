"""The gateway's bounded folder of captures."""

import json
import logging
import re
import threading
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from edge.basics.files import make_folder, spare_bytes, write_atomically
from edge.domain.capture import Capture

log = logging.getLogger(__name__)

CAPTURES_FOLDER = "captures"
_FILE = re.compile(r"(\d+)-([0-9a-f]{12})-([a-z]+)(\.pulled)?\.vwc")
_PATIENCE_S = 0.1  # so that ten a second are written even if the gateway never rests
_MAX_WAITING_BYTES = 128 * 2**20


@dataclass(frozen=True)
class CaptureFile:
    """A capture's file. Its name holds all that eviction needs, and owes nothing to a clock."""

    path: Path
    number: int
    id: str
    reason: str
    pulled: bool
    size_bytes: int

    @property
    def priority(self) -> tuple[bool, int, int]:
        """One that was pulled is only a spare copy."""
        return not self.pulled, {"schedule": 0, "alarm": 2}.get(self.reason, 1), self.number

    def asset(self) -> str:
        """Empty if the file is damaged, or has made room for another."""
        try:
            with zipfile.ZipFile(self.path) as archive:
                return str(json.loads(archive.read("capture.json"))["asset"])
        except (OSError, zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError):
            return ""


def list_captures(folder: Path) -> list[CaptureFile]:
    """Oldest first."""
    found = [
        CaptureFile(path, int(match[1]), match[2], match[3], bool(match[4]), path.stat().st_size)
        for path in folder.glob("*.vwc")
        if (match := _FILE.fullmatch(path.name))
    ]
    return sorted(found, key=lambda kept: kept.number)


class CaptureStore:
    def __init__(self, folder: Path, max_bytes: int, idle: threading.Event | None = None) -> None:
        """Each write waits a little for `idle`, since alarms come first."""
        self._folder, self._max_bytes, self._idle = folder, max_bytes, idle
        self._lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1, "captures")
        self._kept = {kept.id: kept for kept in list_captures(folder)}
        self._number = max((kept.number for kept in self._kept.values()), default=0)
        self._waiting: dict[str, int] = {}
        self.dropped = 0  # lost before anyone pulled them

    def add(self, capture: Capture) -> None:
        """Write it in the background."""
        if sum(list(self._waiting.values())) > _MAX_WAITING_BYTES:
            self.dropped += 1
            return
        self._waiting[capture.info.id] = (
            2**16 if capture.samples is None else capture.samples.nbytes
        )
        self._writer.submit(self._write, capture)

    def close(self) -> None:
        self._writer.shutdown()

    def listing(self) -> list[CaptureFile]:
        with self._lock:
            return sorted(self._kept.values(), key=lambda kept: kept.number)

    def path(self, id_: str) -> Path | None:
        kept = self._kept.get(id_)
        return kept.path if kept else None

    def mark_pulled(self, id_: str) -> None:
        with self._lock:
            if (kept := self._kept.get(id_)) and not kept.pulled:
                path = kept.path.rename(kept.path.with_suffix(".pulled.vwc"))
                self._kept[id_] = replace(kept, path=path, pulled=True)

    def _write(self, capture: Capture) -> None:
        info = capture.info
        if self._idle:
            self._idle.wait(_PATIENCE_S)
        try:
            data = capture.encode()
            self._number += 1
            path = self._folder / f"{self._number:08d}-{info.id}-{info.reason}.vwc"
            new = CaptureFile(path, self._number, info.id, info.reason, False, len(data))
            with self._lock:
                fits = self._make_room(new)
            if fits:
                write_atomically(path, data)
                with self._lock:
                    self._kept[info.id] = new
            else:
                self.dropped += 1
        except Exception as error:
            self.dropped += 1
            log.warning("a capture of %s could not be kept: %s", info.asset, error)
        finally:
            del self._waiting[info.id]

    def _make_room(self, new: CaptureFile) -> bool:
        make_folder(self._folder)
        used = sum(kept.size_bytes for kept in self._kept.values())
        room = min(self._max_bytes - used, spare_bytes(self._folder))
        if room >= new.size_bytes:
            return True
        lesser = [kept for kept in self._kept.values() if kept.priority < new.priority]
        if room + sum(kept.size_bytes for kept in lesser) < new.size_bytes:
            return False
        for kept in sorted(lesser, key=lambda kept: kept.priority):
            if room >= new.size_bytes:
                break
            kept.path.unlink(missing_ok=True)
            del self._kept[kept.id]
            room += kept.size_bytes
            self.dropped += not kept.pulled
        return True
