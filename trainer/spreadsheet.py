"""CSV that is safe to open in a spreadsheet: users' text is never run as a formula."""

import re
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

Cells = NDArray[Any] | Sequence[Any] | pl.Series

# Text that already starts with apostrophes gets one more, so that `unescape` is exact.
# \x1c to \x1f are spaces to Python and not to polars, and both must agree.
_FORMULA = r"^'*(?:[\t\r\n]|[\s\x1c-\x1f]*[-=+@＝＋－＠])"
_NUMBER = r"^[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?$"
_ISO_8601 = "%Y-%m-%dT%H:%M:%S%.f"
_CHUNK_ROWS = 100_000


def write_csv(columns: Mapping[str, Cells], out: BinaryIO) -> None:
    """Write UTF-8 with a header. NaN and None are empty cells; times are ISO 8601."""
    names = list(map(escape, columns))
    # Python does the writing, so that any stream will do and a closed pipe raises as usual.
    for start in range(0, max([1, *map(len, columns.values())]), _CHUNK_ROWS):
        cells = (_cells(values[start : start + _CHUNK_ROWS]) for values in columns.values())
        part = pl.DataFrame(dict(zip(names, cells, strict=True)))
        part.write_csv(text := BytesIO(), include_header=not start, datetime_format=_ISO_8601)
        out.write(text.getbuffer())


def escape(text: str) -> str:
    """One cell, as `write_csv` would write it."""
    return f"'{text}" if re.match(_FORMULA, text) and not re.match(_NUMBER, text) else text


def unescape(text: str) -> str:
    """The text that `write_csv` was given for this cell."""
    return text[1:] if text.startswith("'") and re.match(_FORMULA, text) else text


def _cells(values: Cells) -> pl.Series:
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        return pl.Series(values.astype("datetime64[us]"))
    if isinstance(values, np.ndarray) and values.dtype.kind in "OU":
        values = values.tolist()
    try:
        cells = pl.Series(values)
    except TypeError:  # mixed types
        cells = pl.Series(
            [None if v is None or v != v else str(v) for v in values], dtype=pl.String
        )
    if cells.dtype.is_float():
        return cells.fill_nan(None)
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return cells
    distinct = cells.unique().cast(pl.String)
    risky = distinct.str.contains(_FORMULA) & ~distinct.str.contains(_NUMBER)
    changed = distinct.filter(risky | (distinct == ""))
    if changed.is_empty():
        return cells
    return cells.cast(pl.String).replace(changed, ("'" + changed).replace("'", None))
