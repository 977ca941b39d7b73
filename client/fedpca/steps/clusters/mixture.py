"""A site's rounds of the mixture, and the clusters in its result."""

from dataclasses import replace
from typing import Any

import numpy as np

from fedpca.model.clusters import PREFIX, assign, cluster_columns, tiles
from fedpca.model.model import Model
from fedpca.steps.clusters.moments import blurred, expected
from fedpca.steps.embedding.scores import least_group
from fedpca.steps.study import Study, Turns, answer, answer_if_asked, receive, words
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import ProtocolError
from fedpca_common.linalg.mixture import Mixture, kmeans, squared_distances
from fedpca_common.steps import clusters as declared
from fedpca_common.steps.clusters import CLUSTERS, GROUPS, MIXTURE, SIZES

_SAMPLE = 2_000
_MARKERS = 10


def run(study: Study[Any, Any]) -> Turns[None]:
    unit = declared.unit_of(study.summary.explained_variance or ())
    points = (study.embedding[:, : declared.COMPONENTS] / unit).clip(
        -declared.REACH, declared.REACH
    )
    variances, n, counts = points.var(axis=0), study.pooled_rows, declared.counts_tried(study.plan)

    def encoded(moments: Array) -> Array:
        return fixedpoint.encode(blurred(study, moments, variances), declared.moment_bound(n))

    def step(asked: Arrays) -> Arrays:
        coefficients, sizes = Mixture.read(asked, points.shape[1]).coefficients(), asked["sizes"]
        most = declared.STARTS * sum(counts)
        if sizes.min(initial=1) < 1 or not sizes.sum() == len(coefficients) <= most:
            raise ProtocolError("The question holds other mixtures than the plan allows.")
        moments, likelihood = expected(points, coefficients, sizes)
        return {
            "moments": encoded(moments),
            "likelihood": fixedpoint.encode(likelihood, declared.MOST_LIKELIHOOD * n),
        }

    yield from answer(GROUPS, lambda _: {"moments": encoded(_groups(study, points))})
    while (yield from answer_if_asked(MIXTURE, step)):
        pass
    mixture = Mixture.read((yield from receive(CLUSTERS)), points.shape[1])
    if (count := len(mixture.shares)) > counts[-1]:
        raise ProtocolError("The coordinator reports more clusters than the plan allows.")

    def sizes(_: Arrays) -> Arrays:
        return {"sizes": words(np.bincount(assign(mixture, study.embedding)[0], minlength=count))}

    yield from answer(SIZES, sizes)


def _groups(study: Study[Any, Any], points: Array) -> Array:
    """The moments of this site's own k-means groups, at its secret places among all sites'."""
    assert study.secret
    rng, sites, room = (
        np.random.default_rng(0),
        study.plan.sites,
        declared.groups_per_site(study.plan),
    )
    count = min(room, max(len(points) // (3 * least_group(study)), 1))
    sample = points[rng.permutation(len(points))[:_SAMPLE]]
    centers, _ = kmeans(sample, np.ones(len(sample)), count, rng)
    own = sum(
        np.eye(count)[squared_distances(points[rows], centers).argmin(axis=1)].T @ terms.T
        for rows, terms in tiles(points, count)
    )
    places = study.secret.permutation("groups", room * len(sites)).reshape(len(sites), room)
    moments = np.zeros((places.size, np.shape(own)[1]))
    moments[places[sites.index(study.keyring.site), :count]] = own
    return moments


def conclude(study: Study[Any, Any], outcome: Arrays) -> None:
    found = {name: array for name, array in outcome.items() if name.startswith(PREFIX)}
    if not found:
        return
    fit, sizes = study.fit, take(found, PREFIX + "sizes", "i", None)
    model = replace(fit.model, extras={**fit.model.extras, **found})
    rows = {**fit.rows, **cluster_columns(model, fit.scores)}
    clusters = [
        {"cluster": number, "size": int(size), "markers": markers}
        for number, (size, markers) in enumerate(zip(sizes, _markers(model), strict=True), 1)
    ]
    study.fit = replace(fit, model=model, rows=rows, facts=replace(fit.facts, clusters=clusters))


def _markers(model: Model) -> list[list[dict[str, Any]]]:
    """The features in which each cluster's mean lies furthest from that of all rows.

    The means are taken from the components, so no further sum of rows is opened. A shift is in
    the feature's own units. It is ranked against the feature's spread within clusters, to which
    the median spread is added, so that a feature that hardly varies does not come first.
    """
    shares, means, covariances = (
        model.extras[PREFIX + name] for name in ("shares", "means", "covariances")
    )
    used = np.flatnonzero(model.weight)
    axes, markers = model.components[used, : means.shape[1]], []
    spread = np.sqrt(((axes @ np.average(covariances, 0, shares)) * axes).sum(axis=1))
    spread += np.median(spread) + 1e-6 * spread.max()
    for mean in means - np.average(means, 0, shares):
        shift = axes @ mean
        top = np.argsort(-abs(shift) / spread, kind="stable")[:_MARKERS]
        markers.append(
            [
                {"feature": model.features[j], "shift": float(size / model.weight[j])}
                for j, size in zip(used[top], shift[top], strict=True)
                if size
            ]
        )
    return markers
