"""Which models an asset has on disk. One atomic write of `installed.json` makes every change."""

import contextlib
from collections.abc import Collection
from pathlib import Path
from typing import Self

from pydantic import Field

from edge.basics.files import write_atomically
from edge.basics.records import Record, Versioned, require_format
from edge.errors import ValvewatchError

INSTALLED_FORMAT = 1
KEPT_FOR_ROLLBACK = 4
_FILE = "installed.json"


class InstalledModel(Record):
    id: str = Field(pattern=r"^[0-9a-f]{12}$")
    origin: str  # why it runs, in words
    by: str | None = None  # the key of the command that put it there
    is_fallback: bool = False
    failures: int = 0


class Installed(Record):
    format: int = INSTALLED_FORMAT
    models: tuple[InstalledModel, ...] = ()  # the live one, then those before it
    shadow: InstalledModel | None = None
    given_up: str | None = None  # why the last model was removed; it keeps the seed from returning

    @property
    def ids(self) -> set[str]:
        return {slot.id for slot in (*self.models, self.shadow) if slot}

    def promoting(self, slot: InstalledModel) -> Self:
        earlier = [other for other in self.models if other.id != slot.id][:KEPT_FOR_ROLLBACK]
        shadow = None if self.shadow and self.shadow.id == slot.id else self.shadow
        return self.model_copy(
            update={"models": (slot, *earlier), "shadow": shadow, "given_up": None}
        )


class DamagedListError(ValvewatchError):
    pass


class ModelFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, id_: str) -> Path:
        return self._folder / f"{id_}.vwb"

    def ids(self) -> list[str]:
        """Of the bundles on disk, listed or not."""
        return sorted(path.stem for path in self._folder.glob("[0-9a-f]" * 12 + ".vwb"))

    def read(self) -> Installed:
        path = self._folder / _FILE
        try:
            data = path.read_bytes()
            require_format(Versioned.model_validate_json(data).format, INSTALLED_FORMAT, path)
            return Installed.model_validate_json(data)
        except FileNotFoundError:
            if self.ids():
                raise DamagedListError(f"{_FILE} is missing") from None
            return Installed()
        except (ValueError, OSError) as error:
            raise DamagedListError(f"{_FILE} is damaged") from error

    def keep(self, id_: str, data: bytes) -> None:
        if not (self.ids() or (self._folder / _FILE).exists()):
            self.write(Installed(), Installed())  # so that a bundle with no list means a lost list
        write_atomically(self.path(id_), data)

    def write(self, installed: Installed, before: Installed) -> None:
        """Only a bundle that leaves the list is deleted, never one that the list did not know."""
        write_atomically(self._folder / _FILE, installed.model_dump_json(indent=2).encode())
        for id_ in before.ids - installed.ids:
            with contextlib.suppress(OSError):
                self.path(id_).unlink()


def recovered(
    cause: str, on_disk: Collection[str], live: str | None, shadow: str | None, seed: str | None
) -> Installed:
    """What may run without the list. `live` and `shadow` ran last, and None is not known.

    Any other bundle may be a shadow or a model that was replaced, so none is tried.
    """
    if live is None and list(on_disk) == [seed]:
        live = seed
    watched = InstalledModel(id=shadow, origin=cause) if shadow and shadow in on_disk else None
    if live and live in on_disk:
        origin = f"{cause}, so the model that ran last goes on; install it again to confirm it"
        return Installed(
            models=(InstalledModel(id=live, origin=origin, is_fallback=True),), shadow=watched
        )
    if on_disk or live == "":
        problem = f"{cause}, and no bundle on disk is known to be the live model; install one"
        return Installed(shadow=watched, given_up=problem)
    return Installed()
