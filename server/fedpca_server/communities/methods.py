"""The three methods, from a graph to its partition."""

import math
from collections.abc import Iterator

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.communities.graph import Graph, Partition
from fedpca_common.communities.options import CommunityOptions
from fedpca_server.communities import blocks
from fedpca_server.communities.job import Job
from fedpca_server.communities.kmeans import kmeans
from fedpca_server.communities.network import Network
from fedpca_server.communities.propagation import Fit, propagate
from fedpca_server.communities.spectrum import leading

# Up to this many edges times communities, propagation is cheap enough to try several starts.
_SMALL = 300_000
_MORE_STARTS = 3
_FEW_NODES = 30


def detect(graph: Graph, options: CommunityOptions, job: Job) -> Partition:
    """Raises `CancelledError` soon after `job` is cancelled."""
    network = Network(graph, job)
    if options.method == "sign":
        from fedpca_server.communities.sign import top_two

        values, vectors = top_two(network)
        labels = (vectors[:, 1] > 0).astype(np.int64)
        confidence, links = _judge(network, labels, 2)
        return Partition(labels, confidence, vectors, values, 0.0, True, links)

    search = _Search(network, options)
    spectrum, k = search.spectrum, options.k or search.estimate_k()
    structure = spectrum.sure_outliers > 1 or spectrum.outliers == k > 1
    if options.method == "auto" and k > 1:
        fit = search.best_fit(k)
        labels = _fill_empty(fit.beliefs.argmax(axis=1), fit.beliefs)
        confidence, links = fit.beliefs[np.arange(network.n), labels].clip(max=1), fit.links
        structure = search.shows_structure(fit)
        if network.weighted:
            links = blocks.count_links(network, labels, k, network.given_weights)
        else:
            links = links * (len(network.neighbours) / links.sum())
    else:
        labels = search.cluster(k)
        confidence, links = _judge(network, labels, k)
    vectors = spectrum.vectors[:, : max(k, 2)]
    return Partition(
        labels, confidence, vectors, spectrum.values, spectrum.threshold, structure, links
    )


def _judge(network: Network, labels: Array, k: int) -> tuple[Array, Array]:
    """The confidence of hard labels, and their links in the caller's weights."""
    links = blocks.count_links(network, labels, k, network.weights)
    confidence = blocks.confidence(network, labels, links)
    if len(network.weights):
        links = blocks.count_links(network, labels, k, network.given_weights)
    return confidence, links


def _fill_empty(labels: Array, liking: Array) -> Array:
    """Give each empty community the node that likes it best, of those that can be spared."""
    sizes = np.bincount(labels, minlength=liking.shape[1])
    for empty in np.flatnonzero(sizes == 0):
        node = np.where(sizes[labels] > 1, liking[:, empty], -1).argmax()
        sizes[labels[node]] -= 1
        labels[node] = empty
    return labels


class _Search:
    """What the methods "spectral" and "auto" find in one graph."""

    def __init__(self, network: Network, options: CommunityOptions) -> None:
        self._network, self._rng = network, np.random.default_rng(options.seed)
        self._fits: dict[int, Fit] = {}
        self.spectrum = leading(network, options.k, self._rng)

    def cluster(self, k: int) -> Array:
        """k-means on the directions of the embedding's rows, whose lengths follow the degrees."""
        if k == 1:
            return np.zeros(self._network.n, np.int64)
        rows = self.spectrum.vectors[:, :k]
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        # Rows that are only rounding noise, as in small components, stay at the origin.
        points = np.ascontiguousarray(rows / (lengths + 0.01 * lengths.mean())[:, None])
        return _fill_empty(kmeans(points, k, self._rng, self._network.job), np.abs(points))

    def estimate_k(self) -> int:
        """Count the eigenvalues beyond the noise, and look closer where that count is unsure.

        Under a block model the count is k, and a gap follows it. A real graph has structure at
        every scale, so its eigenvalues trail into the noise and the count is too high.
        """
        network, spectrum = self._network, self.spectrum
        if spectrum.sure_outliers < 2:
            worth_a_look = spectrum.outliers > 1 or self._degrees_vary()
            return 2 if worth_a_look and self.shows_structure(self.best_fit(2)) else 1
        count = min(spectrum.outliers, spectrum.vectors.shape[1])
        before, last = np.abs(spectrum.values[count - 2 : count]) / spectrum.threshold
        if count == 2 or last - 1 > max(before - last, 3 / math.sqrt(network.n)):
            return count
        labels = self.cluster(count)
        links = blocks.count_links(network, labels, count, network.weights)
        return blocks.best_number(links, np.bincount(labels))

    def shows_structure(self, fit: Fit) -> bool:
        """Whether the spectrum stands out from a random graph's, or else the fit does.

        The fit's likelihood is that of a sparse graph. And a few hubs are not yet a community.
        """
        if self.spectrum.sure_outliers > 1:
            return True
        seen = self.spectrum.outliers > 1 or fit.beliefs.sum(axis=0).min() >= _FEW_NODES
        return bool(seen and self._network.variance > 0.8 and self._is_significant(fit))

    def _is_significant(self, fit: Fit) -> bool:
        """The Bayesian information criterion, for the affinities that the fit is free to choose."""
        k = len(fit.links)
        return fit.evidence > k * (k - 1) / 4 * math.log(len(self._network.neighbours) / 2) + k - 1

    def _degrees_vary(self) -> bool:
        """Whether they vary more than if all nodes expected the same degree."""
        strengths = self._network.strengths
        return bool(strengths.var() / strengths.mean() > 1 + 5 / math.sqrt(len(strengths)))

    def best_fit(self, k: int) -> Fit:
        if k not in self._fits:
            self._fits[k] = max(self._candidates(k), key=lambda fit: fit.evidence)
        return self._fits[k]

    def _candidates(self, k: int) -> Iterator[Fit]:
        """The degree-corrected model from one or more starts, and the plain one where it holds.

        On a real graph, a degree is no evidence of a community: a model that reads it as such
        splits hubs from leaves.
        """
        network, spectrum, labels = self._network, self.spectrum, self.cluster(k)
        yield (first := propagate(network, labels, k))
        if len(network.neighbours) // 2 * k <= _SMALL and first.evidence > 0:
            for extra in range(1, _MORE_STARTS + 1):
                if k + extra <= spectrum.vectors.shape[1]:
                    yield propagate(network, self._merged_start(k + extra, k), k)
        if not self._degrees_vary():
            return
        starts = [labels]
        if spectrum.outliers < k or not self._is_significant(first):
            # Groups that the spectrum does not show may differ in degree alone.
            columns = spectrum.vectors[:, : min(max(spectrum.sure_outliers, 1), k)]
            points = columns * np.sqrt(network.strengths)[:, None]
            points = np.ascontiguousarray(points / np.abs(points).mean(), np.float32)
            starts.append(kmeans(points, k, self._rng, network.job))
        for start in starts:
            if (fit := propagate(network, start, k, by_degree=True)).plain:
                yield fit

    def _merged_start(self, count: int, k: int) -> Array:
        labels = self.cluster(count)
        links = blocks.count_links(self._network, labels, count, self._network.weights)
        return next(new for new in blocks.mergers(links) if new.max() < k)[labels]
