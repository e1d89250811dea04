"""Windows of the training signals, which are copied out only a batch at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from codegen.ensemble.store import RunningStretch
from edge.basics.arrays import Floats, Indices
from edge.domain.decision import Classes
from edge.pump.measures import centre
from trainer.classes import class_indices

_BATCH_VALUES = 2**18  # samples that go through the front end together, and stay in cache


@dataclass(frozen=True)
class Windows:
    """Windows, as places in a list of stretches."""

    stretches: Sequence[RunningStretch]
    window: int
    stretch: Indices  # (n,)
    start: Indices  # (n,)

    def __len__(self) -> int:
        return len(self.stretch)

    def labels(self, classes: Classes) -> Indices:
        return class_indices(classes, [stretch.origin.label for stretch in self.stretches])[
            self.stretch
        ]

    def recordings(self) -> Indices:
        return np.array([stretch.origin.number for stretch in self.stretches])[self.stretch]

    def samples(self, rows: slice | Indices) -> Floats:
        """(rows, channels, window), each channel without its mean."""
        places = zip(self.stretch[rows], self.start[rows], strict=True)
        return centre(
            np.stack([self.stretches[t].samples[:, s : s + self.window] for t, s in places])
        )

    def batches(self) -> list[slice]:
        step = max(1, _BATCH_VALUES // (self.window * len(self.stretches[0].samples)))
        return [slice(first, first + step) for first in range(0, len(self), step)]

    def map(self, function: Callable[[Floats], Floats]) -> Floats:
        """`function` of every window, a batch at a time."""
        found = (function(self.samples(rows)).astype(np.float32) for rows in self.batches())
        return np.concatenate(list(found))


def tile(stretches: Sequence[RunningStretch], window: int) -> Windows:
    """Every window, end to end, as a gateway cuts them."""
    counts = [stretch.samples.shape[1] // window for stretch in stretches]
    starts = np.concatenate([np.arange(count) * window for count in counts])
    return Windows(stretches, window, np.repeat(np.arange(len(stretches)), counts), starts)
