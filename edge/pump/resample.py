"""Rate conversion in the frequency domain.

Each window is converted by itself, so the result cannot depend on how the input was cut in blocks,
and no filter state has to survive a gap or a change of model.
"""

import numpy as np

from edge.pump.arrays import Floats


def resample(signal: Floats, length: int) -> Floats:
    """(..., n) -> (..., length) over the same time. Everything above the new Nyquist is dropped.

    The transform takes the signal as periodic, so its ends ring unless they are tapered.
    """
    n = signal.shape[-1]
    if n == length:
        return signal
    kept = np.fft.rfft(signal, norm="forward")[..., : (min(n, length) + 1) // 2]
    return np.asarray(np.fft.irfft(kept, length, norm="forward"), np.float32)
