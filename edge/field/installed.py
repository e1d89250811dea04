"""Which models an asset has on disk. One atomic write of `installed.json` makes every change."""

import contextlib
import logging
from pathlib import Path
from typing import Self

from pydantic import Field

from edge.errors import ValvewatchError
from edge.files import write_atomically
from edge.records import Record

log = logging.getLogger(__name__)

INSTALLED_FORMAT = 1
KEPT_FOR_ROLLBACK = 4
_FILE = "installed.json"


class Slot(Record):
    id: str = Field(pattern=r"^[0-9a-f]{12}$")
    origin: str  # why it runs, in words
    by: str | None = None  # the key of the command that put it there
    is_fallback: bool = False
    failures: int = 0


class Installed(Record):
    format: int = INSTALLED_FORMAT
    models: tuple[Slot, ...] = ()  # the live one, then those before it
    shadow: Slot | None = None
    given_up: str | None = None  # why the last model was removed; it keeps the seed from returning

    def promoting(self, slot: Slot) -> Self:
        earlier = [other for other in self.models if other.id != slot.id][:KEPT_FOR_ROLLBACK]
        shadow = None if self.shadow and self.shadow.id == slot.id else self.shadow
        return self.model_copy(
            update={"models": (slot, *earlier), "shadow": shadow, "given_up": None}
        )

    def without(self, id_: str) -> Self:
        return self.model_copy(update={"models": tuple(s for s in self.models if s.id != id_)})


class ModelFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, id_: str) -> Path:
        return self._folder / f"{id_}.vwb"

    def read(self) -> Installed:
        path = self._folder / _FILE
        if not path.exists():
            return Installed()
        try:
            installed = Installed.model_validate_json(path.read_bytes())
        except ValueError:
            log.error("%s is damaged; the bundles beside it are tried, newest first", path)
            newest = sorted(self._folder.glob("?" * 12 + ".vwb"), key=lambda p: -p.stat().st_mtime)
            origin = f"found on disk, since {_FILE} is damaged"
            return Installed(models=tuple(Slot(id=p.stem, origin=origin) for p in newest))
        if installed.format > INSTALLED_FORMAT:
            raise ValvewatchError(f"{path} has format {installed.format}; upgrade valvewatch")
        return installed

    def keep(self, id_: str, data: bytes) -> None:
        write_atomically(self.path(id_), data)

    def write(self, installed: Installed) -> None:
        write_atomically(self._folder / _FILE, installed.model_dump_json(indent=2).encode())
        named = {slot.id for slot in (*installed.models, installed.shadow) if slot}
        for path in self._folder.glob("*.vwb"):
            if path.stem not in named:
                with contextlib.suppress(OSError):
                    path.unlink()
