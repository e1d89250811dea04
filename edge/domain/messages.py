"""What is reported of one asset. `valvewatch-edge schemas` writes these as JSON Schemas."""

from enum import IntEnum
from typing import Annotated, Literal

from pydantic import Field

from edge.basics.records import Part
from edge.domain.decision import Quality
from edge.domain.evidence import Evidence
from edge.domain.symptoms import Finding

SCHEMA = 1

Severity = Literal["low", "medium", "high", "critical"]
SEVERITIES: tuple[Severity, ...] = ("low", "medium", "high", "critical")
AlarmKind = Literal["machine", "instrument"]

Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]


class Message(Part):
    version: int = Field(default=SCHEMA, alias="schema")

    def encode(self) -> bytes:
        return self.__pydantic_serializer__.to_json(self)


class Journaled(Message):
    epoch: str = Field(default="", description="Changes only when seq cannot go on.")
    seq: int = Field(default=0, description="Rises by one on this topic, from 1 in each epoch.")
    time: Time
    asset: str

    def numbered(self, epoch: str, seq: int) -> bytes:
        return self.model_copy(update={"epoch": epoch, "seq": seq}).encode()


class ShadowVerdict(Part):
    model: str
    state: str
    quality: Quality


class Located(Part):
    """What has changed, where, and by how much."""

    deviation: float | None = Field(
        default=None, description="From expected: dB for vibration, residual deviations for rows."
    )
    finding: Finding | None = None
    where: str | None = Field(default=None, description="The column or channel.")


class Diagnosis(Located, Journaled):
    """One window or row, on `<asset>/diagnosis`."""

    model: str | None
    state: str = Field(description="What to act on: a class, or 'unknown'.")
    predicted: str | None
    quality: Quality
    severity: int | None = Field(default=None, description="0 to 4, of this input alone.")
    probabilities: dict[str, float]
    evidence: Evidence
    shadow: ShadowVerdict | None = None


class ActiveAlarm(Located):
    alarm: str = Field(description="fault, unfamiliar, unlearned, limit:NAME:high, stale, ...")
    kind: AlarmKind
    severity: Severity
    detail: str = Field(description="The cause in words. For a fault, its class and any doubt.")
    predicted: str | None = Field(default=None, description="For a fault, its class.")
    since: Time
    first_raised: Time | None = Field(
        default=None, description="If it was raised again for another cause, when it first was."
    )
    acknowledged: bool = False

    @property
    def grade(self) -> int:
        """The severity as a number, from 1 for low."""
        return SEVERITIES.index(self.severity) + 1


class Alarm(ActiveAlarm, Journaled):
    """An alarm raised, raised again for another cause, or cleared, on `<asset>/alarm`."""

    event: Literal["raised", "cleared"]
    active: bool


class Event(Journaled):
    """A change of model or an operator's action, on `<asset>/event`."""

    event: Literal["model", "shadow", "shelved", "unshelved", "acknowledged"]
    detail: str
    model: str | None = None
    signer: str | None = Field(default=None, description="The key that signed the model.")
    by: str | None = Field(default=None, description="The command's key, or 'local'.")


class Code(IntEnum):
    """Stable across releases and models. 0 is what an HMI shows before any message."""

    OFFLINE = 0
    NORMAL = 1
    STOPPED = 2
    NO_MODEL = 3
    STALE = 10
    SENSOR_FAULT = 11
    UNFAMILIAR = 20
    STILL = 21
    LIMIT = 22
    FAULT = 30


class State(Message):
    """One flat object for an HMI, retained on `<asset>/state`."""

    asset: str
    code: Code
    severity: int = Field(description="0 none, 1 low, 2 medium, 3 high, 4 critical.")
    state: str
    quality: Quality
    since: Time = Field(description="When code and state last changed.")
    time: Time = Field(description="When this message was sent.")
    heartbeat: int = Field(description="Rises with every message while the gateway works.")
    heartbeat_s: float = Field(description="The longest wait for the next message.")
    machine_alarm: bool
    instrument_alarm: bool
    alarms: str = Field(description="The active alarms' names, separated by commas.")
    acknowledged: bool = Field(description="No active alarm waits for an acknowledgement.")
    shelved: bool
    shelved_until: Time | None
    model: str | None
