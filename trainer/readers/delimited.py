"""CSV, TSV and other delimited text.

The first and last lines, where files are irregular, go through `csv`. The bulk goes through
polars, and a block of it falls to `csv` only if polars cannot vouch for every line.
"""

import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import polars as pl

from edge.basics.names import MISSING_WORDS, fold
from edge.errors import ValvewatchError
from trainer.readers import text
from trainer.readers.body import FOOTER_ROWS, data_rows, skip_footer
from trainer.readers.cells import Cell, classify
from trainer.readers.grid import LINE, Grid, framed
from trainer.readers.layout import SAMPLE_ROWS, GridLayout, find_layout
from trainer.readers.log import CUT_SHORT, ReadLog, counted
from trainer.readers.numbers import Notation
from trainer.readers.separators import NAMES, UNCLOSED_QUOTE, Splitter, find_splitter

_TAIL_LINES = 4 * FOOTER_ROWS
_LONGEST_CELL_BYTES = 1 << 16
_REST_OF_ROW = re.compile(rb'[^"]*"(?:[^"\n]|"[^"]*")*+\n')  # from inside a quoted cell
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")


def read_grid(log: ReadLog) -> Grid:
    options = log.options
    blocks = text.blocks(log, SAMPLE_ROWS + (options.header or 0))
    head = next(blocks)
    start = head[:4096].rstrip(b"\0")
    if 50 * len(_CONTROL.findall(start)) > len(start) or start.startswith(b"%PDF"):
        raise ValvewatchError("is neither text nor a known format; export it as CSV, xlsx or WAV")
    if re.match(rb"(?i)\s*<(\?xml|!doctype|html|table)", start):
        raise ValvewatchError("is a web page or XML; open it in a spreadsheet and save it as xlsx")
    splitter = find_splitter(head, options.separator)
    log.facts["separator"] = NAMES.get(splitter.separator, splitter.separator)
    rows, lines = splitter.split(splitter.prepare(head), 1)
    layout = find_layout(rows, lines, log)
    chunks = partial(_Parser(splitter, layout, log).parse, _whole_rows(head, blocks))
    spare_lines = lines[layout.first_data - 1] if layout.first_data else 0
    check_size = partial(text.check_line_count, log.path, len(layout.headings), spare_lines)
    return Grid(layout.headings, chunks, check_size, layout.preamble)


