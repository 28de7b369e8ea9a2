"""The array type of every signature, and that of a table whose first line is its header; and quick quantiles."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Table = list[tuple[object, ...]]


def quantiles(values: Array, shares: tuple[float, ...]) -> list[float]:
    """The nearest of the values, or zeros if there are none. numpy sorts faster than it finds quantiles."""
    ordered = np.sort(values, axis=None) if values.size else np.zeros(1)
    return [float(ordered[round(share * (len(ordered) - 1))]) for share in shares]
