"""The three methods, from a graph to its partition."""

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.communities.graph import Graph, Partition
from fedpca_common.communities.options import MAX_COMMUNITIES, CommunityOptions
from fedpca_common.threads import one_blas_thread
from fedpca_server.communities import blocks, weights
from fedpca_server.communities.components import Components
from fedpca_server.communities.fit import Fit
from fedpca_server.communities.network import Network
from fedpca_server.communities.search import Search, judged
from fedpca_server.communities.spectrum import leading


# BLAS's own threads would change its rounding.
@one_blas_thread
def detect(graph: Graph, options: CommunityOptions) -> Partition:
    network = Network(graph)
    components = Components(network)
    if options.method == "sign":
        from fedpca_server.communities.sign import top_two

        values, vectors = top_two(network)
        counts = weights.as_counts(network)
        fit = judged(counts, (vectors[:, 1] > 0).astype(np.int64), 2)
        if fit.evidence < counts.flattery:
            rng = np.random.default_rng(options.seed)
            if leading(weights.as_suited(network)[0], 2, rng, components.sides).outliers < 2:
                fit = Fit.guess(fit.labels, 2)
        return _described(network, components, fit, 2, vectors, values, 0.0, True)

    search = Search(network, components, options)
    fit = search.spectral() if options.method == "spectral" else search.auto()
    k, spectrum = options.k or fit.k, search.spectrum
    vectors, values = spectrum.vectors[:, : max(k, 2)], spectrum.values[: spectrum.converged]
    return _described(
        network, components, fit, k, vectors, values, spectrum.threshold, search.structure
    )


def _described(
    network: Network,
    components: Components,
    fit: Fit,
    k: int,
    vectors: Array,
    values: Array,
    threshold: float,
    structure: bool,
) -> Partition:
    """Communities are numbered by falling size, so that the links are those of the largest."""
    order = np.argsort(-np.bincount(fit.labels, minlength=k), kind="stable")
    labels, given = np.argsort(order)[fit.labels], network.given_weights
    strengths = network.row_sums(given) if network.weighted else network.degrees
    volumes = np.bincount(labels, strengths, k)
    if k <= MAX_COMMUNITIES:
        links = blocks.count_links(network, labels, k, given)
        inside = links.diagonal()
    else:
        most = MAX_COMMUNITIES
        links = blocks.count_links(network, labels.clip(max=most), most + 1, given)[:most, :most]
        inside = np.bincount(labels, network.inside(labels, given), k)
    if fit.links is not None and len(fit.links) == k and not network.weighted:
        # Counting by the likeliest labels would overstate the contrast.
        links = fit.links[np.ix_(order, order)] * (volumes.sum() / fit.links.sum())
    return Partition(
        labels=labels,
        confidence=fit.confidence.clip(0, 1),
        embedding=vectors,
        eigenvalues=values,
        threshold=threshold,
        structure=structure,
        links=links,
        inside=inside,
        volumes=volumes,
        components=len(components.sizes),
        two_mode=components.sides is not None,
        directed=fit.directed,
        even=bool(network.degrees.var() < 1.5 * network.degrees.mean()),
    )
