"""The array type of every signature, and that of a table whose first line is its header."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Table = list[tuple[object, ...]]
