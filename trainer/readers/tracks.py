"""What the module of a recording format hands over."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from edge.channels import Channel
from edge.errors import ValvewatchError
from trainer.readers import limits


class SpectrumError(ValvewatchError):
    def __init__(self, sign: str) -> None:
        super().__init__(f"holds a spectrum, not a time signal ({sign}); export the time waveform")


@dataclass(frozen=True, eq=False)
class Track:
    """Vectors of one length that are stored together. Time and index vectors may be among them."""

    channels: tuple[Channel, ...]
    samples: int
    read: Callable[[int, int], NDArray[Any]]  # (start, stop) -> (stop - start, channels)
    rate_hz: float | None = None  # as the file states it
    may_hold_axes: bool = True  # False where the format keeps time apart from its channels


def array_track(name: str, array: Any, rate_hz: float | None = None) -> Track:
    """A vector or matrix, in memory or not. The longer side of a matrix is time."""
    sides = [side for side in array.shape if side != 1] or [min(len(array.shape), 1)]
    what = f"{name!r} " if name else ""
    if array.dtype.kind == "c":
        raise SpectrumError(f"{what}has complex values")
    if array.dtype.kind not in "fiub" or len(sides) > 2:
        raise ValvewatchError(
            f"{what}is an array of {array.dtype} with shape {array.shape}; "
            "save a vector of numbers, or a matrix of samples by channels"
        )
    samples, width = max(sides), min(sides) if len(sides) == 2 else 1
    limits.check_columns(width)
    axis = array.shape.index(samples) if array.shape else 0

    def read(start: int, stop: int) -> NDArray[Any]:
        part: NDArray[Any] = array[(slice(None),) * axis + (slice(start, stop),)]
        across = any(side > 1 for side in array.shape[:axis])
        return part.reshape(width, -1).T if across else part.reshape(-1, width)

    names = [name] if width == 1 else [f"{name}[{i}]" if name else "" for i in range(width)]
    return Track(tuple(map(Channel, names)), samples if min(sides) else 0, read, rate_hz)
