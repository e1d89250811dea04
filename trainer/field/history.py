"""An asset's pulled diagnoses, alarms and events: a Parquet file a month, and CSV exports."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edge.domain.decision import Verdicts
from edge.domain.evidence import MEASURES, Quantity
from edge.domain.messages import Alarm, Diagnosis, Event
from trainer.field.folder import AssetFolder, Pulled, merge_parquet, save_csv
from trainer.readers import read_table

PROBABILITY = "probability"  # the measure of a quantity whose subject is a class
# Acceleration is not kept: it is an accelerometer's RMS in another unit.
TRENDED = tuple(measure for measure in MEASURES if measure != "acceleration_m_s2")
_KEPT = {*TRENDED, "value"}
DEVIATION = Quantity("deviation", "deviation")  # of the whole diagnosis
_Schema = dict[str, type[pl.DataType]]
_PLACE: _Schema = {"time": pl.String, "seq": pl.Int64, "epoch": pl.String}
_LOCATED: _Schema = {"deviation": pl.Float32, "finding": pl.String, "where": pl.String}
_TREND = _PLACE | dict.fromkeys(("state", "predicted", "quality", "model"), pl.String)
_TREND |= {"severity": pl.Int8, **_LOCATED}
_EVENT_TEXT = ("event", "alarm", "kind", "severity", "detail", "model", "signer", "by")
_EVENTS = _PLACE | dict.fromkeys(_EVENT_TEXT, pl.String) | _LOCATED
_LONGEST_SILENCE = timedelta(hours=2)  # a journal keeps a diagnosis an hour, or more
_Rows = defaultdict[str, list[dict[str, Any]]]  # by asset


def add_messages(
    folder_of: Callable[[str], AssetFolder], messages: Iterable[Diagnosis | Alarm | Event]
) -> Counter[str]:
    """Merge journaled messages in, and count each asset's. Adding one twice changes nothing."""
    counts, diagnoses, events = Counter[str](), _Rows(list), _Rows(list)
    for message in messages:
        counts[message.asset] += 1
        if isinstance(message, Diagnosis):
            diagnoses[message.asset].append(_trend_row(message))
        else:
            events[message.asset].append(message.model_dump(include=set(_EVENTS)))
    for asset in counts:
        folder = folder_of(asset).path / "history"
        _merge(folder / "trend", _frame(diagnoses[asset], _TREND), ["epoch", "seq"])
        _merge(folder / "events", _frame(events[asset], _EVENTS), ["epoch", "seq", "event"])
    return counts


def add_trend(folder: AssetFolder, rows: pl.DataFrame) -> None:
    """Merge in what `trend_of` gives."""
    _merge(folder.path / "history" / "trend", rows, ["epoch", "seq"])


def trend_of(
    verdicts: Verdicts, unix_s: NDArray[np.float64], epoch: str, first_seq: int, model: str
) -> pl.DataFrame:
    """The rows of a `trend` for verdicts that no gateway has sent."""
    columns = {
        "seq": first_seq + np.arange(len(verdicts)),
        "epoch": [epoch] * len(verdicts),
        "state": verdicts.state_names,
        "predicted": verdicts.predicted_names,
        "quality": list(map(str, verdicts.quality_names)),
        "model": [model] * len(verdicts),
        "severity": verdicts.severity,
        "deviation": verdicts.deviation,
        "finding": verdicts.finding.tolist(),
        "where": verdicts.where.tolist(),
    }
    shares = zip(verdicts.names, verdicts.probabilities.T, strict=True)
    columns |= {_column(name, PROBABILITY): p for name, p in shares if len(verdicts.names) > 1}
    schema = {name: _TREND.get(name, pl.Float32) for name in columns}
    time = pl.Series("time", np.rint(unix_s * 1000).astype("datetime64[ms]"))
    return pl.DataFrame(columns, schema, nan_to_null=True).insert_column(0, time)


def trend(folder: AssetFolder) -> pl.LazyFrame | None:
    """A row a diagnosis: the columns of `_TREND`, and a Float32 column for each quantity."""
    return _scan(folder.path / "history" / "trend", _TREND)


