"""Arrays of samples, their padding for a fast FFT, and rate conversion."""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Doubles: TypeAlias = NDArray[np.float64]
Bins: TypeAlias = NDArray[np.complexfloating[Any, Any]]
Indices: TypeAlias = NDArray[np.intp]


@lru_cache(maxsize=64)
def fast_length(least: int) -> int:
    """The first length from `least` on with no prime factor above 5, where FFTs are fastest."""
    while 30 ** least.bit_length() % least:
        least += 1
    return least


def padded(signal: NDArray[Any], length: int) -> NDArray[Any]:
    """With zeros to `length`. Left to the FFT, this would cost it its vectorized path."""
    if signal.shape[-1] == length:
        return signal
    longer = np.zeros((*signal.shape[:-1], length), signal.dtype)
    longer[..., : signal.shape[-1]] = signal
    return longer


def resample(signal: Floats, length: int) -> Floats:
    """(..., n) -> (..., length) over the same time. Everything above the new Nyquist is dropped.

    The transform takes the signal as periodic, so its ends ring unless they are tapered. But
    no filter state has to survive a gap, and the result cannot depend on how blocks were cut.
    """
    n = signal.shape[-1]
    if n == length:
        return signal
    kept = np.fft.rfft(signal, norm="forward")[..., : (min(n, length) + 1) // 2]
    return np.asarray(np.fft.irfft(kept, length, norm="forward"), np.float32)
