"""Starts for the block model with an affinity for each pair, in its two readings of degrees."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedpca_common.arrays import Array
from fedpca_server.communities import blocks
from fedpca_server.communities.fit import Fit, best
from fedpca_server.communities.kmeans import kmeans
from fedpca_server.communities.multilevel import compact
from fedpca_server.communities.network import Network
from fedpca_server.communities.propagation import propagate
from fedpca_server.communities.spectrum import Spectrum


@dataclass(frozen=True)
class FullModel:
    """`estimating` says that the number of communities was not given."""

    network: Network
    spectrum: Spectrum
    rng: np.random.Generator
    estimating: bool

    def best(self, k: int, start: Array | None = None) -> Fit:
        """From the spectrum's starts, and from this one."""
        network, spectrum = self.network, self.spectrum
        starts = [spectrum.cluster(k, self.rng)] if k <= spectrum.vectors.shape[1] else []
        starts += [] if start is None else [start]
        fits = [fit for labels in starts for fit in self.fits(labels, k)]
        unseen = spectrum.outliers < k or best(*fits).evidence <= 0 or network.variance < 0.8
        if network.degrees_vary and unseen:
            # A small block may show in the lengths of the rows, or in its degrees alone.
            columns = spectrum.vectors[:, : min(max(spectrum.sure_outliers, 1), k)]
            points = columns * np.sqrt(network.strengths)[:, None]
            points = np.ascontiguousarray(points / np.abs(points).mean(), np.float32)
            fits += self._by_degree(kmeans(points, k, self.rng), k)
        return best(*fits)

    def fits(self, labels: Array, k: int) -> Iterator[Fit]:
        """The degree-corrected model, and the plain one where it holds.

        On a real graph, a degree is no evidence of a community: a model that reads it as such
        splits hubs from leaves.
        """
        yield propagate(self.network, labels, k)
        if self.network.degrees_vary:
            yield from self._by_degree(labels, k)

    def _by_degree(self, labels: Array, k: int) -> Iterator[Fit]:
        network = self.network
        if (fit := propagate(network, labels, k, by_degree=True)).plain:
            # In a dense graph this evidence can cut one block in two by its degrees alone.
            doubtful = self.estimating and not network.weighted and network.variance < 0.9
            if not (doubtful and blocks.has_twins(network, compact(fit.labels))):
                yield fit
