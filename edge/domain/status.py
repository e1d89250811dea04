"""The health of a gateway, its assets and their sources."""

from pydantic import Field

from edge.basics.records import Part
from edge.domain.decision import Quality
from edge.domain.messages import ActiveAlarm, Message, Time
from edge.domain.observations import InputType


class SourceStatus(Part):
    name: str
    healthy: bool
    problem: str | None
    age_s: float | None = Field(description="Since its last delivery.")
    taken: int = Field(description="Rows or samples received since the start, dropped or not.")
    dropped: dict[str, int] = Field(description="Of those, how many were dropped, by cause.")
    gaps: int


class ShadowStatus(Part):
    model: str
    compared: int
    differing: dict[str, int] = Field(description="Counts of 'live state -> shadow state'.")


class AssetStatus(Part):
    kind: InputType
    state: str
    quality: Quality
    model: str | None
    classes: tuple[str, ...]
    origin: str = Field(description="Why this model runs.")
    previous: str | None = Field(description="The model that a rollback restores.")
    shadow: ShadowStatus | None
    diagnosed: int
    alarms: tuple[ActiveAlarm, ...]
    shelved_until: Time | None
    shelf_reason: str = ""
    sources: tuple[SourceStatus, ...]


class Status(Message):
    """The gateway's health, retained on `status`. The will has only `online: false`."""

    online: bool
    time: Time | None = None
    versions: dict[str, str] = {}
    epoch: str | None = None
    nonce: str | None = Field(default=None, description="A command must quote it.")
    backlog: int = Field(default=0, description="Journaled and not yet acknowledged.")
    dropped: dict[str, int] = {}
    problems: tuple[str, ...] = ()
    assets: dict[str, AssetStatus] = {}
