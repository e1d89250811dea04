"""The capture file, `.vwc`: a zip of `capture.json` and `samples.f32` or `rows.json`."""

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

from edge.channels import Channel
from edge.errors import ValvewatchError
from edge.mqtt.messages import Diagnosis
from edge.records import Name, Record

CAPTURE_FORMAT = 1
MAX_CAPTURE_BYTES = 2**31
Reason = Literal["schedule", "request", "unfamiliar", "alarm"]
CaptureId = Annotated[str, Field(pattern=r"^[0-9a-f]{12}$")]


class CaptureInfo(Record):
    format: int = CAPTURE_FORMAT
    id: CaptureId
    asset: Name
    reason: Reason
    event: CaptureId  # shared by the captures of one abnormal episode
    time: str = Field(pattern=r"^\d{4}-\d\d-\d\dT[\d:.]+Z$")  # of the last sample or row
    span: tuple[int, int]  # the samples or rows that the reason is about; the rest is context
    rate_hz: float | None = Field(default=None, gt=0)  # None for rows
    channels: tuple[Channel, ...] = ()
    diagnosis: Diagnosis | None


@dataclass(frozen=True)
class Capture:
    info: CaptureInfo
    samples: NDArray[np.float32] | None = None  # (n, channels) in the channels' units
    rows: Sequence[tuple[str, Mapping[str, object]]] = ()  # (time, values)

    def encode(self) -> bytes:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("capture.json", self.info.model_dump_json())
            if self.samples is None:
                archive.writestr("rows.json", json.dumps(self.rows))
            else:
                archive.writestr(
                    "samples.f32", self.samples.astype("<f4").tobytes(), zipfile.ZIP_STORED
                )
        return buffer.getvalue()


def decode_capture(data: bytes) -> Capture:
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        if sum(member.file_size for member in archive.infolist()) > MAX_CAPTURE_BYTES:
            raise ValueError("it unpacks to over 2 GB")
        fields = json.loads(archive.read("capture.json"))
        if fields["format"] > CAPTURE_FORMAT:
            raise ValvewatchError(f"a capture has format {fields['format']}; upgrade valvewatch")
        info = CaptureInfo.model_validate(fields)
        if info.rate_hz is None:
            return Capture(
                info, rows=[(t, dict(v)) for t, v in json.loads(archive.read("rows.json"))]
            )
        samples = np.frombuffer(archive.read("samples.f32"), "<f4")
        return Capture(info, samples=samples.reshape(-1, len(info.channels)))
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise ValvewatchError(f"a capture is damaged ({error})") from error
