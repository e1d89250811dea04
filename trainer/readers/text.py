"""A text file of any encoding and line ending, as blocks of whole lines in UTF-8."""

import codecs
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import AnyStr

import numpy as np

from edge.errors import ValvewatchError
from trainer.readers import limits

BLOCK_BYTES = 8 << 20
# In order of preference: GBK also accepts Latin-1 units such as m/s², and its core GB2312 does not.
_ENCODINGS = ["utf_8", "utf_16", "gb2312", "cp1252", "gb18030", "utf_16_le", "utf_16_be"]
_LONGEST_LINE_BYTES = 1 << 20
_BOM = codecs.BOM_UTF8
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

    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=0.5, preemptive_behaviour=False)
    fitting = [name for name in _ENCODINGS if any(name in m.could_be_from_charset for m in matches)]
    if not fitting:
        raise ValvewatchError(
            "is not a known format, nor text in UTF-8, UTF-16, GBK or Latin-1; "
            "export it as CSV, or name its --encoding"
        )
    return codecs.lookup(fitting[0].replace("gb2312", "gb18030")).name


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
    with path.open("rb") as raw:
        start = raw.read(_STEP_BYTES)
        raw.seek(0)
        if b"\n" in start and not re.search(rb"\r[^\n]", start) and "\n".encode(encoding) == b"\n":
            yield _recoded(_head(raw.readline, head_lines, b""), encoding).removeprefix(_BOM)
            # A small block comes first, from which the parser learns the file's missing words.
            for least in chain([BLOCK_BYTES // 16], repeat(BLOCK_BYTES)):
                # Finding the line's end first spares joining two large strings.
                position = raw.seek(least, os.SEEK_CUR) - least
                size = least + len(raw.readline(_LONGEST_LINE_BYTES))
                raw.seek(position)
                if not (block := raw.read(size)):
                    return
                yield _recoded(block, encoding)
    # A doubled carriage return comes from text that was translated twice, and ends one line.
    newline = "\n" if b"\r\r\n" in start else None
    with path.open(encoding=encoding, errors="replace", newline=newline) as file:
        yield _head(file.readline, head_lines, "").replace("\r", "").encode().removeprefix(_BOM)
        while text := file.read(BLOCK_BYTES):
            yield (text + file.readline(_LONGEST_LINE_BYTES)).replace("\r", "").encode()


def _head(readline: Callable[[int], AnyStr], count: int, empty: AnyStr) -> AnyStr:
    lines: list[AnyStr] = []
    size = 0
    while len(lines) < count and size < _LONGEST_LINE_BYTES:
        if len(line := readline(_LONGEST_LINE_BYTES)) == _LONGEST_LINE_BYTES:
            raise ValvewatchError(
                "has a line of over a million characters, too long for the limit of "
                f"{limits.MAX_COLUMNS:,} columns; export it with one row for each time"
            )
        lines.append(line)
        size += len(line)
    return empty.join(lines)


def _recoded(block: bytes, encoding: str) -> bytes:
    is_utf_8 = encoding == "utf-8" or block.isascii()
    return block if is_utf_8 else block.decode(encoding, errors="replace").encode()


def count_byte(data: bytes, byte: bytes) -> int:
    """Several times faster than `bytes.count`."""
    view = np.frombuffer(data, np.uint8)
    steps = range(0, len(view), _STEP_BYTES)
    return sum(int(np.count_nonzero(view[i : i + _STEP_BYTES] == byte[0])) for i in steps)


def check_line_count(path: Path, columns: int, spare_lines: int) -> None:
    """Refuse too long a table by its line ends alone. `spare_lines` are known not to be data."""
    most_rows = min(limits.MAX_ROWS, limits.MAX_CELLS // columns)
    if (size_bytes := path.stat().st_size) <= most_rows * columns:
        return
    with path.open("rb") as file:
        ending = b"\n" if b"\n" in file.read(_LONGEST_LINE_BYTES) else b"\r"
        file.seek(max(0, size_bytes - 4096))
        footer = re.split(rb"\d", file.read())[-1]  # what follows the last digit
        file.seek(0)
        rows = 1 - spare_lines - footer.count(ending)
        for block in iter(partial(file.read, _STEP_BYTES), b""):
            rows += count_byte(block, ending)
            limits.check_rows(rows)
            limits.check_cells(rows, columns)
