"""Where the table is among the first rows of a file or sheet: its header, units and first data."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress, groupby, takewhile

from edge.basics.names import fold
from edge.errors import ValvewatchError
from trainer.readers import limits
from trainer.readers.cells import VALUES, Cell, classify
from trainer.readers.headings import Heading, is_unit, parse_headings
from trainer.readers.log import ABOVE_HEADER, ReadLog
from trainer.readers.rates import SECONDS, rate_in_line

SAMPLE_ROWS = 400
_RULE = re.compile(r"[-=_*+:| ]*")
_COMMENT = re.compile(r"^(?:#+|%+|//) *(?=[^\s\d])")
_LETTERS = frozenset("acdfjklnrtvw")
_ANNOTATIONS = ("description", "descriptor", "unit", "units", "type", "描述", "说明", "单位")
_UNITS_LINE = re.compile(r"(?:y[ _])?units?(?:[ _]label)?:?|单位:?")

Row = Sequence[str]


@dataclass(frozen=True)
class GridLayout:
    """Rows are counted from 0 among those that were given."""

    first_data: int
    header_cells: tuple[str, ...]
    headings: tuple[Heading, ...]
    kinds: tuple[Cell, ...]  # what each column mostly holds
    preamble: tuple[str, ...]  # the text above, beside and within the header; it may state a rate
    aside: frozenset[int]  # columns that hold an instrument's settings, and no data


def find_layout(rows: Sequence[Row], lines: Sequence[int], log: ReadLog) -> GridLayout:
    """`lines` numbers the rows as the user sees them."""
    limits.check_columns(max((_extent(row) for row in rows), default=0))
    aside, settings = _settings_aside(rows)
    if aside:
        rows = [["" if c in aside else text for c, text in enumerate(row)] for row in rows]
    sample, chosen = _Sample(rows), log.options.header
    if chosen and chosen not in lines:
        raise ValvewatchError(f"has no row at line {chosen}; check --header")
    header = sample.find_header() if chosen is None else lines.index(chosen) if chosen else None
    units: Row = ()
    passed_over = []
    if header is None:
        top = first = 0 if chosen == 0 else sample.first_values()
        extents = (sample.extents[i] for i in range(first, len(rows)) if sample.has_values(i))
        names = [""] * max(extents, default=sample.width)
    else:
        joined = [] if chosen else sample.joined_names(header)
        names, top = (joined, header - 1) if joined else (list(rows[header]), header)
        first = header + 1
        while first < len(rows):
            if not units and sample.is_units(first):
                units = rows[first]
            elif sample.is_filler(first, header):
                passed_over.append(first)
            else:
                break
            first += 1
        for row in rows[:top]:  # some instruments list the units among the properties
            if not units and len(row) > 1 and _UNITS_LINE.fullmatch(fold(row[0])):
                units = ["", *row[1:]] if _extent(row) > 2 or len(names) == 2 else ()
        limits.check_columns(len(names := names[: max(_extent(names), sample.width)]))
        names[0] = _COMMENT.sub("", names[0].strip())
        # R writes no name over its row numbers, so its header is one cell short.
        leads = [row[0] for row in rows[first:][:3] if len(row) == len(names) + 1 and row[-1]]
        if leads and leads == ["1", "2", "3"][: len(rows) - first]:
            names.insert(0, "")
    log.facts["header_row"] = None if header is None else lines[header]
    log.skip(ABOVE_HEADER, lines[:top])
    log.skip("between header and data", [lines[i] for i in passed_over])
    preamble = (*(" ".join(rows[i]).strip() for i in (*range(top), *passed_over)), *settings)
    kinds = (*sample.kinds, *[Cell.EMPTY] * len(names))[: len(names)]
    cells = () if header is None else tuple(rows[header])
    return GridLayout(first, cells, parse_headings(names, units), kinds, preamble, aside)


def _settings_aside(rows: Sequence[Row]) -> tuple[frozenset[int], list[str]]:
    """Oscilloscopes put their settings in spare columns of the first rows, the rate among them."""
    if {classify(text) for row in rows[20:][-3:] for text in row if text.strip()} != {Cell.NUMBER}:
        return frozenset(), []
    used = {c for row in rows[20:] for c, text in enumerate(row) if text.strip()}
    spare = frozenset(range(max(map(len, rows[:20])))) - used
    cells = [[text for c, text in enumerate(row) if c in spare] for row in rows[:20]]
    across_and_down = map(" ".join, (*cells, *zip(*cells[:2], strict=False)))
    stated = list(filter(rate_in_line, (*across_and_down, *cells[0])))
    return spare if stated else frozenset(), stated


class _Sample:
    """The first rows, each judged against the body: the later rows of the usual width."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.cells = [list(map(classify, row)) for row in rows]
        self.filled = [len(row) - row.count(Cell.EMPTY) for row in self.cells]
        self.valued = [any(cell in VALUES for cell in row) for row in self.cells]
        self.extents = extents = [_extent(row) for row in rows]
        if not any(self.filled):
            raise ValvewatchError("has no rows; export it again")
        # Counting cells, not rows, lets a short table outweigh a long preamble.
        weights: Counter[int] = Counter()
        uses = Counter(extents)
        for extent, filled, valued in zip(extents, self.filled, self.valued, strict=True):
            is_title = uses[extent] == 1 and not valued
            weights[extent] += min(filled, 1) if is_title else filled**2
        usual = max(weights, key=lambda extent: (weights[extent], extent))
        if start := self._late_table(usual):
            usual = extents[start]
        broad = [i for i in range(start, len(rows)) if self.filled[i] and 2 * extents[i] > usual]
        with_values = [i for i in broad if self.valued[i]]
        body = with_values if len(with_values) >= len(broad) // 4 > 0 else broad
        self.body = body[len(body) // 2 :]
        self.width = max(extents[i] for i in broad)
        self.kinds = [self._kind(column) for column in range(self.width)]
        leads = Counter(self.cells[i][0] for i in with_values)
        if leads[Cell.TIME] > leads[Cell.TEXT]:  # a footer can be half of a short table
            self.kinds[0] = Cell.TIME
        self.used = max(1, sum(kind is not Cell.EMPTY for kind in self.kinds))
        self._holds_values = [kind in VALUES for kind in self.kinds]
        self.findings = {
            (column, fold(rows[i][column]))
            for i in self.body
            for column, cell in enumerate(self.cells[i][: self.width])
            if cell is Cell.TEXT and self.kinds[column] is Cell.TEXT and self.has_values(i)
        }

    def _late_table(self, usual: int) -> int:
        """The header of a wider table that starts where the rows of the usual width end, or 0."""
        rows = [i for i, extent in enumerate(self.extents) if extent == usual]
        if any(self.cells[i][0] in VALUES for i in rows[len(rows) // 2 :]):
            return 0  # a list of properties has words down its first column
        later = range(rows[len(rows) * 9 // 10], len(self.rows) - 1)
        return next(
            (i for i in later if min(self.extents[i:][:2]) > usual and not self.valued[i]), 0
        )

    def _kind(self, column: int) -> Cell:
        seen = Counter(self.cells[i][column] for i in self.body if column < len(self.cells[i]))
        kind = max((Cell.NUMBER, Cell.TIME, Cell.TEXT), key=lambda cell: seen[cell])
        return kind if seen[kind] else Cell.MISSING if seen[Cell.MISSING] else Cell.EMPTY

    def _under_values(self, i: int) -> list[Cell]:
        """What row `i` has in the columns where the body has numbers or times."""
        return list(compress(self.cells[i], self._holds_values))

    def has_values(self, i: int) -> bool:
        return any(cell in VALUES for cell in self._under_values(i))

    def _is_wide(self, i: int) -> bool:
        return 2 * self.filled[i] > self.used

    def _has_finding(self, i: int) -> bool:
        return any((c, fold(text)) in self.findings for c, text in enumerate(self.rows[i]))

    def _is_wordy(self, i: int) -> bool:
        """Words stand where the body has values, and nothing marks the row as a measurement."""
        cells = self._under_values(i)
        is_text = cells.count(Cell.TEXT) > cells.count(Cell.NUMBER) and Cell.TIME not in cells
        return is_text and not self._has_finding(i)

    def _is_property(self, i: int) -> bool:
        """Whether row `i` is a `key: value` line, or states the rate."""
        lead = next(filter(None, map(str.strip, self.rows[i])), "")
        return lead.endswith((":", "：")) or bool(rate_in_line(" ".join(self.rows[i])))

    def is_units(self, i: int) -> bool:
        texts = [text.strip() for text in self.rows[i]]
        if any(classify(text) in VALUES and text != "1" for text in texts):
            return False
        pairs = zip(texts, self.kinds, strict=False)
        given = [t for t, kind in pairs if classify(t) is Cell.TEXT and kind is not Cell.TIME]
        # Small letters are more often names than amperes, kelvins or tonnes.
        units = sum(t[0] in "[(（" or (is_unit(t) and t not in _LETTERS) for t in given)
        return 2 * units >= len(given) > 0 and self._is_wordy(i)

    def is_filler(self, i: int, header: int) -> bool:
        text = "".join(self.rows[i])
        if i < self.body[-1] and {cell.strip(" []()") for cell in self.rows[i]} <= {"", "-"}:
            return True  # a row of units in which nothing has one
        if _RULE.fullmatch(text):  # a row of `---` is missing data, not a ruled line
            return not text.strip() or Cell.TEXT in self.cells[i]
        return self._is_wordy(i) and i <= header + 4 and i < self.body[0]

    def first_wide(self) -> int:
        """The first row that is as broad as the table and is no comment or `key: value` line."""
        for i, cells in enumerate(self.cells):
            is_broad = self._is_wide(i) or (self.has_values(i) and Cell.TEXT not in cells)
            if is_broad and not self._is_property(i):
                return i
        return self.body[0]

    def first_values(self) -> int:
        rows = range(self.first_wide(), len(self.rows))
        pure = (i for i in rows if self.filled[i] and Cell.TEXT not in self._under_values(i))
        return next(pure, rows[0])

    def find_header(self) -> int | None:
        ends = {}  # the last row of a block of words -> its score
        for i in filter(self._is_wordy, range(self.body[-1])):
            run = 0 if rate_in_line(" ".join(self.rows[i])) else self._data_after(i)
            if run and (name_row := self._name_row(i)) is not None:
                ends[name_row] = (run * self.filled[name_row], -name_row)
        if ends:
            best = max(ends, key=lambda i: ends[i])
            # A header that is repeated on every page counts from its first appearance.
            best = next(i for i, row in enumerate(self.rows) if row == self.rows[best])
            above = filter(self._is_wide, filter(self.has_values, range(best)))
            before = sum(Cell.TEXT not in self._under_values(i) for i in above)
            if before < 8 or ends[best][0] > 4 * before * self.filled[best]:
                return best
        first = self.first_wide()
        if not any(kind in VALUES for kind in self.kinds):
            return self._text_header(first)
        return first if self._names_in_numbers(first) else None

    def _data_after(self, i: int) -> int:
        """How many rows with values follow before the next row of words."""
        run = 0
        for later in range(i + 1, len(self.rows)):
            if not self._is_wordy(later):
                run += self.has_values(later)
            elif self._is_wide(later) and self.rows[later] != self.rows[i]:
                break
        return run

    def _name_row(self, last: int) -> int | None:
        """Among the rows of words that end at `last`, the one that names the columns."""
        above = (i for i in range(last, max(last - 6, -1), -1) if self.filled[i])
        wordy = takewhile(self._is_wordy, above)
        block = [i for i in wordy if not _RULE.fullmatch("".join(self.rows[i]))]
        if top := next((i for i in block if self._annotates(i)), None):
            while self._annotates(top):
                top -= 1
            return top
        named = [i for i in block if self._is_wide(i) or self.joined_names(i)]
        return named[0] if named and (named[0] == last or not self._is_wide(last)) else None

    def _annotates(self, i: int) -> bool:
        """Whether row `i` gives units or descriptions for names in the row above it."""
        is_covered = i > 0 and self._is_wide(i - 1) and self.filled[i - 1] >= self.filled[i]
        if not is_covered or self._is_property(i - 1):
            return False
        cells = [fold(cell) for cell in self.rows[i]] or [""]
        if not self._is_wordy(i - 1):  # channels may be numbered, as on an oscilloscope
            return self.is_units(i) and cells[0] in SECONDS and self.cells[i - 1][0] is Cell.TEXT
        lacks_time = not cells[0] and self.kinds[0] is Cell.TIME
        names = {fold(cell) for cell in self.rows[i - 1]} - {""}
        if self.is_units(i) or len(names) == self.used > 3:  # a title is not as broad as that
            return True
        is_timed = len(names) >= self.used and Heading(self.rows[i - 1][0]).is_time
        return is_timed and (lacks_time or cells[0] in _ANNOTATIONS)

    def joined_names(self, i: int) -> list[str]:
        """The names, if row `i` is the lower half of a header whose upper half groups columns."""
        is_pair = i > 0 and min(self.filled[i - 1 : i + 1]) > 1
        if not is_pair or self.valued[i - 1] or self._is_property(i - 1):
            return []
        padded = ((*row, *[""] * self.width)[: self.width] for row in self.rows[i - 1 : i + 1])
        upper, lower = ([cell.strip() for cell in row] for row in padded)
        given = [fold(name) for name in lower if name]
        repeats = len(given) - len(set(given))
        gaps = [c for c, name in enumerate(lower) if not name and self.kinds[c] is not Cell.EMPTY]
        if not (all(upper[c] for c in gaps) and (gaps or repeats > 1)):
            return []
        groups: Iterable[str] = accumulate(upper, lambda group, top: top or group)
        cells = zip(groups, upper, lower, strict=True)
        return [
            f"{g} {name}".strip() if name and repeats else name or top for g, top, name in cells
        ]

    def _text_header(self, first: int) -> int:
        """With no values to go by: the first full row of the longest block of rows."""
        rest = range(first, len(self.rows))
        blocks = [list(rows) for wide, rows in groupby(rest, self._is_wide) if wide] or [[first]]
        longest = max(blocks, key=len)
        opening = blocks[0] if self.filled[first] >= self.filled[longest[0]] else longest
        fullest = max(self.filled[i] for i in opening[:8])
        return next(i for i in opening if self.filled[i] >= fullest - (not self.rows[i][0].strip()))

    def _names_in_numbers(self, i: int) -> bool:
        """Whether a row with numbers in it is a header, as `time,1,2,3` or `,0,1,2` is."""
        if i >= self.body[-1] or not self.filled[i + 1]:
            return False
        if Cell.TEXT in self._under_values(i) and Cell.TIME not in self.cells[i]:
            return True
        numbers = [text.strip() for text in self.rows[i] if classify(text) is Cell.NUMBER]
        down = {row[0].strip() for row in self.rows[i + 1 :] if row} - {""}
        if self.cells[i][0] is not Cell.NUMBER and len(numbers) > 1 and set(numbers) == down:
            return True  # a square matrix, as of costs
        counting = any(numbers == [str(n + k) for k in range(len(numbers))] for n in (0, 1))
        if len(numbers) < 2 or not counting:
            return False
        if len(numbers) < self.used:
            return Cell.TIME not in self.cells[i] and not self._has_finding(i)
        return not all(t.strip().lstrip("-").isdigit() for j in self.body for t in self.rows[j])


def _extent(row: Row) -> int:
    """The cells up to the last that holds something."""
    return next((n for n in range(len(row), 0, -1) if row[n - 1].strip()), 0)
