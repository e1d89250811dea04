"""Pieces of a recording, read without holding the whole of it."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from edge.basics.arrays import Floats, resample
from edge.machinery.lines import sound_rows
from edge.machinery.runs import piece_starts
from edge.pump.health import Defect, find_defects
from trainer.readers import Recording

MOST_PIECES = 48  # more would not make the average clearer


class Pieces:
    """Evenly spread (`rows`, `length`), times their `gains` and resampled to `kept` samples.

    Each pass reads the recording once.
    """

    def __init__(
        self, recording: Recording, length: int, rows: Sequence[int], gains: Floats, kept: int
    ):
        self._recording, self._length, self._rows = recording, length, list(rows)
        self._gains, self._kept = gains, kept
        self.defects: dict[int, Defect] = {}  # the first of each channel that had one

    def __iter__(self) -> Iterator[Floats]:
        """A broken channel is zeros, and a piece with no other is left out."""
        full_scales = [self._recording.channels[row].full_scale for row in self._rows]
        for piece in self._read():
            for row, defect in enumerate(find_defects(piece, full_scales)):
                if defect:
                    self.defects.setdefault(row, defect)
                if defect not in (None, Defect.CLIPPED):
                    piece[row] = 0
            if sound_rows(piece).any():
                yield resample(piece * self._gains, self._kept)

    def _read(self) -> Iterator[Floats]:
        starts = deque(piece_starts(self._recording.samples, self._length, MOST_PIECES))
        held: Floats = np.empty((0, len(self._rows)), np.float32)
        end = 0  # of `held`, in the recording
        for block in self._recording.blocks():
            end += len(block)
            held = np.concatenate([held, block[:, self._rows]])
            while starts and starts[0] + self._length <= end:
                first = len(held) - (end - starts.popleft())
                yield held[first : first + self._length].T.copy()
            if not starts:
                return
            held = held[len(held) - max(end - starts[0], 0) :]
