"""The ensemble's `Trainer`: from recordings, or again from a model directory and captures."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from codegen.ensemble.store import Origin, RunningStretch, read_store
from codegen.modeldir import file_digest
from edge.domain.decision import Classes
from edge.errors import ValvewatchError
from edge.pump.model import Signal
from trainer.classes import class_indices, resolve_classes
from trainer.progress import progress
from trainer.pump.fitting import fit_model
from trainer.pump.options import PumpOptions
from trainer.pump.recordings import LabelledRecording, choose_signal, read_stretches
from trainer.pump.results import PumpResult
from trainer.readers import Entry
from trainer.training import Fitted, Parent, train

OPTIONS = PumpOptions


def train_pump(
    entries: Sequence[Entry],
    out: Path,
    options: PumpOptions | None = None,
    *,
    asset: str | None = None,
) -> PumpResult:
    """Train on the labelled entries. Healthy ones alone give a baseline."""
    return cast(PumpResult, train("pump", entries, out, options, asset))


def fit(entries: Sequence[Entry], options: PumpOptions) -> Fitted:
    classes = resolve_classes([entry.label for entry in entries], options.classes)
    signal, stretches, notes = load(entries, classes, options)
    return fit_model(stretches, signal, classes, options, notes)


def load(
    entries: Sequence[Entry], classes: Classes, options: PumpOptions
) -> tuple[Signal, list[RunningStretch], list[str]]:
    """The model's signal, the running stretches of `entries`, and notes for the user."""
    blank_label = classes.normal if options.classes.baseline else None
    entries = [
        replace(e, label=e.label or blank_label, channels=options.channels or e.channels)
        for e in entries
    ]
    with progress(f"Reading {len(entries)} recordings"):
        sources, notes = _open(entries, classes, options)
        signal = choose_signal(sources, next(e for e in entries if e.label), options)
        stretches, more = read_stretches(sources, signal, classes.normal)
    return signal, stretches, notes + more


def refit(parent: Parent, entries: Sequence[Entry], options: PumpOptions) -> Fitted:
    (spec, old), classes = read_store(parent.model_dir), parent.classes
    stretches = [stretch for stretch in old if stretch.origin.digest not in parent.forget]
    if not entries:
        return fit_model(stretches, spec, classes, options, [])
    first_number = max(stretch.origin.number for stretch in old) + 1
    with progress(f"Reading {len(entries)} recordings"):
        sources, notes = _open(entries, classes, options, first_number, are_events=True)
        new, more = read_stretches(sources, spec, classes.normal, spec.stopped_rms)
    return fit_model(stretches + new, spec, classes, options, notes + more)


def _open(
    entries: Sequence[Entry],
    classes: Classes,
    options: PumpOptions,
    first_number: int = 0,
    are_events: bool = False,
) -> tuple[list[LabelledRecording], list[str]]:
    labels = class_indices(classes, [entry.label for entry in entries])
    sources, notes, seen = [], [], set()
    for number, (entry, label) in enumerate(zip(entries, labels, strict=True), first_number):
        if label < 0:
            continue
        if (entry.file, entry.channels) in seen:
            raise ValvewatchError(
                f"{entry.file} is listed twice, so it could be tested on itself; keep one row"
            )
        seen.add((entry.file, entry.channels))
        name, recording = entry.file.name, entry.open(options.reading)
        if recording.rate_hz is None:
            raise ValvewatchError(
                f"{entry.file} does not give its sampling rate; put it, in Hz, in the manifest's "
                "rate column (--rate is the model's rate)"
            )
        origin = Origin(
            file=name,
            digest=file_digest(entry.file),
            number=number,
            label=classes.names[label],
            group=entry.group,
            event=are_events or entry.reason is not None,
            speed_rpm=entry.speed_rpm or options.machine.speed_rpm,
        )
        sources.append(LabelledRecording(recording, origin, chosen=bool(entry.channels)))
        notes += [note.replace(str(recording.path), name) for note in recording.notes()]
    if len(sources) < len(entries):
        notes.append(f"Left out {len(entries) - len(sources)} recordings with a blank label.")
    return sources, notes
