"""`predict` and `evaluate`: the gateway's own code, run on files."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codegen.keys import key_path, user_key
from edge.bundles.bundle import read_bundle
from edge.bundles.signatures import UntrustedKeyError, public_line
from edge.domain.decision import NO_CLASS, QUALITIES, UNKNOWN, Verdicts
from edge.errors import ValvewatchError
from edge.models.families import load_model
from edge.models.protocol import Model
from edge.pump.model import VibrationModel
from edge.valve.model import RowModel
from trainer.classes import class_indices, extend_classes, with_healthy_renamed
from trainer.metrics import Rate, Scores, rate, score, score_lines
from trainer.progress import say
from trainer.pump.inference import diagnose_recording
from trainer.readers import Entry, Table, is_manifest, lists_files, read_manifest, read_table
from trainer.readers.options import AUTOMATIC, ReadOptions
from trainer.spreadsheet import Cells, write_csv
from trainer.valve.inference import diagnose_table


@dataclass(frozen=True)
class Evaluation:
    """`scores` are of `predicted` and the rates of `state`, which is what an operator sees."""

    scores: Scores | None  # None for a baseline, which names no fault
    macro_f1_most_probable: float | None
    faults_shown_normal: Rate
    healthy_not_shown_normal: Rate
    quality: dict[str, int]
    unlabelled: int

    def json(self) -> str:
        """One flat object: the scores stand beside the other fields."""
        fields = asdict(self)
        return json.dumps({**(fields.pop("scores") or {}), **fields}, indent=2, ensure_ascii=False)

    def text(self) -> str:
        lines = score_lines(self.scores) if self.scores else []
        lines += [
            ("Faults with a normal state", str(self.faults_shown_normal)),
            ("Healthy without a normal state", str(self.healthy_not_shown_normal)),
            ("Quality", ", ".join(f"{n} {name}" for name, n in self.quality.items() if n)),
            ("Unlabelled, left out", str(self.unlabelled)),
        ]
        if self.scores:
            lines.append(("True down, predicted across", "  ".join(self.scores.classes)))
            widths = [len(name) for name in self.scores.classes]
            for name, row in zip(self.scores.classes, self.scores.confusion, strict=True):
                lines.append((f"  {name}", "  ".join(map(str.rjust, map(str, row), widths))))
        return "\n".join(f"{name:<32}{value}" for name, value in lines)


def open_model(bundle: Path | str, trusted_keys: Collection[str] = ()) -> Model:
    """Load a bundle signed by the user's key or one of `trusted_keys`. It holds native code."""
    own = [public_line(user_key())] if key_path().exists() else []
    try:
        return load_model(read_bundle(Path(bundle), [*own, *trusted_keys]))
    except UntrustedKeyError as error:
        raise ValvewatchError(f"{error}; if you know its owner, pass it with --trust") from error


def predict(model: Model, file: Entry | Path | str, reading: ReadOptions = AUTOMATIC) -> Verdicts:
    """A verdict for each row of a table or whole window of a recording, or of a manifest's files.

    What an `Entry` says of a manifest, such as a speed, holds for all its files.
    """
    given = file if isinstance(file, Entry) else Entry(Path(file))
    if given.name:  # a manifest listed it
        return _diagnose(model, given, reading)[0]
    if isinstance(model, VibrationModel):
        inputs = [channel.name for channel in model.spec.channels]
    elif given.speed_rpm:
        raise ValvewatchError("a speed is for recordings; leave it out for a valve model")
    else:
        inputs = list(cast(RowModel, model).columns.names)
    if not lists_files(given.file, reading, inputs):
        return _diagnose(model, given, reading)[0]
    stated = {name: value for name, value in vars(given).items() if value and name != "file"}
    parts = []
    for entry in existing(read_manifest(given.file, reading)):
        found = _diagnose(model, replace(entry, **stated), reading)[0]
        time = np.full(len(found), np.datetime64(entry.time, "us"))
        file_names = np.full(len(found), entry.name, object)
        parts.append(
            replace(found, time=time if found.time is None else found.time, file=file_names)
        )
    if not parts:
        raise ValvewatchError(
            f"{given.file} lists no file that exists; paths start at the manifest's folder"
        )
    return Verdicts.joined(parts)


def existing(entries: Iterable[Entry]) -> Iterator[Entry]:
    for entry in entries:
        if entry.file.exists():
            yield entry
        else:
            say(f"Left out {entry.file}: it has no label, and does not exist")


