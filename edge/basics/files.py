"""Writes that leave the old content or the new, whenever the power fails."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge.errors import ValvewatchError

DRAFT_SUFFIX = ".draft"


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Sync the file, rename it into place, sync its folder."""
    draft = _draft_beside(path)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
    _sync_folder(path.parent)


def make_folder(path: Path, mode: int = 0o777) -> None:
    """With those above it. Each is synced into its parent, or a power cut could take it whole."""
    if not path.is_dir():
        make_folder(path.absolute().parent)
        path.mkdir(mode, exist_ok=True)
        _sync_folder(path.parent)


def spare_bytes(folder: Path) -> int:
    """The disk's free space, less what is left for the journal, which matters most."""
    return shutil.disk_usage(folder).free - 32 * 2**20


def require_empty(path: Path) -> None:
    """Refuse a folder that holds something, before any long work."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise ValvewatchError(f"{path} exists and is not an empty folder; choose another --out")


@contextmanager
def new_directory(path: Path) -> Iterator[Path]:
    """Yield a draft folder that becomes `path` only if the block succeeds."""
    require_empty(path)
    path = path.resolve()
    draft = _draft_beside(path)
    draft.mkdir()
    try:
        yield draft
        if path.exists():
            path.rmdir()
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _sync_folder(path: Path) -> None:
    if os.name == "posix":
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _draft_beside(path: Path) -> Path:
    make_folder(path.parent)
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}{DRAFT_SUFFIX}")
