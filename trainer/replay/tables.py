"""A table, part by part, dealt out to its machines' replays."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge.basics.arrays import Doubles
from edge.basics.names import fold
from edge.config.asset import AssetConfig, Running
from edge.domain.observations import Row
from edge.engine.feeds import PACES_TO_STALE
from edge.errors import ValvewatchError
from edge.valve.encoding import SENTINELS
from edge.valve.model import RowModel
from trainer.progress import say
from trainer.readers import Column, ReadOptions, Table, read_parts, read_table
from trainer.replay.assets import AssetSettings, RunColumnSettings, TableSettings, stated_max_age_s
from trainer.replay.driver import Driver
from trainer.replay.folder import AssetWriter, FieldWriter
from trainer.replay.rows import MachineRows, RowReplay
from trainer.valve.inference import machines_of, oldest_first, pace_s, raw_rows, times_of, unix_s

_PART_CELLS = 1_000_000
_MOST_LATE = 0.1  # of a part's rows; a clock that is set back for the winter repeats a few


class TableReplay:
    def __init__(
        self,
        model: RowModel,
        assets: AssetSettings,
        group: str | None,
        name: str,
        out: FieldWriter | None,
    ) -> None:
        """`name` is for the machine of a table that has only one."""
        self._model, self._assets, self._asked, self._out = model, assets, group, out
        self._group, self._name = group or model.spec.group, name
        self._newest: dict[str | None, float] = {}
        self._machines: dict[str | None, tuple[str, RowReplay]] = {}  # by folded name

    def take(self, path: Path, reading: ReadOptions, machine: str | None) -> None:
        """All its rows are of the `machine` that a manifest names, if any."""
        needed = (*self._model.columns.names, *filter(None, [self._group]))
        reading = replace(reading, label=self._model.bundle.manifest.label_column, needed=needed)
        self._left_out = 0
        for table in _oldest_parts(path, reading):
            self._deal(table, machine)
            if self._out:
                self._out.each(AssetWriter.flush)
        for note in table.notes():
            say(note)
        if self._left_out:
            say(f"{path}: left out {self._left_out:,} row(s) with no machine, or no later time")

    def finish(self) -> Iterator[tuple[str, Driver]]:
        for name, machine in self._machines.values():
            machine.finish()
            yield name, machine.driver

    def _deal(self, table: Table, machine: str | None) -> None:
        if self._asked and not machine:
            table.column(self._asked)
        order, times_s = np.arange(table.rows)[oldest_first(table)], unix_s(times_of(table))
        if np.isnan(times_s).all():
            raise ValvewatchError(f"{table.path}: has no column of times, which a replay needs")
        (codes, names), raw = machines_of(table, self._group), raw_rows(self._model, table)
        if machine:
            codes, names = np.zeros_like(codes), (machine,)
        columns = [own for own in table.columns if own.kind != "time"]
        numbers = {name: values for own in columns for name, values in self._numbers(own)}
        order = order[np.argsort(codes[order], kind="stable")]
        late = 0
        for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
            name = names[codes[rows[0]]] if codes[rows[0]] >= 0 else None
            key = name and fold(name)
            newest = np.fmax.accumulate(np.append(self._newest.get(key, -np.inf), times_s[rows]))
            late += int((times_s[rows] <= newest[:-1]).sum())
            if late > _MOST_LATE * table.rows + 1:
                raise ValvewatchError(
                    f"{table.path}: the time does not rise from row to row"
                    + (
                        f" of {name}; sort it"
                        if name
                        else "; sort it, or name the machine with --group"
                    )
                )
            kept, self._newest[key] = rows[times_s[rows] > newest[:-1]], newest[-1]
            kept = kept[: 0 if names and name is None else None]
            self._left_out += len(rows) - len(kept)
            if len(kept):
                replay = self._replay_of(name, table, times_s[kept[0]])
                own = {column: values[kept] for column, values in numbers.items()}
                values = partial(_values, columns, kept)
                commands = _changes(table, replay.run_column, kept)
                replay.take(MachineRows(times_s[kept], raw[kept], own, values, commands))

    def _numbers(self, column: Column) -> Iterator[tuple[str, Doubles]]:
        """Without sentinels, unless they lie among the column's values in training."""
        if column.kind == "number" and fold(column.name) != fold(self._group or ""):
            known = self._model.columns.by_key.get(fold(column.name))
            (low, high), values = known.seen if known else (0, 0), column.values
            is_gap = np.isin(values, SENTINELS) & ((values < low) | (values > high))
            yield column.name, np.where(is_gap, np.nan, values) if is_gap.any() else values

    def _replay_of(self, name: str | None, table: Table, at: float) -> RowReplay:
        if (key := name and fold(name)) not in self._machines:
            if not self._machines:
                self._pace_s = pace_s(table, self._group)
                if problem := self._model.spec.wrong_pace(self._pace_s):
                    raise ValvewatchError(f"{table.path}: {problem}")
            config = self._with_sources(self._assets.of(name, self._name), table)
            for limit in config.limits:
                table.column(limit)
            out = self._out.asset(config.name) if self._out else None
            self._machines[key] = name or config.name, RowReplay(config, self._model, at, out)
        return self._machines[key][1]

    def _with_sources(self, config: AssetConfig, table: Table) -> AssetConfig:
        slowest_s = max(self._pace_s or 0, self._model.spec.pace_s or 0)
        max_age_s = max(TableSettings().max_age, PACES_TO_STALE * slowest_s)
        # A gateway that polls every second is not stale between the rows of an hourly export.
        source = TableSettings(max_age=max(stated_max_age_s(config) or 0, max_age_s))
        return config.model_copy(update={"source": (source,), "running": _running(config, table)})


def _running(config: AssetConfig, table: Table) -> Running | None:
    if not config.running:
        return None
    if column := table.find(name := config.running.source.column_names[0]):
        return config.running.model_copy(update={"source": RunColumnSettings(column=column.name)})
    say(f"{config.name} counts as running throughout: add its run signal as the column {name!r}")
    return None


def _oldest_parts(path: Path, reading: ReadOptions) -> Iterator[Table]:
    parts = read_parts(path, reading, _PART_CELLS)
    first = next(parts)
    if oldest_first(first).step < 0 and next(parts, None):
        return iter([read_table(path, reading)])
    return chain([first], parts)


def _changes(table: Table, name: str | None, rows: NDArray[np.intp]) -> dict[int, Row]:
    """The column's first value and each new one, by their place in `rows`. A blank is none."""
    if name is None:
        return {}
    values = (column := table.column(name)).values[rows]
    known = np.flatnonzero(values >= 0 if column.kind == "category" else values == values)
    new = known[np.diff(values[known], prepend=np.nan) != 0].tolist()
    # As if retained, so that the first is no change to settle from.
    return {at: Row(_values([column], rows, at), None, live=False) for at in new}


def _values(columns: list[Column], rows: NDArray[np.intp], at: int) -> dict[str, object]:
    row, found = rows[at], dict[str, object]()
    for column in columns:
        value = column.values.item(row)
        if column.kind == "category":
            value = column.categories[value] if value >= 0 else None
        found[column.name] = value if value == value else None
    return found
