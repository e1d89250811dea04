"""From a manifest's entries to a model directory, for any family of model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Protocol, TypeVar

from codegen.modeldir import REPORT_FILE, Recipe, Stored, file_digest, read_recipe, write_files
from edge.basics.files import new_directory
from edge.domain.calibration import Calibration
from edge.domain.decision import Classes
from edge.errors import ValvewatchError
from edge.models.families import family_of
from trainer.classes import extend_classes
from trainer.field.review import for_new_model
from trainer.options import TrainOptions
from trainer.readers import Entry
from trainer.report.page import Page
from trainer.report.subject import Subject
from trainer.result import TrainingResult

_Options = TypeVar("_Options", bound=TrainOptions)


@dataclass(frozen=True)
class Fitted:
    """What a model directory is written from."""

    classes: Classes  # one alone makes a baseline
    result: TrainingResult
    files: Mapping[str, Stored]  # the family's own: for its compiler, and the data for `refit`
    learned: dict[str, str | None]  # each input file's digest -> its label, if it has one
    unvalidated: tuple[str, ...] = ()
    calibration: Calibration = field(default_factory=Calibration)
    report: Page = field(default_factory=Page)


@dataclass(frozen=True)
class Parent:
    """The model that is extended."""

    model_dir: Path
    classes: Classes  # its own, and those of the new labels
    forget: Collection[str]  # the digests of the files to take out of its data


class Trainer(Protocol[_Options]):
    """A family's module in this package."""

    OPTIONS: type[_Options]

    def fit(self, entries: Sequence[Entry], options: _Options) -> Fitted:
        """An entry's label may be blank."""

    def refit(self, parent: Parent, entries: Sequence[Entry], options: _Options) -> Fitted:
        """Fit on the parent's stored data and the labelled `entries`. A group is one event."""


def train(
    kind: str,
    entries: Sequence[Entry],
    out: Path,
    options: TrainOptions | None = None,
    asset: str | None = None,
) -> TrainingResult:
    """Write the model directory `out`. `options` are of the family's own class."""
    trainer = trainer_of(kind)
    options = options or trainer.OPTIONS()
    if not entries:
        raise ValvewatchError(
            "there is nothing to train on; name a file, or list one in a manifest"
        )
    entries, subject = for_new_model(entries, options.classes, out, asset)
    with new_directory(out) as draft:
        return _write(draft, kind, trainer.fit(entries, options), options, subject)


def extend(
    model_dir: Path,
    entries: Sequence[Entry],
    out: Path,
    quick: bool = False,
    *,
    forget: Collection[str] = (),
    subject: Subject | None = None,
) -> TrainingResult:
    """Train by the stored recipe on the stored data and the labelled `entries`.

    A file that is given again replaces its earlier self, and those whose digests are in `forget`
    are taken out.
    """
    recipe = read_recipe(model_dir)
    trainer = trainer_of(recipe.kind)
    options = trainer.OPTIONS.model_validate(recipe.options | {"quick": quick})
    entries = [entry for entry in entries if entry.label]
    if not (entries or forget):
        raise ValvewatchError("none of the captures has a label; label some first")
    files = [entry.file for entry in entries]
    classes = extend_classes(recipe.classes, [entry.label for entry in entries])
    parent = Parent(model_dir, classes, {*forget, *map(file_digest, files)})
    subject = subject or Subject.of(out, files, parent=model_dir)
    with new_directory(out) as draft:
        return _write(draft, recipe.kind, trainer.refit(parent, entries, options), options, subject)


def trainer_of(kind: str) -> Trainer[TrainOptions]:
    return import_module(family_of(kind).trainer)


def _write(
    model_dir: Path, kind: str, fitted: Fitted, options: TrainOptions, subject: Subject
) -> TrainingResult:
    Recipe(
        kind=kind,
        classes=fitted.classes,
        baseline=len(fitted.classes.names) == 1,
        unvalidated=fitted.unvalidated,
        calibration=fitted.calibration,
        learned=fitted.learned,
        assumed=subject.assumed,
        options=options.model_dump(mode="json"),
    ).save(model_dir)
    write_files(model_dir, fitted.files)
    result = fitted.result.with_warnings(list(subject.warnings))
    result.save(model_dir)
    fitted.report.write(
        model_dir / REPORT_FILE, kind=kind, subject=subject, result=result, classes=fitted.classes
    )
    return result
