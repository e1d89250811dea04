"""Rows among the data that are not data: empty ones, comments, repeated headers and footers."""

import re
from collections.abc import Sequence

import polars as pl

from edge.basics.names import fold
from trainer.readers.cells import VALUES, Cell, classify
from trainer.readers.grid import LINE
from trainer.readers.layout import GridLayout, Row
from trainer.readers.log import ReadLog

FOOTER_ROWS = 30
_SUMMARY = re.compile(
    r"(?:(?:grand |sub)?totals?(?: .*)?|sum|summe|gesamt|average|avg|mean|mittelwert|min(?:imum)?"
    r"|max(?:imum)?|median|count|std|st\.? ?dev|合计|总计|小计|平均值?|最[大小]值|\$rt_count\$) ?:?"
)


def _is_footer(rows: Sequence[Row], i: int, layout: GridLayout) -> bool:
    row = rows[i]
    cells = [classify(text) for text in row]
    filled = [c for c, cell in enumerate(cells) if cell is not Cell.EMPTY]
    if not filled or cells[lead := filled[0]] is not Cell.TEXT or i == 0:
        return not filled
    earlier = rows[max(0, i - 200) : i]
    if row[lead] in (leads := [other[lead] for other in earlier if len(other) > lead]):
        return False
    if _SUMMARY.fullmatch(fold(row[lead])) or row[lead].rstrip().endswith((":", "：")):
        return True
    if layout.kinds[lead : lead + 1] == (Cell.TIME,) and not re.search(r"\d[-/.:]\d", row[lead]):
        return True
    pairs = list(zip(cells, layout.kinds, strict=False))
    findings = [c for c, pair in enumerate(pairs) if pair == (Cell.TEXT, Cell.TEXT)]
    if any(other[c : c + 1] == row[c : c + 1] for c in findings for other in earlier):
        return False
    is_sparse = 2 * len(filled) <= sum(kind is not Cell.EMPTY for kind in layout.kinds)
    if any(cell is Cell.TEXT and kind in VALUES for cell, kind in pairs):
        fits_nowhere = not any(cell is kind and kind in VALUES for cell, kind in pairs)
        return is_sparse or (fits_nowhere and lead not in findings)
    # A sentence alone in a column of short names, as "Checked by the night shift".
    longest = max((len(text.split()) for text in leads[: len(leads) // 2 + 1]), default=1)
    is_sentence = len(row[lead].split()) > longest > 0 or row[lead].lstrip().startswith(("*", "="))
    return len(filled) == 1 < len(layout.kinds) and lead == 0 and is_sentence


def skip_footer(rows: Sequence[Row], lines: Sequence[int], layout: GridLayout, log: ReadLog) -> int:
    """Count the totals, signatures and end marks as skipped; return how many rows come before."""
    start = len(rows)
    while start > max(0, len(rows) - FOOTER_ROWS) and _is_footer(rows, start - 1, layout):
        start -= 1
    for row, line in zip(rows[start:], lines[start:], strict=True):
        log.skip("footer" if "".join(row).strip() else "empty", [line])
        log.footer[line] = row
    return start


def data_rows(frame: pl.DataFrame, layout: GridLayout, log: ReadLog) -> pl.DataFrame:
    """`frame` without its empty rows, lone remarks and repeats of the header."""
    if spare := [str(c) for c in layout.aside if c < len(layout.headings)]:
        frame = frame.with_columns(pl.lit(None, pl.String).alias(name) for name in spare)
    *columns, lines = frame.get_columns()
    first, drops = columns[0], {}
    if all(column.has_nulls() for column in columns[1:]):
        blank = pl.all_horizontal(True, pl.exclude("0", LINE).is_null())
        alone = frame.with_columns(alone=blank)["alone"]
        drops["empty"] = alone & first.is_null()
        if first.dtype == pl.String:
            words = [t for t in first.filter(alone).drop_nulls().unique() if _is_remark(t, layout)]
            drops["comment"] = alone & first.is_in(words).fill_null(False)
    header = zip(columns, layout.header_cells, strict=False)
    named = [(column, text) for column, text in header if classify(text) is Cell.TEXT][:3]
    if named and all(column.dtype == pl.String for column, _ in named):
        same = [column.str.strip_chars().eq_missing(text.strip()) for column, text in named]
        drops["repeated header"] = same[0] & same[-1] & same[len(same) // 2]
    drops = {reason: dropped for reason, dropped in drops.items() if dropped.any()}
    for reason, dropped in drops.items():
        log.skip(reason, lines.filter(dropped))
    return frame.filter(*(~dropped for dropped in drops.values())) if drops else frame


def _is_remark(text: str, layout: GridLayout) -> bool:
    is_marked = text.startswith(("#", "%", "//", "**", "==", "--"))
    among_values = layout.kinds[0] in VALUES and len(layout.kinds) > 1
    return classify(text) is Cell.TEXT and (is_marked or among_values)
