"""The field folder that `pull` fills: STATION/GATEWAY/ASSET/, each with ordinary files."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from filelock import FileLock
from pydantic import ValidationError

from codegen.modeldir import file_digest
from edge.basics.files import write_atomically
from edge.basics.records import Record, Versioned, checked_name, require_format
from edge.domain.capture import ROUTINE, Capture, CaptureInfo, Judged, Judgement
from edge.domain.decision import UNKNOWN, Quality
from edge.domain.observations import InputType
from edge.errors import ValvewatchError, explain
from trainer.field.fleet import split_address
from trainer.field.manifest import EditableManifest
from trainer.spreadsheet import write_csv

FIELD_FORMAT = 2
_FORMAT_FILE = "field.json"


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        remedy = "restore it, or pull into a new folder"
        raise ValvewatchError(f"{path} is damaged ({explain(error)}); {remedy}") from None


class Pulled(Record):
    """A capture on the workstation. Paths start at the asset's folder."""

    info: CaptureInfo
    file: str  # the span that a label is about
    whole: str  # with the context before and after; the same as `file` if there is none
    verdicts: str | None = None  # a `Judgement` a line
    digest: str | None = None  # of `file` as it was pulled

    @property
    def input_type(self) -> InputType:
        return InputType.VIBRATION if self.info.rate_hz else InputType.ROWS

    @property
    def state(self) -> str:
        return self.info.diagnosis.state if self.info.diagnosis else UNKNOWN

    @property
    def judged(self) -> Judged:
        """How the gateway judged the span. A version 1 capture has one diagnosis to go by."""
        info, said = self.info, self.info.diagnosis
        if info.judged or info.reason not in ROUTINE:
            return info.judged or "abnormal"
        if said and said.state != UNKNOWN:  # a baseline has no probabilities, and only one class
            normal = next(iter(said.probabilities), said.state)
            return "normal" if said.state == normal else "abnormal"
        return "abnormal" if said and said.quality is Quality.UNFAMILIAR else "unjudged"

    @property
    def event(self) -> str:
        """In version 1, all that was captured while an alarm stood was given that alarm's."""
        return self.info.event if self.judged == "abnormal" else self.info.id

    @property
    def group(self) -> str:
        return f"event-{self.event}"  # a spreadsheet would take a bare 12e345 for a number

    def manifest_cells(self) -> dict[str, str]:
        speed = {"speed_rpm": f"{self.info.speed_rpm:.0f}"} if self.info.speed_rpm else {}
        return {
            "label": "",
            "group": self.group,
            "time": self.info.time,
            "reason": self.info.reason,
            "diagnosis": self.state if self.info.diagnosis else "",
            "judged": self.info.judged or "",
            **speed,
        }


def save_csv(path: Path, columns: Mapping[str, Any]) -> None:
    buffer = io.BytesIO()
    write_csv(columns, buffer)
    write_atomically(path, buffer.getvalue())


def merge_parquet(
    folder: Path, rows: pl.DataFrame, stem: str, tidy: Callable[[pl.LazyFrame], pl.LazyFrame]
) -> None:
    """Add each row to the file that the format `stem` makes of its time. `tidy` drops repeats."""
    for (name,), new in rows.group_by(pl.col("time").dt.to_string(stem).alias("stem")):
        path = folder / f"{name}.parquet"
        held = [pl.read_parquet(path, glob=False)] if path.exists() else []
        merged = pl.concat([own.lazy() for own in (*held, new)], how="diagonal")
        tidy(merged).sink_parquet(buffer := io.BytesIO())
        write_atomically(path, buffer.getvalue())


