"""An asset's hourly summaries in a field folder: a Parquet file a year, and what they hold."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import TypeAdapter

from edge.basics.files import write_atomically
from edge.domain.summaries import Summaries, Tracked
from trainer.field.folder import AssetFolder, merge_parquet

_FIGURES = ("mean", "least", "greatest")
_QUANTITIES_FILE = "quantities.json"
_LISTING = TypeAdapter(list[Tracked])


class Series(NamedTuple):
    """(n,) each, NaN where the quantity had no value."""

    mean: NDArray[np.float32]
    least: NDArray[np.float32]
    greatest: NDArray[np.float32]


@dataclass(frozen=True)
class Hours:
    """`frame` has `time`, `count`, `sound_s` and `stopped_s` as in `Summaries`, and the figures."""

    quantities: tuple[Tracked, ...]  # with the units and levels that they had last
    frame: pl.DataFrame

    def series(self, quantity: Tracked) -> Series:
        return Series(*(self.frame[name].to_numpy() for name in _columns(quantity)))


def read_hours(folder: AssetFolder) -> Hours | None:
    """None for a gateway that kept none."""
    path = folder.path / "history" / "hours"
    if not (years := [pl.read_parquet(own, glob=False) for own in sorted(path.glob("*.parquet"))]):
        return None
    frame = pl.concat(years, how="diagonal")
    listed = _LISTING.validate_json((path / _QUANTITIES_FILE).read_bytes())
    return Hours(tuple(own for own in listed if _columns(own)[0] in frame), frame)


def add_hours(folder: AssetFolder, parts: Iterable[Summaries]) -> None:
    """Merge them in, oldest first. A stretch that is there already gives way if it has grown."""
    path, frames = folder.path / "history" / "hours", []
    listing = path / _QUANTITIES_FILE
    listed = _LISTING.validate_json(listing.read_bytes()) if listing.exists() else []
    for part in parts:
        listed += part.quantities
        frames.append(_frame(part))
    if not frames:
        return
    newest = {(own.subject, own.measure): own for own in listed}
    write_atomically(listing, _LISTING.dump_json(list(newest.values())))
    merge_parquet(path, pl.concat(frames, how="diagonal"), "%Y", _fullest)


def _fullest(rows: pl.LazyFrame) -> pl.LazyFrame:
    rows = rows.sort("time", "count", maintain_order=True)
    return rows.unique("time", keep="last", maintain_order=True)


def _columns(quantity: Tracked) -> list[str]:
    return [f"{quantity.subject} {quantity.measure} {figure}".lstrip() for figure in _FIGURES]


def _frame(part: Summaries) -> pl.DataFrame:
    figures = {
        name: np.ascontiguousarray(part.figures[:, which, at])
        for at, quantity in enumerate(part.quantities)
        for which, name in enumerate(_columns(quantity))
    }
    time = np.rint(part.start_s * 1000).astype("datetime64[ms]")
    seconds = {"sound_s": part.seconds[:, 0].copy(), "stopped_s": part.seconds[:, 1].copy()}
    return pl.DataFrame({"time": time, "count": part.count, **seconds, **figures})
