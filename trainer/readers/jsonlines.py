"""JSON Lines: one object a row. An array of objects reads the same."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from edge.errors import ValvewatchError
from trainer.readers import limits, text
from trainer.readers.account import CUT_SHORT, Account
from trainer.readers.grid import Grid, framed, typed_series
from trainer.readers.headings import parse_headings
from trainer.readers.options import ReadOptions

_CHUNK_ROWS = 20_000


def read_grid(path: Path, options: ReadOptions, account: Account) -> Grid:
    """Any row may bring a new key, so the whole file is read before the headings are known."""
    account.facts["encoding"] = encoding = text.find_encoding(path, options.encoding)
    text.check_line_count(path, 1, 0)
    keys: dict[str, None] = {}
    parts = []
    rows = _objects(path, encoding, account)
    while batch := [pair for _, pair in zip(range(_CHUNK_ROWS), rows, strict=False)]:
        lines, objects = zip(*batch, strict=True)
        present = dict.fromkeys(chain.from_iterable(objects))
        keys |= present
        limits.check_columns(len(keys))
        columns = {key: typed_series([row.get(key) for row in objects]) for key in present}
        parts.append((columns, pl.Series(lines, dtype=pl.UInt32)))

    def chunks(as_text: bool) -> Iterator[pl.DataFrame]:
        for columns, numbers in parts:
            absent = pl.Series(dtype=pl.Float64).extend_constant(None, len(numbers))
            yield framed([columns.get(key, absent) for key in keys], numbers)

    return Grid(parse_headings(list(keys)), chunks, typed=True)


def _objects(path: Path, encoding: str, account: Account) -> Iterator[tuple[int, dict[str, Any]]]:
    with path.open(encoding=encoding, errors="replace") as file:
        is_array = file.read(512).lstrip("\ufeff \t\n").startswith("[")
        file.seek(0)
        for number, line in enumerate([file.read()] if is_array else file, 1):
            if not (content := line.strip("\ufeff \t\n")):
                account.skip("empty", number)
                continue
            if content.startswith(("#", "//", "```")):
                account.skip("comment", number)
                continue
            try:
                parsed = json.loads(content)
                for position, row in enumerate(parsed if is_array else [parsed]):
                    if not isinstance(row, dict):
                        raise ValueError("not an object")
                    yield number + position, _flat(row) if dict in map(type, row.values()) else row
            except (ValueError, RecursionError) as error:
                if number == 1 or line.endswith("\n"):
                    raise ValvewatchError(
                        f"line {number + getattr(error, 'lineno', 1) - 1} is not a JSON object "
                        f"({getattr(error, 'msg', error)}); write one object on each line"
                    ) from error
                account.skip(CUT_SHORT, number)


def _flat(row: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in row.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
