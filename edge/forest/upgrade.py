"""What a version 1 model did not record about its columns, worked out from what it did."""

import math
from collections.abc import Sequence
from dataclasses import replace

from edge.forest.familiarity import RowFamiliarity
from edge.forest.spec import ForestSpec, KnownAnswer
from edge.valve.columns import MOST_GRADES, InputColumn
from edge.valve.encoding import SENTINELS, encode_number

_GAPS_IF_OPTIONAL = 2  # among two dozen known rows, which are a sample of the training rows


def upgraded(
    spec: ForestSpec, familiarity: RowFamiliarity, known: Sequence[KnownAnswer]
) -> tuple[ForestSpec, RowFamiliarity]:
    columns, bounds = [], familiarity.bounds.copy()
    for at, column in enumerate(spec.columns):
        sample = [row.values[at] for row in known[:-1]]  # the last row's gaps were made up
        present = [value for value in sample if value is not None and value not in SENTINELS]
        numbers = {number for number in map(encode_number, present) if not math.isnan(number)}
        low, high = seen = _without_sentinels(column)
        if seen != column.seen:
            bounds[:, at] = 2 * low - high, 2 * high - low
        changes = {
            "seen": seen,
            "optional": len(sample) - len(present) >= _GAPS_IF_OPTIONAL,
            "still_rows": 1 if column.levels is None and len(numbers) > MOST_GRADES else None,
        }
        columns.append(column.model_copy(update=changes))
    return spec.model_copy(update={"columns": tuple(columns)}), replace(familiarity, bounds=bounds)


def _without_sentinels(column: InputColumn) -> tuple[float, float]:
    """The range seen. An end that is a sentinel gives way to the next figure inside it."""
    low, high = (
        next((value for value in ends if value not in SENTINELS), column.typical)
        for ends in zip(column.seen, column.normal, strict=True)
    )
    return low, high
