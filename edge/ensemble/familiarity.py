"""How far a window's fine band levels lie from those of training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from edge.basics.arrays import Floats
from edge.pump.measures import dot

# A window may be called normal only if it is like the healthy data; a fault, like any data.
HEALTHY, ANY = "healthy", "any"


@dataclass(frozen=True)
class BandFamiliarity:
    """Mahalanobis distance, in units of the limit. Each learned speed has its own mean."""

    mean: Floats  # (speeds, levels)
    whitening: Floats  # (levels, levels), over the limit
    trust: Floats  # (speeds,) under 1, since the error of a mean adds to each offset from it

    def distance(self, levels: Floats) -> Floats:
        """(..., channels, bands) -> (...), from the nearest mean. Above 1 is unfamiliar."""
        return np.asarray(self.distances(levels).min(axis=-1))

    def distances(self, levels: Floats) -> Floats:
        """(..., channels, bands) -> (..., speeds)"""
        return self.size(levels.reshape(*levels.shape[:-2], 1, -1) - self.mean) * self.trust

    def size(self, offsets: Floats) -> Floats:
        """(..., levels) -> (...)"""
        white = offsets.reshape(-1, offsets.shape[-1]) @ self.whitening
        return np.sqrt(dot(white, white)).reshape(offsets.shape[:-1])

    def of_channels(self, kept: Sequence[bool]) -> Self:
        """The marginal distance of some channels' levels, which is never above that of all."""
        chosen = np.repeat(kept, len(self.whitening) // len(kept))
        whitening = self.whitening.astype(np.float64)
        covariance = np.linalg.inv(whitening @ whitening.T)[np.ix_(chosen, chosen)]
        marginal = np.linalg.inv(np.linalg.cholesky(covariance)).T
        return replace(self, mean=self.mean[:, chosen], whitening=marginal.astype(np.float32))

    def arrays(self, scope: str) -> dict[str, Floats]:
        return {f"{scope}_{name}": array for name, array in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], scope: str) -> Self:
        """Version 1 has one mean, which it trusts in full."""
        trust = arrays.get(f"{scope}_trust", np.ones(1, np.float32))
        return cls(np.atleast_2d(arrays[f"{scope}_mean"]), arrays[f"{scope}_whitening"], trust)
