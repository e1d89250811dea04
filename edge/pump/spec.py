"""What a pump model says about its input, and the names of its files."""

from pydantic import Field

from edge.channels import Channel
from edge.pump.frontend import SHORTEST_WINDOW, FrontEnd
from edge.records import Record

GRAPH_FILE = "ensemble.tflite"
SCALING_FILE = "scaling.npz"
FAMILIARITY_FILE = "familiarity.npz"
ANSWERS_FILE = "answers.npz"

STOPPED_SHARE = 0.2  # of the lowest running level, on every channel


class Signal(Record):
    """The samples that a model takes."""

    rate_hz: float = Field(gt=0)
    window: int = Field(ge=SHORTEST_WINDOW)
    channels: tuple[Channel, ...] = Field(min_length=1)
    positions: tuple[int, ...]  # where the channels stood in the training files,
    among: int  # which had this many

    def front_end(self) -> FrontEnd:
        return FrontEnd(self.rate_hz, self.window, len(self.channels))


class PumpSpec(Signal):
    running_rms: tuple[tuple[float, float], ...]  # each channel's least and most in training
    members: tuple[str, ...] = ()  # none for a baseline

    @property
    def stopped_rms(self) -> list[float]:
        return [STOPPED_SHARE * least for least, _ in self.running_rms]
