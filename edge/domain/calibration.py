"""What a classifier did on healthy data that it had not seen, to weigh its diagnoses against."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge.basics.records import Record

_LEAST_PROBABILITY = 1e-4  # a forest's votes and an int8 graph resolve no finer


def fault_strength(p_normal: ArrayLike) -> NDArray[np.float64]:
    """The log-odds of a fault, within about ±9.2."""
    p = np.asarray(p_normal, np.float64).clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.asarray(np.log((1 - p) / p))


class Calibration(Record):
    """In units of `fault_strength`. The defaults serve a model that nothing was held out from."""

    usual: float = 0.0  # healthy input does not stay above this
    sure: float = 4.6  # and was never as strong as this
    beyond: float = 10.0  # nor would its tail reach this, if it went as far again
    confused: tuple[str, ...] = ()  # the faults that healthy input was taken for
