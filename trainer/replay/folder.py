"""Writes a replay as a field folder, as if its gateway had been pulled."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from edge.basics.arrays import Doubles
from edge.domain.capture import Capture
from edge.domain.decision import Verdicts
from edge.domain.messages import Alarm, Diagnosis
from edge.domain.summaries import HOUR_S, Summaries
from edge.errors import ValvewatchError
from trainer.field import history
from trainer.field.folder import AssetFolder, FieldFolder, Pulled
from trainer.field.hours import add_hours
from trainer.replay.driver import Listeners

STATION = "replay"  # so that no replay mixes with what a gateway really saw
_WRITERS = 4


class AssetWriter:
    """Holds what has come since the last `flush`."""

    def __init__(self, folder: AssetFolder, model: str) -> None:
        self.folder, self._model = folder, model
        self._messages: list[Alarm | Diagnosis] = []
        self._frames: list[pl.DataFrame] = []
        self._summaries: list[Summaries] = []
        self._captures: list[Pulled] = []
        self._numbers = Counter[type]()

    def listeners(self) -> Listeners:
        return Listeners(self.add_message, self.add_message, self._add_capture, self.add_summaries)

    def add_message(self, message: Alarm | Diagnosis) -> None:
        self._numbers[type(message)] += 1
        numbered = {"epoch": STATION, "seq": self._numbers[type(message)]}
        self._messages.append(message.model_copy(update=numbered))

    def add_summaries(self, part: Summaries) -> None:
        self._summaries.append(part)

    def add_verdicts(self, at: Doubles, verdicts: Verdicts) -> None:
        """Keeps those that a full journal would: each change, and one an hour."""
        marks = at // HOUR_S, verdicts.predicted, verdicts.quality, verdicts.severity
        kept = np.flatnonzero(np.diff(marks, prepend=np.nan).any(axis=0))
        first = self._numbers[Diagnosis] + 1
        self._numbers[Diagnosis] += len(kept)
        own = verdicts.take(kept)
        self._frames.append(history.trend_of(own, at[kept], STATION, first, self._model))

    def flush(self) -> None:
        history.add_messages(lambda _: self.folder, self._messages)
        if self._frames:
            history.add_trend(self.folder, pl.concat(self._frames))
        add_hours(self.folder, self._summaries)
        if self._captures:
            self.folder.register(self._captures)
            self.folder.complete_manifest()
        self._messages, self._frames, self._summaries, self._captures = [], [], [], []

    def close(self) -> None:
        self.flush()
        history.export(self.folder)

    def _add_capture(self, capture: Capture) -> None:
        self._captures.append(self.folder.write_files(capture))


class FieldWriter:
    def __init__(self, path: Path, model: str) -> None:
        self._field, self._model, self._address = FieldFolder(path), model, f"{STATION}/{model}"
        self.assets: dict[str, AssetWriter] = {}

    def asset(self, name: str) -> AssetWriter:
        folder = self._field.asset(self._address, name)
        if folder.path.exists():
            raise ValvewatchError(
                f"{folder.path} holds an earlier replay of this model; delete it, or choose "
                "another --out"
            )
        self.assets[name] = AssetWriter(folder, self._model)
        return self.assets[name]

    def each(self, write: Callable[[AssetWriter], None]) -> None:
        """Several at once, since writing waits for the disk and polars frees the interpreter."""
        with ThreadPoolExecutor(_WRITERS) as pool:
            list(pool.map(write, self.assets.values()))


@contextmanager
def field_writer(path: Path | None, model: str) -> Iterator[FieldWriter | None]:
    """A replay that fails leaves no half of a history behind."""
    field = FieldWriter(path, model) if path else None
    try:
        yield field
        if field:
            field.each(AssetWriter.close)
    except BaseException:
        for asset in field.assets.values() if field else ():
            shutil.rmtree(asset.folder.path, ignore_errors=True)
        raise
