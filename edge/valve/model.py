"""What a model of rows can do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from edge.domain.decision import Verdict, Verdicts
from edge.domain.observations import Observation
from edge.models.protocol import Model
from edge.valve.columns import POOLED, Columns, RowSpec

RowObservation = Observation[Mapping[str, object]]


@dataclass(frozen=True)
class RowTable:
    """Many raw rows, each sequence's oldest first."""

    raw: NDArray[np.float32]  # (n, columns)
    sequences: NDArray[np.intp]  # (n,) from 0, and equal for rows that share a history
    times_s: NDArray[np.float64]  # (n,) NaN where unknown
    machines: NDArray[np.intp]  # (n,) into `machine_names`; -1 for none
    machine_names: Sequence[str] = ()

    @classmethod
    def of(cls, raw: NDArray[np.float32]) -> Self:
        """One unnamed machine's rows, at the pace of training."""
        zeros = np.zeros(len(raw), np.intp)
        return cls(raw, zeros, np.full(len(raw), np.nan), zeros - 1)

    def machine_indices(self, spec: RowSpec) -> NDArray[np.intp]:
        """(n,) among the model's machines, or POOLED."""
        known = [*map(spec.machine_index, self.machine_names), POOLED]
        return np.asarray(np.array(known, np.intp)[self.machines])


class RowStream(Protocol):
    """One machine's rows, as they arrive."""

    def diagnose(self, row: RowObservation) -> Verdict:
        """Any values are taken: what is absent or makes no sense lowers the quality."""

    def reset(self) -> None:
        """Forget the history, as after a gap."""


@runtime_checkable
class LastingStream(RowStream, Protocol):
    """One that adds rows up for longer than a gateway may run."""

    def memory(self) -> NDArray[np.float64] | None:
        """What has added up by the last row, if anything does."""

    def recall(self, memory: NDArray[np.float64], at: float) -> None:
        """Go on from the `memory` that a stream of this model had at the instant `at`."""


class JudgedBlock(Protocol):
    """It holds until its stream judges the next."""

    @property
    def figures(self) -> NDArray[np.float64]:
        """(n, tracked)"""

    def verdicts(self) -> Verdicts: ...

    def verdict(self, row: int, given: Sequence[object], explained: bool) -> Verdict:
        """`given` are its values as they came. Evidence that no alarm needs must be `explained`."""


@runtime_checkable
class BlockStream(RowStream, Protocol):
    """One that is quicker with many rows at once."""

    def judge_block(self, raw: NDArray[np.float32], at: NDArray[np.float64]) -> JudgedBlock:
        """What `diagnose` would say of these raw rows (n, columns), which came `at` (n,)."""


@runtime_checkable
class RowModel(Model, Protocol):
    columns: Columns

    @property
    def spec(self) -> RowSpec: ...

    def stream(self, machine: str | None = None) -> RowStream: ...

    def judge_table(self, table: RowTable) -> Verdicts:
        """What a stream for each of its sequences says."""
