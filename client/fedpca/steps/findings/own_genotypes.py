"""What a cohort shows by itself, before anything is sent."""

from typing import Any

from fedpca.readers.genotypes.cohort import Cohort
from fedpca.steps.findings.finding import NOTHING_SENT, Finding, name_of, settle
from fedpca.steps.study import Study

_SAMPLE = 2048


def run(study: Study[Cohort, Any]) -> None:
    settle(study, "own", lambda: examine(study), NOTHING_SENT)


def examine(study: Study[Cohort, Any]) -> list[Finding]:
    """Files of one person list only what that person carries, so their merge lacks the rest.

    A file in PLINK's format may have its alleles either way round.
    """
    cohort = study.everyone
    offered = cohort.offered(study.plan.autosomes)
    counts = cohort.matrix(offered.gather_every(-(-len(offered) // _SAMPLE))).counts
    calls, cells = counts.sum(), len(counts) * cohort.n_rows
    lacking = counts[:, 0] if cohort.knows_ref else min(counts[:, 0], counts[:, 2], key=sum)
    if calls < 200 or calls > 0.9 * cells or lacking.sum() > calls / 200:
        return []
    return [
        Finding(
            "no-reference-calls",
            [],
            f"{name_of(study)} has {'almost ' * bool(lacking.any())}no homozygous REF call, and "
            f"{1 - calls / cells:.0%} of its calls are missing, as in a merge of files that each "
            "list only what one person carries.",
            "Call the people jointly, or from gVCFs. If all that is missing does equal the "
            "reference, merge with `bcftools merge --missing-to-ref`.",
            stops=True,
        )
    ]
