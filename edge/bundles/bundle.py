"""Opens a `.vwb`: a zip whose comment is a seal over every other byte."""

import hashlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from edge import __version__
from edge.basics.records import require_format
from edge.bundles.manifest import BUNDLE_FORMAT, MANIFEST_FILE, Manifest
from edge.bundles.signatures import verify
from edge.errors import ValvewatchError, explain

MAX_BUNDLE_BYTES = 64 * 2**20
MAX_UNPACKED_BYTES = 256 * 2**20
_MEMBER_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


@dataclass(frozen=True)
class Bundle:
    """A verified bundle. Members are unpacked on request and never onto the disk.

    A gateway closes `archive` once the model is loaded.
    """

    id: str
    signer: str
    manifest: Manifest
    archive: zipfile.ZipFile

    @property
    def members(self) -> list[str]:
        return self.archive.namelist()

    def read(self, name: str) -> bytes:
        return _member(self.archive, name)

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        """The arrays of an `.npz` member."""
        return dict(np.load(io.BytesIO(self.read(name)), allow_pickle=False))


def bundle_id(data: bytes) -> str:
    """The name that diagnoses give a model."""
    return hashlib.sha256(data).hexdigest()[:12]


def read_bundle_bytes(path: Path) -> bytes:
    """The file, read no further than it takes to see that it is too large."""
    with path.open("rb") as file:
        return file.read(min(path.stat().st_size, MAX_BUNDLE_BYTES) + 1)


def read_bundle(path: Path, trusted_keys: Collection[str]) -> Bundle:
    try:
        return open_bundle(read_bundle_bytes(path), trusted_keys)
    except ValvewatchError as error:
        raise type(error)(f"{path}: {error}") from error


def open_bundle(data: bytes, trusted_keys: Collection[str]) -> Bundle:
    """Check the size and the signature, and only then parse."""
    if len(data) > MAX_BUNDLE_BYTES:
        raise ValvewatchError(f"the bundle is over the limit of {MAX_BUNDLE_BYTES >> 20} MB")
    signer = verify(data, "bundle", trusted_keys)
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except _DAMAGE as error:
        raise ValvewatchError(f"the bundle is not a readable zip ({error})") from error
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise ValvewatchError(f"the bundle unpacks to over {MAX_UNPACKED_BYTES >> 20} MB")
    for name in archive.namelist():
        if not _MEMBER_NAME.fullmatch(name):
            raise ValvewatchError(f"the bundle holds the unsafe path {name!r}")
    return Bundle(bundle_id(data), signer, _manifest(_member(archive, MANIFEST_FILE)), archive)


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    try:
        return archive.read(name)
    except KeyError:
        raise ValvewatchError(f"the bundle has no {name}; build it again") from None
    except _DAMAGE as error:
        raise ValvewatchError(f"the bundle's {name} cannot be unpacked ({error})") from error


def _manifest(text: bytes) -> Manifest:
    try:
        # Versions come first: a newer manifest may well have keys that are unknown here.
        fields = json.loads(text)
        require_format(fields["format"], BUNDLE_FORMAT, "the bundle")
        if _parts(needed := fields["min_runtime"]) > _parts(__version__):
            raise ValvewatchError(f"the bundle needs valvewatch {needed}; upgrade this one")
        return Manifest.model_validate(fields)
    except ValidationError as error:
        raise ValvewatchError(f"the bundle's manifest is wrong: {explain(error)}") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValvewatchError(f"the bundle's manifest cannot be read ({error!r})") from error


def _parts(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in str(version).split("."))