def quantities(rows: pl.LazyFrame) -> list[Quantity]:
    """Those in a `trend`, in the order of their columns."""
    return [_quantity(name) for name, kind in rows.collect_schema().items() if kind == pl.Float32]


def values(rows: pl.LazyFrame, wanted: Sequence[Quantity]) -> pl.DataFrame:
    # By position, since polars reads some names as patterns.
    positions = {_quantity(name): at for at, name in enumerate(rows.collect_schema())}
    return rows.select(pl.nth([positions[quantity] for quantity in wanted])).collect()


def newest_model(folder: AssetFolder) -> str | None:
    """That of the last diagnosis."""
    months = sorted(folder.path.glob("history/trend/*.parquet"))
    return (
        pl.read_parquet(months[-1], columns=["model"], glob=False).item(-1, 0) if months else None
    )


def events(folder: AssetFolder) -> pl.LazyFrame | None:
    """A row for each alarm raised or cleared, model change, shelf and acknowledgement."""
    return _scan(folder.path / "history" / "events", _EVENTS)


def verdicts_during(folder: AssetFolder, pulled: Pulled) -> list[tuple[str, str]]:
    """Each (state, quality) that stood during a capture. Every change of either is journaled."""
    if (rows := trend(folder)) is None:
        return []
    info, path = pulled.info, folder.path / pulled.file
    end = datetime.fromisoformat(info.time).replace(tzinfo=None)
    if info.rate_hz:
        start = end - timedelta(seconds=info.span[1] / info.rate_hz)
    else:
        times = (column.values for column in read_table(path).columns if column.kind == "time")
        start = next((own.min().astype("datetime64[ms]").item() for own in times), None) or end
    when, said = pl.col("time"), ("state", "quality")
    first = rows.filter(when.is_between(start - _LONGEST_SILENCE, start)).select(said).tail(1)
    later = rows.filter(when.is_between(start, end, "right")).select(said)
    return pl.concat([first, later]).unique().collect().rows()


def export(folder: AssetFolder) -> None:
    for name, rows in (("trend.csv", trend(folder)), ("events.csv", events(folder))):
        if rows is not None:
            time = pl.col("time").dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ")
            save_csv(folder.path / name, rows.with_columns(time).collect().to_dict())


@lru_cache(4096)
def _column(subject: str, measure: str) -> str:
    return f"p_{subject}" if measure == PROBABILITY else f"{subject} {measure}"


def _quantity(column: str) -> Quantity:
    """The inverse of `_column`."""
    subject, _, measure = column.rpartition(" ")
    if subject and measure in _KEPT:
        return Quantity(subject, measure)
    return DEVIATION if column == "deviation" else Quantity(column.removeprefix("p_"), PROBABILITY)


def _trend_row(diagnosis: Diagnosis) -> dict[str, Any]:
    row = {key: getattr(diagnosis, key) for key in _TREND}
    for name, share in diagnosis.probabilities.items():
        row[_column(name, PROBABILITY)] = share
    for (subject, measure), value in diagnosis.evidence.quantities():
        if measure in _KEPT:
            row[_column(subject, measure)] = value
    return row


def _frame(rows: list[dict[str, Any]], fixed: _Schema) -> pl.DataFrame:
    schema = fixed | {name: pl.Float32 for row in rows for name in row if name not in fixed}
    time = pl.col("time").str.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ", time_unit="ms")
    return pl.DataFrame(rows, schema=schema).with_columns(time)


def _merge(folder: Path, frame: pl.DataFrame, key: list[str]) -> None:
    def tidy(rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.unique(key, maintain_order=True).sort("time", maintain_order=True)

    merge_parquet(folder, frame, "%Y-%m", tidy)


def _scan(folder: Path, fixed: _Schema) -> pl.LazyFrame | None:
    """It has the `fixed` columns even if all its months are from before some of them."""
    head = pl.LazyFrame(schema={**fixed, "time": pl.Datetime("ms")})
    months = [pl.scan_parquet(path, glob=False) for path in sorted(folder.glob("*.parquet"))]
    return pl.concat([head, *months], how="diagonal") if months else None
