"""Requests to a gateway, which come signed over MQTT or plain over its local socket."""

import hashlib
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field

from edge.basics.records import Name, Part, Record
from edge.bundles.bundle import MAX_BUNDLE_BYTES
from edge.domain.capture import CaptureId
from edge.domain.messages import Message
from edge.domain.status import Status
from edge.engine.shelf import MAX_SHELF_S
from edge.errors import ValvewatchError

CHUNK_BYTES = 2**19  # under 1 MB in base64
_ENVELOPE_BYTES = 600  # a sealed request, or a reply, without its data
REQUEST_TOPIC = "cmd/request"
REPLY_TOPIC = "cmd/reply"
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Offset = Annotated[int, Field(ge=0, lt=2**62)]
Pattern = Annotated[str, Field(min_length=1, max_length=200)]  # of assets' names, as a shell's
_BASE64 = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class RefusedError(ValvewatchError):
    """The gateway has answered, and said no."""


def _sent_if_given(default: Any) -> Any:
    """For a field that 0.1.0 does not know."""
    return Field(default=default, exclude_if=lambda value: value == default)


class Upload(Record):
    """One piece of a bundle, which the gateway holds in memory until it is installed."""

    model_config = _BASE64
    do: Literal["upload"] = "upload"
    sha256: Sha256
    size: int = Field(ge=0, le=MAX_BUNDLE_BYTES + 1)
    offset: Offset
    data: bytes


class Install(Record):
    do: Literal["install"] = "install"
    asset: Name
    sha256: Sha256
    shadow: bool = False
    force: bool = False
    more: bool = _sent_if_given(False)  # keep the upload, for another asset


class Rollback(Record):
    do: Literal["rollback"] = "rollback"
    asset: Name
    shadow: bool = False  # end the shadow run, and leave the live model
    to: str | None = _sent_if_given(None)  # the model that the user expects


class Shelve(Record):
    do: Literal["shelve"] = "shelve"
    asset: Name
    duration_s: float = Field(ge=0, le=MAX_SHELF_S)  # 0 ends a shelf
    reason: str = Field(default="", max_length=500)


class Acknowledge(Record):
    do: Literal["acknowledge"] = "acknowledge"
    asset: Name
    alarm: str | None = None  # None is all


class TakeCapture(Record):
    do: Literal["capture"] = "capture"
    asset: Name


class ListAssets(Record):
    do: Literal["list_assets"] = "list_assets"
    pattern: Pattern


class ListCaptures(Record):
    do: Literal["list_captures"] = "list_captures"
    after: Offset = 0
    assets: Pattern = _sent_if_given("*")


class ReadCapture(Record):
    do: Literal["read_capture"] = "read_capture"
    id: CaptureId
    offset: Offset = 0


class MarkPulled(Record):
    do: Literal["mark_pulled"] = "mark_pulled"
    ids: tuple[CaptureId, ...] = Field(max_length=5000)


class ReadHistory(Record):
    do: Literal["read_history"] = "read_history"
    epoch: str | None = None  # of the journal that `after` counts in
    after: Offset = 0
    assets: Pattern = _sent_if_given("*")


class ReadHours(Record):
    """One piece of a page of summaries. The page is made when its first piece is asked for."""

    do: Literal["read_hours"] = "read_hours"
    epoch: str | None = None
    after: Offset = 0
    assets: Pattern = "*"
    offset: Offset = 0


class GetStatus(Record):
    do: Literal["status"] = "status"


Action = Annotated[
    Upload
    | Install
    | Rollback
    | Shelve
    | Acknowledge
    | TakeCapture
    | ListAssets
    | ListCaptures
    | ReadCapture
    | MarkPulled
    | ReadHistory
    | ReadHours
    | GetStatus,
    Field(discriminator="do"),
]


class Request(Message):
    """Sealed and sent on `cmd/request`."""

    id: str = Field(pattern=r"^[0-9a-f]{16}$")
    to: str = Field(description="STATION/GATEWAY")
    nonce: str = Field(description="From the gateway's status.")
    action: Action


class ListedCapture(Part):
    number: int
    id: CaptureId
    pulled: bool


class Reply(Message):
    """On `cmd/reply/<id>`. Only the fields that answer the request are set."""

    model_config = _BASE64
    ok: bool = True
    text: str = ""
    data: bytes = b""
    size: int = 0
    sha256: str = ""
    captures: tuple[ListedCapture, ...] = ()
    assets: tuple[str, ...] = ()
    epoch: str = ""
    after: int = 0
    keeps_hours: bool = False  # told with the history, since 0.1.0 would refuse to be asked
    status: Status | None = None

    def checked(self) -> Self:
        if not self.ok:
            raise RefusedError(self.text)
        return self


def data_room(message_bytes: int) -> int:
    """The most data that a request or reply of that size can carry, in base64."""
    return max(message_bytes - _ENVELOPE_BYTES, 4) * 3 // 4


# Carries one action to a gateway and returns its reply; a refusal raises RefusedError.
Send = Callable[[Action], Reply]


def is_pattern(text: str) -> bool:
    """No name holds one of these."""
    return any(mark in text for mark in "*?[")


def upload(send: Send, data: bytes, piece_bytes: int = CHUNK_BYTES) -> str:
    """Send a bundle, and return the hash by which to install it."""
    sha256 = hashlib.sha256(data).hexdigest()
    for offset in range(0, max(len(data), 1), piece_bytes):
        piece = data[offset : offset + piece_bytes]
        send(Upload(sha256=sha256, size=len(data), offset=offset, data=piece))
    return sha256
