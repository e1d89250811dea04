"""Array types of the signal path."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Bins: TypeAlias = NDArray[np.complexfloating[Any, Any]]
Indices: TypeAlias = NDArray[np.intp]
