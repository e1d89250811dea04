"""An asset's captures by event, and their labels."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import get_args

from pydantic import TypeAdapter, ValidationError

from edge.basics.files import write_atomically
from edge.basics.names import BLANK_WORDS, fold
from edge.domain.capture import RUNNING, Reason
from edge.domain.decision import UNKNOWN
from edge.errors import ValvewatchError
from trainer.classes import NORMAL_NAMES
from trainer.console.cache import cached
from trainer.field.folder import AssetFolder, Pulled

_KEYS_FILE = "label-keys.json"
_REASONS: tuple[Reason, ...] = get_args(Reason)  # by rising gravity
CACHED_ASSETS = 1024


@dataclass(frozen=True, slots=True)
class EventView:
    id: str
    time: str
    reason: Reason
    diagnosis: str
    labels: list[str]  # more than one if its captures differ; "" stands for none
    captures: list[str]
    learnable: bool  # false for standstill or an instrument's fault


@cached(CACHED_ASSETS, lambda folder: [folder.index])
def captures(folder: AssetFolder) -> Sequence[Pulled]:
    """Oldest first."""
    return sorted(folder.captures(), key=lambda pulled: pulled.info.time)


@cached(2, lambda folder: [folder.manifest])
def labels(folder: AssetFolder) -> Mapping[str, str]:
    return folder.labels()


def events(folder: AssetFolder, only: Collection[str] | None = None) -> list[EventView]:
    """Newest first."""
    given = labels(folder)
    return [_event(own, given) for own in reversed(_by_event(folder, only).values())]


def find_groups(folder: AssetFolder, groups: Collection[str]) -> dict[str, EventView]:
    """The events that a manifest, and so a comparison, knows by these `groups`."""
    wanted = {pulled.event: pulled.group for pulled in captures(folder) if pulled.group in groups}
    return {wanted[event.id]: event for event in events(folder, wanted)}


def _by_event(folder: AssetFolder, only: Collection[str] | None) -> dict[str, list[Pulled]]:
    grouped: dict[str, list[Pulled]] = {}
    for pulled in captures(folder):
        if only is None or pulled.event in only:
            grouped.setdefault(pulled.event, []).append(pulled)
    return grouped


def _event(own: Sequence[Pulled], given: Mapping[str, str]) -> EventView:
    gravest = max(own, key=lambda pulled: _REASONS.index(pulled.info.reason))
    return EventView(
        id=gravest.event,
        time=own[0].info.time,
        reason=gravest.info.reason,
        diagnosis=", ".join(dict.fromkeys(filter(None, map(diagnosis_text, [gravest, *own])))),
        labels=sorted({given.get(pulled.file, "") for pulled in own}),
        captures=[pulled.info.id for pulled in own],
        learnable=gravest.judged in RUNNING,
    )


def diagnosis_text(pulled: Pulled) -> str:
    """Empty where there was no model, and nothing wrong with the input."""
    said = pulled.info.diagnosis
    if not said or not (said.model or said.quality != "good"):
        return ""
    return said.quality.value if said.state == UNKNOWN else said.state


@cached(CACHED_ASSETS, lambda folder: [folder.manifest, folder.index])
def waiting_count(folder: AssetFolder) -> int:
    """The events, other than routine ones, that lack a label and could be learned from."""
    notable = [p for p in captures(folder) if p.info.reason != "schedule" and p.judged in RUNNING]
    given = labels(folder) if notable else {}
    return len({pulled.event for pulled in notable if pulled.file not in given})


def label_events(
    folder: AssetFolder, ids: Collection[str], label: str | None, capture: str | None = None
) -> dict[str, str | None]:
    """Label these events, or only one `capture` of them; None unlabels. Returns what undoes it."""
    if label is not None and fold(label) in {UNKNOWN, *BLANK_WORDS}:
        raise ValvewatchError(f"{label!r} cannot be a class; leave such an event without a label")
    given, files = labels(folder), []
    for own in _by_event(folder, ids).values():
        if capture:
            own = [pulled for pulled in own if pulled.info.id == capture]
        elif label:
            own = _not_labelled_apart(own, given)
        files += [pulled.file for pulled in own]
    undo = folder.set_labels(dict.fromkeys(files, label)) if files else {}
    if not undo:
        raise ValvewatchError(f"{folder.manifest} lists no capture of that event")
    return undo


def _not_labelled_apart(own: Sequence[Pulled], given: Mapping[str, str]) -> list[Pulled]:
    """Those with no label, or with the event's commonest."""
    counts = Counter(given.get(pulled.file) for pulled in own)
    usual = max(counts, key=lambda label: (counts[label], label is None))
    return [pulled for pulled in own if given.get(pulled.file) in (None, usual)]


def key_names(folder: AssetFolder, classes: Sequence[str]) -> list[str]:
    """The labels in the order of their number keys. A label keeps its key; normal has the first."""
    path = folder.path / _KEYS_FILE
    stored: list[str] = []
    with suppress(FileNotFoundError, ValidationError):
        stored = TypeAdapter(list[str]).validate_json(path.read_bytes())
    normal, used = normal_name(folder, classes), sorted(set(labels(folder).values()))
    names = {fold(normal): normal}
    for name in (*stored[1:], *classes, *used):
        names.setdefault(fold(name), name)
    if list(names.values()) != stored and captures(folder):
        with suppress(OSError):  # a folder that cannot be written cannot be labelled either
            write_atomically(path, json.dumps(list(names.values()), ensure_ascii=False).encode())
    return list(names.values())


def restore_labels(folder: AssetFolder, undo: Mapping[str, str | None]) -> set[str]:
    """Returns the events that it touched."""
    touched = {pulled.event for pulled in captures(folder) if pulled.file in undo}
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
