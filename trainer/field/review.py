"""Holds a manifest's labels against what the gateway said of each capture."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from codegen.modeldir import file_digest
from edge.basics.names import fold
from edge.domain.capture import ROUTINE, RUNNING, Judged
from edge.domain.decision import UNKNOWN
from edge.errors import ValvewatchError
from trainer.classes import NORMAL_NAMES, ClassOptions
from trainer.field import history
from trainer.field.folder import AssetFolder, Pulled
from trainer.readers import Entry
from trainer.report.subject import Subject

_NAMED_FILES = 3


@dataclass(frozen=True)
class Listed:
    """A manifest's row, with its capture if the file lies in a field folder."""

    entry: Entry
    folder: AssetFolder | None = None
    pulled: Pulled | None = None

    @property
    def is_routine(self) -> bool:
        return self.entry.reason in (None, *ROUTINE)

    @property
    def state(self) -> str:
        return self.pulled.state if self.pulled else self.entry.diagnosis or UNKNOWN

    def judged(self, healthy: Collection[str]) -> Judged:
        if self.pulled:
            return self.pulled.judged
        if self.is_routine and fold(self.state) in (UNKNOWN, *healthy):
            return "unjudged" if self.state == UNKNOWN else "normal"
        return "abnormal"


def with_captures(entries: Sequence[Entry]) -> list[Listed]:
    """A capture's own record holds more than the manifest's columns, and nobody edits it."""
    indexes: dict[Path, dict[Path, Pulled]] = {}
    listed = []
    for entry in entries:
        folder = AssetFolder(entry.file.parent.parent)
        if folder.path not in indexes:
            indexes[folder.path] = {folder.path / p.file: p for p in folder.captures()}
        if pulled := indexes[folder.path].get(entry.file):
            listed.append(Listed(replace(entry, reason=pulled.info.reason), folder, pulled))
        else:
            listed.append(Listed(entry))
    return listed


def for_new_model(
    entries: Sequence[Entry], options: ClassOptions, out: Path, asset: str | None
) -> tuple[list[Entry], Subject]:
    """The entries that `train` may learn from, and what its model must record about them."""
    there = [entry for entry in entries if entry.label or entry.file.exists()]
    blank = {entry.file for entry in entries if options.baseline and not entry.label}
    kept, warnings = filter_learnable(with_captures(there), options.normal, blank)
    # An unlabelled capture may be deleted to make room. Any other file was meant to be read.
    wanted = (entry.file for entry in entries if entry.file in blank or not entry.reason)
    if missing := [file for file in wanted if not file.exists()]:
        warnings.append(f"Left out {len(missing)} file(s) that do not exist, {missing[0]} first.")
    if not kept:
        why = " ".join(warnings) or f"There is no file {entries[0].file}."
        raise ValvewatchError(f"nothing is left to learn from. {why}")
    used = [item.entry for item in kept if item.entry.label or item.entry.file in blank]
    subject = replace(
        Subject.of(out, [entry.file for entry in used or there], asset),
        assumed=tuple(file_digest(entry.file) for entry in used if not entry.label),
        warnings=(*warnings, *label_warnings(kept, options.normal)),
    )
    return [item.entry for item in kept], subject


def healthy_names(normal: str | None) -> set[str]:
    return {fold(normal)} if normal else set(NORMAL_NAMES)


def filter_learnable(
    listed: Sequence[Listed], normal: str | None, assumed: Collection[Path]
) -> tuple[list[Listed], list[str]]:
    """Those that may be learned from, and warnings about the rest.

    `assumed` are the unlabelled files that would be taken as healthy.
    """
    healthy = healthy_names(normal)
    alarmed = {item.entry.group for item in listed if not item.is_routine} - {None}
    kept, refused = [], defaultdict(list)
    for item in listed:
        is_used = item.entry.label or item.entry.file in assumed
        if is_used and (why := _why_excluded(item, healthy, item.entry.group in alarmed)):
            refused[why].append(item)
        else:
            kept.append(item)
    return kept, [f"Left out {_named(items)}: {why}." for why, items in refused.items()]


def label_warnings(listed: Sequence[Listed], normal: str | None) -> list[str]:
    """A warning for the labels that the gateway's verdicts contradict."""
    healthy, contradicted = healthy_names(normal), defaultdict(list)
    for item in listed:
        label = item.entry.label
        if label and (said := contradiction(label, item.judged(healthy), item.state, healthy)):
            contradicted[label, said].append(item)
    return [
        f"Check the label {label!r} on {_named(items)}: the gateway said {said}. "
        "The label was learned."
        for (label, said), items in contradicted.items()
    ]


def contradiction(label: str, judged: Judged, state: str, healthy: Collection[str]) -> str | None:
    """What the gateway said, if that is not what `label` says."""
    names_a_fault = fold(state) not in (UNKNOWN, *healthy)
    if judged == "abnormal" and names_a_fault:
        return state if fold(state) != fold(label) else None
    return judged if judged == ("abnormal" if fold(label) in healthy else "normal") else None


def _why_excluded(item: Listed, healthy: Collection[str], in_alarm: bool) -> str | None:
    label, judged = item.entry.label, item.judged(healthy)
    if judged not in RUNNING:
        return (
            "the machine stood still, or an instrument was at fault, so there is nothing to learn"
        )
    if not label and (judged == "abnormal" or not item.is_routine or in_alarm):
        return "the gateway found something wrong, and no label says that all was well"
    if not item.is_routine or (item.pulled and item.pulled.info.judged):
        return None
    # With no verdicts, neither the span nor the event of a routine capture was chosen with care.
    if label and fold(label) not in healthy and judged == "normal" and in_alarm:
        return (
            "the gateway said normal, so the label may only have come with the alarm's event. "
            "If it is right, give the capture a group of its own"
        )
    if len(set(_states_during(item))) > 1:
        return "the gateway's diagnosis changed within it, so one label cannot describe it"
    return None


def _states_during(item: Listed) -> Iterator[str]:
    if not (item.folder and item.pulled and item.entry.file.exists()):
        return
    info = item.pulled.info
    for state, quality in history.verdicts_during(item.folder, item.pulled):
        # Outside an episode, unfamiliar input is the odd row that any healthy machine gives.
        if state != UNKNOWN or (quality == "unfamiliar" and info.event != info.id):
            yield state


def _named(items: Sequence[Listed]) -> str:
    names = ", ".join(item.entry.file.name for item in items[:_NAMED_FILES])
    more = len(items) - _NAMED_FILES
    return f"{names} and {more} more" if more > 0 else names
