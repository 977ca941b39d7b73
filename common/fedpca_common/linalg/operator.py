"""The block-product interface. Solvers see products, never storage."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import DTypeLike

from fedpca_common.arrays import Array


class Operator(ABC):
    """A symmetric positive semi-definite matrix A of shape (dim, dim).

    `single` says that float32 products are faster and safe from overflow. `thrifty` says that a
    product's cost lies in its columns, and not in the pass over the data.
    """

    dim: int
    single: bool = False
    thrifty: bool = False

    @abstractmethod
    def apply(self, block: Array) -> Array:
        """Return A·block, for a block of shape (dim, width).

        A float64 block demands float64 arithmetic. A float32 block permits float32.
        """

    def dense(self, dtype: DTypeLike) -> Array:
        """Return A itself. Only narrow operators are asked for this."""
        return self.apply(np.eye(self.dim, dtype=dtype))
