"""Calls for KING's estimator, from a cohort of dosages or of polyploids.

Rounded, both look heterozygous far too often, which would make strangers seem related.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from fedpca.matrices.call_kernels import FULL, NO_LEVEL
from fedpca.matrices.calls import Calls
from fedpca.readers.genotypes.cohort import Cohort
from fedpca_common.arrays import Array
from fedpca_common.threads import slices

_MOST_VARIANTS = 50_000
# The share of a genotype's variance that its dosage must keep.
_WELL_IMPUTED = 0.8


def hard_calls(cohort: Cohort, variants: pl.DataFrame) -> tuple[Cohort, pl.DataFrame]:
    """The variants that are imputed well, or two alleles of each polyploid, drawn at random."""
    if not cohort.calls.dosed:
        return cohort, variants
    variants = variants.gather_every(-(-len(variants) // _MOST_VARIANTS))
    matrix, ploidy = cohort.matrix(variants), cohort.ploidy
    if ploidy <= 2:
        moments = matrix.moments
        expected = moments.count * moments.mean * (1 - moments.mean / 2)
        kept = moments.squares / np.maximum(expected, 1e-9)
        return cohort, variants.filter(kept >= min(_WELL_IMPUTED, np.quantile(kept, 0.9)))

    def drawn() -> Iterator[Array]:
        rng = np.random.default_rng(0)
        for part in slices(0, len(variants), 1 + 2**20 // cohort.n_rows):
            levels = matrix.levels(np.arange(part.start, part.stop), slice(None))
            alts, draws = levels * np.float32(ploidy / FULL), rng.random((2, *levels.shape), "f4")
            first = draws[0] * ploidy < alts
            second = draws[1] * (ploidy - 1) < alts - first
            yield np.where(levels == NO_LEVEL, np.int8(3), first.astype(np.int8) + second)

    calls = Calls.collect(drawn(), cohort.n_rows, cohort.options.memory_bytes // 4)
    return cohort.with_calls(variants, calls), variants