def _whole_rows(held: bytes, blocks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Blocks that end outside quoted cells, each with whether it is the last, which is short."""
    is_head = True
    for block in blocks:
        if b'"' in held and text.count_byte(held, b'"') % 2:
            # With no end in reach, the quote was a stray one.
            end = rest.end() if (rest := _REST_OF_ROW.match(block, 0, _LONGEST_CELL_BYTES)) else 0
            held, block = held + block[:end], block[end:]
        is_short = len(block) < text.BLOCK_BYTES // (1 if is_head else 64)
        if is_short and (not is_head or block.count(b"\n") < _TAIL_LINES):
            held += block  # keeps a footer in one piece
            continue
        yield held, False
        held, is_head = block, False
    cut = 0 if is_head else len(held)
    for _ in range(_TAIL_LINES):
        cut = held.rfind(b"\n", 0, max(cut - 1, 0)) + 1
    while cut and held.count(b'"', cut) % 2 and len(held) - cut < _LONGEST_CELL_BYTES:
        cut = held.rfind(b"\n", 0, cut - 1) + 1
    if cut:
        yield held[:cut], False
    yield held[cut:], True


class _Parser:
    def __init__(self, splitter: Splitter, layout: GridLayout, log: ReadLog) -> None:
        self.splitter, self.layout, self.log = splitter, layout, log
        self.mark: str | None = log.options.decimal
        self.width = len(layout.headings)
        self.line = 1
        # Cells on a usual line: more with trailing separators, fewer with an unused last column.
        self.raw_width = self.width
        kinds = enumerate(layout.kinds, 1)
        self.used_width = max((n for n, kind in kinds if kind is not Cell.EMPTY), default=1)
        self.numeric: set[int] = set()  # columns that polars may turn into numbers as it reads
        self.sentinels: set[str] = set()
        self.short_lines: list[int] = []

    def parse(self, blocks: Iterator[tuple[bytes, bool]], as_text: bool) -> Iterator[pl.DataFrame]:
        for position, (block, is_last, columns) in enumerate(self._read_ahead(blocks)):
            if columns:
                frame, self.line = framed(columns, self.line), self.line + len(columns[0])
            else:
                frame = self._by_row(block, 0 if position else self.layout.first_data, is_last)
            frame = data_rows(frame, self.layout, self.log)
            if not (as_text or position or is_last):
                self._learn(frame)
            yield self._with_numbers(frame, self.numeric) if position else frame
        if self.short_lines:
            self.log.remark(
                f"{counted(len(self.short_lines), 'row')} with fewer cells than the header; "
                f"the last cells count as missing (first at line {self.short_lines[0]})"
            )

    def _read_ahead(
        self, blocks: Iterator[tuple[bytes, bool]]
    ) -> Iterator[tuple[bytes, bool, list[pl.Series]]]:
        """Each block, with its columns if polars read them. It starts on the next meanwhile."""
        waiting: deque[tuple[bytes, bool, Future[list[pl.Series]] | None]] = deque()
        with ThreadPoolExecutor(2) as pool:
            for position, (block, is_last) in enumerate(blocks):
                block = self.splitter.prepare(block)
                job = partial(self._in_bulk, block, self.raw_width, sorted(self.sentinels))
                in_bulk = position and not is_last
                waiting.append((block, is_last, pool.submit(job) if in_bulk else None))
                # The first two blocks teach how to read the rest.
                while len(waiting) > (position > 1 and not is_last):
                    block, was_last, found = waiting.popleft()
                    yield block, was_last, found.result() if found else []

    def _learn(self, head: pl.DataFrame) -> None:
        """Which columns are plain numbers."""
        numeric = {i for i, kind in enumerate(self.layout.kinds) if kind is Cell.NUMBER}
        numeric -= {i for i in numeric if self.layout.headings[i].is_(self.log.options.label)}
        self.mark = Notation(self.mark, [head.to_series(i) for i in numeric]).mark
        # Otherwise 1.234 must stay text until something shows what it means.
        if self.mark or self.splitter.separator == ",":
            types = self._with_numbers(head, numeric).dtypes
            self.numeric = {i for i in numeric if types[i] == pl.Float64}

    def _with_numbers(self, frame: pl.DataFrame, numeric: set[int]) -> pl.DataFrame:
        """Converts the numeric columns that are still text, and learns their missing words."""
        columns = frame.get_columns()
        for i in (texts := [i for i in numeric if columns[i].dtype == pl.String]):
            plain = columns[i].str.strip_chars_start()
            if self.mark == ",":
                plain = plain.str.replace_many([".", ","], ["?", "."])  # 1.234 is no plain number
            numbers = plain.cast(pl.Float64, strict=False)
            odd = columns[i].filter(numbers.is_null()).drop_nulls().unique()
            if all(fold(cell) in MISSING_WORDS for cell in odd):
                self.sentinels.update(odd)
                columns[i] = numbers
        return pl.DataFrame(columns) if texts else frame

    def _in_bulk(self, block: bytes, raw_width: int, sentinels: list[str]) -> list[pl.Series]:
        """No columns unless polars can vouch for every line."""
        quoted = b'"' in block
        for numeric in (self.numeric, set()) if self.numeric else (set(),):
            types = [pl.Float64 if i in numeric else pl.String for i in range(raw_width)]
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(
                    block,
                    has_header=False,
                    schema={str(i): dtype for i, dtype in enumerate(types)},
                    separator=self.splitter.delimiter,
                    quote_char='"' if quoted else None,
                    null_values=sentinels or None,
                    decimal_comma=self.mark == "," and bool(numeric),
                )
                if numeric and self.mark == "," and _outside_text(block, frame, "."):
                    continue  # polars would take the point of 1.234 for a decimal one
                if not self._is_regular(block, frame, quoted):
                    return []
                columns = frame.get_columns()[: self.width]
                while len(columns) < self.width:
                    columns.append(pl.Series(dtype=pl.String).clear(frame.height))
                return columns
        return []

    def _is_regular(self, block: bytes, frame: pl.DataFrame, quoted: bool) -> bool:
        """Whether each line became one row with all its cells."""
        columns = frame.get_columns()
        if quoted and (frame.height != text.count_byte(block, b"\n") or b' "' in block):
            return False
        if any(column.null_count() < frame.height for column in columns[self.width :]):
            return False
        if frame.width == 1 or not columns[-1].has_nulls():
            return True
        separators = _outside_text(block, frame, self.splitter.delimiter)
        full_rows, rest = divmod(separators, frame.width - 1)
        filled = pl.any_horizontal(pl.all().is_not_null()).sum()
        return not rest and (full_rows == frame.height or full_rows >= frame.select(filled).item())

    def _by_row(self, block: bytes, start: int, is_last: bool) -> pl.DataFrame:
        rows, lines = self.splitter.split(block, self.line)
        self.line += block.count(b"\n")
        rows, lines = rows[start:], lines[start:]
        if "\ufffd".encode() in block:
            self.log.remark("some characters could not be decoded; check --encoding")
        if b'"' in block:
            self._require_closed_quotes(rows, lines)
        if is_last:
            end = skip_footer(rows, lines, self.layout, self.log)
            if _is_cut_short(rows[:end], self.width, end < len(rows) or block.endswith(b"\n")):
                end -= 1
                self.log.skip(CUT_SHORT, [lines[end]])
            rows, lines = rows[:end], lines[:end]
        if rows and self.raw_width == self.width:
            self.raw_width = max(self.used_width, len(rows[len(rows) // 2]))
        for i in (i for i, row in enumerate(rows) if len(row) != self.width):
            rows[i] = self._fitted(rows[i], lines[i])
        frame = pl.DataFrame(rows, {str(i): pl.String for i in range(self.width)}, orient="row")
        frame = frame.select(pl.all().str.strip_chars().replace("", None))
        return frame.with_columns(pl.Series(LINE, lines, pl.UInt32))

    def _require_closed_quotes(self, rows: list[list[str]], lines: list[int]) -> None:
        for row, line in zip(rows, lines, strict=True):
            least = max(self.width - 1, 2 - (len(row) != self.width))
            further = (part for cell in row if "\n" in cell for part in cell.split("\n")[1:])
            if any(part.count(self.splitter.delimiter) >= least for part in further):
                raise ValvewatchError(f"line {line}: {UNCLOSED_QUOTE}")

    def _fitted(self, row: list[str], line: int) -> list[str]:
        if row and row[0].startswith(("#", "%", "//")) and classify(row[0]) is Cell.TEXT:
            row = [" ".join(row)]
        elif "".join(row[self.width :]).strip():
            raise ValvewatchError(
                f"line {line} has {len(row)} cells where the table has {self.width}; put quotation "
                "marks around cells that hold the separator, or check --separator and --header"
            )
        elif 1 < len(row) < self.used_width and "".join(row).strip():
            self.short_lines.append(line)
        return (row + [""] * self.width)[: self.width]


def _outside_text(block: bytes, frame: pl.DataFrame, character: str) -> int:
    """How often `character` is in `block` other than inside the text cells of `frame`."""
    total = text.count_byte(block, character.encode())
    texts = (column for column in frame.get_columns() if column.dtype == pl.String)
    inside = (int(c.str.count_matches(character, literal=True).sum()) for c in texts)
    return total and total - sum(inside)


def _is_cut_short(rows: list[list[str]], width: int, terminated: bool) -> bool:
    """Whether the writer stopped in the middle of the last row, to judge by the rows before it."""
    earlier = [row for row in rows[-_TAIL_LINES:-1] if len(row) > 1 or (width == 1 and row)]
    if not earlier or "".join(rows[-1]).startswith("#"):
        return False
    usual = min(width, *map(len, earlier))
    if terminated or usual < width or len(rows[-1]) < width:
        return len(rows[-1]) < usual
    cell, others = rows[-1][width - 1], [row[width - 1] for row in earlier]
    if not cell:
        return len(others) >= 10 and all(others)
    if classify(cell) is not Cell.NUMBER:  # the start of a label, or a lone sign
        return cell not in others and sum(other.startswith(cell) for other in others) >= 3
    own, *decimals = (len(re.sub(r".*[.,]|^[^.,]*$", "", text)) for text in (cell, *others))
    return len(others) >= 20 and len(set(decimals)) == 1 and own < decimals[0] > 2
