"""The columns of a capture of rows, beside its baseline."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trainer.console.baseline import Baseline
from trainer.console.cache import cached
from trainer.console.curves import Zoom
from trainer.console.points import Course, Points
from trainer.field.folder import AssetFolder, Pulled
from trainer.readers import Column, read_table

_MOST_WORDS = 4
_table = cached(16)(read_table)


@dataclass(frozen=True)
class Spread:
    """Of numbers the least, the median and the greatest; of findings the commonest."""

    numbers: tuple[float, float, float] | None
    words: list[str]


@dataclass(frozen=True)
class ColumnView:
    name: str
    capture: Spread
    baseline: Spread
    outside: float | None  # the share of the span's rows with a value unseen in the baseline
    curve: Course | None  # over all rows, the context included


def column_views(folder: AssetFolder, shown: Pulled, baseline: Baseline) -> list[ColumnView]:
    """Those most often outside the baseline first, and among equals the furthest."""
    others = [_table(folder.resolve(pulled.file)) for pulled in baseline.captures]
    ranked = []
    for column in _table(folder.resolve(shown.whole)).columns:
        if column.kind != "time":
            usual = [found for other in others if (found := other.find(column.name))]
            compare = _numbers if column.kind == "number" else _findings
            ranked.append(compare(column, slice(*shown.info.span), usual))
    ranked.sort(key=lambda pair: (-(pair[1].outside or 0), -pair[0]))
    return [view for _, view in ranked]


def _numbers(column: Column, span: slice, others: Sequence[Column]) -> tuple[float, ColumnView]:
    own = column.values[span]
    usual = np.concatenate([[], *(other.values for other in others if other.kind == "number")])
    spreads = []
    for values in (own, usual):
        known = values[np.isfinite(values)]
        spreads.append(tuple(np.percentile(known, (0, 50, 100)).tolist()) if len(known) else None)
    outside, distance = None, 0.0
    if spreads[1] and len(own):
        least, _, greatest = spreads[1]
        outside = 1 - float(((own >= least) & (own <= greatest)).mean())
        beyond = float(np.nansum(np.abs(own - own.clip(least, greatest)))) / len(own)
        distance = beyond / (greatest - least) if greatest > least else (math.inf if beyond else 0)
    curve = Points.single(np.arange(len(column.values)) + 1.0, column.values).course(
        "capture", Zoom()
    )
    capture, baseline = (Spread(spread, []) for spread in spreads)
    return distance, ColumnView(column.name, capture, baseline, outside, curve)


def _findings(column: Column, span: slice, others: Sequence[Column]) -> tuple[float, ColumnView]:
    own = Counter(text or "no value" for text in column.texts()[span])
    usual = Counter(text or "no value" for other in others for text in other.texts())
    outside = None
    if usual and own:
        outside = sum(count for text, count in own.items() if text not in usual) / own.total()
    capture, baseline = (
        Spread(None, [text for text, _ in counts.most_common(_MOST_WORDS)])
        for counts in (own, usual)
    )
    return math.inf if outside else 0.0, ColumnView(column.name, capture, baseline, outside, None)
