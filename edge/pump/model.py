"""What a model of vibration takes, and can do."""

from dataclasses import replace
from typing import Protocol, runtime_checkable

from pydantic import Field

from edge.basics.arrays import Floats
from edge.basics.records import Record
from edge.domain.channels import Channel
from edge.domain.decision import Verdict
from edge.domain.observations import Observation
from edge.machinery.baseline import Baseline
from edge.machinery.machine import Machine
from edge.models.protocol import Model

SHORTEST_WINDOW = 256
STOPPED_SHARE = 0.2  # of the lowest running level, on every channel
_SLOWEST_RATIO = 0.5  # any more allowance, and a neighbour's vibration would pass for running
_CRAWLING = 0.1  # of the usual speed: a reading this low is the noise of a shaft at rest


class Signal(Record):
    """The samples that a model takes, and the machine that they are of."""

    rate_hz: float = Field(gt=0)
    window: int = Field(ge=SHORTEST_WINDOW)
    channels: tuple[Channel, ...] = Field(min_length=1)
    positions: tuple[int, ...]  # where the channels stood in the training files,
    among: int  # which had this many
    machine: Machine = Machine()

    @property
    def channel_names(self) -> list[str]:
        places = zip(self.channels, self.positions, strict=True)
        return [channel.name or f"channel {position}" for channel, position in places]

    @property
    def named_channels(self) -> tuple[Channel, ...]:
        pairs = zip(self.channels, self.channel_names, strict=True)
        return tuple(replace(channel, name=name) for channel, name in pairs)


class VibrationSpec(Signal):
    running_rms: tuple[tuple[float, float], ...]  # each channel's least and most in training
    slowest_rpm: float | None = None  # of the training data, if any had a speed

    def stopped_rms(self, speed_rpm: float | None = None) -> list[float]:
        share = STOPPED_SHARE * quieter_at(speed_rpm, self.slowest_rpm)
        return [share * least for least, _ in self.running_rms]


def quieter_at(speed_rpm: float | None, usual_rpm: float | None) -> float:
    """The share of its level at `usual_rpm` that a machine keeps when it runs more slowly."""
    ratio = speed_rpm / usual_rpm if speed_rpm and usual_rpm else 1.0
    return 1.0 if ratio < _CRAWLING else min(max(ratio, _SLOWEST_RATIO), 1.0) ** 2


@runtime_checkable
class VibrationModel(Model, Protocol):
    @property
    def spec(self) -> VibrationSpec: ...

    @property
    def orders(self) -> Baseline | None:
        """The healthy order spectra, over which a stream's findings have risen."""

    def diagnose(self, window: Observation[Floats]) -> Verdict:
        """Of sound, running input: (channels, samples) in the model's units, without a mean."""

    def diagnose_part(self, window: Observation[Floats], usable: tuple[bool, ...]) -> Verdict:
        """A sensor fault, with whatever the `usable` channels show."""
