"""What Modbus, OPC UA and IEC 104 share: how often to take a row, and how long to wait."""

from typing import Self

from pydantic import Field, model_validator

from edge.sources.base import SourceSettings


class PolledSettings(SourceSettings):
    interval: float = Field(default=1.0, ge=0.01)
    timeout: float = Field(default=2.0, gt=0, le=60)

    @property
    def interval_s(self) -> float:
        return self.interval

    @model_validator(mode="after")
    def _polls_in_time(self) -> Self:
        if self.interval >= self.max_age:
            raise ValueError(f"max_age ({self.max_age:g} s) must be longer than interval")
        return self
