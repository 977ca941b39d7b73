"""A site's own top directions, if its limits let it use them."""

from functools import cached_property
from typing import Any

import numpy as np

from fedpca.steps.study import Study
from fedpca_common.arrays import Array
from fedpca_common.errors import RefusedError, StudyFailedError
from fedpca_common.linalg import averaging
from fedpca_common.linalg.eigensolver import Eigenpairs

# In `auto` a basis only has to pass a check at sin θ 0.05, and the study can do without it. So it
# is rough, and a site that cannot find it quickly objects instead.
_ROUGH_TOLERANCE = 2e-3
_ROUGH_PRODUCTS = 6
_ROUGH_GAP = 1.3


class Basis:
    """It is computed when it is first needed, so a restart past its rounds skips that."""

    def __init__(self, study: Study[Any, Any]) -> None:
        self._study = study

    @cached_property
    def found(self) -> Eigenpairs | RefusedError:
        """This site's own eigenpairs, or the reason why it will not use them."""
        plan, rows, limits = self._study.plan, self._study.rows, self._study.limits
        if not limits.allows_basis(rows.n_rows, plan.k):
            return RefusedError("This site has too few rows to hide them in a basis.")
        if plan.pooled:
            # Components that are strong enough to pass the check show in a sample too.
            for part, tol in ((rows.thinned(), 10 * _ROUGH_TOLERANCE), (rows, _ROUGH_TOLERANCE)):
                if part:
                    pairs = part.principal_axes(
                        plan.k, tol=tol, max_products=_ROUGH_PRODUCTS, least_gap=_ROUGH_GAP
                    )
                    if not pairs.converged:
                        return RefusedError("This site has no clear basis.")
        else:
            # The angle is the residual over the gap, and the average magnifies it again.
            pairs = rows.principal_axes(plan.k, tol=plan.tol / 10)
            if not pairs.converged:
                raise StudyFailedError("This site's basis did not converge.", "Raise --tol.")
        if not limits.allows_leverage(leverage := rows.leverage(pairs)):
            return RefusedError(
                f"A row of {self._study.dataset.source} has leverage {leverage:.2f} in its basis, "
                f"which would show that row. The limit is {limits.max_leverage:g}.",
                "Use the default method or a smaller -k, or raise --max-leverage.",
            )
        return pairs

    @property
    def pairs(self) -> Eigenpairs:
        if isinstance(self.found, RefusedError):
            raise self.found
        return self.found

    @cached_property
    def columns(self) -> Array:
        """K columns, of which those beyond the site's rank are 0."""
        vectors = self.pairs.vectors
        return np.pad(vectors, ((0, 0), (0, self._study.plan.k - vectors.shape[1])))

    @property
    def share(self) -> float:
        """This site's weight in the average."""
        return self._study.rows.n_rows / self._study.pooled_rows

    def term(self, block: Array) -> Array:
        """This site's term of the averaged projector times `block`, under the rotation."""
        return self._study.rotate(averaging.projector_product(self.share, self.columns, block))
