"""What a historian's quality codes say of its values. Where vendors differ, the user is asked."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from edge.basics.names import MISSING_WORDS, fold
from edge.errors import ValvewatchError
from trainer.readers.columns import Column
from trainer.readers.log import ReadLog, counted

_GOOD = re.compile(r"good.*|ok|valid|true|yes|gut|好|良好|有效|正常")
_POOR = re.compile(
    r"(?:bad|uncertain|error|not ).*|questionable|doubtful|stale|false|no|坏|可疑|"
    + "|".join(map(re.escape, MISSING_WORDS))
)
_UA_NOT_GOOD = 2**30  # OPC UA and Ignition 8 grade by the top two of 32 bits


def grades(column: Column) -> bool:
    """Whether its words are about the quality of values, as against states such as `leak`."""
    words = list(map(fold, column.categories))
    is_known = all(_GOOD.fullmatch(word) or _POOR.fullmatch(word) for word in words)
    is_plain = column.kind == "number" or any(re.match("good|bad|uncertain|0x", w) for w in words)
    return is_known or is_plain


def good_rows(columns: Sequence[Column], log: ReadLog) -> NDArray[np.bool_]:
    """The rows that each of these columns calls good, as far as its meaning is certain."""
    verdicts = {column: _good_codes(column) for column in map(Column.as_category, columns)}
    unsure = [column for column, good in verdicts.items() if good is None]
    if log.options.good is not None:
        verdicts |= {c: set(map(_code, log.options.good)) for c in unsure or verdicts}
    elif unsure and not any(good and 192 in good for good in verdicts.values()):
        raise ValvewatchError(
            f"column {unsure[0].name!r} has the codes {', '.join(unsure[0].categories[:8])}, whose "
            "meaning differs by vendor; name those of good values, as in --good 0,133, "
            "or rename the column if it is no quality"
        )
    rows = np.ones(len(columns[0].values), bool)
    for column, good in verdicts.items():
        if good is not None:
            rows &= np.array([_code(c) in good for c in (*column.categories, "")])[column.values]
    if marked := int((~rows).sum()):
        values = counted(marked, "value")
        log.remark(f"column {columns[0].name!r}: {values} marked invalid taken as missing")
    return rows


def _code(text: str) -> int | str:
    with suppress(ValueError):
        return int(text, 16 if "x" in text.lower() else 10)
    return fold(text)


def _good_codes(column: Column) -> set[int | str] | None:
    name, codes = column.heading.words, set(map(_code, column.categories))
    numbers = {code for code in codes if isinstance(code, int)}
    words = {str(code) for code in codes - numbers}
    if "questionable" in name:
        return {0, "false", "no", ""}
    if good := set(filter(_GOOD.fullmatch, words)):
        return None if numbers else {*good}
    if not all(map(_POOR.fullmatch, words)):
        return None
    if not numbers:  # where only bad values are marked, a blank may mean good
        return None if column.missing().any() else set()
    if re.search("valid|good", name):  # WinCC's Validity, and flags
        return {1}
    if numbers <= {0, 1, 16, 133} and (133 in numbers or {1, 16} <= numbers):  # AVEVA's Quality
        return {0, 133}
    # In OPC DA's byte, which WinCC and Ignition use too, 0 is bad, 24 a lost link, 64 uncertain.
    is_byte = re.search("opc ?(da|q)|detail|integrity", name) or numbers & {128, 192, 216}
    if is_byte or ("status" not in name and numbers & {24, 64} and not any(n % 4 for n in numbers)):
        return {*range(128, 256), *[44] * ("detail" in name)}  # AVEVA: good, after a reconnection
    is_large = any(not 0 <= n < _UA_NOT_GOOD for n in numbers)
    if (is_large or "status" in name) and not any(0 < n < 1024 for n in numbers):  # OPC UA and PI
        return {n for n in numbers if 0 <= n < _UA_NOT_GOOD}
    return None


def apply_to_tags(columns: Sequence[Column], log: ReadLog) -> list[Column]:
    """In a wide export, `T1 quality` says which values of `T1` hold, and is then done with."""
    kept, options = {column: column for column in columns}, log.options
    tags = {re.sub("(^| )value$", "", c.heading.words): c for c in columns if c.kind == "number"}
    for column in columns:
        stem = column.heading.quality_of
        tag = tags[stem] if stem in tags and _is_quality(column) else None
        if tag and tag in kept and not column.heading.is_(options.label, *options.needed):
            del kept[column]
            if not column.is_empty:
                good = good_rows([column], log)
                kept[tag] = kept[tag].take(np.where(good, np.arange(len(good)), -1))
    return list(kept.values())


def _is_quality(column: Column) -> bool:
    """As against a measurement such as `water quality`, or a state such as `pump status`."""
    codes = column.as_category().categories
    if column.heading.words.endswith("status"):
        return any(re.match("good|192$", fold(code)) for code in codes)
    if column.kind == "category":
        return grades(column)
    return len(codes) <= 12 and all(isinstance(_code(code), int) for code in codes)
