"""Which module reads which file.

A format's module has `read_grid(path, options, account) -> Grid` if it holds rows and columns, or
`read_tracks(path, account) -> list[Track]` if it holds signals. A grid also serves as a recording.
"""

import re
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

from edge.errors import ValvewatchError
from trainer.readers import limits
from trainer.readers.account import Account


@dataclass(frozen=True)
class Format:
    name: str
    module: str  # imported on first use, so that no command pays for a library it does not need
    signature: bytes  # a pattern for the first bytes: names and extensions often mislead


FORMATS = (
    Format("workbook", "workbook", rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    Format("Parquet", "parquet", rb"PAR1"),
    Format("WAV", "wav", rb"(RIFF|RIFX|RF64)....WAVE|riff\x2e\x91"),
    Format("TDMS", "tdms", rb"TDSm"),
    Format("UFF", "uff", rb"\s* {4}-1 *\r?\n +(58b|(15|18|55|58|82|151|164|1858|24\d\d)\s)"),
    Format("MATLAB", "matlab", rb"MATLAB \d\.\d MAT-file"),
    Format("MATLAB 4", "matlab", rb"[\0\x0a\x14\x1e\x28\x32\x33]\0{3}.{8}[\0\1]\0{3}[^\0]\0{3}"),
    Format("NumPy", "npy", rb"\x93NUMPY"),
    Format(
        "JSON Lines", "jsonlines", rb'[\xef\xbb\xbf\xfe\xff]*([#/`][^\n]*\n)?[\s\0\[]*{[\s\0]*"'
    ),
    Format("text", "delimited", rb""),
)
_PACKED = rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd"


def identify(path: Path) -> tuple[ModuleType, Account]:
    """The module that reads `path`, and a fresh account for it to fill."""
    if not path.is_file():
        cause = "is not a regular file" if path.exists() else "does not exist"
        raise ValvewatchError(f"{cause}; give the path of a saved file")
    limits.check_bytes(path.stat().st_size)
    with path.open("rb") as file:
        start = file.read(512)
    if not start:
        raise ValvewatchError("is empty; export it again")
    if re.match(_PACKED, start):
        raise ValvewatchError("is a compressed archive; unpack it first")
    found = next(f for f in FORMATS if re.match(f.signature, start, re.DOTALL))
    return import_module(f"{__package__}.{found.module}"), Account(path, {"format": found.name})
