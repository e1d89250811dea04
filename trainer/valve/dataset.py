"""The rows that a valve model learns from, as its model directory keeps them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from codegen.modeldir import DATA_FILE, DATA_INDEX_FILE, Stored, read_arrays, read_record
from edge.basics.names import fold
from edge.basics.records import Record
from edge.domain.decision import NO_CLASS, Classes
from edge.domain.observations import MAX_COLUMNS
from edge.errors import ValvewatchError
from edge.valve.columns import MACHINE_COLUMN, MOST_GRADES
from edge.valve.encoding import level_key
from edge.valve.model import RowTable
from trainer.classes import class_indices, remaining_classes
from trainer.folds import NO_GROUP
from trainer.readers import Column, Table
from trainer.valve.inference import (
    encoded,
    machines_of,
    matching,
    oldest_first,
    pace_s,
    times_of,
    unix_s,
)
from trainer.valve.leakage import Unused, copies_label, row_marker
from trainer.valve.options import ValveOptions


@dataclass(frozen=True)
class LabelledTable:
    """A table, with the label and group of all its rows where a manifest gives them."""

    table: Table
    digest: str  # of the file, by which it can be taken out again
    label: str | None = None
    group: str | None = None

    def labels(self, column: str | None) -> list[str | None]:
        if self.label is None and column is not None:
            return self.table.column(column).texts()
        return [self.label] * self.table.rows

    def groups(self, column: str | None) -> list[str | None]:
        if self.group is None and column is not None:
            return self.table.column(column).texts()
        return [self.group] * self.table.rows


class RawColumn(Record):
    name: str
    unit: str | None
    levels: tuple[str, ...] | None


class DataIndex(Record):
    columns: tuple[RawColumn, ...]
    left_out: dict[str, str]  # name -> an `Unused`, or the file that lacks it in words
    timed: bool  # whether neighbouring rows are neighbours in time
    pace_s: float | None = None  # between the rows of the first tables, if they had times
    optional: tuple[str, ...] = ()  # the columns named by --optional
    given: tuple[str, ...] = ()  # and by --given
    group_names: tuple[str, ...] = ()
    machine_names: tuple[str, ...] = ()  # folded; from the group column, never from a manifest
    files: tuple[tuple[str, str | None], ...] = ()  # digest, and the label of the whole file


@dataclass(frozen=True)
class Dataset:
    """Unlabelled rows stay, since they are the history of those after them."""

    layout: DataIndex
    raw: NDArray[np.float32]  # (n, columns), each file's oldest row first
    labels: NDArray[np.intp]  # (n,) class, or NO_CLASS
    groups: NDArray[np.intp]  # (n,) index into the layout's group names, or NO_GROUP
    files: NDArray[np.intp]  # (n,) index into the layout's files
    machines: NDArray[np.intp]  # (n,) index into the layout's machine names, or NO_GROUP
    times_s: NDArray[np.float64]  # (n,) NaN where unknown

    @property
    def sequences(self) -> NDArray[np.intp]:
        """(n,) equal for rows that share a history."""
        return self.files * (len(self.layout.group_names) + 1) + self.groups + 1

    def table(self, raw: NDArray[np.float32]) -> RowTable:
        """With `raw` in place of its own values."""
        sequences = self.sequences * (len(self.layout.machine_names) + 1) + self.machines + 1
        sequences = np.unique(sequences, return_inverse=True)[1]
        return RowTable(raw, sequences, self.times_s, self.machines, self.layout.machine_names)

    def stored(self, held_out: NDArray[np.bool_]) -> dict[str, Stored]:
        arrays = {name: value for name, value in vars(self).items() if name != "layout"}
        return {DATA_INDEX_FILE: self.layout, DATA_FILE: arrays | {"held_out": held_out}}

    @classmethod
    def load(cls, model_dir: Path) -> "Dataset":
        layout = read_record(model_dir / DATA_INDEX_FILE, DataIndex)

        def build(held_out: NDArray[np.bool_], **arrays: Any) -> "Dataset":
            n = len(held_out)  # version 1 has no machines or times
            unknown = {"machines": np.full(n, NO_GROUP), "times_s": np.full(n, np.nan)}
            return cls(layout, **unknown | arrays)

        return read_arrays(model_dir / DATA_FILE, build)


def gather(sources: Sequence[LabelledTable], options: ValveOptions, classes: Classes) -> Dataset:
    """The columns of the first table that may be learned from, over all the tables."""
    layout = _layout(sources, options)
    nothing = np.empty(0, np.intp)
    raw = np.empty((0, len(layout.columns)), np.float32)
    empty = Dataset(layout, raw, nothing, nothing, nothing, nothing, np.empty(0))
    data = appended(empty, sources, options, classes)
    labelled = data.labels != NO_CLASS
    if options.label is None or not labelled.any():
        return data
    kept = {sources[0].table.column(name).name for name in (*options.keep, *options.given)}
    copies = [
        column.name not in kept
        and copies_label(values[labelled], column.levels is not None, data.labels[labelled])
        for column, values in zip(data.layout.columns, data.raw.T, strict=True)
    ]
    if not any(copies):
        return data
    pairs = list(zip(data.layout.columns, copies, strict=True))
    left_out = layout.left_out | {c.name: Unused.LABEL_COPY for c, copy in pairs if copy}
    columns = _some(tuple(c for c, copy in pairs if not copy), left_out, sources[0].table)
    layout = data.layout.model_copy(update={"columns": columns, "left_out": left_out})
    return replace(data, layout=layout, raw=data.raw.compress(np.logical_not(copies), axis=1))


def appended(
    data: Dataset, sources: Sequence[LabelledTable], options: ValveOptions, classes: Classes
) -> Dataset:
    """`data` and the rows of `sources`, which may bring new categories and groups."""
    columns = tuple(_with_levels(column, sources) for column in data.layout.columns)
    start = len(data.raw)
    raw = np.empty((start + sum(s.table.rows for s in sources), len(columns)), np.float32)
    raw[:start] = data.raw
    labels, groups, files = [data.labels], [data.groups], [data.files]
    machines, times_s = [data.machines], [data.times_s]
    codes, machine_codes = (
        {name: code for code, name in enumerate(names)}
        for names in (data.layout.group_names, data.layout.machine_names)
    )
    for file, source in enumerate(sources, len(data.layout.files)):
        table, order = source.table, oldest_first(source.table)
        for at, column in enumerate(columns):
            values = encoded(matching(table, column.name, column.unit), column.levels)
            raw[start : start + table.rows, at] = values[order]
        start += table.rows
        labels.append(class_indices(classes, source.labels(options.label))[order])
        names = source.groups(options.group)
        code_of = {
            name: NO_GROUP if name is None else codes.setdefault(fold(name), len(codes))
            for name in dict.fromkeys(names)
        }
        groups.append(np.array([code_of[name] for name in names], np.intp)[order])
        files.append(np.full(table.rows, file))
        own, own_names = machines_of(table, options.group)
        known = [machine_codes.setdefault(fold(name), len(machine_codes)) for name in own_names]
        machines.append(np.array([*known, NO_GROUP], np.intp)[own][order])
        times_s.append(unix_s(times_of(table))[order])
    listed = (*data.layout.files, *((source.digest, source.label) for source in sources))
    changes = {"columns": columns, "group_names": tuple(codes), "files": listed}
    layout = data.layout.model_copy(update=changes | {"machine_names": tuple(machine_codes)})
    parts: tuple[Any, ...] = labels, groups, files, machines, times_s
    return Dataset(layout, raw, *map(np.concatenate, parts))


def without(data: Dataset, digests: Collection[str]) -> Dataset:
    """`data` less these files, and less the categories that only they had."""
    stays = np.array([digest not in digests for digest, _ in data.layout.files], bool)
    rows, columns = stays[data.files], list(data.layout.columns)
    raw = data.raw[rows]
    for at, column in enumerate(columns):
        if column.levels is not None:
            known = ~np.isnan(raw[:, at])
            seen, raw[known, at] = np.unique(raw[known, at], return_inverse=True)
            levels = tuple(column.levels[int(code)] for code in seen)
            columns[at] = column.model_copy(update={"levels": levels})
    listed = tuple(compress(data.layout.files, stays))
    layout = data.layout.model_copy(update={"columns": tuple(columns), "files": listed})
    files = (np.cumsum(stays) - 1)[data.files[rows]]
    return Dataset(
        layout,
        raw,
        data.labels[rows],
        data.groups[rows],
        files,
        data.machines[rows],
        data.times_s[rows],
    )


def with_classes_in_use(data: Dataset, classes: Classes) -> tuple[Dataset, Classes]:
    used = remaining_classes(classes, {classes.names[i] for i in set(data.labels) - {NO_CLASS}})
    index = np.append(class_indices(used, classes.names), NO_CLASS)
    return replace(data, labels=index[data.labels]), used


def _layout(sources: Sequence[LabelledTable], options: ValveOptions) -> DataIndex:
    first = sources[0].table
    roles = {first.column(name).name: Unused.IGNORED for name in options.ignore}
    for name, role in (
        (MACHINE_COLUMN, Unused.GROUP),
        (options.group, Unused.GROUP),
        (options.label, Unused.LABEL),
    ):
        if name is not None and (found := first.find(name)):
            roles[found.name] = role
    given = tuple(dict.fromkeys(first.column(name).name for name in options.given))
    kept = {first.column(name).name for name in options.keep}.union(given)
    files = np.repeat(np.arange(len(sources)), [source.table.rows for source in sources])
    columns = []
    left_out: dict[str, str] = {}
    for found in first.columns:
        why = roles.get(found.name) or (Unused.TIMESTAMP if found.kind == "time" else None)
        if why is None:
            parts = [matching(source.table, found.name, found.unit) for source in sources]
            column = RawColumn(name=found.name, unit=found.unit, levels=_no_levels(parts))
            column = _with_levels(column, sources)
            why = None if found.name in kept else _marker(column, parts, files)
        if why is None:
            columns.append(column)
        else:
            left_out[found.name] = why
    for name in set(given).intersection(left_out):
        raise ValvewatchError(
            f"{first.path}: --given names {name!r}, which is {left_out[name]}; "
            "name only the columns of the operating point, such as load and ambient"
        )
    if given and not any(c.levels is None and c.name not in given for c in columns):
        raise ValvewatchError(
            f"{first.path}: --given leaves no measurement to judge; "
            "name only the columns of the operating point, such as load and ambient"
        )
    for source in sources[1:]:
        extra = (c.name for c in source.table.columns if first.find(c.name) is None)
        left_out |= dict.fromkeys(extra, f"not in {first.path.name}")
    timed = options.history > 0 or Unused.TIMESTAMP in left_out.values()
    paces = [pace for source in sources if (pace := pace_s(source.table, options.group))]
    return DataIndex(
        columns=_some(tuple(columns), left_out, first),
        left_out=left_out,
        timed=timed,
        pace_s=float(np.median(paces)) if paces else None,
        optional=tuple(first.column(name).name for name in options.optional),
        given=given,
    )


def _no_levels(parts: Sequence[Column]) -> tuple[()] | None:
    """An empty start for a category's levels, or None for a number column."""
    if not any(part.kind == "category" for part in parts):
        return None
    numbers = [part.values[~part.missing()] for part in parts if part.kind == "number"]
    return None if len(np.unique(np.concatenate([[], *numbers]))) > MOST_GRADES else ()


