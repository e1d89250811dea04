"""A text file of any encoding and line ending, as blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from edge.errors import ValvewatchError
from trainer.readers import limits

BLOCK_BYTES = 8 << 20
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252"]
_LONGEST_LINE_BYTES = 1 << 20
_STEP_BYTES = 1 << 18


def find_encoding(path: Path, chosen: str | None) -> str:
    if chosen:
        try:
            "".encode(chosen)
        except LookupError:
            raise ValvewatchError(f"--encoding {chosen} is unknown; try utf-8 or gbk") from None
        return codecs.lookup(chosen).name
    if not (sample := _telling_lines(path)):
        return "utf-8"
    from charset_normalizer import from_bytes

    match = from_bytes(sample, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise ValvewatchError(
            "is not a known format, nor text in UTF-8, UTF-16, GBK or Latin-1; "
            "export it as CSV, or name its --encoding"
        )
    return codecs.lookup(match.encoding).name


def _telling_lines(path: Path) -> bytes:
    """The first stretch that is not plain ASCII, in whole characters."""
    with path.open("rb") as file:
        for block in iter(partial(file.read, _STEP_BYTES), b""):
            if not block.isascii() or b"\0" in block[:4]:
                block += file.readline(_STEP_BYTES)
                end = block.rfind(b"\n") + 1
                whole = block[: end - end % 2]  # an even length suits UTF-16 in both byte orders
                return block if whole.isascii() else whole
    return b""


def blocks(path: Path, encoding: str, head_lines: int) -> Iterator[bytes]:
    """First `head_lines` lines, or as many as fit in a megabyte, and then large blocks."""
    with path.open(encoding=encoding, errors="replace", newline="") as file:
        head, size = [], 0
        for line in islice(iter(partial(file.readline, _LONGEST_LINE_BYTES), ""), head_lines):
            head.append(line)
            if (size := size + len(line)) > _LONGEST_LINE_BYTES:
                break
        first = "".join(head)
        if any(len(line) == _LONGEST_LINE_BYTES for line in head):
            raise ValvewatchError(
                f"has a line of over a million characters, too long for the limit of "
                f"{limits.MAX_COLUMNS:,} columns; export it with one row for each time"
            )
        yield _with_newlines(first.removeprefix("\ufeff")).encode()
        if encoding != "utf-8" or "\ufffd" in first or re.search("\r(?!\n)", first):
            while block := file.read(BLOCK_BYTES):
                yield _with_newlines(block + file.readline(_LONGEST_LINE_BYTES)).encode()
            return
    with path.open("rb") as raw:
        start = len(first.encode())
        while True:
            raw.seek(start + BLOCK_BYTES)
            size = BLOCK_BYTES + len(raw.readline(_LONGEST_LINE_BYTES))
            raw.seek(start)
            if not (data := raw.read(size)):
                return
            start += len(data)
            yield data


def _with_newlines(text: str) -> str:
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def count_byte(data: bytes, byte: bytes) -> int:
    """Several times faster than `bytes.count`."""
    view = np.frombuffer(data, np.uint8)
    steps = range(0, len(view), _STEP_BYTES)
    return sum(int(np.count_nonzero(view[i : i + _STEP_BYTES] == byte[0])) for i in steps)


def check_line_count(path: Path, columns: int, spare_lines: int) -> None:
    """Refuse too long a table by its line ends alone. `spare_lines` are known not to be data."""
    most_rows = min(limits.MAX_ROWS, limits.MAX_CELLS // columns)
    if path.stat().st_size <= most_rows * columns:
        return
    with path.open("rb") as file:
        ending = b"\n" if b"\n" in file.read(_LONGEST_LINE_BYTES) else b"\r"
        file.seek(0)
        rows = -spare_lines
        for block in iter(partial(file.read, _STEP_BYTES), b""):
            rows += count_byte(block, ending)
            limits.check_rows(rows)
            limits.check_cells(rows, columns)
