"""The field folder that `pull` fills: STATION/GATEWAY/ASSET/, each with ordinary files."""

import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from edge.errors import ValvewatchError
from edge.field.capture import Capture, CaptureInfo
from edge.files import write_atomically
from edge.records import Record, checked_name
from trainer.field.fleet import split_address
from trainer.readers.account import within
from trainer.readers.grid import as_text
from trainer.readers.options import AUTOMATIC
from trainer.readers.table import gather, open_grid
from trainer.spreadsheet import unguard, write_csv

FIELD_FORMAT = 1
_FORMAT_FILE = "field.json"
_INDEX_FILE = "captures.jsonl"


class Pulled(Record):
    """A capture on the workstation. Paths start at the asset's folder."""

    info: CaptureInfo
    file: str  # the span that a label is about
    whole: str  # with the context before and after; the same as `file` if there is none

    @property
    def group(self) -> str:
        return f"event-{self.info.event}"  # a spreadsheet would take a bare 12e345 for a number


def csv_bytes(columns: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    write_csv(columns, buffer)
    return buffer.getvalue()


@dataclass(frozen=True)
class AssetFolder:
    """Labels live in `manifest.csv` alone, so a spreadsheet and the console edit the same ones."""

    path: Path

    @property
    def manifest(self) -> Path:
        return self.path / "manifest.csv"

    def captures(self) -> list[Pulled]:
        index = self.path / _INDEX_FILE
        lines = index.read_bytes().splitlines() if index.exists() else []
        return [Pulled.model_validate_json(line) for line in lines]

    def labels(self) -> dict[str, str]:
        """A capture's `file` -> its label, for those that have one."""
        cells = self._read_manifest()
        return {f: label for f, label in zip(cells["file"], cells["label"], strict=True) if label}

    def set_labels(self, labels: Mapping[str, str | None]) -> dict[str, str | None]:
        """Label captures by `file`; None removes a label. Returns what undoes it."""
        with self._lock():
            cells = self._read_manifest()
            before = {}
            for row, file in enumerate(cells["file"]):
                if file in labels:
                    before[file] = cells["label"][row] or None
                    cells["label"][row] = " ".join((labels[file] or "").split())
            write_atomically(self.manifest, csv_bytes(cells))
        return before

    def write_files(self, capture: Capture) -> Pulled:
        """Write a capture's data. It counts as pulled once it is passed to `register`."""
        info, (start, stop) = capture.info, capture.info.span
        length = len(capture.rows if capture.samples is None else capture.samples)
        stem = f"captures/{info.time[:10]}-{info.id}"
        file = f"{stem}.csv"
        whole = file if (start, stop) == (0, length) else f"{stem}.whole.csv"
        for name, part in {whole: slice(None), file: slice(start, stop)}.items():
            write_atomically(self.path / name, csv_bytes(_columns(capture, part)))
        return Pulled(info=info, file=file, whole=whole)

    def register(self, new: Sequence[Pulled]) -> None:
        """Add rows to the manifest, keeping whatever people have put there, then to the index."""
        with self._lock():
            cells = self._read_manifest()
            listed = set(cells["file"])
            for pulled in (p for p in new if p.file not in listed):
                info, count = pulled.info, len(cells["file"])
                row = {
                    "file": pulled.file,
                    "group": pulled.group,
                    "time": info.time,
                    "reason": info.reason,
                    "diagnosis": info.diagnosis.state if info.diagnosis else "",
                }
                cells |= {name: [""] * count for name in row if name not in cells}
                for name, column in cells.items():
                    column.append(row.get(name, ""))
            write_atomically(self.manifest, csv_bytes(cells))
            index = self.path / _INDEX_FILE
            lines = "".join(pulled.model_dump_json() + "\n" for pulled in new).encode()
            write_atomically(index, (index.read_bytes() if index.exists() else b"") + lines)

    def _lock(self) -> FileLock:
        return FileLock(self.path / ".lock")

    def _read_manifest(self) -> dict[str, list[str]]:
        if not self.manifest.exists():
            return {"file": [], "label": []}
        with within(self.manifest):
            grid, _ = open_grid(self.manifest, AUTOMATIC)
            pieces, lines = gather(grid, as_text=True)
            cells = {
                heading.name.lower() if heading.words in ("file", "label") else heading.name: [
                    unguard(cell or "").strip() for piece in column for cell in as_text(piece)
                ]
                for heading, column in zip(grid.headings, pieces, strict=True)
                if heading.name
            }
            if "file" not in cells:
                raise ValvewatchError("has lost its column 'file'; put it back")
        cells.setdefault("label", [""] * len(lines))
        return cells


class FieldFolder:
    def __init__(self, path: Path) -> None:
        self.path, marker = path, path / _FORMAT_FILE
        if not marker.exists():
            write_atomically(marker, json.dumps({"format": FIELD_FORMAT}).encode())
        elif (found := json.loads(marker.read_bytes())["format"]) > FIELD_FORMAT:
            raise ValvewatchError(f"{path} has format {found}; upgrade valvewatch")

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
        unit = f" [{channel.unit}]" if channel.unit else ""
        columns[f"{channel.name or f'#{position}'}{unit}"] = np.ascontiguousarray(
            samples[:, position]
        )
    return columns
