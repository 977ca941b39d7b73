"""How many columns of products a site will answer.

The questions of a study span a part of the rows' own space. Once their number nears that of the
rows which a party does not know, that span gives those rows away. With few features it is the
whole space, which shows no row.
"""

import math
from collections.abc import Callable

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.crypto.masking import noise
from fedpca_common.errors import ProtocolError
from fedpca_common.steps.products import LEVELS


class Budget:
    """`memory` keeps what this study has spent. `elsewhere` gives that of others on these rows."""

    def __init__(
        self,
        others: int,
        dim: int,
        chosen: int | None,
        memory: dict[str, Array],
        elsewhere: Callable[[], int],
    ) -> None:
        usual = others // 2 if dim > others // 2 else math.inf
        self._most = usual if chosen is None else chosen
        self._memory, self._elsewhere = memory, elsewhere

    @property
    def left(self) -> float:
        return self._most - self._elsewhere() - int(self._memory.get("columns", 0))

    def objections(self) -> Array:
        return np.where(self.left < LEVELS, noise(LEVELS.shape), np.uint64(0))

    def spend(self, columns: int) -> None:
        if columns > self.left:
            raise ProtocolError(
                "The coordinator asks for more columns than this site's budget has left.",
                "If another study of these rows ran at the same time, that one has used them.",
            )
        if self._most < math.inf:
            self._memory["columns"] = np.array(int(self._memory.get("columns", 0)) + columns)
