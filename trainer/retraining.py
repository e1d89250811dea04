"""Brings a model in line with the labels, and compares the result with the model that runs."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from codegen.build import build
from codegen.modeldir import (
    COMPARISON_FILE,
    RECIPE_FILE,
    Recipe,
    file_digest,
    read_assurance,
    read_recipe,
)
from edge.basics.files import new_directory
from edge.basics.names import fold
from edge.bundles.manifest import Rival
from edge.errors import ValvewatchError
from edge.field.cautions import lost_classes
from edge.models.protocol import Model
from trainer.classes import extend_classes
from trainer.comparison import Compared, compare, hold_out, not_compared, unmeasurable
from trainer.field import review
from trainer.field.review import Listed
from trainer.progress import say
from trainer.readers import Entry, read_manifest
from trainer.report.subject import Subject, field_assets
from trainer.training import extend


@dataclass(frozen=True, kw_only=True)
class Retrained(Compared):
    unvalidated: tuple[str, ...]
    lost: tuple[str, ...]  # classes that only the running model has
    warnings: tuple[str, ...]
    new_captures: int
    relabelled: int
    forgotten: int
    unlabelled: int
    already_learned: int

    def lines(self) -> list[str]:
        lines = [
            f"Learned from {self.new_captures} new capture(s); left out {self.unlabelled} with no "
            f"label and {self.already_learned} already in the model."
        ]
        if self.relabelled or self.forgotten:
            lines.append(
                f"Of those in the model, {self.relabelled} took a new label and "
                f"{self.forgotten} were taken out."
            )
        lines += [f"Warning: {warning}" for warning in self.warnings]
        lines += [f"{name} is unvalidated: it was seen in one event." for name in self.unvalidated]
        lines += [f"{name} is lost: only the running model can name it." for name in self.lost]
        if self.running and self.candidate:
            lines.append(f"On {len(self.events)} event(s) held out from the candidate:")
            lines += [
                f"  {name:<10} false alarms {own.false_alarms:.1%}, misses {own.misses:.1%}, "
                f"mean mistake cost {own.cost:.3f}"
                for name, own in (("running", self.running), ("candidate", self.candidate))
            ]
        return [*lines, self.advice]


@dataclass(frozen=True)
class _Changes:
    """How the manifests differ from what a model has learned. Files go by their digests."""

    wanted: dict[str, Listed]  # all that the next model should hold of them, each with its label
    changed: dict[str, Listed]  # those of `wanted` that are new, or have another label
    forget: set[str]
    unlabelled: int
    assumed: tuple[str, ...]
    warnings: tuple[str, ...]


def retrain(
    model_dir: Path,
    manifests: Sequence[Path],
    out: Path,
    quick: bool = False,
    running: Model | None = None,
) -> Retrained:
    """Write a model that follows every label, after trying the recipe with events held out.

    `running` is the model to compare with, by default the one in `model_dir`.
    """
    recipe = read_recipe(model_dir)
    changes = _changes(recipe, [entry for path in manifests for entry in read_manifest(path)])
    with new_directory(out) as draft:
        compared, assets = _compare_held_out(model_dir, recipe, changes, quick, running)
        say("Training on everything")
        entries = [item.entry for item in changes.changed.values()]
        asset = field_assets(item.entry.file for item in changes.wanted.values())
        subject = Subject.of(out, [entry.file for entry in entries], asset, parent=model_dir)
        subject = replace(subject, assumed=changes.assumed, warnings=changes.warnings)
        extend(model_dir, entries, draft, quick, forget=changes.forget, subject=subject)
        final, before = read_recipe(draft), running.bundle.manifest if running else recipe
        relabelled = len(changes.changed.keys() & recipe.learned.keys())
        result = Retrained(
            **vars(compared),
            unvalidated=final.unvalidated,
            lost=tuple(lost_classes(before.classes.names, final.classes.names)),
            warnings=read_assurance(draft).warnings,
            new_captures=len(entries) - relabelled,
            relabelled=relabelled,
            forgotten=len(changes.forget),
            unlabelled=changes.unlabelled,
            already_learned=len(changes.wanted) - len(entries),
        )
        rival = _rival(model_dir, running, assets)
        final.model_copy(update={"comparison": result.comparison, "rival": rival}).save(draft)
        (draft / COMPARISON_FILE).write_text(json.dumps(asdict(result), indent=2))
    return result


def _changes(recipe: Recipe, entries: Sequence[Entry]) -> _Changes:
    listed = review.with_captures([replace(e, group=e.group or e.file.name) for e in entries])
    listed.sort(key=lambda item: item.pulled.info.time if item.pulled else "")  # oldest first
    digests = {item.entry.file: _digests(item) for item in listed}
    normal, assumed = recipe.classes.normal, _assumed(recipe, listed, digests)
    blank = {file for file, own in digests.items() if own and own[0] in assumed}
    kept, warnings = review.filter_learnable(listed, normal, blank)
    wanted: dict[str, Listed] = {}
    for item in (item for item in kept if item.entry.label):
        first = wanted.setdefault(digests[item.entry.file][0], item).entry
        if fold(first.label or "") != fold(item.entry.label or ""):
            raise ValvewatchError(
                f"{item.entry.file} is labelled {item.entry.label!r}, and the same data is "
                f"labelled {first.label!r} as {first.file}; give it one label"
            )
    assumed -= wanted.keys()
    for item in (item for item in kept if item.entry.file in blank):
        healthy = replace(item, entry=replace(item.entry, label=normal))
        wanted.setdefault(digests[item.entry.file][0], healthy)
    changed = {
        digest: item
        for digest, item in wanted.items()
        if fold(recipe.learned.get(digest) or "") != fold(item.entry.label or "")
    }
    forget = {d for own in digests.values() for d in own if recipe.learned.get(d)} - wanted.keys()
    unlabelled = sum(not (entry.label or entry.file in blank) for entry in entries)
    if not (changed or forget):
        raise ValvewatchError(
            f"nothing to learn: of {len(entries)} captures {unlabelled} have no label and "
            f"{len(wanted)} are in the model. {' '.join(warnings) or 'Label some more first.'}"
        )
    warnings += review.label_warnings(list(changed.values()), normal)
    return _Changes(
        wanted, changed, forget, unlabelled, tuple(sorted(assumed - forget)), tuple(warnings)
    )


def _digests(item: Listed) -> list[str]:
    """The file's, and the one that it had when it was pulled, should it be edited or deleted."""
    now = file_digest(item.entry.file) if item.entry.file.is_file() else None
    return list(filter(None, [now, item.pulled.digest if item.pulled else None]))


