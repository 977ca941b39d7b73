"""Puts the components in the result, with what is known of them."""

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.crypto.packing import round_block
from fedpca_common.errors import InputError
from fedpca_common.linalg import noise
from fedpca_common.linalg.eigensolver import is_narrow
from fedpca_server.steps.study import Study


def noise_variance(study: Study, values: Array) -> float:
    missing = study.missing.mean() if study.missing.size and study.plan.missing == "model" else 0
    return noise.noise_variance(values, study.totals.trace, study.n_rows, study.dim, float(missing))


def count_signal(study: Study, values: Array, vectors: Array) -> int:
    trace, n_rows = study.totals.trace, study.n_rows
    return noise.count_signal(values, vectors, trace, n_rows, study.dim, study.probe)


def _shortened(study: Study, components: Array) -> Array:
    """In the narrowest type whose rounding is below the tolerance."""
    plan = study.plan
    if not plan.pooled or plan.tol < 1e-5 or is_narrow(study.dim, plan.k):
        return components
    # Under the rotation 16 bits are good to 4e-5, which only ill-scaled data would notice.
    if plan.tol >= 1e-4 and plan.orthogonal and study.kind == "genotypes":
        return round_block(components, "i2")
    return components.astype(np.float32)


def run(study: Study) -> None:
    components, k = study.components, study.plan.k
    if components is None or not components.size:
        raise InputError("No feature varies, so there are no components.", "Check the data.")
    study.result["components"] = _shortened(study, components)
    study.report(k=(rank := components.shape[1]))
    if study.average:
        study.report(agreement=study.average.agreement(components).tolist())
    if (values := study.eigenvalues) is not None:
        trace, outside = study.totals.trace, noise_variance(study, values)
        if study.summary.refills:
            # Filled cells lack the noise that the real ones had.
            trace = values.sum() + outside * (study.dim - rank) * (study.n_rows - 1)
        if study.plan.orthogonal:
            study.report(noise_variance=outside, n_signal=count_signal(study, values, components))
        study.report(
            explained_variance=(values / (study.n_rows - 1)).tolist(),
            explained_variance_ratio=(values / trace).tolist(),
        )
    if rank == study.dim < k:
        study.report(f"K is {rank} and not {k}, since no more features were used.")
    elif rank < k and not study.summary.stopped:
        study.report(
            f"Only {rank} of the {k} components were found: the data has numerical rank "
            f"{rank}. If its features differ greatly in scale, use --standardize."
        )
