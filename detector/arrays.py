"""Array type aliases."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]


class RowIndexable(Protocol):
    """A matrix with one row per sample, which may load its rows on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, indices: NDArray[Any], /) -> NDArray[Any]:
        """Return the rows at `indices`, which are strictly increasing."""
