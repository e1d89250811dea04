"""Chooses the captures that another is shown against."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edge.domain.capture import RUNNING
from edge.errors import ValvewatchError
from trainer.console import labelling
from trainer.console.cache import cached
from trainer.field.folder import AssetFolder, Pulled

_MOST_CAPTURES = 5


@dataclass(frozen=True)
class Baseline:
    captures: Sequence[Pulled]
    text: str  # which they are, for the user


def find_capture(folder: AssetFolder, id_: str) -> Pulled:
    for pulled in labelling.captures(folder):
        if pulled.info.id == id_:
            return pulled
    raise ValvewatchError(f"{folder.path} has no capture {id_}")


def choose_baseline(folder: AssetFolder, shown: Pulled, normal: str) -> Baseline:
    """Captures labelled normal, spread over their time, or else the earliest routine ones."""
    present = _listing(folder.path / "captures")  # some may have been deleted to make room

    def fits(other: Pulled) -> bool:
        ours, theirs = shown.info, other.info
        same_input = (ours.rate_hz, ours.channels) == (theirs.rate_hz, theirs.channels)
        is_there = other.whole.rpartition("/")[2] in present
        return same_input and is_there and shown.event != other.event and other.judged in RUNNING

    if healthy := list(filter(fits, labelling.labelled_normal(folder, normal))):
        count = min(len(healthy), _MOST_CAPTURES)
        chosen = [healthy[i * (len(healthy) - 1) // max(count - 1, 1)] for i in range(count)]
        which = f"{count} of {len(healthy)}" if count < len(healthy) else str(count)
        return Baseline(chosen, f"{which} capture(s) labelled {normal}, {_dates(chosen)}")
    given = labelling.labels(folder)
    routine = [
        pulled
        for pulled in labelling.captures(folder)
        if pulled.info.reason == "schedule"
        and pulled.info.event == pulled.info.id  # else it fell in an abnormal episode
        and pulled.judged != "abnormal"
        and pulled.file not in given
        and fits(pulled)
    ][:_MOST_CAPTURES]
    if routine:
        text = f"the earliest {len(routine)} routine capture(s), {_dates(routine)}"
        return Baseline(routine, f"{text}, since no other is labelled {normal}")
    return Baseline([], f"none, since no other capture is routine or labelled {normal}")


@cached(2)
def _listing(folder: Path) -> set[str]:
    return {entry.name for entry in os.scandir(folder)}


def _dates(captures: Sequence[Pulled]) -> str:
    return " to ".join(dict.fromkeys(captures[at].info.time[:10] for at in (0, -1)))