def _marker(column: RawColumn, parts: Sequence[Column], files: NDArray[np.intp]) -> Unused | None:
    # Numbers keep their double precision here: float32 would merge neighbouring clock readings.
    values = [
        part.values if part.kind == "number" else encoded(part, column.levels) for part in parts
    ]
    n_levels = None if column.levels is None else len(column.levels)
    return row_marker(column.name, np.concatenate(values), n_levels, files)


def _with_levels(column: RawColumn, sources: Sequence[LabelledTable]) -> RawColumn:
    if column.levels is None:
        return column
    levels = {level_key(level): level for level in column.levels}
    for source in sources:
        part = source.table.column(column.name)
        for text in part.categories or sorted(filter(None, set(part.texts()))):
            levels.setdefault(level_key(text), text)
    levels.pop(None, None)
    return column.model_copy(update={"levels": tuple(levels.values())})


def _some(
    columns: tuple[RawColumn, ...], left_out: dict[str, str], table: Table
) -> tuple[RawColumn, ...]:
    if not columns:
        reasons = "; ".join(f"{name!r} is {why}" for name, why in left_out.items())
        raise ValvewatchError(
            f"{table.path}: no column is left to learn from ({reasons}); "
            "add measurements, or name one with --keep"
        )
    if len(columns) > MAX_COLUMNS:
        raise ValvewatchError(
            f"{table.path}: has {len(columns)} columns and the limit is {MAX_COLUMNS}; "
            "for waveforms use `train pump`"
        )
    return columns
