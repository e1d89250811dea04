"""A model directory: the files that every family has, and how a family stores its own."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias, TypeVar
from zipfile import BadZipFile

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import to_json

from edge.basics.files import write_atomically
from edge.basics.records import Record, require_format
from edge.bundles.manifest import Comparison, Manifest, Rival
from edge.domain.calibration import Calibration
from edge.domain.decision import Classes
from edge.errors import ValvewatchError, explain

MODEL_FORMAT = 2
RECIPE_FILE = "recipe.json"
METRICS_FILE = "metrics.json"
REPORT_FILE = "report.html"
COMPARISON_FILE = "comparison.json"
SPEC_FILE = "spec.json"
DATA_FILE, DATA_INDEX_FILE = "data.npz", "data.json"  # what it learned from, and what that is

# Records go into JSON, and named arrays into NPZ. A function writes its file itself.
Stored: TypeAlias = Record | list[Any] | Mapping[str, Any] | Callable[[Path], object]
_Read = TypeVar("_Read")


class Recipe(Record):
    format: int = MODEL_FORMAT
    kind: str
    classes: Classes
    baseline: bool = False
    unvalidated: tuple[str, ...] = ()
    calibration: Calibration = Calibration()
    comparison: Comparison | None = None
    rival: Rival | None = None
    learned: dict[str, str | None] = {}  # each input file's digest -> its label, if it has one
    assumed: tuple[str, ...] = ()  # those that --baseline took as healthy, with no label
    options: dict[str, Any]  # what training was asked, seed included; no paths

    def save(self, model_dir: Path) -> None:
        write_atomically(model_dir / RECIPE_FILE, self.model_dump_json(indent=2).encode())

    def manifest(self, spec: dict[str, Any]) -> Manifest:
        shared = self.model_dump(exclude={"format", "learned", "assumed", "options"})
        return Manifest(**shared, label_column=self.options.get("label"), spec=spec)


class Assurance(Record):
    """The part of `metrics.json` that says how far to trust a model. Version 1 has no verdict."""

    model_config = ConfigDict(extra="ignore")
    verdict: str | None = None
    warnings: tuple[str, ...] = ()


def file_digest(path: Path) -> str:
    """How `retrain` knows a file that a model has already learned from."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def write_files(model_dir: Path, files: Mapping[str, Stored]) -> None:
    for name, content in files.items():
        if callable(content):
            content(model_dir / name)
        elif isinstance(content, Mapping):
            np.savez(model_dir / name, allow_pickle=False, **content)
        else:
            (model_dir / name).write_bytes(to_json(content, indent=1))


def read_record(path: Path, shape: type[_Read]) -> _Read:
    with _reading(path):
        return TypeAdapter(shape).validate_json(path.read_bytes())


def read_arrays(path: Path, build: Callable[..., _Read]) -> _Read:
    """`build` gets the arrays by their names."""
    with _reading(path), np.load(path) as arrays:
        return build(**arrays)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        cause = explain(error) if isinstance(error, ValidationError) else repr(error)
        raise ValvewatchError(
            f"{path} is damaged ({cause}); copy it anew or train again"
        ) from error


def read_assurance(model_dir: Path) -> Assurance:
    path = model_dir / METRICS_FILE
    return read_record(path, Assurance) if path.exists() else Assurance()


def read_recipe(model_dir: Path) -> Recipe:
    path = model_dir / RECIPE_FILE
    if not path.is_file():
        raise ValvewatchError(
            f"{model_dir} is not a model directory: it has no {RECIPE_FILE}. "
            "Give the --out folder of `valvewatch train`"
        )
    with _reading(path):
        fields = json.loads(path.read_bytes())
        require_format(fields["format"], MODEL_FORMAT, path)
        return Recipe.model_validate(fields)
