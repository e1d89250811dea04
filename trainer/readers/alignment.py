"""Putting readings that each have a time of their own into rows."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trainer.readers.limits import MAX_COLUMNS
from trainer.readers.log import ReadLog

_SHORTEST_HOLD_S = 3600.0
_HOLD_STEPS = 10


def align(readings: pl.DataFrame, log: ReadLog) -> pl.DataFrame:
    """`readings` has `asset`, `tag` and `time` in seconds, in order of time.

    The result is in order of asset and time, and adds each reading's `row` and its `hold_s`:
    how long after that row it still stands.
    """
    step, usual = pl.col("step"), pl.col("step").median()
    series = pl.col("asset").cast(pl.Int64) * MAX_COLUMNS + pl.col("tag")
    paces = (
        readings.with_columns(step=pl.col("time").diff().over(series).replace(0, None))
        .group_by("tag", maintain_order=True)
        .agg(pl.len(), period=usual, even=((step - usual).abs() <= usual / 4).mean() >= 0.8)
        .with_columns(pl.col("period").fill_null(0), pl.col("even").fill_null(False))
    )
    lead, _, period, is_even = paces.row(paces["len"].arg_max() or 0)
    is_lead = pl.col("tag") == lead
    readings = readings.sort("asset", "time", ~is_lead, maintain_order=True).with_columns(
        gap=pl.when(pl.col("asset").diff() == 0).then(pl.col("time").diff()).otherwise(np.inf),
        lap=is_lead.cum_sum(reverse=True),  # from one reading of the lead tag to the next
    )
    starts = pl.col("gap") > 0
    times = readings.select(starts.sum()).item()
    if is_even and paces.filter("even")["len"].sum() >= 0.9 * readings.height:
        # Tags polled in turn: a round starts at the lead tag, or after a clearly longer pause.
        pause = pl.col("gap") * (1 + is_lead)
        is_longest = (pause == pause.max().over("lap")) & (pl.col("lap") > 0)
        starts &= is_longest | (pl.col("gap") > period / 2)
    readings = readings.with_columns(row=starts.cum_sum() - 1)
    if readings["row"][-1] + 1 < times:
        log.remark(
            f"tags read in turn about every {period:g} s are aligned, "
            "in one row for each round at the time of its first reading"
        )
    if (hold_s := log.options.hold_s) is None and (paces["even"].all() or times <= 2):
        holds = paces["period"] - period / 2  # until its next reading is due
    else:  # logged on change
        hold_s = max(_SHORTEST_HOLD_S, _HOLD_STEPS * period) if hold_s is None else hold_s
        holds = pl.repeat(float(hold_s), paces.height, eager=True)
    return readings.with_columns(hold_s=pl.col("tag").replace_strict(paces["tag"], holds))


def forward_fill(readings: pl.DataFrame, rows: pl.DataFrame, log: ReadLog) -> NDArray[np.int64]:
    """For each of `rows`, the `nth` of the one tag's reading that stands then; -1 if none does."""
    times, assets, hold_s = rows["time"].to_numpy(), rows["asset"].to_numpy(), readings["hold_s"][0]
    read = readings["row"].to_numpy()
    latest = np.searchsorted(read, np.arange(rows.height), "right") - 1
    age_s = times - times[read[latest]]
    stands = (latest >= 0) & (assets == assets[read[latest]]) & (age_s <= max(hold_s, 0))
    if (stands & (age_s > 0)).any():
        log.remark(f"values are carried forward for up to {hold_s:g} s; --hold changes that")
    return np.where(stands, readings["nth"].to_numpy()[latest], -1)
