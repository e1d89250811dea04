"""The folder of model directories: what is in it, and training and building into it."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from codegen.build import build
from codegen.modeldir import (
    COMPARISON_FILE,
    RECIPE_FILE,
    REPORT_FILE,
    SPEC_FILE,
    Assurance,
    file_digest,
    read_assurance,
    read_recipe,
    read_record,
)
from edge.basics.records import Part
from edge.bundles.bundle import bundle_id, read_bundle, read_bundle_bytes
from edge.bundles.manifest import Comparison, Rival
from edge.bundles.signatures import public_line
from edge.domain.observations import InputType
from edge.domain.status import AssetStatus
from edge.errors import ValvewatchError
from edge.field.cautions import comparison_on, lost_classes
from edge.machinery.machine import Machine
from edge.models.families import FAMILIES, family_of
from trainer.classes import ClassOptions
from trainer.console import labelling
from trainer.console.cache import cached
from trainer.console.jobs import Job
from trainer.field.folder import AssetFolder
from trainer.inference import open_model
from trainer.progress import say
from trainer.readers import Entry
from trainer.retraining import retrain
from trainer.training import train, trainer_of

_BUNDLES_FOLDER = "bundles"
_ORIGIN_FILE = "origin.json"


@dataclass(frozen=True)
class ModelView:
    """A model directory, as it concerns one asset and the model that runs there."""

    name: str
    trained_ms: float
    problem: str | None = None
    reads: InputType | None = None
    classes: tuple[str, ...] = ()
    baseline: bool = False
    unvalidated: tuple[str, ...] = ()
    lost: tuple[str, ...] = ()  # classes that only the running model has
    assurance: Assurance | None = None
    has_report: bool = False
    needs_force: bool = False
    comparison: Comparison | None = None
    comparison_note: str = ""  # why `retrained` does not hold here
    retrained: dict[str, Any] | None = None  # as `retrain` wrote it
    origin: dict[str, str] | None = None  # its parent, and what it was compared with
    ids: tuple[str, ...] = ()  # of its bundles, as gateways name them


class _Described(Part):
    """The part of a model's spec that holds its machine file."""

    machine: Machine | None = None


class ModelStore:
    def __init__(self, path: Path, key: Ed25519PrivateKey) -> None:
        self.path, self._key = path.absolute(), key

    def models(
        self, reads: InputType | None, asset: str, status: AssetStatus | None
    ) -> list[ModelView]:
        """Those for that type of input, if it is known, and any that are damaged. Newest first."""
        ids = {folder: self._ids(folder) for folder in self._folders()}
        running = [folder for folder in ids if status and status.model in ids[folder]]
        marks = {file_digest(folder / RECIPE_FILE) for folder in running}

        def holds(folder: Path, rival: Rival | None) -> bool:
            """Once a model runs, how it did against the one before is still worth showing."""
            if not (status and rival) or folder in running:
                return True
            return rival.bundle == status.model if rival.bundle else rival.recipe in marks

        classes = status.classes if status else ()
        described = (_describe(f, own, asset, classes, partial(holds, f)) for f, own in ids.items())
        found = [model for model in described if not reads or model.reads in (reads, None)]
        return sorted(found, key=lambda model: -model.trained_ms)

    def names(self) -> dict[str, str]:
        """Each model directory's name, by the ids that gateways know it by."""
        with suppress(OSError):  # such as a folder that is being moved; the fleet must still show
            return {id_: folder.name for folder in self._folders() for id_ in self._ids(folder)}
        return {}

    def machine(self, *ids: str | None) -> Machine | None:
        """That of the first of these models whose folder is here and can be read."""
        names = self.names()
        for name in (names[id_] for id_ in ids if id_ in names):
            with suppress(ValvewatchError, OSError):  # its card says what is wrong
                return read_record(self.path / name / SPEC_FILE, _Described).machine
        return None

    def report(self, name: str) -> str:
        return (self.folder(name) / REPORT_FILE).read_text("utf-8", errors="replace")

    def folder(self, name: str) -> Path:
        for folder in self._folders():
            if folder.name == name:
                return folder
        raise ValvewatchError(f"{self.path} has no model directory {name!r}")

    def train_baseline(self, job: Job, asset: AssetFolder, normal: str, quick: bool) -> str:
        healthy = labelling.labelled_normal(asset, normal)
        if not healthy:
            raise ValvewatchError(f"no capture is labelled {normal}; label the healthy ones first")
        kind = next(name for name, f in FAMILIES.items() if f.reads is healthy[-1].input_type)
        entries = [Entry(asset.resolve(p.file), normal, p.group) for p in healthy]
        with self._draft(f"{asset.path.name}-baseline") as draft:
            job.say(f"Learning from {len(healthy)} capture(s) labelled {normal}")
            job.run_child(partial(_train_baseline, kind, entries, draft, quick))
        return f"Trained {self.path / draft.name}"

    def retrain(
        self, job: Job, asset: AssetFolder, parent: Path, running: str | None, quick: bool
    ) -> str:
        """Compare with the model of id `running` where that is fair, or else with `parent`."""
        rival, bundle = self._find(running) or (parent, None)
        if rival == parent or _has_seen_test_data(rival, parent, asset):
            rival, bundle = parent, None
        signer = public_line(self._key)
        with self._draft(asset.path.name) as draft:
            job.say(f"Retraining {parent.name}, to be compared with {rival.name}")
            job.run_child(partial(_retrain, parent, asset.manifest, draft, quick, bundle, signer))
            origin = {"parent": parent.name, "rival": rival.name}
            (draft / _ORIGIN_FILE).write_text(json.dumps(origin))
            return f"Trained {draft.name}. {_read_json(draft / COMPARISON_FILE)['advice']}"

    def build(self, job: Job, folder: Path) -> Path:
        """A bundle of `folder` with our signature, compiled unless there is a current one."""
        trained_ns = (folder / RECIPE_FILE).stat().st_mtime_ns
        bundle = self._own_bundle(folder)
        if not (
            bundle.exists() and bundle.stat().st_mtime_ns > trained_ns and self._is_ours(bundle)
        ):
            job.say(f"Compiling and signing {folder.name}")
            job.run_child(partial(_build, folder, bundle, self._key.private_bytes_raw()))
        return bundle

    def _folders(self) -> list[Path]:
        return [recipe.parent for recipe in self.path.glob(f"[!.]*/{RECIPE_FILE}")]

    def _find(self, id_: str | None) -> tuple[Path, Path] | None:
        """The folder and the bundle of that id, if it has our signature."""
        for folder in self._folders():
            for bundle in self._bundles(folder):
                if _id(bundle) == id_ and self._is_ours(bundle):
                    return folder, bundle
        return None

    def _own_bundle(self, folder: Path) -> Path:
        return self.path / _BUNDLES_FOLDER / f"{folder.name}.vwb"

    def _bundles(self, folder: Path) -> list[Path]:
        """Ours, and one that the user has built beside the folder, which we never overwrite."""
        own = self._own_bundle(folder)
        return [path for path in (own, self.path / own.name) if path.is_file()]

    def _ids(self, folder: Path) -> tuple[str, ...]:
        return tuple(map(_id, self._bundles(folder)))

    def _is_ours(self, bundle: Path) -> bool:
        try:
            read_bundle(bundle, [public_line(self._key)])
        except ValvewatchError:
            return False
        return True

    @contextmanager
    def _draft(self, stem: str) -> Iterator[Path]:
        """Where a child may write a model. It joins the others if the block succeeds."""
        names = (f"{stem}-{datetime.now(UTC):%Y%m%d}-{number}" for number in count(1))
        name = next(name for name in names if not (self.path / name).exists())
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=self.path) as scratch:
            yield Path(scratch, name)
            Path(scratch, name).rename(self.path / name)


