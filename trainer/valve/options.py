"""What training is asked to do."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from edge.valve.columns import MAX_HISTORY_ROWS
from trainer.options import TrainOptions

MAX_GIVEN = 8


@dataclass(frozen=True)
class Workers:
    """Where the work runs, which never changes the model."""

    threads: int = -1  # -1 is one for each core
    cluster: str | None = None  # a Dask scheduler's address, for the search


class ValveOptions(TrainOptions):
    label: str | None = None
    group: str | None = None
    given: tuple[str, ...] = Field(default=(), max_length=MAX_GIVEN)  # the operating point
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()  # columns to use although they look like ids or labels
    optional: tuple[str, ...] = ()  # columns that may be missing on a gateway
    history: int = Field(default=0, ge=0, le=MAX_HISTORY_ROWS)
    criterion: Literal["cost", "paper"] = "cost"
    vote: Literal["average", "majority"] = "average"
    max_size_mb: float = Field(default=8.0, gt=0)
    workers: Workers = Field(default=Workers(), exclude=True)
