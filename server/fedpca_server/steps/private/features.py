"""The features of a private study are those of its bounds."""

from fedpca_server.steps.study import Study


def run(study: Study) -> None:
    study.dim = len(study.plan.bounds or ())
    study.report(n_features=study.dim, transform=study.plan.transform)
