"""An asset's captures by event, and their labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import get_args

from edge.decision import UNKNOWN
from edge.errors import ValvewatchError
from edge.field.capture import Reason
from edge.names import MISSING_WORDS, fold
from trainer.classes import NORMAL_NAMES
from trainer.console.versions import Version, version
from trainer.field.folder import AssetFolder, Pulled

_REASONS: tuple[Reason, ...] = get_args(Reason)  # by rising gravity
_CACHED_ASSETS = 1024


@dataclass(frozen=True, slots=True)
class EventView:
    id: str
    time: str
    reason: Reason
    diagnosis: str
    labels: list[str]  # more than one if its captures differ; "" stands for none
    captures: list[str]


def captures(folder: AssetFolder) -> Sequence[Pulled]:
    """Oldest first."""
    return _captures(folder, version(folder.path / "captures.jsonl"))


def labels(folder: AssetFolder) -> Mapping[str, str]:
    return _labels(folder, version(folder.manifest))


@lru_cache(_CACHED_ASSETS)
def _captures(folder: AssetFolder, _: Version) -> list[Pulled]:
    return sorted(folder.captures(), key=lambda pulled: pulled.info.time)


@lru_cache(2)
def _labels(folder: AssetFolder, _: Version) -> dict[str, str]:
    return folder.labels()


def events(folder: AssetFolder, only: Collection[str] | None = None) -> list[EventView]:
    """Newest first."""
    grouped: dict[str, list[Pulled]] = {}
    for pulled in captures(folder):
        if only is None or pulled.info.event in only:
            grouped.setdefault(pulled.info.event, []).append(pulled)
    given = labels(folder)
    return [_event(own, given) for own in reversed(grouped.values())]


def _event(own: Sequence[Pulled], given: Mapping[str, str]) -> EventView:
    gravest = max((pulled.info for pulled in own), key=lambda info: _REASONS.index(info.reason))
    said = gravest.diagnosis
    diagnosis = ""
    if said and (said.model or said.quality != "good"):
        diagnosis = said.quality.value if said.state == UNKNOWN else said.state
    return EventView(
        id=gravest.event,
        time=own[0].info.time,
        reason=gravest.reason,
        diagnosis=diagnosis,
        labels=sorted({given.get(pulled.file, "") for pulled in own}),
        captures=[pulled.info.id for pulled in own],
    )


def waiting_count(folder: AssetFolder) -> int:
    """The events, other than routine ones, that lack a label."""
    return _waiting_count(folder, version(folder.manifest, folder.path / "captures.jsonl"))


@lru_cache(_CACHED_ASSETS)
def _waiting_count(folder: AssetFolder, _: Version) -> int:
    notable = [pulled for pulled in captures(folder) if pulled.info.reason != "schedule"]
    given = labels(folder) if notable else {}
    return len({pulled.info.event for pulled in notable if pulled.file not in given})


def label_events(
    folder: AssetFolder, ids: Collection[str], label: str | None
) -> dict[str, str | None]:
    """Label every capture of these events, or with None unlabel it. Returns what undoes it."""
    if label is not None and fold(label) in {UNKNOWN, *MISSING_WORDS}:
        raise ValvewatchError(f"{label!r} cannot be a class; leave such an event without a label")
    files = [pulled.file for pulled in captures(folder) if pulled.info.event in ids]
    undo = folder.set_labels(dict.fromkeys(files, label)) if files else {}
    if not undo:
        raise ValvewatchError(f"{folder.manifest} lists no capture of that event")
    return undo


def restore_labels(folder: AssetFolder, undo: Mapping[str, str | None]) -> set[str]:
    """Returns the events that it touched."""
    touched = {pulled.info.event for pulled in captures(folder) if pulled.file in undo}
    if touched:
        folder.set_labels(undo)
    return touched


def normal_name(folder: AssetFolder, classes: Sequence[str]) -> str:
    """What healthy is called here: as in the running model's `classes`, or else in the labels."""
    used = (label for label in labels(folder).values() if fold(label) in NORMAL_NAMES)
    return classes[0] if classes else next(used, NORMAL_NAMES[0])


def labelled_normal(folder: AssetFolder, normal: str) -> list[Pulled]:
    given, names = labels(folder), {fold(normal), *NORMAL_NAMES}
    return [pulled for pulled in captures(folder) if fold(given.get(pulled.file, "")) in names]
