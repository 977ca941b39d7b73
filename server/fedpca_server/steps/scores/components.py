"""Puts the components in the result, with what is known of them."""

from fedpca_common.errors import InputError
from fedpca_server.steps.study import Study


def run(study: Study) -> None:
    components, k = study.components, study.plan.k
    if components is None or not components.size:
        raise InputError("No feature varies, so there are no components.", "Check the data.")
    study.result["components"] = components
    study.report(k=(rank := components.shape[1]))
    if study.average:
        study.report(agreement=study.average.agreement(components).tolist())
    if (values := study.eigenvalues) is not None:
        study.report(
            explained_variance=(values / (study.n_rows - 1)).tolist(),
            explained_variance_ratio=(values / study.totals.trace).tolist(),
        )
    if rank < k and not study.summary.stopped:
        study.report(
            f"Only {rank} of the {k} components were found: the data has numerical rank "
            f"{rank}. If its features differ greatly in scale, use --standardize."
        )
