"""From values as people and protocols give them to the numbers of a raw row.

A raw row is float32. A category is the index of its level, or NEW_LEVEL. Whatever is absent,
infinite or senseless is NaN, as the table reader has it too.
"""

import math
from collections.abc import Callable, Sequence
from numbers import Real

import numpy as np

from edge.basics.names import MISSING_WORDS, fold

NEW_LEVEL = -1.0
LARGEST = float(np.finfo(np.float32).max)
# What loggers and 16-bit registers hold in place of a reading.
SENTINELS = (-32768.0, -32767.0, -9999.0, 9999.0, 32767.0)
_PLAIN = (float, int)
_TRUTH = {"false": 0.0, "true": 1.0}


def encode_number(value: object) -> float:
    if isinstance(value, _PLAIN) and -LARGEST <= value <= LARGEST:  # as nearly all are
        return float(value)
    if isinstance(value, str):
        value = _TRUTH.get(fold(value), fold(value))
    if not isinstance(value, float | int | str | Real | np.bool_):
        return math.nan
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return math.nan
    return max(-LARGEST, min(number, LARGEST)) if math.isfinite(number) else math.nan


def level_key(value: object) -> str | float | None:
    """What makes two categories the same: 1, 1.0, "1" and true are one level. None is a gap."""
    number = encode_number(value)
    if not math.isnan(number):
        return number
    return fold(value) if isinstance(value, str) and fold(value) not in MISSING_WORDS else None


def encoder(levels: Sequence[str] | None) -> Callable[[object], float]:
    """The encoder of a category column with these levels, or with None of a number column."""
    if levels is None:
        return encode_number
    codes = {level_key(level): float(code) for code, level in enumerate(levels)} | {None: math.nan}
    as_spelled = {level: codes[level_key(level)] for level in levels}

    def encode(value: object) -> float:
        code = as_spelled.get(value) if isinstance(value, str) else None
        return codes.get(level_key(value), NEW_LEVEL) if code is None else code

    return encode
