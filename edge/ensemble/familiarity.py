"""How far a window's band levels lie from those of training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from edge.pump.arrays import Floats
from edge.pump.measures import dot

# A window may be called normal only if it is like the healthy data; a fault, like any data.
HEALTHY, ANY = "healthy", "any"


@dataclass(frozen=True)
class BandFamiliarity:
    """Mahalanobis distance, in units of the limit."""

    mean: Floats  # (levels,)
    whitening: Floats  # (levels, levels), over the limit

    def distance(self, levels: Floats) -> Floats:
        """(..., channels, bands) -> (...). Above 1 is unfamiliar."""
        offsets = (levels.reshape(*levels.shape[:-2], -1) - self.mean) @ self.whitening
        return np.sqrt(dot(offsets, offsets))

    def of_channels(self, kept: Sequence[bool]) -> Self:
        """The marginal distance of some channels' levels, which is never above that of all."""
        chosen = np.repeat(kept, len(self.mean) // len(kept))
        whitening = self.whitening.astype(np.float64)
        covariance = np.linalg.inv(whitening @ whitening.T)[np.ix_(chosen, chosen)]
        marginal = np.linalg.inv(np.linalg.cholesky(covariance)).T
        return type(self)(self.mean[chosen], marginal.astype(np.float32))

    def arrays(self, scope: str) -> dict[str, Floats]:
        return {f"{scope}_{name}": array for name, array in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], scope: str) -> Self:
        return cls(*(arrays[f"{scope}_{name}"] for name in ("mean", "whitening")))
