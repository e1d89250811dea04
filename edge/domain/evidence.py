"""The figures behind a verdict."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from pydantic import ConfigDict, Field

from edge.basics.records import Part
from edge.domain.symptoms import Symptom, Unlearned

Reason = Literal["fault", "no_value", "out_of_range", "deviation"]
Needs = Literal["unit", "speed"]


def _optional(title: str | None = None, **facts: Any) -> Any:
    """A field that is left out of a message while it has no value."""
    return Field(None, title=title, exclude_if=lambda v: v is None, json_schema_extra=facts or None)


class _Figures(Part):
    model_config = ConfigDict(allow_inf_nan=True)  # no figure is worth losing its diagnosis for


class Measures(_Figures):
    """What a vibration analyst reads from one channel. Limits and trends go by these names."""

    velocity_mm_s: float | None = _optional("Velocity", unit="mm/s", needs=["unit"])
    acceleration_m_s2: float | None = _optional("Acceleration", unit="m/s²", needs=["unit"])
    rms: float | None = _optional("RMS")
    crest_factor: float | None = _optional("Crest factor")
    kurtosis: float | None = _optional("Kurtosis")
    amplitude_1x_mm_s: float | None = _optional("1x", unit="mm/s", needs=["unit", "speed"])
    amplitude_2x_mm_s: float | None = _optional("2x", unit="mm/s", needs=["unit", "speed"])


class Measure(NamedTuple):
    title: str
    unit: str | None = None
    needs: tuple[Needs, ...] = ()


def _described(title: str | None, facts: Any) -> Measure:
    return Measure(title or "", **(facts or {}))


MEASURES = {
    name: _described(field.title, field.json_schema_extra)
    for name, field in Measures.model_fields.items()
}


class ChannelEvidence(Measures):
    name: str = ""
    band_hz: tuple[float, float] | None = _optional()  # of the velocity
    zone: str | None = _optional()
    defect: str | None = _optional()  # in place of the measures


class ColumnEvidence(_Figures):
    name: str
    value: float | str | None
    reason: Reason | None = _optional()
    expected: float | None = _optional()
    normal: tuple[float, float] | tuple[str, ...] | None = _optional()
    level: float | None = _optional()
    trend: float | None = _optional()


class MemberVote(_Figures):
    name: str
    vote: str
    weight: float


class Distance(_Figures):
    distance: float
    limit: float = 1.0


class Quantity(NamedTuple):
    """A number that can be followed over time: a channel's measure, or a column's `value`."""

    subject: str
    measure: str


class Evidence(_Figures):
    symptoms: tuple[Symptom, ...] | None = _optional()  # the one to look at first leads
    unlearned: Unlearned | None = _optional()
    speed_rpm: float | None = _optional()  # of the shaft: as stated, and refined from the signal
    channels: tuple[ChannelEvidence, ...] | None = _optional()
    columns: tuple[ColumnEvidence, ...] | None = _optional()
    members: tuple[MemberVote, ...] | None = _optional()
    familiarity: Distance | None = _optional()
    command: Literal["off", "settling"] | None = _optional()  # why the machine counts as stopped

    def quantities(self) -> Iterator[tuple[Quantity, float]]:
        for position, channel in enumerate(self.channels or ()):
            for measure in MEASURES:
                if (value := getattr(channel, measure)) is not None:
                    yield Quantity(channel.name or f"channel {position}", measure), value
        for column in self.columns or ():
            if isinstance(column.value, float):
                yield Quantity(column.name, "value"), column.value
