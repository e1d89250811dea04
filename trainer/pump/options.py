"""What `train pump` can be asked."""

from pydantic import Field

from edge.errors import ValvewatchError
from edge.machinery.machine import Machine
from edge.pump.model import SHORTEST_WINDOW
from trainer.options import TrainOptions

KINDS = ("mlp", "cnn", "lstm", "gru")


class PumpOptions(TrainOptions):
    members: tuple[str, ...] = KINDS[:3]
    machine: Machine = Machine()  # its speed is that of each recording that states none
    # The spec stores what came of these.
    rate_hz: float | None = Field(default=None, exclude=True)  # by default the recordings' lowest
    window: int | None = Field(default=None, exclude=True)  # samples at that rate
    # Names or positions, which override the manifest's.
    channels: tuple[str, ...] | None = Field(default=None, exclude=True)

    def model_post_init(self, _: object) -> None:
        if not self.members or not set(self.members) <= set(KINDS):
            raise ValvewatchError(
                f"--members takes some of {', '.join(KINDS)}, not {','.join(self.members)!r}"
            )
        if self.window is not None and self.window < SHORTEST_WINDOW:
            raise ValvewatchError(
                f"--window is in samples and must be at least {SHORTEST_WINDOW}, not {self.window}"
            )
