"""What every model can do. `RowModel` and `VibrationModel` add what their input needs."""

from typing import Protocol

from edge.bundles.bundle import Bundle
from edge.domain.summaries import Tracked


class Model(Protocol):
    """Holds no state between calls, so assets that run one bundle share it."""

    bundle: Bundle
    tracked: tuple[Tracked, ...]  # what the history keeps of each verdict

    def self_test(self) -> None:
        """Raise unless the bundle's known inputs give what they gave on the workstation."""
