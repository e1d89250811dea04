"""The forest's `Trainer`: from tables, or again from a model directory and new captures."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from codegen.modeldir import SPEC_FILE, file_digest, read_record
from edge.bundles.bundle import MAX_UNPACKED_BYTES
from edge.domain.decision import Classes
from edge.errors import ValvewatchError
from edge.forest.spec import ForestSpec
from trainer.classes import resolve_classes
from trainer.progress import say
from trainer.readers import Entry, ReadOptions, read_manifest, read_table
from trainer.report.subject import field_assets
from trainer.training import Fitted, Parent, train
from trainer.valve.dataset import (
    Dataset,
    LabelledTable,
    appended,
    gather,
    with_classes_in_use,
    without,
)
from trainer.valve.fitting import FEWEST_ROWS, fit_model
from trainer.valve.inference import with_empty_columns
from trainer.valve.leakage import Unused
from trainer.valve.options import ValveOptions
from trainer.valve.results import ValveResult

OPTIONS = ValveOptions
_FOREST_COPIES = 4  # one for each processor, and as much again for the smaller members


def train_valve(
    tables: Sequence[Path],
    out: Path,
    options: ValveOptions | None = None,
    *,
    manifest: Path | None = None,
    asset: str | None = None,
) -> ValveResult:
    """Write the model directory `out`. A manifest gives whole files their label and group."""
    options, entries = options or ValveOptions(), [Entry(Path(path)) for path in tables]
    if manifest:
        entries += read_manifest(manifest, options.reading)
        asset = asset or field_assets([manifest])
    return cast(ValveResult, train("valve", entries, out, options, asset))


def fit(entries: Sequence[Entry], options: ValveOptions) -> Fitted:
    if options.label is None and not options.classes.baseline and not any(e.label for e in entries):
        raise ValvewatchError(
            f"{entries[0].file}: which column holds the state? Name it with --label, "
            "or pass --baseline if all rows are healthy"
        )
    if not options.classes.baseline:
        # A gateway's capture has no label column.
        labelled = [e for e in entries if e.label or (options.label and not e.reason)]
        if len(labelled) < len(entries):
            say(f"Left out {len(entries) - len(labelled)} file(s) with a blank label")
        entries = labelled or entries
    data, classes = _gathered(entries, options)
    for name, why in data.layout.left_out.items():
        if why not in (Unused.LABEL, Unused.GROUP):
            say(f"Left out column {name!r}: {why}")
    return _fit(data, classes, options)


def refit(parent: Parent, entries: Sequence[Entry], options: ValveOptions) -> Fitted:
    columns = read_record(parent.model_dir / SPEC_FILE, ForestSpec).columns
    optional = [column.name for column in columns if column.optional]
    sources = [_read(entry, _event_group(entry), options.reading, optional) for entry in entries]
    data = without(Dataset.load(parent.model_dir), parent.forget)
    data = appended(data, sources, options, parent.classes)
    return _fit(*with_classes_in_use(data, parent.classes), options)


def _event_group(entry: Entry) -> str:
    """Apart from the names in any table's group column."""
    return f"event {entry.group or entry.file.name}"


def _fit(data: Dataset, classes: Classes, options: ValveOptions) -> Fitted:
    # A bundle holds a float64 matrix, measures by measures, for each class, and the forests.
    columns, n_classes = data.layout.columns, len(classes.names)
    measures = len(columns) + 2 * sum(c.levels is None for c in columns) * bool(options.history)
    room_bytes = MAX_UNPACKED_BYTES - _FOREST_COPIES * options.max_size_mb * 2**20
    most = math.isqrt(int(max(room_bytes, 0)) // (8 * n_classes))
    if measures > most:
        raise ValvewatchError(
            f"{len(columns)} columns are too many for a bundle of {n_classes} classes, which has "
            f"room for {most * len(columns) // measures}; leave columns out with --ignore"
            + (", drop --history" if options.history else "")
            + ", or merge classes"
        )
    return fit_model(data, classes, options)


def _gathered(entries: Sequence[Entry], options: ValveOptions) -> tuple[Dataset, Classes]:
    """Apart from `fit`, so that the tables' memory is free before fitting."""
    sources: list[LabelledTable] = []
    needed = (*options.given, *options.keep, *options.ignore, *filter(None, [options.group]))
    reading = replace(options.reading, label=options.label, needed=needed)
    for entry in entries:
        # A file with one label is one observation of that state, however many rows it has.
        alone = entry.label is not None and options.group is None
        group = entry.group or (f"{entry.file.name} #{len(sources) + 1}" if alone else None)
        group = _event_group(entry) if entry.reason else group
        sources.append(_read(entry, group, reading, options.optional if sources else ()))
    if (rows := sum(source.table.rows for source in sources)) < FEWEST_ROWS:
        raise ValvewatchError(
            f"{entries[0].file}: training needs at least {FEWEST_ROWS} rows, and there are "
            f"{rows}; collect more"
        )
    labels = [label for source in sources for label in source.labels(options.label)]
    classes = resolve_classes(labels, options.classes)
    if options.classes.baseline:
        sources = [replace(source, label=classes.normal) for source in sources]
    return gather(sources, options, classes), classes


def _read(
    entry: Entry, group: str | None, reading: ReadOptions, optional: Sequence[str]
) -> LabelledTable:
    if entry.scale:
        raise ValvewatchError(
            f"{entry.file}: a scale is for recordings; leave it blank for a table"
        )
    table = with_empty_columns(read_table(entry.file, reading), optional)
    for note in table.notes():
        say(note)
    return LabelledTable(table, file_digest(entry.file), entry.label, group)
