"""A site's genotypes at a study's variants: in the study's order, and counting its ALT allele."""

from functools import cached_property

import numpy as np
import polars as pl

from fedpca.matrices.packed import PackedGenotypes, oriented
from fedpca.matrices.standardized import Standardized
from fedpca_common.arrays import Array
from fedpca_common.errors import ProtocolError
from fedpca_common.genetics import variants as lists
from fedpca_common.genetics.frequencies import ALLELE_UNIT


class Selection:
    """Some of the shared variants. Variant j is column `columns[j]` of `matrix`.

    The matrix keeps the file's order, so that a pass reads the file from start to end.
    """

    def __init__(self, source: PackedGenotypes, rows: Array, swapped: Array) -> None:
        order = np.argsort(rows, kind="stable")
        self.matrix, self.swapped = source.select(rows[order]), swapped
        self.columns = np.empty_like(order)
        self.columns[order] = np.arange(len(order))

    @cached_property
    def counts(self) -> Array:
        """Three rows: the people with 0, 1 and 2 ALT alleles."""
        none, one, two = (column[self.columns] for column in self.matrix.counts.T)
        first, last = np.where(self.swapped, two, none), np.where(self.swapped, none, two)
        return np.array([first, one, last])

    @cached_property
    def observed(self) -> Array:
        observed: Array = self.counts.sum(axis=0)
        return observed

    @cached_property
    def alleles(self) -> Array:
        """With dosages they are no whole numbers."""
        moments = self.matrix.moments.select(self.columns)
        own = np.rint(moments.count * moments.mean * ALLELE_UNIT) / ALLELE_UNIT
        return np.asarray(np.where(self.swapped, 2 * moments.count - own, own))

    @property
    def uncommon(self) -> Array:
        """The people outside the most common genotype: for a rare allele, its carriers."""
        uncommon: Array = self.observed - self.counts.max(axis=0)
        return uncommon

    def mean(self, otherwise: Array) -> Array:
        mean: Array = np.divide(
            self.alleles, self.observed, out=otherwise.astype(np.float64), where=self.observed > 0
        )
        return mean

    def standardized(self, center: Array, weight: Array) -> Standardized:
        return oriented(self.matrix, self.columns, self.swapped, center, weight)


class SharedVariants:
    """The coordinator's list, found among the variants that the site offered.

    `matrix` has a column for each variant of `own`.
    """

    #: What became of each variant, and the counts by which those in use are scaled.
    fate: Array
    alleles: Array
    observed: Array

    def __init__(
        self, packed: Array, by_id: bool, own: pl.DataFrame, matrix: PackedGenotypes
    ) -> None:
        self.packed, self.by_id, self.own, self._matrix = packed, by_id, own, matrix
        self.variants = lists.checked(lists.unpack_variants(packed))
        self.alignment = lists.align(self.variants, own, by_id)
        rows = self.alignment.rows
        if rows.min() < 0 or np.bincount(rows).max() > 1:
            raise ProtocolError("The coordinator lists a variant twice, or one that is not here.")
        if not self.variants.select(lists.PLACE).to_series().is_sorted():
            raise ProtocolError("The coordinator's variants are not in the order of the genome.")
        self._last: tuple[Array, Selection] | None = None

    def use(self, matrix: PackedGenotypes) -> None:
        """Go on with fewer people."""
        self._matrix, self._last = matrix, None

    def select_in(self, source: PackedGenotypes, indices: Array) -> Selection:
        """The same variants of other people from the same file."""
        return Selection(source, self.alignment.rows[indices], self.alignment.swapped[indices])

    def select(self, indices: Array) -> Selection:
        """The last selection is kept, so that its counts and packed calls are made only once."""
        if not self.alignment.fits[indices].all():
            raise ProtocolError("The coordinator uses a variant whose alleles differ here.")
        source, rows = self._matrix, self.alignment.rows[indices]
        if self._last:
            before, last = self._last
            if np.array_equal(before, indices):
                return last
            if np.isin(indices, before, kind="table").all():
                source, rows = last.matrix, last.columns[np.searchsorted(before, indices)]
        self._last = indices, Selection(source, rows, self.alignment.swapped[indices])
        return self._last[1]
