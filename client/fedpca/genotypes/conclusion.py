"""From the coordinator's result to a site's model, scores, account of variants, and files."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from fedpca.genotypes import diagnostics, exports, screening
from fedpca.genotypes.projection import shrinkage
from fedpca.protocol.limits import SiteLimits
from fedpca.results.files import write_csv
from fedpca.results.model import Model
from fedpca.results.result import Export, Result
from fedpca_common import genetics
from fedpca_common import variants as lists
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.errors import ProtocolError
from fedpca_common.plan import Plan
from fedpca_common.variants import Fate

if TYPE_CHECKING:
    from fedpca.genotypes.cohort import Cohort
    from fedpca.genotypes.shared import SharedVariants


def conclude(
    cohort: "Cohort", shared: "SharedVariants", plan: Plan, limits: SiteLimits, outcome: Arrays
) -> Result:
    fate = take(outcome, "fate", "u", len(shared.variants)).copy()
    used = np.flatnonzero(fate == Fate.USED)
    if fate.max() >= len(Fate) or not used.size:
        raise ProtocolError("The coordinator's account of the variants is malformed.")
    components = take(outcome, "components", "f", len(used), None)
    own = shared.select(used)
    if plan.method == "one-shot":
        alleles, observed = own.alleles, own.observed
        fate[used] = own.own_fate(plan, limits)
    else:
        alleles, observed = (
            take(outcome, name, "i", len(used)) for name in ("alleles", "observed")
        )
    center, weight = genetics.scaling(alleles, observed)
    weight[fate[used] != Fate.USED] = 0
    if plan.within_site:
        center = own.mean(center)

    variants = shared.variants[used]
    extras = {
        "variants": lists.pack_variants(variants),
        "chromosome": _as_text(variants["chromosome"].to_numpy()),
        "position": variants["position"].to_numpy(),
    }
    features = variants.select(lists.NAME).to_series().to_list()
    model = Model(cohort.kind, features, True, components, center, weight, extras)
    account = _account(screening.on_autosomes(cohort.variants, plan.autosomes), shared, fate)
    dropped = screening.count_reasons(account)
    local = {
        "dropped": dropped,
        "swapped": int(account["swapped"].sum()),
        "flipped": int(account["flipped"].sum()),
        "imputed_cells": int((cohort.n_rows - own.observed).sum()),
    }
    result = Result.of(plan, outcome, model, own.standardized(center, weight), cohort.labels, local)

    summary, pooled = result.summary, plan.method != "one-shot"
    variances, n_people = np.array(summary["explained_variance"]), summary["n_rows"]
    extras["shrinkage"] = np.ones(len(variances))
    if pooled:
        total = variances[0] / summary["explained_variance_ratio"][0]
        extras["shrinkage"] = shrinkage(variances, total, n_people, len(used))
    summary["shrinkage"] = extras["shrinkage"].tolist()
    squares = variances * (n_people - 1)
    eigenvectors = result.scores / np.sqrt(np.where(squares > 0, squares, 1))
    name = Path(cohort.source).name
    summary["notes"] += cohort.notes
    summary["notes"] += diagnostics.matching_notes(name, dropped, len(shared.own))
    summary["notes"] += diagnostics.regional_notes(variants, components, plan.prune)
    summary["notes"] += diagnostics.outlier_notes(name, eigenvectors, n_people)
    if uncalled := len(own.matrix.uncalled()):
        summary["notes"].append(
            f"{uncalled:,} of the people in {name} have no call at any variant that was used, "
            "so their scores are 0 and say nothing."
        )

    weights = exports.Weights(variants, components, alleles, observed)
    files = [
        Export(partial(exports.write_eigenvalues, eigenvalues=squares / len(used)), pooled),
        Export(partial(weights.write, stem="pca"), pooled),
        Export(
            partial(exports.write_people, people=cohort.labels, eigenvectors=eigenvectors),
            False,
            ("pca.eigenvec", "pca.covar"),
        ),
        Export(partial(_write_account, account), False),
    ]
    if renamed := _in_own_names(weights, shared, used):
        files.append(Export(partial(renamed.write, stem="own"), False))
    return replace(result, exports=files)


def _as_text(numbers: Array) -> Array:
    text: Array = np.array([str(number) for number in range(numbers.max() + 1)])[numbers]
    return text


def _account(variants: pl.DataFrame, shared: "SharedVariants", fate: Array) -> pl.DataFrame:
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


def _write_account(account: pl.DataFrame, folder: Path) -> None:
    changed = account.filter(pl.col("reason").is_not_null() | pl.col("swapped") | pl.col("flipped"))
    table = changed.select(
        pl.col("CHROM").alias("chromosome"),
        *("position", "id", "ref", "alt"),
        pl.col("reason").alias("dropped"),
        *("swapped", "flipped"),
    )
    write_csv(folder / "variants.csv", table)


def _in_own_names(
    weights: exports.Weights, shared: "SharedVariants", used: Array
) -> exports.Weights | None:
    """The weights for a file whose IDs or strands PLINK would not find in the study's."""
    alignment = shared.alignment
    own = shared.own[alignment.rows[used]]
    names = own.select(lists.NAME).to_series()
    if not alignment.flipped[used].any() and names.equals(
        weights.variants.select(lists.NAME).to_series()
    ):
        return None
    swapped = alignment.swapped[used]
    return exports.Weights(
        own,
        np.where(swapped[:, None], -weights.components, weights.components),
        np.where(swapped, 2 * weights.observed - weights.alleles, weights.alleles),
        weights.observed,
    )
