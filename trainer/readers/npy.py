"""NumPy's .npy files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainer.readers.account import Account, parsing
from trainer.readers.tracks import Track, array_track


@dataclass(frozen=True)
class _OnDisk:
    """An array that is mapped anew for each slice, so that pages once read do not pile up."""

    path: Path
    field: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, index: Any) -> NDArray[Any]:
        array = np.load(self.path, mmap_mode="r")
        return np.array((array[self.field] if self.field else array)[index])


def read_tracks(path: Path, account: Account) -> list[Track]:
    with parsing("a NumPy array of numbers"):
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    views = {field: array[field] for field in array.dtype.names or ()} or {"": array}
    return [array_track(name, _OnDisk(path, name, v.shape, v.dtype)) for name, v in views.items()]