def _assumed(recipe: Recipe, listed: Sequence[Listed], digests: dict[Path, list[str]]) -> set[str]:
    """What the model took as healthy with no label, so that a blank one has not been cleared."""
    if recipe.format > 1:
        return set(recipe.assumed)
    # Version 1 does not say. If none of its healthy files has a label now, none had.
    healthy = {digest for digest, label in recipe.learned.items() if label == recipe.classes.normal}
    labelled = (digests[item.entry.file] for item in listed if item.entry.label)
    return healthy if all(map(healthy.isdisjoint, labelled)) else set()


def _compare_held_out(
    model_dir: Path, recipe: Recipe, changes: _Changes, quick: bool, running: Model | None
) -> tuple[Compared, tuple[str, ...]]:
    """Train without some events and compare on them. Also the assets that it holds for."""
    events: defaultdict[str, dict[str, Listed]] = defaultdict(dict)
    for digest, item in changes.wanted.items():
        events[item.entry.group or ""][digest] = item
    entries = {event: [item.entry for item in own.values()] for event, own in events.items()}
    new = {event for event, own in events.items() if own.keys() <= changes.changed.keys()}
    there = {event: own for event, own in entries.items() if all(e.file.exists() for e in own)}
    chosen = hold_out(there, new, recipe.classes.normal)
    held = {digest: item for event in chosen for digest, item in events[event].items()}
    normal = fold(recipe.classes.normal)
    assets = defaultdict[bool, set[str | None]](set)  # by whether the capture is healthy
    for item in held.values():
        assets[fold(item.entry.label or "") == normal].add(field_assets([item.entry.file]))
    if unknown := unmeasurable(assets):
        return unknown, ()
    say(f"Trying the recipe with {len(chosen)} event(s) held out")
    classes = extend_classes(recipe.classes, [own.entry.label for own in changes.changed.values()])
    rest = [item.entry for digest, item in changes.changed.items() if digest not in held]
    seen = _withheld_from_running(recipe, held.keys() - changes.changed.keys())
    try:
        candidate = _trial(model_dir, rest, changes.forget | held.keys(), quick)
        if seen and not running:
            running = _trial(model_dir, [], seen, quick)
    except ValvewatchError as error:  # too little may be left
        return not_compared(f"with events held out, {error}"), ()
    running = running or _built(model_dir)
    compared = compare([item.entry for item in held.values()], running, candidate, classes)
    return compared, tuple(sorted(filter(None, assets[True] & assets[False])))


def _withheld_from_running(recipe: Recipe, held: set[str]) -> set[str]:
    """What the running model's recipe must do without too, short of losing a class."""
    others = {label for digest, label in recipe.learned.items() if digest not in held}
    return {digest for digest in held if others & {recipe.learned[digest], None}}


def _trial(model_dir: Path, entries: Sequence[Entry], forget: set[str], quick: bool) -> Model:
    with tempfile.TemporaryDirectory() as scratch:
        extend(model_dir, entries, out := Path(scratch, "trial"), quick, forget=forget)
        return _built(out)


def _built(model_dir: Path) -> Model:
    with tempfile.TemporaryDirectory() as scratch:
        return build(model_dir, Path(scratch, "trial.vwb"), Ed25519PrivateKey.generate()).model


def _rival(model_dir: Path, running: Model | None, assets: tuple[str, ...]) -> Rival:
    if running:
        return Rival(name=f"model {running.bundle.id}", assets=assets, bundle=running.bundle.id)
    recipe = file_digest(model_dir / RECIPE_FILE)
    return Rival(name=model_dir.resolve().name, assets=assets, recipe=recipe)
