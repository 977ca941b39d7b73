"""Lets starts and models compete for one graph, by their evidence.

Starts come from the spectrum and from multilevel local moves. The full block model
(`propagation.py`) has an affinity for each pair of communities. The planted one (`planted.py`)
has one number, and serves any count of them. On a real graph, whose eigenvalues trail into the
noise, the full model spends its freedom on cores and hubs, so there the planted one is used, and
its confidence is tempered (`stability.py`). The winner may still be regrouped (`regrouping.py`), or
lose to even communities (`even.py`).
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.communities.options import CommunityOptions
from fedpca_server.communities import blocks, scales, weights
from fedpca_server.communities.components import Components
from fedpca_server.communities.dense import Dense
from fedpca_server.communities.direction import fit_by_direction
from fedpca_server.communities.even import EVEN_CHANCE, Even
from fedpca_server.communities.fit import CHANCE, Fit, best
from fedpca_server.communities.full import FullModel
from fedpca_server.communities.gaps import without_slices
from fedpca_server.communities.multilevel import Level, compact
from fedpca_server.communities.network import LARGE, Network
from fedpca_server.communities.planted import fit_planted, polished
from fedpca_server.communities.propagation import can_mark, propagate, propagate_alone
from fedpca_server.communities.regrouping import Regrouping, halve
from fedpca_server.communities.spectrum import leading
from fedpca_server.communities.stability import tempered

# Up to this many edges times communities, propagation is cheap enough to try several starts.
_SMALL = 300_000
# From this many slots times affinities, the full model is not worth a try beside the planted one.
_COSTLY = 10**8
_FEW_NODES, _FEW_COMMUNITIES = 30, 5
_FEW_IN_ALL = 1000
# Communities of fewer nodes are too small for beliefs to judge.
_TINY = 15
# The squared relative spread of degrees within communities, beyond chance, that shows hubs.
_HUBS = 0.2
_MOST_IN_FULL_MODEL = 48
# With more outliers than this, a spectrum that trails into the noise is no block model's.
_MESH = 8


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
        read, self._flat = weights.as_suited(network)
        self._read(read)

    def _read(self, network: Network) -> None:
        self._network = network
        # The two modes are no communities, so only groups that link inwards count.
        self._inwards = self._components.sides is not None
        self.spectrum = leading(
            network, self._k, self._rng, self._components.sides, glance=self._glancing
        )
        self.__dict__.pop("_scale", None)

    def _widen(self) -> None:
        if self._k is None and self.spectrum.is_full:
            sides = self._components.sides
            self.spectrum = leading(self._network, None, self._rng, sides, wide=True)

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
        if not self.structure:
            # Labels that chance has drawn are no better than a guess.
            fit = Fit.guess(fit.labels, k)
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
        spectral = dense.spectral_start(k, most, self._rng)
        fit = dense.best([*starts, spectral], k)
        # A few large counts can pass for a tiny community.
        tiny = np.sort(np.bincount(fit.labels, minlength=2))[-2] < _TINY
        self.structure = fit.k > 1 and fit.evidence > (4 if tiny else 1) * CHANCE
        if self.structure:
            moves = Regrouping(
                self._network,
                partial(dense.halve, self._rng),
                lambda labels, count: dense.fit(labels, count)[0],
                self._rng,
            )
            fit = self._regrouped(fit, moves)
        even = Even(
            lambda count: dense.spectral_start(count, most, self._rng),
            lambda labels, count: dense.fit(labels, count, even=True)[0],
            min(most, self._bare.n // 4),
        )
        fit, self.structure = even.against(fit, self.structure, k)
        return fit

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
        if self.structure and 1 < fit.k <= _MOST_IN_FULL_MODEL and not fit.directed:
            fit, self.structure = without_slices(self._bare, fit, self._k, self._rng)
        if self._k == 2 and not self.structure and sides is not None:
            self.structure = True
            return Fit(sides.astype(np.int64), np.ones(len(sides), np.float32), 0.0)
        if self._k:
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
            weak = abs(self.spectrum.values[k - 1]) < 1.1 * self.spectrum.threshold
            fit = propagate_alone(self._network, self._cluster(k), k, weak)
            # k-means can miss a small block, and cut a large one instead.
            if weak or blocks.weakest(fit.links) > 0.9 * abs(self.spectrum.values[k - 1]):
                return fit
        planted, real = self._planted(), self._is_real
        if self._glancing and self.spectrum.is_full and not self._scale.flat:
            self.spectrum = leading(self._network, None, self._rng, self._components.sides)
        if real:
            return self._tempered(planted)
        if self._scale.score <= 0 or not self._is_large or self.spectrum.values[1] < 0:
            self._widen()
        crisp = planted.confidence.mean() > 0.95
        crisp &= np.bincount(planted.labels).max() < 0.75 * len(planted.labels)
        tiny = crisp and len(planted.labels) < _TINY * planted.k
        least: float = 0 if self._scale.score > 0 or crisp else CHANCE
        least += 0 if tiny or self.spectrum.sure_outliers > 1 else self._network.flattery
        found = planted.k > 1 and planted.evidence > least
        # The planted model's evidence is that of a sparse graph.
        sparse = self._network.variance > 0.8 or self._inwards or planted.k > _MOST_IN_FULL_MODEL
        fits = [planted] if found and (sparse or tiny) else []
        for k in self._numbers(planted.k if found else None):
            costly = len(self._network.neighbours) * k * k > _COSTLY and bool(fits)
            if k > _MOST_IN_FULL_MODEL or self._inwards or (costly and self.spectrum.values[1] > 0):
                if k <= self.spectrum.vectors.shape[1]:
                    fits.append(self._planted_from(self._cluster(k)))
            else:
                start = compact(planted.labels) if found and planted.k <= k else None
                fits.append(self._full.best(k, start))
        fit = best(*fits, k=self._k) if fits else Fit.whole(self._network.n)
        self.structure = (found and fit.evidence > 0) or self._stands_out(fit)
        if self.structure:
            is_planted = fit.links is None

            def refit(labels: Array, k: int) -> Fit:
                rivals = [fit_planted(self._network, labels)] if is_planted else []
                if not is_planted or (k <= _FEW_COMMUNITIES and not self._inwards):
                    rivals += self._full.fits(labels, k)
                return best(*rivals, k=self._k)

            fit = self._regrouped(fit, self._moves(refit, by_degree=not self._inwards))
        most = min(self.spectrum.vectors.shape[1], _MOST_IN_FULL_MODEL, self._bare.n // 4)
        even = Even(
            lambda count: self.spectrum.cluster(count, self._rng, inwards=True),
            lambda labels, count: propagate(self._network, labels, count, even=True),
            most if self._is_small(4) else 0,
            EVEN_CHANCE + self._network.flattery + CHANCE * self._network.degrees_vary,
            self._network.flattery,
        )
        fit, self.structure = even.against(fit, self.structure, self._k)
        # Without hubs too a graph can have more scales than one, as a mesh has.
        spectrum = self.spectrum
        several = spectrum.sure_outliers > (self._k or (_MESH if spectrum.trails else math.inf))
        inwards = spectrum.values[1] > 0 and self._scale.score > 0
        return self._tempered(fit) if several and inwards else fit

    def _tempered(self, fit: Fit) -> Fit:
        """Beliefs are enough only where the graph has these communities and no other scale."""
        network, scale = self._network, self._scale
        if scale.labels.max() < 1.2 * fit.k:
            # The full model has an affinity for each pair, so no pair can stand out from it.
            if scale.flat or fit.links is not None:
                return fit
            if scales.is_flat(Level.of(network).contracted(compact(fit.labels))):
                return fit
        return tempered(network, fit, self._k, self._rng)

    def _moves(self, refit: Callable[[Array, int], Fit], by_degree: bool = False) -> Regrouping:
        halves = partial(halve, self._bare, self._components.sides, self._rng)
        return Regrouping(self._network, halves, refit, self._rng, by_degree)

    def _regrouped(self, fit: Fit, moves: Regrouping) -> Fit:
        if (k := self._k or fit.k) >= _MOST_IN_FULL_MODEL or not self._is_small(k // 4):
            return fit
        return moves.held_to(fit, k) if self._k else moves.grown(fit, _MOST_IN_FULL_MODEL)

    def _is_small(self, k: int) -> bool:
        return len(self._network.neighbours) // 2 * k <= _SMALL or self._network.n <= _FEW_IN_ALL

    @property
    def _is_large(self) -> bool:
        return len(self._network.neighbours) > 2 * LARGE

    @property
    def _glancing(self) -> bool:
        """Whether the spectrum can wait: many communities of one scale have no use for it."""
        return self._is_large and self._k is None and self._network.variance > 0.95

    @property
    def _is_plain(self) -> bool:
        """Whether the graph is large, and nothing hints at communities that the spectrum hides."""
        spectrum = self.spectrum
        counted = 1 < spectrum.sure_outliers == spectrum.outliers == (self._k or spectrum.outliers)
        usable = spectrum.outliers <= _MOST_IN_FULL_MODEL and not self._inwards
        # Uneven degrees may hide a sparse block, unless all that were asked for are seen.
        seen = self._k is not None and not spectrum.is_full and self._network.variance > 0.95
        whole = seen or not self._network.degrees_vary
        return self._is_large and counted and usable and whole and not spectrum.trails

    @property
    def _is_real(self) -> bool:
        """Whether it links inwards, in tiny communities or at many scales and with hubs."""
        spectrum, strengths = self.spectrum, self._network.strengths
        several = spectrum.trails or spectrum.sure_outliers > (self._k or math.inf)
        labels = self._scale.labels
        if self._scale.flat and spectrum.values[1] > 0 and spectrum.sure_outliers > 12:
            return True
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
        """Its score leaves out what it costs to name components, which are no matter of choice."""
        nodes, components = Level.of(self._network), self._components
        scale = scales.best_scale(nodes, self._rng, self._k or 1)
        if scale.score > 0 or len(components.sizes) == 1:
            return scale
        least = scales.score_of(nodes, components.labels) + CHANCE
        return replace(scale, score=scale.score - min(least, 0))

    def _planted(self) -> Fit:
        network, scale, k = self._network, self._scale, self._k
        if self._is_real:
            return self._by_score(k) if k else polished(network, scale.labels)
        fit = fit_planted(network, scale.labels)
        if scale.score <= 0 or self._is_small(1):
            # Beliefs let false communities die out, and can pay their way where labels do not.
            fit = best(fit, fit_planted(network, scale.fine))
        if k is None or fit.k == k:
            return replace(fit, labels=compact(fit.labels).astype(np.int64))
        labels = fit.labels if fit.k > k else scale.labels
        return self._planted_from(self._merged(labels))

    def _by_score(self, k: int) -> Fit:
        """The k communities that describe a real graph most briefly."""
        network, nodes = self._network, Level.of(self._network)
        # One λ for all can be unfair to a few communities of very different sizes.
        few = k <= _FEW_COMMUNITIES and self._is_small(k) and not self._inwards

        def briefest(*fits: Fit) -> Fit:
            scores = (scales.score_of(nodes, fit.labels, counted=True) for fit in fits)
            return best(*(replace(fit, evidence=next(scores)) for fit in fits), k=k)

        def refit(labels: Array, count: int) -> Fit:
            full = self._full.fits(labels, count) if few else []
            return briefest(polished(network, labels), *full)

        starts = [self._merged(self._scale.labels)]
        starts += [self._cluster(k)] if self.spectrum.sure_outliers >= k else []
        fits = [polished(network, start) for start in starts]
        fits += [self._full.best(k, starts[0]).filled(k)] if few else []
        return self._regrouped(briefest(*fits), self._moves(refit))

    def _planted_from(self, labels: Array) -> Fit:
        fit = fit_planted(self._network, labels)
        if 2 * fit.k < (self._k or 0):
            # The graph supports fewer communities, so those that are kept are partly a guess.
            kept = polished(self._network, labels)
            return Fit(kept.labels, kept.confidence * fit.k / kept.k, fit.evidence_for(self._k))
        return fit

    def _numbers(self, planted: int | None) -> list[int]:
        """The numbers of communities that are worth a fit."""
        if self._k:
            return [self._k]
        spectrum = self.spectrum
        numbers = {spectrum.sure_outliers, spectrum.outliers}
        if spectrum.sure_outliers < 2:
            numbers = (
                {2, spectrum.outliers}
                if spectrum.outliers > 1 or self._network.degrees_vary
                else {1}
            )
        numbers = {min(k, spectrum.vectors.shape[1]) for k in numbers}
        if planted and planted <= _MOST_IN_FULL_MODEL and not self._inwards:
            numbers.add(planted)
        return sorted(numbers - {0, 1})

    def _cluster(self, k: int) -> Array:
        return self.spectrum.cluster(k, self._rng)

    def _stands_out(self, fit: Fit) -> bool:
        """Whether the spectrum stands out from a random graph's, or else the fit does.

        The fit's likelihood is that of a sparse graph. And a few hubs are not yet a community.
        """
        if self.spectrum.sure_outliers > 1:
            return True
        sizes = np.sort(np.bincount(fit.labels, minlength=2))
        seen = self.spectrum.outliers > 1 or sizes[-2] >= _FEW_NODES
        if self._network.variance <= 0.8:
            exact = fit.plain and sizes[-2] >= _TINY and not self._bare.weighted
            exact = exact and fit.evidence > self._bare.n / 4
            return exact and not blocks.has_twins(self._network, compact(fit.labels))
        return bool(seen and fit.evidence > 0)

    @property
    def _full(self) -> FullModel:
        return FullModel(self._network, self.spectrum, self._rng, self._k is None)
