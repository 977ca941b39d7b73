"""The site's part in each method, once its data is a shared operator."""

import secrets
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from fedpca.matrices.standardized import Standardized
from fedpca.protocol.limits import SiteLimits
from fedpca.protocol.script import Compute, Offer, Script, answer, receive, words
from fedpca_common import fixedpoint, rounds
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.errors import ProtocolError, RefusedError, StudyFailedError
from fedpca_common.linalg import averaging, proof
from fedpca_common.linalg.eigensolver import Eigenpairs, block_width, is_narrow
from fedpca_common.linalg.subspace import is_orthonormal
from fedpca_common.plan import Plan

# In `auto` a basis only has to pass a check at sin θ 0.05, and the study can do without it. So it
# is rough, and a site that cannot find it quickly objects instead.
_ROUGH_TOLERANCE = 2e-3
_ROUGH_PRODUCTS = 6
_ROUGH_GAP = 1.3


class Methods:
    def __init__(self, plan: Plan, rows: Standardized, limits: SiteLimits, source: str) -> None:
        self._source = source
        self._plan, self._rows, self._limits = plan, rows, limits
        self._pooled_rows, self._share = 0, 0.0
        self._spread = np.empty(0)

    def script(self) -> Script[None]:
        plan = self._plan
        if not plan.masked:
            yield from answer(rounds.BASIS, self._readable_basis)
        elif plan.method == "one-shot":
            yield from answer(rounds.ROWS, self._row_count)
            self._learn_share((yield from receive(rounds.POOL)))
            yield from self._sketches({rounds.ORDER: self._order})
        else:
            yield from self._pooled()

    def _pooled(self) -> Script[None]:
        plan, dim = self._plan, self._rows.dim
        pool = yield from receive(rounds.POOL)
        self._learn_share(pool)
        self._spread = take(pool, "spread", "f", dim)
        if self._spread.min() <= 0:
            raise ProtocolError("The coordinator reports a feature with no spread.")
        refine: Mapping[str, Compute] = {rounds.PRODUCT: self._product}
        if is_narrow(dim, plan.k):
            refine = {rounds.SCATTER: self._scatter}

        if plan.method == "auto":
            yield from answer(rounds.VOTE, self._vote)
            kind = (yield {rounds.SKETCH: self._sketch, **refine}).kind
            if kind == rounds.SKETCH:
                kind = yield from self._sketches({rounds.CHECK: self._check, **refine}, answered=1)
            if kind == rounds.CHECK:
                kind = (yield refine).kind
        else:
            kind = (yield refine).kind
        if kind == rounds.PRODUCT:
            for _ in range(plan.max_rounds - 1):
                yield refine

    def _sketches(self, then: Offer, answered: int = 0) -> Script[str]:
        """Answer the sketches that the plan allows, then one of `then`, whose kind is returned."""
        for _ in range(answered, 1 if self._sketch_width else self._plan.max_rounds):
            kind = (yield {rounds.SKETCH: self._sketch, **then}).kind
            if kind != rounds.SKETCH:
                return kind
        return (yield then).kind

    @property
    def _sketch_width(self) -> int | None:
        return averaging.sketch_width(self._rows.dim, self._plan.k, len(self._plan.sites))

    def _learn_share(self, pool: Arrays) -> None:
        total = int(take(pool, "rows", "i"))
        if total <= self._rows.n_rows:
            raise ProtocolError("The coordinator reports no rows beyond this site's own.")
        self._pooled_rows, self._share = total, self._rows.n_rows / total

    @cached_property
    def _local(self) -> Eigenpairs | RefusedError:
        """This site's own eigenpairs, or the reason why it will not use them."""
        plan, rows = self._plan, self._rows
        if not self._limits.allows_basis(rows.n_rows, plan.k):
            return RefusedError("This site has too few rows to hide them in a basis.")
        if plan.method == "auto":
            pairs = rows.principal_axes(
                plan.k, tol=_ROUGH_TOLERANCE, max_products=_ROUGH_PRODUCTS, least_gap=_ROUGH_GAP
            )
            if not pairs.converged:
                return RefusedError("This site has no clear basis.")
        else:
            # The angle is the residual over the gap, and the average magnifies it again.
            pairs = rows.principal_axes(plan.k, tol=plan.tol / 10)
            if not pairs.converged:
                raise StudyFailedError("This site's basis did not converge.", "Raise --tol.")
        if not self._limits.allows_leverage(leverage := rows.leverage(pairs)):
            return RefusedError(
                f"A row of {self._source} has leverage {leverage:.2f} in its basis, which would "
                f"show that row. The limit is {self._limits.max_leverage:g}.",
                "Use the default method or a smaller -k, or raise --max-leverage.",
            )
        return pairs

    @property
    def _pairs(self) -> Eigenpairs:
        if isinstance(self._local, RefusedError):
            raise self._local
        return self._local

    @cached_property
    def _basis(self) -> Array:
        """K columns, of which those beyond the site's rank are 0."""
        vectors = self._pairs.vectors
        return np.pad(vectors, ((0, 0), (0, self._plan.k - vectors.shape[1])))

    def _block(self, asked: Arrays, most: int) -> Array:
        block = take(asked, "block", "f", self._rows.dim, None)
        if not 1 <= block.shape[1] <= most:
            raise ProtocolError(
                f"The question has {block.shape[1]} columns, and the plan allows {most}."
            )
        if not is_orthonormal(block, 1e-3):
            raise ProtocolError("The question's columns are not orthonormal.")
        return block

    def _readable_basis(self, _: Arrays) -> Arrays:
        return {"basis": self._basis, "rows": np.array(self._rows.n_rows, np.int64)}

    def _row_count(self, _: Arrays) -> Arrays:
        # A site that will refuse its basis does so before it sends any number.
        self._pairs  # noqa: B018
        return {"rows": words(self._rows.n_rows)}

    def _vote(self, _: Arrays) -> Arrays:
        """An objection is a random number, so the sum does not say how many sites object."""
        objects = isinstance(self._local, RefusedError)
        return {"objection": words(1 + secrets.randbelow(2**64 - 1) if objects else 0)}

    def _sketch(self, asked: Arrays) -> Arrays:
        block = self._block(asked, self._sketch_width or block_width(self._plan.k))
        product = averaging.projector_product(self._share, self._basis, block)
        return {"product": fixedpoint.encode(product)}

    def _order(self, asked: Arrays) -> Arrays:
        subspace = self._block(asked, self._plan.k)
        return {
            "order": fixedpoint.encode(averaging.order_term(self._share, self._basis, subspace))
        }

    def _encoded_product(self, block: Array) -> Array:
        bounds = fixedpoint.product_bounds(self._spread, block)
        word = fixedpoint.product_word(self._plan, self._pooled_rows, block)
        return fixedpoint.encode(self._rows.apply(block), *bounds, word)

    def _check(self, asked: Arrays) -> Arrays:
        subspace = self._block(asked, self._plan.k)
        # No eigenvalue exceeds the trace, which keeps the sum of the bounds in range.
        bound = min(proof.outside_bound(self._pairs, subspace), self._rows.total_squares())
        return {
            "product": self._encoded_product(subspace),
            "bound": fixedpoint.encode(np.array([bound]), float(np.sum(self._spread**2))),
        }

    def _product(self, asked: Arrays) -> Arrays:
        return {"product": self._encoded_product(self._block(asked, block_width(self._plan.k)))}

    def _scatter(self, _: Arrays) -> Arrays:
        return {
            "product": fixedpoint.encode(self._rows.dense(np.float64), self._spread, self._spread)
        }
