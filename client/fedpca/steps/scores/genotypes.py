"""From the coordinator's result to a cohort's model, scores and account of variants."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from fedpca.matrices.standardized import Standardized
from fedpca.model.genotypes import model_extras, names_of, score_spread
from fedpca.model.model import Model
from fedpca.model.result import Genetics, Weights
from fedpca.readers.genotypes import chromosomes, screening
from fedpca.readers.genotypes.cohort import Cohort
from fedpca.steps.features.genotypes import GenotypeStudy
from fedpca.steps.features.shared_variants import SharedVariants
from fedpca.steps.scores import diagnostics
from fedpca.steps.scores.components import score, shrinkage_of
from fedpca_common.arrays import Array, Arrays
from fedpca_common.genetics import variants as lists
from fedpca_common.genetics.variants import Fate
from fedpca_common.protocol.summary import SiteSummary


def conclude(study: GenotypeStudy, _: Arrays) -> None:
    plan, cohort, shared, used = study.plan, study.dataset, study.shared, study.scaling.used
    own, variants = shared.select(used), shared.variants[used]
    model = _model(study, variants)
    account = _account(cohort.screened(plan.autosomes)[0], shared, shared.fate)
    dropped = screening.count_reasons(account)
    site = SiteSummary(
        n_rows=study.everyone.n_rows,
        dropped=dropped,
        swapped=int(account["swapped"].sum()),
        flipped=int(account["flipped"].sum()),
        imputed_cells=int((cohort.n_rows - own.observed).sum()),
    )

    def rows_of(part: Cohort) -> Standardized:
        return shared.select_in(part.matrix(shared.own), used).standardized(
            model.center, model.weight
        )

    fit = score(study, model, own.standardized(model.center, model.weight), rows_of, site)
    squares = np.array(fit.facts.explained_variance) * (fit.facts.n_rows - 1)
    eigenvectors = fit.scores / np.sqrt(np.where(squares > 0, squares, 1))

    name, fitted = Path(cohort.source).name, np.flatnonzero(fit.rows["fitted"])
    noted = diagnostics.outlier_notes(name, eigenvectors[fitted], fit.facts.n_rows)
    summary = replace(fit.facts, shrinkage=model.extras["shrinkage"].tolist()).noting(
        *cohort.notes,
        *chromosomes.notes(name, account),
        *diagnostics.matching_notes(name, dropped, len(shared.own)),
        *diagnostics.regional_notes(variants, model.components, plan.prune),
        *noted,
    )
    if (uncalled := own.matrix.uncalled()).size:
        note = (
            f"{len(uncalled):,} of the people in {name} have no call at any variant that was used, "
            "so their scores are 0 and say nothing."
        )
        summary, noted[note] = summary.noting(note), uncalled
    noted = {**fit.noted, **{note: fitted[rows] for note, rows in noted.items()}}
    weights = Weights(
        variants, model.components, shared.alleles, shared.observed, summary.ploidy or 2
    )
    renamed = _in_own_names(weights, shared, used)
    genetics = Genetics(
        plan, squares / len(used), eigenvectors, weights, renamed, account, cohort.calls.dosed
    )
    study.fit = replace(fit, facts=summary, genetics=genetics, noted=noted)


def _model(study: GenotypeStudy, variants: pl.DataFrame) -> Model:
    scaling, extras = study.scaling, model_extras(variants, shrinkage_of(study))
    if variances := study.summary.explained_variance:
        extras |= score_spread(np.array(variances), study.summary.n_rows)
    kind, features = study.dataset.kind, names_of(variants)
    return Model(kind, features, True, study.components, scaling.center, scaling.weight, extras)


def _account(variants: pl.DataFrame, shared: SharedVariants, fate: Array) -> pl.DataFrame:
    """Each of the file's variants, with why it was dropped or how it was turned."""
    alignment = shared.alignment
    rows = shared.own["row"].to_numpy()[alignment.rows]
    codes = np.full(len(variants), len(Fate))
    codes[rows] = fate
    reasons = pl.Series([None, *(kind.reason for kind in Fate if kind), "not_shared"])
    turned = np.zeros((2, len(variants)), bool)
    turned[:, rows] = np.array([alignment.swapped, alignment.flipped]) & (fate == Fate.USED)
    return variants.with_columns(
        pl.col("reason").fill_null(reasons[codes]), swapped=turned[0], flipped=turned[1]
    )


def _in_own_names(weights: Weights, shared: SharedVariants, used: Array) -> Weights | None:
    """The weights for a file whose IDs or strands PLINK would not find in the study's."""
    alignment, names = shared.alignment, lists.names(weights.variants)
    rows = alignment.rows[used]
    if not alignment.flipped[used].any() and lists.names(shared.own)[rows].equals(names):
        return None
    swapped = alignment.swapped[used]
    return Weights(
        shared.own[rows],
        np.where(swapped[:, None], -weights.components, weights.components),
        np.where(swapped, 2 * weights.observed - weights.alleles, weights.alleles),
        weights.observed,
        weights.ploidy,
    )
