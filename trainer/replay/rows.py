"""One machine's rows through the engine. Those that can change nothing are only summed up."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray

from edge.basics.arrays import Doubles
from edge.basics.names import fold
from edge.config.asset import AssetConfig
from edge.domain.decision import NO_CLASS, Quality, Verdict, Verdicts
from edge.domain.evidence import Quantity
from edge.domain.observations import Row
from edge.domain.summaries import VALUE
from edge.engine.rows import PACE_ROWS, RowInput
from edge.engine.summaries import Summariser, levels_of
from edge.valve.model import BlockStream, JudgedBlock, RowModel, RowObservation
from trainer.replay.driver import Driver, Listeners
from trainer.replay.folder import AssetWriter

_BLOCK_VALUES = 2**16


@dataclass(frozen=True)
class MachineRows:
    """In rising time."""

    at: Doubles  # (n,)
    raw: NDArray[np.float32]  # (n, the model's columns)
    numbers: Mapping[str, Doubles]  # every number column, by name
    values: Callable[[int], dict[str, object]]  # one row, as a source would deliver it
    commands: Mapping[int, Row]  # of the run signal, by the row with which each comes


class _Prepared:
    """Stands in for a model and its stream, and answers from a block that is already judged."""

    def __init__(self, model: RowModel) -> None:
        self.bundle, self.spec, self.columns = model.bundle, model.spec, model.columns
        self.tracked, self.self_test = model.tracked, model.self_test
        self.judge_table = model.judge_table
        self.block: JudgedBlock
        self.row = 0

    def stream(self, machine: str | None = None) -> "_Prepared":
        return self

    def reset(self) -> None:
        """The blocks end at each gap."""

    def diagnose(self, row: RowObservation) -> Verdict:
        return self.block.verdict(self.row, self.columns.pick(row.input), explained=False)


class RowReplay:
    def __init__(self, config: AssetConfig, model: RowModel, at: float, out: AssetWriter | None):
        self._config, self._model, self._out, self._at = config, model, out, -math.inf
        stream = model.stream(config.machine)
        self._stream = stream if isinstance(stream, BlockStream) else None
        self._prepared, self._summariser = _Prepared(model), out and Summariser(out.add_summaries)
        if self._stream:
            self.driver = Driver(
                config, self._prepared, at, Listeners(out.add_message if out else None)
            )
        else:
            self.driver = Driver(config, model, at, out.listeners() if out else Listeners())
        self._input = cast(RowInput, self.driver.engine.input)
        self.run_column = config.running.source.column_names[0] if config.running else None

    def take(self, rows: MachineRows) -> None:
        if (stream := self._stream) is None:
            for row, at in enumerate(rows.at.tolist()):
                self.driver.deliver(Row(rows.values(row), at), at, rows.commands.get(row))
            return
        elapsed_s, self._at = np.diff(rows.at, prepend=self._at), rows.at[-1]
        after_gap = elapsed_s > self.driver.max_age_s
        eventful = after_gap | self._may_pass_a_limit(rows) | self._may_freeze(rows)
        eventful[list(rows.commands)] = True
        if self._model.spec.history:
            eventful |= self._may_lose_pace(elapsed_s)
        length = 1 + _BLOCK_VALUES // rows.raw.shape[1]
        forgets = after_gap * bool(self._model.spec.history or not self._model.spec.pace_s)
        starts = sorted({*range(0, len(rows.at), length), *np.flatnonzero(forgets).tolist()})
        for part in map(slice, starts, [*starts[1:], len(rows.at)]):
            if forgets[part.start]:
                stream.reset()
            self._prepared.block = block = stream.judge_block(rows.raw[part], rows.at[part])
            verdicts = block.verdicts()
            self._drive(rows, part, verdicts, eventful[part] | (verdicts.state != 0))
            if self._out and self._summariser:
                self._out.add_verdicts(rows.at[part], verdicts)
                intervals_s = np.minimum(elapsed_s[part], self.driver.max_age_s)
                leading = [rows.at[part], intervals_s, verdicts.quality, verdicts.severity]
                values = [own[part] for own in rows.numbers.values()]
                quantities = self._input.tracked_with(
                    tuple(Quantity(n, VALUE) for n in rows.numbers)
                )
                self._summariser.add_many(
                    quantities, np.column_stack([*leading, *values, block.figures])
                )

    def finish(self) -> None:
        self.driver.finish()
        if self._summariser:
            self._summariser.flush()

    def _drive(
        self, rows: MachineRows, part: slice, verdicts: Verdicts, eventful: NDArray[np.bool_]
    ) -> None:
        engine, times, row = self.driver.engine, rows.at[part].tolist(), 0
        due = np.append(np.flatnonzero(eventful), len(times))
        while row < len(times):
            if not eventful[row] and engine.is_at_rest:
                row = int(due[np.searchsorted(due, row)])
                self.driver.skip_to(times[row - 1])
                continue
            self._prepared.row, place, at = row, part.start + row, times[row]
            self.driver.deliver(Row(rows.values(place), at), at, rows.commands.get(place))
            if (said := engine.reporter.verdict).quality in (Quality.SENSOR_FAULT, Quality.STOPPED):
                verdicts.quality[row], verdicts.severity[row] = said.quality.code, said.severity
            if said.quality is Quality.STOPPED:
                verdicts.predicted[row] = NO_CLASS
                verdicts.deviation[row] = verdicts.probabilities[row] = np.nan
                verdicts.finding[row] = verdicts.where[row] = None
            row += 1

    def _may_pass_a_limit(self, rows: MachineRows) -> NDArray[np.bool_]:
        found, numbers = np.zeros(len(rows.at), bool), {fold(n): v for n, v in rows.numbers.items()}
        for name, limit in self._config.limits.items():
            values = numbers.get(fold(name), np.array(np.nan))
            for level in levels_of([limit]):
                found |= ~(values < level.value if level.is_high else values > level.value)
        return found

    def _may_freeze(self, rows: MachineRows) -> NDArray[np.bool_]:
        """The rows of each run of one value that is long enough, or may go on in other rows."""
        found = np.zeros(len(rows.at), bool)
        for name, values in zip(self._model.columns.names, rows.raw.T, strict=True):
            limit = self._input.patience.get(fold(name))
            if limit and len(present := np.flatnonzero(~np.isnan(values))):
                ends = np.flatnonzero(np.diff(values[present], append=np.nan) != 0)
                starts = np.append(0, ends[:-1] + 1)
                lasted_s = rows.at[present[ends]] - rows.at[present[starts]]
                is_long = (ends - starts >= limit.rows) & (lasted_s >= limit.seconds)
                is_long[[0, -1]] = True
                for start, end in zip(
                    present[starts[is_long]], present[ends[is_long]], strict=True
                ):
                    found[start : end + 1] = True
        return found

    def _may_lose_pace(self, elapsed_s: Doubles) -> NDArray[np.bool_]:
        """The rows around any step that the model's history does not suit."""
        steps, inverse = np.unique(elapsed_s.round(3), return_inverse=True)
        wrong = np.array([bool(self._model.spec.wrong_pace(step)) for step in steps.tolist()])
        near = np.convolve(wrong[inverse], np.ones(2 * PACE_ROWS + 1))[PACE_ROWS:-PACE_ROWS] > 0
        near[-PACE_ROWS:] = near[:PACE_ROWS] = True
        return near