def _train_baseline(kind: str, entries: list[Entry], out: Path, quick: bool) -> None:
    classes = ClassOptions(normal=entries[0].label, baseline=True)
    options = trainer_of(kind).OPTIONS(classes=classes, quick=quick)
    say(train(kind, entries, out, options).summary())


def _retrain(
    parent: Path, manifest: Path, out: Path, quick: bool, rival: Path | None, signer: str
) -> None:
    running = open_model(rival, [signer]) if rival else None
    say("\n".join(retrain(parent, [manifest.absolute()], out, quick, running).lines()))


def _build(folder: Path, out: Path, key: bytes) -> None:
    say("\n".join(build(folder, out, Ed25519PrivateKey.from_private_bytes(key)).notes))


def _describe(
    folder: Path,
    ids: tuple[str, ...],
    asset: str,
    running_classes: tuple[str, ...],
    holds: Callable[[Rival | None], bool],
) -> ModelView:
    trained_ms = (folder / RECIPE_FILE).stat().st_mtime * 1000
    try:
        recipe, assurance = read_recipe(folder), read_assurance(folder)
        reads = family_of(recipe.kind).reads
        retrained, origin = (_read_json(folder / f) for f in (COMPARISON_FILE, _ORIGIN_FILE))
    except (ValvewatchError, ValueError) as error:  # one damaged folder must not hide the rest
        return ModelView(folder.name, trained_ms, str(error))
    comparison, note = comparison_on(asset, recipe.comparison, recipe.rival, holds(recipe.rival))
    return ModelView(
        folder.name,
        trained_ms,
        reads=reads,
        classes=recipe.classes.names,
        baseline=recipe.baseline,
        unvalidated=recipe.unvalidated,
        lost=tuple(lost_classes(running_classes, recipe.classes.names)),
        assurance=assurance,
        has_report=(folder / REPORT_FILE).is_file(),
        needs_force=recipe.comparison == "worse",
        comparison=comparison,
        comparison_note=note if comparison != recipe.comparison else "",
        retrained=retrained,
        origin=origin,
        ids=ids,
    )


def _has_seen_test_data(rival: Path, parent: Path, asset: AssetFolder) -> bool:
    """Whether `rival` has trained on a capture that retraining `parent` might hold out."""
    extra = read_recipe(rival).learned.keys() - read_recipe(parent).learned.keys()
    files = map(asset.resolve, labelling.labels(asset))
    return bool(extra) and any(file.exists() and file_digest(file) in extra for file in files)


@cached(1024)
def _id(bundle: Path) -> str:
    return bundle_id(read_bundle_bytes(bundle))


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else None