@dataclass(frozen=True)
class AssetFolder:
    """Labels live in `manifest.csv` alone, so a spreadsheet and the console edit the same ones."""

    path: Path

    @property
    def manifest(self) -> Path:
        return self.path / "manifest.csv"

    @property
    def index(self) -> Path:
        return self.path / "captures.jsonl"

    def resolve(self, file: str) -> Path:
        """The path of a file that the index or the manifest names."""
        path = (self.path / file).resolve()
        if not path.is_relative_to(self.path.resolve()):
            raise ValvewatchError(f"{self.path} lists a capture outside itself: {file}")
        return path

    def captures(self) -> list[Pulled]:
        lines = self.index.read_bytes().splitlines() if self.index.exists() else []
        with _reading(self.index):
            return [Pulled.model_validate_json(line) for line in lines]

    def labels(self) -> dict[str, str]:
        """A capture's `file` -> its label, for those that have one."""
        return EditableManifest(self.manifest).labels()

    def set_labels(self, labels: Mapping[str, str | None]) -> dict[str, str | None]:
        """Label captures by `file`; None removes a label. Returns what undoes it."""
        with self._lock():
            manifest = EditableManifest(self.manifest)
            if not all(file in manifest for file in labels):
                self._add_missing(manifest)
            given = manifest.labels()
            before = {file: given.get(file) for file in labels if file in manifest}
            for file in before:
                manifest.put(file, {"label": " ".join((labels[file] or "").split())})
            manifest.save()
        return before

    def write_files(self, capture: Capture) -> Pulled:
        """Write a capture's data. It counts as pulled once it is passed to `register`."""
        info, (start, stop) = capture.info, capture.info.span
        length = len(capture.rows if capture.samples is None else capture.samples)
        stem = f"captures/{info.time[:10]}-{info.id}"
        file = f"{stem}.csv"
        whole = file if (start, stop) == (0, length) else f"{stem}.whole.csv"
        for name, part in {whole: slice(None), file: slice(start, stop)}.items():
            save_csv(self.path / name, _columns(capture, part))
        verdicts = f"verdicts/{Path(file).name}" if capture.verdicts else None
        if verdicts:
            save_csv(self.path / verdicts, _verdict_columns(capture.verdicts))
        digest = file_digest(self.path / file)
        return Pulled(info=info, file=file, whole=whole, verdicts=verdicts, digest=digest)

    def register(self, new: Sequence[Pulled]) -> None:
        """Add to the index. The manifest gets their rows from `complete_manifest`."""
        with self._lock():
            lines = "".join(pulled.model_dump_json() + "\n" for pulled in new).encode()
            held = self.index.read_bytes() if self.index.exists() else b""
            write_atomically(self.index, held + lines)

    def complete_manifest(self) -> int:
        """Add a row for each capture that has none, and return how many that was."""
        with self._lock():
            manifest = EditableManifest(self.manifest)
            count = self._add_missing(manifest)
            manifest.save()
        return count

    def _add_missing(self, manifest: EditableManifest) -> int:
        unlisted = (pulled for pulled in self.captures() if pulled.file not in manifest)
        missing = [pulled for pulled in unlisted if (self.path / pulled.file).exists()]
        for pulled in missing:
            manifest.put(pulled.file, pulled.manifest_cells())
        return len(missing)

    def _lock(self) -> FileLock:
        return FileLock(self.path / ".lock")


class FieldFolder:
    def __init__(self, path: Path) -> None:
        self.path, marker = path, path / _FORMAT_FILE
        if not marker.exists():
            self.mark_format()
        else:
            with _reading(marker):
                require_format(
                    Versioned.model_validate_json(marker.read_bytes()).format, FIELD_FORMAT, path
                )

    @classmethod
    def existing(cls, path: Path) -> "FieldFolder":
        """For reading, which must not make a field folder of any other."""
        if not (path / _FORMAT_FILE).is_file():
            remedy = "name the one that pull or replay was given as --out"
            raise ValvewatchError(f"{path} is no field folder: it has no {_FORMAT_FILE}; {remedy}")
        return cls(path)

    def mark_format(self) -> None:
        """Call before adding captures. Those of version 1 stay as they are, beside the new."""
        write_atomically(
            self.path / _FORMAT_FILE, Versioned(format=FIELD_FORMAT).model_dump_json().encode()
        )

    def gateway(self, address: str) -> Path:
        return self.path.joinpath(*split_address(address))

    def asset(self, address: str, name: str) -> AssetFolder:
        try:
            return AssetFolder(self.gateway(address) / checked_name(name))
        except ValueError:
            raise ValvewatchError(f"{name!r} is not an asset's name") from None

    def assets(self, address: str = "*/*") -> Iterable[tuple[str, str]]:
        """(address, name) of each asset that something was pulled for."""
        for path in sorted(self.path.glob(f"{address}/[!.]*/")):
            station, gateway, name = path.relative_to(self.path).parts
            yield f"{station}/{gateway}", name


def _verdict_columns(verdicts: Sequence[Judgement]) -> dict[str, list[Any]]:
    rows = [v.model_dump(mode="json") | {"conditions": ",".join(v.conditions)} for v in verdicts]
    return {name: [row[name] for row in rows] for name in Judgement.model_fields}


def _columns(capture: Capture, part: slice) -> dict[str, Any]:
    if capture.samples is None:
        rows = capture.rows[part]
        names = dict.fromkeys(name for _, values in rows for name in values)
        cells = {name: [values.get(name) for _, values in rows] for name in names}
        clock = "received" if any(name.strip().lower() == "time" for name in names) else "time"
        return {clock: [time for time, _ in rows], **cells}
    samples = capture.samples[part]
    columns: dict[str, Any] = {"time [s]": np.arange(len(samples)) / (capture.info.rate_hz or 1)}
    for position, channel in enumerate(capture.info.channels):
        name, unit = channel.name or f"#{position}", f" [{channel.unit}]" if channel.unit else ""
        columns[name + unit] = np.ascontiguousarray(samples[:, position])
    return columns
