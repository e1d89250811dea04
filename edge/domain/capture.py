"""The capture file, `.vwc`: a zip of `capture.json`, `verdicts.json`, and the input.

The input is `samples.f32` or `rows.json`. Version 1 has no verdicts.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from pydantic_core import to_json

from edge.basics.records import Name, Part, Record, require_format
from edge.domain.channels import Channel
from edge.domain.decision import Quality
from edge.domain.messages import Diagnosis
from edge.errors import ValvewatchError

CAPTURE_FORMAT = 2
MAX_CAPTURE_BYTES = 2**31
Reason = Literal["schedule", "request", "unfamiliar", "alarm"]
ROUTINE: tuple[Reason, ...] = ("schedule", "request")  # nothing in the input prompted these
# `unjudged` is sound, running input with no model, or at an operating point that the model has not
# learned. `impaired` is an instrument's fault.
Judged = Literal["normal", "abnormal", "unjudged", "stopped", "impaired"]
RUNNING: tuple[Judged, ...] = ("normal", "abnormal", "unjudged")
CaptureId = Annotated[str, Field(pattern=r"^[0-9a-f]{12}$")]


class Judgement(Part):
    """One row's or window's own verdict. A field that is added needs a default."""

    start: int  # its rows or samples, counted from the capture's first
    stop: int
    judged: Judged
    state: str
    predicted: str | None = None
    quality: Quality
    deviation: float | None = None
    speed_rpm: float | None = None
    motion: str = "unknown"
    conditions: tuple[str, ...] = ()  # the alarms whose condition was present, raised or not


class CaptureInfo(Record):
    format: int = CAPTURE_FORMAT
    id: CaptureId
    asset: Name
    reason: Reason
    event: CaptureId  # shared by the captures of one abnormal episode
    time: str = Field(pattern=r"^\d{4}-\d\d-\d\dT[\d:.]+Z$")  # of the last sample or row
    span: tuple[int, int]  # the samples or rows that a label is about; the rest is context
    judged: Judged | None = None  # all of the span; None in version 1, whose span may be mixed
    alarms: tuple[str, ...] = ()  # those that prompted it
    rate_hz: float | None = Field(default=None, gt=0)  # None for rows
    channels: tuple[Channel, ...] = ()
    speed_rpm: float | None = Field(default=None, gt=0)  # of the shaft, throughout the span
    diagnosis: Diagnosis | None  # from the span; in version 1, from when it was asked for


@dataclass(frozen=True)
class Capture:
    info: CaptureInfo
    samples: NDArray[np.float32] | None = None  # (n, channels) in the channels' units
    rows: Sequence[tuple[str, Mapping[str, object]]] = ()  # (time, values)
    verdicts: Sequence[Judgement] = ()

    def encode(self) -> bytes:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("capture.json", self.info.model_dump_json())
            archive.writestr("verdicts.json", to_json(self.verdicts))
            if self.samples is None:
                archive.writestr("rows.json", json.dumps(self.rows))
            else:
                samples = np.ascontiguousarray(self.samples, "<f4").reshape(-1).view(np.uint8)
                archive.writestr("samples.f32", samples.data, zipfile.ZIP_STORED)
        return buffer.getvalue()


def decode_capture(data: bytes) -> Capture:
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        if sum(member.file_size for member in archive.infolist()) > MAX_CAPTURE_BYTES:
            raise ValueError("it unpacks to over 2 GB")
        fields = json.loads(archive.read("capture.json"))
        require_format(fields["format"], CAPTURE_FORMAT, "a capture")
        info = CaptureInfo.model_validate(fields)
        listed = json.loads(archive.read("verdicts.json")) if info.format > 1 else ()
        verdicts = [Judgement.model_validate(fields) for fields in listed]
        if info.rate_hz is None:
            rows = [(time, dict(values)) for time, values in json.loads(archive.read("rows.json"))]
            return Capture(info, rows=rows, verdicts=verdicts)
        samples = np.frombuffer(archive.read("samples.f32"), "<f4")
        return Capture(info, samples=samples.reshape(-1, len(info.channels)), verdicts=verdicts)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise ValvewatchError(f"a capture is damaged ({error})") from error
