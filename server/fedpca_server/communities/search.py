"""Lets starts and models compete for one graph, by their evidence.

Starts come from the spectrum and from multilevel local moves. The full block model
(`propagation.py`) has an affinity for each pair of communities. The planted one (`planted.py`)
has one number, and serves any count of them. On a real graph, whose eigenvalues trail into the
noise, the full model spends its freedom on cores and hubs, so there the planted one is used.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.communities.options import CommunityOptions
from fedpca_server.communities import blocks, scales, weights
from fedpca_server.communities.components import Components
from fedpca_server.communities.dense import Dense
from fedpca_server.communities.direction import fit_by_direction
from fedpca_server.communities.fit import Fit, fill_empty
from fedpca_server.communities.kmeans import kmeans
from fedpca_server.communities.multilevel import Level, compact
from fedpca_server.communities.network import LARGE, Network
from fedpca_server.communities.planted import fit_planted, polished
from fedpca_server.communities.propagation import can_mark, propagate, propagate_alone
from fedpca_server.communities.spectrum import leading

# Up to this many edges times communities, propagation is cheap enough to try several starts.
_SMALL = 300_000
_MORE_STARTS = 3
_FEW_NODES, _FEW_COMMUNITIES = 30, 5
_FEW_IN_ALL = 1000
# Communities of fewer nodes are too small for beliefs to judge.
_TINY = 15
# The squared relative spread of degrees within communities, beyond chance, that shows hubs.
_HUBS = 0.2
_MOST_IN_FULL_MODEL = 48
# Evidence that the search alone can wring from noise.
_CHANCE = 5


def _best(*fits: Fit) -> Fit:
    return max(fits, key=lambda fit: fit.evidence)


def judged(network: Network, labels: Array, k: int) -> Fit:
    """Labels from elsewhere, with the probability that propagation from them leaves to each."""
    full = k <= _MOST_IN_FULL_MODEL
    fit = propagate(network, labels, k) if full else fit_planted(network, labels)
    confidence = np.where(fit.labels == labels, fit.confidence, 1 - fit.confidence)
    return replace(fit, labels=labels, confidence=confidence)


class Search:
    """`structure` says, after a method has run, whether its result stands out from chance."""

    def __init__(self, network: Network, components: Components, options: CommunityOptions) -> None:
        self._bare, self._components, self._k = network, components, options.k
        self._rng, self.structure = np.random.default_rng(options.seed), True
        counts = weights.as_counts(network)
        self._flat = weights.is_flat(counts)
        self._read(weights.as_excess(network) if self._flat else counts)

    def _read(self, network: Network) -> None:
        self._network = network
        # The two modes are no communities, so only groups that link inwards count.
        self._inwards = self._components.sides is not None
        self.spectrum = leading(network, self._k, self._rng, inwards=self._inwards)
        self.__dict__.pop("_scale", None)

    def _widen(self) -> None:
        if self._k is None and self.spectrum.is_full:
            self.spectrum = leading(self._network, None, self._rng, self._inwards, wide=True)

    def spectral(self) -> Fit:
        if self._k and (grouped := self._components.grouped(self._k)):
            return grouped
        self._widen()
        k = self._k or (self.spectrum.outliers if self.spectrum.sure_outliers > 1 else 2)
        k = min(k, self.spectrum.vectors.shape[1])
        if self._k is None and self.spectrum.trails:
            labels = self._cluster(k)
            links = blocks.count_links(self._network, labels, k, self._network.weights)
            k = blocks.best_number(links, np.bincount(labels))
        fit = judged(self._network, self._cluster(k), k) if k > 1 else Fit.whole(self._network.n)
        self.structure = self._stands_out(fit)
        return self._finished(fit)

    def auto(self) -> Fit:
        if self._k and (grouped := self._components.grouped(self._k)):
            return grouped
        dense = None if self._k == 1 else Dense.of(self._bare, self._flat)
        if dense and (fit := self._in_dense(dense)):
            return self._finished(fit)
        fit = self._undirected()
        if not self.structure and self._bare.weighted and not self._flat:
            # Where the edges are random, their weights may not be.
            before = self._network, self.spectrum
            self._read(weights.as_excess(self._bare))
            if self.spectrum.sure_outliers > 1:
                fit, self._flat = self._undirected(), True
            else:
                self._network, self.spectrum = before
        if self._flat and self.structure and can_mark(self._bare, k := self._k or fit.k):
            labels = fit.labels if self._k else compact(fit.labels)
            if 1 < k <= _MOST_IN_FULL_MODEL:
                fit = propagate(self._bare, labels, k, marks=weights.as_grades(self._bare))
        elif self._direction_may_tell():
            embedding = self.spectrum.vectors[:, 1 : self.spectrum.sure_outliers]
            known = fit if self.structure else Fit.whole(self._network.n)
            if directed := fit_by_direction(self._network, known, embedding, self._k, self._rng):
                fit, self.structure = directed, True
        return self._finished(fit)

    def _in_dense(self, dense: Dense) -> Fit | None:
        """None where there are too many communities for that model."""
        scale, k, most = self._scale, self._k, _MOST_IN_FULL_MODEL
        if (k or (scale.labels.max() if scale.score > 0 else 0)) > most:
            return None
        starts = [self._merged(labels) if k else labels for labels in (scale.labels, scale.fine)]
        starts = [start for start in starts if start.max() < most]
        fit = dense.best([*starts, dense.spectral_start(k, most, self._rng)], k)
        self.structure = fit.k > 1 and fit.evidence > _CHANCE
        # Beliefs that have faded say less than the start did.
        return replace(fit, labels=starts[0].astype(np.int64)) if k and not self.structure else fit

    def _merged(self, labels: Array) -> Array:
        return scales.merged_to(Level.of(self._network), labels, self._k or 1, self._rng)

    def _direction_may_tell(self) -> bool:
        k, network = self._k or 2, self._network
        if not network.directed or not 1 < k <= _MOST_IN_FULL_MODEL or self._inwards:
            return False
        if (
            self._is_plain
            or not can_mark(network, k)
            or self.spectrum.sure_outliers >= (self._k or math.inf)
        ):
            return False
        return not self.structure or (not self._is_large and not self._is_real)

    def _finished(self, fit: Fit) -> Fit:
        sides = self._components.sides
        if self._k == 2 and not self.structure and sides is not None:
            self.structure = True
            return Fit(sides.astype(np.int64), np.ones(len(sides), np.float32), 0.0)
        if self._k:
            if not self.structure and fit.k < self._k:
                fit = replace(fit, labels=self._merged(self._scale.labels).astype(np.int64))
            return fit.filled(self._k)
        if not self.structure:
            fit = Fit.whole(self._network.n)
        elif fit.k <= fit.labels.max():
            fit = replace(fit, labels=compact(fit.labels).astype(np.int64), links=None)
        fit = self._components.apart(fit)
        self.structure = fit.k > 1
        return fit

    def _undirected(self) -> Fit:
        self.structure = True
        if self._k == 1:
            self.structure = self.spectrum.sure_outliers > 1 or self._components.count > 1
            return Fit.whole(self._network.n)
        if self._is_plain:
            k = self._k or self.spectrum.outliers
            return propagate_alone(self._network, self._cluster(k), k)
        planted = self._planted()
        if self._is_real:
            return planted
        if self._scale.score <= 0 or not self._is_large or self.spectrum.values[1] < 0:
            self._widen()
        crisp = planted.confidence.mean() > 0.95
        crisp &= np.bincount(planted.labels).max() < 0.75 * len(planted.labels)
        least = 0 if self._scale.score > 0 or crisp else _CHANCE
        found = planted.k > 1 and planted.evidence > least
        # The planted model's evidence is that of a sparse graph.
        sparse = self._network.variance > 0.8 or self._inwards or planted.k > _MOST_IN_FULL_MODEL
        tiny = crisp and len(planted.labels) < _TINY * planted.k
        fits = [planted] if found and (sparse or tiny) else []
        for k in self._numbers(planted.k if found else None):
            if k > _MOST_IN_FULL_MODEL or self._inwards:
                fits.append(self._planted_from(self._cluster(k)))
            else:
                start = compact(planted.labels) if found and planted.k <= k else None
                fits.append(self._full(k, start))
        fit = _best(*fits) if fits else Fit.whole(self._network.n)
        self.structure = (found and fit.evidence > 0) or self._stands_out(fit)
        if self._k is None:
            return self._grown(fit) if self.structure else fit
        seen = max(self.spectrum.sure_outliers, 2)
        if self._k - _MORE_STARTS <= seen < self._k and self._degrees_vary and not self._inwards:
            grown = self._grown(self._full(seen)) if self._is_small(self._k) else fit
            fit = _best(fit, grown) if grown.k == self._k else fit
        return fit

    def _grown(self, fit: Fit) -> Fit:
        """Add communities that the spectrum hides: up to k, or while the evidence rises."""
        network, most = self._network, self._k or _MOST_IN_FULL_MODEL
        while fit.links is not None and fit.k < most and self._is_small(fit.k):
            labels = compact(fit.labels).astype(np.int64)
            means = np.bincount(labels, network.strengths) / np.bincount(labels)
            surprise = (network.strengths - means[labels]) / np.sqrt(means[labels])
            uneven = labels == np.bincount(labels, np.square(surprise) - 1).argmax()
            sparsest = (labels == means.argmin()) & (self._rng.random(network.n) < 0.5)
            starts = [
                np.where(new, fit.k, labels) for new in (uneven & (surprise < -0.5), sparsest)
            ]
            more = _best(*self._from_starts(fit.k + 1, starts))
            if more.k <= fit.k or (self._k is None and more.evidence < fit.evidence + _CHANCE):
                break
            fit = more
        return fit

    def _is_small(self, k: int) -> bool:
        return len(self._network.neighbours) // 2 * k <= _SMALL or self._network.n <= _FEW_IN_ALL

    @property
    def _is_large(self) -> bool:
        return len(self._network.neighbours) > 2 * LARGE

    @property
    def _is_plain(self) -> bool:
        """Whether the graph is large, and nothing hints at communities that the spectrum hides."""
        spectrum = self.spectrum
        counted = 1 < spectrum.sure_outliers == spectrum.outliers == (self._k or spectrum.outliers)
        usable = spectrum.outliers <= _MOST_IN_FULL_MODEL and not self._inwards
        plain = counted and usable and not spectrum.trails and not self._degrees_vary
        return self._is_large and plain

    @property
    def _is_real(self) -> bool:
        """Whether it links inwards, in tiny communities or at many scales and with hubs."""
        spectrum, strengths = self.spectrum, self._network.strengths
        several = spectrum.trails or spectrum.sure_outliers > (self._k or math.inf)
        labels = self._scale.labels
        if spectrum.values[1] < -spectrum.threshold or self._scale.score <= 0:
            return False
        if len(labels) < _TINY * labels.max() and self._network.variance > 0.8:
            return True
        if not several:
            return False
        means = (np.bincount(labels, strengths) / np.bincount(labels))[labels]
        spread = np.mean(np.square(strengths / means - 1) - 1 / means)
        return bool(spread > _HUBS or labels.max() >= _MOST_IN_FULL_MODEL)

    @cached_property
    def _scale(self) -> scales.Scale:
        return scales.best_scale(Level.of(self._network), self._rng, self._k or 1)

    def _planted(self) -> Fit:
        network, scale, k = self._network, self._scale, self._k
        if self._is_real:
            starts = [scale.labels]
            if k:
                starts = [self._merged(scale.labels)]
                starts += [self._cluster(k)] if self.spectrum.sure_outliers >= k else []
            fits = [polished(network, start) for start in starts]
            if k and k <= _FEW_COMMUNITIES and self._is_small(k) and not self._inwards:
                # One λ for all can be unfair to a few communities of very different sizes.
                fits.append(self._full(k, starts[0]).filled(k))
            return max(fits, key=lambda fit: scales.score_of(Level.of(network), fit.labels))
        fit = fit_planted(network, scale.labels)
        if scale.score <= 0 or self._is_small(1):
            # Beliefs let false communities die out, and can pay their way where labels do not.
            fit = _best(fit, fit_planted(network, scale.fine))
        if k is None or fit.k == k:
            return replace(fit, labels=compact(fit.labels).astype(np.int64))
        labels = fit.labels if fit.k > k else scale.labels
        return self._planted_from(self._merged(labels))

    def _planted_from(self, labels: Array) -> Fit:
        fit = fit_planted(self._network, labels)
        if fit.k < (self._k or 0):
            # The graph supports fewer communities, so those that are kept are partly a guess.
            kept = polished(self._network, labels)
            return Fit(kept.labels, kept.confidence * fit.k / kept.k, fit.evidence)
        return fit

    def _numbers(self, planted: int | None) -> list[int]:
        """The numbers of communities that are worth a fit."""
        if self._k:
            return [self._k]
        spectrum = self.spectrum
        numbers = {spectrum.sure_outliers, spectrum.outliers}
        if spectrum.sure_outliers < 2:
            numbers = {2, spectrum.outliers} if spectrum.outliers > 1 or self._degrees_vary else {1}
        numbers = {min(k, spectrum.vectors.shape[1]) for k in numbers}
        if planted and planted <= _MOST_IN_FULL_MODEL and not self._inwards:
            numbers.add(planted)
        return sorted(numbers - {0, 1})

    def _cluster(self, k: int) -> Array:
        """k-means on the directions of the embedding's rows, whose lengths follow the degrees."""
        rows = self.spectrum.vectors[:, :k]
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        # Rows that are only rounding noise, as in small components, stay at the origin.
        points = np.ascontiguousarray(rows / (lengths + 0.01 * lengths.mean())[:, None])
        return fill_empty(kmeans(points, k, self._rng), lengths, k)

    def _stands_out(self, fit: Fit) -> bool:
        """Whether the spectrum stands out from a random graph's, or else the fit does.

        The fit's likelihood is that of a sparse graph. And a few hubs are not yet a community.
        """
        if self.spectrum.sure_outliers > 1:
            return True
        sizes = np.sort(np.bincount(fit.labels, minlength=2))
        seen = self.spectrum.outliers > 1 or sizes[-2] >= _FEW_NODES
        return bool(seen and self._network.variance > 0.8 and fit.evidence > 0)

    @property
    def _degrees_vary(self) -> bool:
        """Whether they vary more than if all nodes expected the same degree."""
        strengths = self._network.strengths
        return bool(strengths.var() / strengths.mean() > 1 + 5 / math.sqrt(len(strengths)))

    def _full(self, k: int, start: Array | None = None) -> Fit:
        return _best(*self._candidates(k, start))

    def _candidates(self, k: int, start: Array | None) -> Iterator[Fit]:
        network, spectrum = self._network, self.spectrum
        starts = [self._cluster(k)] if k <= spectrum.vectors.shape[1] else []
        starts += [] if start is None else [start]
        yield (first := _best(*self._from_starts(k, starts)))
        if len(network.neighbours) // 2 * k <= _SMALL and first.evidence > 0:
            for extra in range(1, _MORE_STARTS + 1):
                if k + extra <= spectrum.vectors.shape[1]:
                    yield propagate(network, self._merged_start(k + extra, k), k)
        if self._degrees_vary and (spectrum.outliers < k or first.evidence <= 0):
            # Groups that the spectrum does not show may differ in degree alone.
            columns = spectrum.vectors[:, : min(max(spectrum.sure_outliers, 1), k)]
            points = columns * np.sqrt(network.strengths)[:, None]
            points = np.ascontiguousarray(points / np.abs(points).mean(), np.float32)
            yield from self._by_degree(kmeans(points, k, self._rng), k)

    def _from_starts(self, k: int, starts: list[Array]) -> Iterator[Fit]:
        """The degree-corrected model, and the plain one where it holds.

        On a real graph, a degree is no evidence of a community: a model that reads it as such
        splits hubs from leaves.
        """
        for labels in starts:
            yield propagate(self._network, labels, k)
            if not self._degrees_vary:
                continue
            yield from self._by_degree(labels, k)

    def _by_degree(self, labels: Array, k: int) -> Iterator[Fit]:
        network = self._network
        if (fit := propagate(network, labels, k, by_degree=True)).plain:
            # In a dense graph this evidence can cut one block in two by its degrees alone.
            doubtful = self._k is None and not network.weighted and network.variance < 0.9
            if not (doubtful and blocks.has_twins(network, compact(fit.labels))):
                yield fit

    def _merged_start(self, count: int, k: int) -> Array:
        labels = self._cluster(count)
        links = blocks.count_links(self._network, labels, count, self._network.weights)
        return next(new for new in blocks.mergers(links) if new.max() < k)[labels]
