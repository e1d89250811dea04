"""One `[[asset]]` table."""

import math
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    model_validator,
)

from edge.basics.records import ConfigPath, Name, Record, Seconds
from edge.domain.messages import SEVERITIES, Severity
from edge.domain.observations import FASTEST_RPM, InputType
from edge.sources import source_settings
from edge.sources.base import SignalSettings, SourceSettings
from edge.valve.encoding import encode_number

RUN_COLUMN = "running"
_RESERVED = ("status", "cmd", "resend", "check")  # topic levels beside the assets'
AnySource = Annotated[SourceSettings, PlainValidator(source_settings)]


class Limit(Record):
    high: float | None = None
    low: float | None = None
    deadband: float | None = Field(default=None, ge=0)  # by default 5% of the limit
    severity: Severity = "high"

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.high is None and self.low is None:
            raise ValueError("give high, low or both")
        return self


def _one_or_many(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _graver_further_out(levels: tuple[Limit, ...]) -> tuple[Limit, ...]:
    highs = [(level.high, level.severity) for level in levels if level.high is not None]
    lows = [(-level.low, level.severity) for level in levels if level.low is not None]
    for side in (highs, lows):
        for (near, milder), (far, graver) in pairwise(sorted(side)):
            if near == far or SEVERITIES.index(milder) >= SEVERITIES.index(graver):
                raise ValueError("a level that lies further out needs a graver severity")
    if highs and lows and -min(lows)[0] >= min(highs)[0]:
        raise ValueError("low must be below high")
    return levels


Levels = Annotated[
    tuple[Limit, ...],
    Field(min_length=1),
    BeforeValidator(_one_or_many),
    AfterValidator(_graver_further_out),
]


class AlarmTiming(Record):
    on_delay: Seconds = 5.0
    off_delay: Seconds = 15.0
    unfamiliar_delay: Seconds = 30.0


class CaptureSettings(Record):
    before: float = Field(default=15.0, ge=0, le=300)  # seconds of vibration
    after: float = Field(default=15.0, gt=0, le=300)
    rows_before: int = Field(default=60, ge=0, le=10_000)
    rows_after: int = Field(default=60, gt=0, le=10_000)
    every: Seconds = 3600.0  # 0 turns the schedule off


class Running(Record):
    """The run command of a pump: a row source's keys, and these beside them."""

    source: AnySource
    settle: Seconds = 20.0
    still_below: float | None = Field(default=None, gt=0)  # RMS in the channels' units

    @model_validator(mode="before")
    @classmethod
    def _flat(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        source = dict(fields)
        own = {key: source.pop(key) for key in ("settle", "still_below") if key in source}
        if source.get("kind") == "mqtt":  # a command is sent when it changes, and then stands
            source = {"column": RUN_COLUMN, "max_age": 1e9, **source}
        return {"source": source, **own}

    @model_validator(mode="after")
    def _one_value(self) -> Self:
        if len(self.source.column_names) != 1:
            raise ValueError("running reads one value from a source of rows")
        return self


def _number_or_column(speed: Any) -> float | str | None:
    if speed is None or (isinstance(speed, str) and math.isnan(encode_number(speed)) and speed):
        return speed
    if isinstance(speed, bool) or not 0 < (speed_rpm := encode_number(speed)) <= FASTEST_RPM:
        raise ValueError("give a number of rpm above 0, or the name of a column that holds it")
    return speed_rpm


class AssetConfig(Record):
    name: Name
    bundle: ConfigPath | None = None
    slot: int | None = Field(default=None, ge=1)  # of its SCADA points; by default the next free
    report_interval: Seconds = 10.0
    source: Annotated[tuple[AnySource, ...], Field(min_length=1), BeforeValidator(_one_or_many)]
    running: Running | None = None
    group: str | None = None  # the machine whose offsets a model applies; by default `name`
    speed_rpm: Annotated[float | str | None, PlainValidator(_number_or_column)] = None
    limits: dict[str, Levels] = {}
    alarms: AlarmTiming = AlarmTiming()
    captures: CaptureSettings = CaptureSettings()

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if self.name in _RESERVED:
            raise ValueError(f"{self.name!r} is a topic of the gateway itself; rename the asset")
        if sum(isinstance(source, SignalSettings) for source in self.source) > 1:
            raise ValueError(
                "two vibration sources have no common sample clock; make them two assets"
            )
        return self

    @property
    def machine(self) -> str:
        return self.group or self.name

    @property
    def input_type(self) -> InputType:
        vibrates = any(isinstance(source, SignalSettings) for source in self.source)
        return InputType.VIBRATION if vibrates else InputType.ROWS
