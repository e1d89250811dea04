"""A text file of any encoding and line ending, as blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from io import TextIOBase
from itertools import chain, repeat, takewhile
from pathlib import Path
from typing import IO, Any

import numpy as np

from edge.errors import ValvewatchError
from trainer.readers import limits
from trainer.readers.log import ReadLog

BLOCK_BYTES = 8 << 20
# In order of preference: GBK also accepts Latin-1 units such as m/s², and its core GB2312 does not.
_ENCODINGS = ["utf_8", "utf_16", "gb2312", "cp1252", "gb18030", "utf_16_le", "utf_16_be"]
_LONGEST_LINE_BYTES = 1 << 20
_STEP_BYTES = 1 << 18


def find_encoding(sample: bytes, log: ReadLog) -> str:
    from charset_normalizer import from_bytes

    end = max(sample.rfind(b"\n"), sample.rfind(b"\r")) + 1  # whole characters, in UTF-16 too
    found = from_bytes(sample[: end - end % 2], cp_isolation=_ENCODINGS, threshold=0.5)
    fitting = (e for e in _ENCODINGS if any(e in match.could_be_from_charset for match in found))
    try:
        "".encode(name := log.options.encoding or next(fitting, ""))
    except LookupError:
        raise ValvewatchError(
            f"is not a known format, nor text in {name or 'UTF-8, UTF-16, GBK or Latin-1'}; "
            "export it as CSV, or name its --encoding, such as big5"
        ) from None
    log.facts["encoding"] = name = codecs.lookup(name.replace("gb2312", "gb18030")).name
    return name


def text_encoding(path: Path, content: bytes) -> str:
    """The encoding in which a small file, given whole, is read."""
    return find_encoding(content + b"\n\n", ReadLog(path))


def blocks(log: ReadLog, head_lines: int) -> Iterator[bytes]:
    """First `head_lines` lines, or as many as fit in a megabyte, and then large blocks."""
    with log.path.open("rb") as file:
        start, encoding = file.read(_STEP_BYTES), None
    log.facts["encoding"] = "utf-8"
    # Lines that end in \n are passed on as bytes, undecoded while they are ASCII.
    if re.match(rb"(?s).{0,3}\0|\xff\xfe|\xfe\xff", start) or re.search(rb"\r[^\n]", start):
        encoding = find_encoding(start, log)
    newline = "\n" if b"\r\r\n" in start else None  # text that was translated twice
    mode: Any = ("r", -1, encoding, "replace", newline) if encoding else ("rb",)
    with log.path.open(*mode) as file:
        head, size = list[Any](), 0
        while len(head) < head_lines and size < _LONGEST_LINE_BYTES:
            head.append(line := file.readline(_LONGEST_LINE_BYTES))
            size += len(line)
        if len(line) == _LONGEST_LINE_BYTES:
            raise ValvewatchError(
                "has a line of over a million characters, too long for the limit of "
                f"{limits.MAX_COLUMNS:,} columns; export it with one row for each time"
            )
        # A small block comes first, from which the parser learns the file's missing words.
        sizes = chain([BLOCK_BYTES // 16], repeat(BLOCK_BYTES))
        rest = takewhile(len, map(partial(_whole_lines, file), sizes))
        for block in chain([line[:0].join(head)], rest):
            if isinstance(block, str):
                block = block.replace("\r", "").encode()
            elif encoding != "utf-8" and not block.isascii():
                encoding = encoding or find_encoding(block, log)
                block = block.decode(encoding, errors="replace").encode()
            yield block.removeprefix(codecs.BOM_UTF8)


def _whole_lines(file: IO[Any], size: int) -> Any:
    """About `size`. Bytes are measured out first, since joining two parts would copy them."""
    if isinstance(file, TextIOBase):
        return file.read(size) + file.readline(_LONGEST_LINE_BYTES)
    start = file.tell()
    file.seek(start + size)
    size += len(file.readline(_LONGEST_LINE_BYTES))
    file.seek(start)
    return file.read(size)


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
            limits.check_table(rows, columns)
