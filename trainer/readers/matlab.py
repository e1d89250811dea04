"""MATLAB files. Vectors and matrices are signals; scalars are metadata and may give the rate."""

import struct
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from edge.errors import ValvewatchError
from trainer.readers import limits
from trainer.readers.account import Account, parsing
from trainer.readers.rates import rate_in_line
from trainer.readers.tracks import Track, array_track

_HEADER_BYTES = 128
_COMPRESSED = 15


def read_tracks(path: Path, account: Account) -> list[Track]:
    with parsing("a MATLAB file"):
        arrays = dict(_numeric_arrays(_variables(path), ""))
        scalars = {name: float(np.ravel(a)[0].real) for name, a in arrays.items() if a.size == 1}
    stated = {
        name: rate_hz
        for name, value in scalars.items()
        if (rate_hz := rate_in_line(f"{name.rpartition('.')[2]}={value!r}"))
    }
    if stated and max(stated.values()) > 1.001 * min(stated.values()):
        rates = ", ".join(f"{name} {rate_hz:g} Hz" for name, rate_hz in stated.items())
        raise ValvewatchError(f"states several rates ({rates}); save each signal in its own file")
    if scalars:
        account.facts["metadata"] = ", ".join(f"{k} = {v:g}" for k, v in list(scalars.items())[:20])
    rate_hz = next(iter(stated.values()), None)
    longest = max((max(a.shape) for a in arrays.values() if a.size > 1), default=0)
    return [
        array_track(name, array, rate_hz)
        for name, array in arrays.items()
        if array.size > 1
        and (max(array.shape) == longest or (array.dtype.kind != "c" and array.ndim < 3))
    ]


def _variables(path: Path) -> Mapping[str, Any]:
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if header.startswith(b"MATLAB 7.3"):
        import h5py

        variables: Mapping[str, Any] = h5py.File(path, "r")
        sizes = (array.size * array.dtype.itemsize for _, array in _numeric_arrays(variables, ""))
        limits.check_bytes(sum(sizes), "unpacks to")
        return variables
    from scipy.io import loadmat

    if header.startswith(b"MATLAB"):
        limits.check_bytes(
            _unpacked_bytes(path, "<" if header.endswith(b"IM") else ">"), "unpacks to"
        )
    with path.open("rb") as file:
        return dict(loadmat(file, simplify_cells=True))


def _unpacked_bytes(path: Path, byte_order: str) -> int:
    """Each compressed variable starts with its own size, so a few bytes of it are enough."""
    total = 0
    with path.open("rb") as file:
        file.seek(_HEADER_BYTES)
        while len(tag := file.read(8)) == 8:
            kind, size = struct.unpack(f"{byte_order}II", tag)
            end = file.tell() + size
            if kind == _COMPRESSED:
                inner = zlib.decompressobj().decompress(file.read(min(size, 1024)), 8)
                size = struct.unpack(f"{byte_order}II", inner)[1]
            total += size
            file.seek(end)
    return total


def _numeric_arrays(variables: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """Fields of structs are named `outer.inner`."""
    for name, value in variables.items():
        if name.startswith(("__", "#")):
            continue
        if isinstance(value, list) or getattr(value, "dtype", None) == np.dtype(object):
            value = {str(i): item for i, item in enumerate(value)} if np.ndim(value[:1]) else {}
        if isinstance(value, Mapping):
            yield from _numeric_arrays(value, f"{prefix}{name}.")
            continue
        array = np.asarray(value) if isinstance(value, int | float) else value
        is_text = getattr(array, "attrs", {}).get("MATLAB_class") == b"char"
        if hasattr(array, "dtype") and array.dtype.kind in "fiuc" and not is_text:
            yield prefix + name, array