def _diagnose(model: Model, entry: Entry, reading: ReadOptions) -> tuple[Verdicts, Table | None]:
    """The verdicts on one file and, if the model reads rows, the table that they are of."""
    if isinstance(model, VibrationModel):
        recording = entry.open(reading)
        _tell(recording.notes())
        chosen = bool(entry.channels)
        return diagnose_recording(model, recording, chosen, entry.speed_rpm, entry.time), None
    assert isinstance(model, RowModel)
    if entry.rate_hz or entry.channels or entry.scale:
        raise ValvewatchError(
            "a rate, channels and a scale are for recordings; leave them out for a valve model"
        )
    table = _read_rows(model, entry.file, reading)
    _tell(table.notes())
    return diagnose_table(model, table), table


def _read_rows(model: RowModel, file: Path, reading: ReadOptions) -> Table:
    """A column that the model learned from is read as it was then, and never as a tag."""
    needed = (*model.columns.names, *filter(None, [model.spec.group]))
    label = reading.label or model.bundle.manifest.label_column
    return read_table(file, replace(reading, label=label, needed=needed))


def write_verdicts(verdicts: Verdicts, out: BinaryIO) -> None:
    def named(indices: NDArray[np.integer], names: Sequence[str | None]) -> pl.Series:
        return pl.Series(names, dtype=pl.Categorical).gather(indices)  # NO_CLASS picks the last

    columns = {
        "state": named(verdicts.state, [*verdicts.names, UNKNOWN]),
        "predicted": named(verdicts.predicted, [*verdicts.names, None]),
        "quality": named(verdicts.quality, [quality.value for quality in QUALITIES]),
    }
    shares = zip(verdicts.names, verdicts.probabilities.T, strict=True)
    graded: dict[str, Cells] = {
        "severity": verdicts.severity,
        "deviation": verdicts.deviation.round(2),
        "finding": verdicts.finding,
        "where": verdicts.where,
        "time": np.full(len(verdicts), np.nan) if verdicts.time is None else verdicts.time,
    }
    files = {} if verdicts.file is None else {"file": verdicts.file}
    write_csv({**columns, **{f"p_{name}": p for name, p in shares}, **graded, **files}, out)


def evaluate(
    model: Model, data: Path | str, label: str | None = None, reading: ReadOptions = AUTOMATIC
) -> Evaluation:
    """Score a model on a manifest or, if it reads rows, on a table with a label column."""
    data, label = Path(data), label or model.bundle.manifest.label_column or "label"
    if isinstance(model, RowModel):
        table = _read_rows(model, data, reading := replace(reading, label=label))
        if not is_manifest(table) or table.find(model.columns.names[0]):
            _tell(table.notes())
            labels = table.column(label).texts()
            return _evaluation(model, data, [diagnose_table(model, table)], labels)
    parts, labels = [], []
    for entry in existing(read_manifest(data, reading)):
        verdicts, rows = _diagnose(model, entry, reading)
        own = rows.find(label) if rows and entry.label is None else None
        parts.append(verdicts)
        labels += own.texts() if own else [entry.label] * len(verdicts)
    return _evaluation(model, data, parts, labels)


def _evaluation(
    model: Model, data: Path, parts: Sequence[Verdicts], labels: Sequence[str | None]
) -> Evaluation:
    if not any(labels):
        raise ValvewatchError(f"{data}: nothing in it is labelled, so there is nothing to score")
    verdicts = Verdicts.joined(parts)
    known, baseline = model.bundle.manifest.classes, model.bundle.manifest.baseline
    labels = with_healthy_renamed(known, labels)
    classes = extend_classes(known, labels)
    if not baseline and (new := classes.names[len(known.names) :]):
        say(f"The model does not know {', '.join(new)}; they are scored as faults.")
    true = class_indices(classes, labels)
    faulty, healthy, shown_normal = true > 0, true == 0, verdicts.state == 0
    ran = (true != NO_CLASS) & (verdicts.predicted != NO_CLASS)
    scores = most_probable = None
    if not baseline and ran.any():
        scores = score(true[ran], verdicts.predicted[ran], classes)
        likeliest = verdicts.probabilities[ran].argmax(axis=1)
        most_probable = score(true[ran], likeliest, classes).macro_f1
    counts = np.bincount(verdicts.quality, minlength=len(QUALITIES))
    return Evaluation(
        scores=scores,
        macro_f1_most_probable=most_probable,
        faults_shown_normal=rate(int((faulty & shown_normal).sum()), int(faulty.sum())),
        healthy_not_shown_normal=rate(int((healthy & ~shown_normal).sum()), int(healthy.sum())),
        quality={quality.value: int(n) for quality, n in zip(QUALITIES, counts, strict=True)},
        unlabelled=int((true == NO_CLASS).sum()),
    )


def _tell(notes: Iterable[str]) -> None:
    for note in notes:
        say(note)
