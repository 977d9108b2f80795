"""Which mixture fits some evidence: k-means and subspace clustering propose, EM refines, and BIC chooses."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.clustering.kmeans import k_means
from fastmc.clustering.mixture.gaussian_mixture import FAMILIES, Family, Mixture, parallel_e_step
from fastmc.clustering.sampling import sample_rows
from fastmc.clustering.subspace.ssc import Graph, SelfExpression
from fastmc.runtime.workers import Workers

MAX_FOUND_CLUSTERS = 20  # clusters, where their number is not given

_PATIENCE = 3  # further counts to try after the best so far
_GAMMA, _L1_RATIO, _MOST_EXPRESSED = 5.0, 0.1, 1000  # noisy points want many links
_MOST_STEPS = 60  # of EM
_LEAST_MEAN_SIZE = 4

# Skew and heavy tails gain a little, too, so real groups must gain more than BIC asks. In nats:
_STRONG_EVIDENCE = 5.0  # for each further cluster
_GAIN_OF_CENTRES = 0.02  # a row
_GAIN_OF_A_SUBSPACE = 0.075  # a row, for each further cluster

_TOLERANCE = 1e-3  # EM stops once a step gains less, in nats a row


class Fit(NamedTuple):
    mixture: Mixture
    likelihood: float


class Search:
    """Mixtures for one sample of rows. `axes` map the rows to the space in which clusters are proposed."""

    def __init__(self, evidence: Array, start: Mixture, axes: Array, seed: int, workers: Workers) -> None:
        self._evidence, self._seed, self._workers = evidence, seed, workers
        self._fits: dict[tuple[Family, int], Fit] = {}
        single, self._likelihood_of_one = self.refined(start, _TOLERANCE / 10)
        posterior = parallel_e_step(single, evidence, workers)
        self._points = posterior.means.astype(np.float64)
        self._tastes = (self._points - self._points.mean(axis=0)) @ axes
        whole, revealed = single.m_step(posterior.moments).covariances[0], np.cov(self._points.T, bias=True)
        self._doubt = whole - revealed
        # For BIC, a direction counts as far as the evidence reveals it.
        self._depth = max(1.0, float(np.trace(np.linalg.solve(whole, revealed))))

    def choose(self, count: int | None) -> Mixture | None:
        """The mixture of the real groups, of any number unless one is given; None if there are none."""
        choice, best = None, 0.0
        for family in FAMILIES:
            scores = self._scores(family) if count is None else {count: self._score(family, count)}
            for its_count, score in scores.items():
                bar = _GAIN_OF_CENTRES if family == "centres" else _GAIN_OF_A_SUBSPACE * (its_count - 1)
                if score > max(bar * len(self._evidence), best):
                    choice, best = (family, its_count), score
        return None if choice is None else self.fitted(*choice).mixture

    def fitted(self, family: Family, count: int) -> Fit:
        fit = self._from_proposal(family, count)
        if family == "centres":  # k-means often cuts a wide cluster in two and joins two near ones; EM cannot undo that
            merged = self._merged(self._from_proposal(family, count + 1).mixture)
            if len(merged) == count:
                return max(fit, self.refined(merged), key=lambda its: its.likelihood)
        return fit

    def proposal(self, family: Family, count: int) -> Mixture:
        if family == "centres":
            labels = k_means(self._tastes, count, self._seed, self._workers)
        else:
            labels = np.full(len(self._points), -1)
            labels[self._expressed] = self._graph.labels(count, self._workers)
        return self.of_labels(family, labels.max() + 1, labels)

    def of_labels(self, family: Family, count: int, labels: Array) -> Mixture:
        """The mixture that these clusters suggest. A label of -1 is none."""
        return Mixture.from_labels(family, count, self._points[labels >= 0], labels[labels >= 0], self._doubt)

    def best_of_labels(self, labels: Array) -> Mixture:
        """`of_labels`, in the family that does most to tell these clusters apart."""
        mixtures = [self.of_labels(family, labels.max() + 1, labels) for family in FAMILIES]
        chances = [parallel_e_step(mixture, self._evidence, self._workers).responsibilities for mixture in mixtures]
        return mixtures[int(np.argmax([its[np.arange(len(labels)), labels].mean() for its in chances]))]

    def refined(self, mixture: Mixture, tolerance: float = _TOLERANCE) -> Fit:
        """The mixture after EM."""
        posterior = parallel_e_step(mixture, self._evidence, self._workers)
        for _ in range(_MOST_STEPS):
            candidate = mixture.m_step(posterior.moments)
            its_posterior = parallel_e_step(candidate, self._evidence, self._workers)
            if not its_posterior.log_likelihood - posterior.log_likelihood > tolerance * len(self._evidence):
                break
            mixture, posterior = candidate, its_posterior
        return Fit(mixture, posterior.log_likelihood)

    def _from_proposal(self, family: Family, count: int) -> Fit:
        if (family, count) not in self._fits:
            self._fits[family, count] = self.refined(self.proposal(family, count))
        return self._fits[family, count]

    def _merged(self, mixture: Mixture) -> Mixture:
        """The mixture with its two nearest centres as one, by Ward's measure."""
        gaps = mixture.means[:, None] - mixture.means
        costs = (gaps @ np.linalg.inv(mixture.covariances[0] + self._doubt) * gaps).sum(axis=2)
        costs /= 1 / mixture.weights[:, None] + 1 / mixture.weights
        np.fill_diagonal(costs, np.inf)
        kept, dropped = divmod(costs.argmin(), len(mixture))
        labels = parallel_e_step(mixture, self._evidence, self._workers).responsibilities.argmax(axis=1)
        used, labels = np.unique(np.where(labels == dropped, kept, labels), return_inverse=True)
        return self.of_labels("centres", len(used), labels)

    def _scores(self, family: Family) -> dict[int, float]:
        """Of each count, from 1 to a little past the best."""
        scores = {1: 0.0}
        for count in range(2, min(MAX_FOUND_CLUSTERS, len(self._evidence) // _LEAST_MEAN_SIZE) + 1):
            if count > max(scores, key=scores.__getitem__) + _PATIENCE:
                break
            scores[count] = self._score(family, count)
        return scores

    def _score(self, family: Family, count: int) -> float:
        """How far BIC puts the mixture above one Gaussian, in nats."""
        likelihood = self.fitted(family, count).likelihood
        parameters = 1 + (self._depth if family == "centres" else self._depth * (self._depth + 1) / 2)
        price = parameters * math.log(len(self._evidence)) / 2 + _STRONG_EVIDENCE
        return likelihood - self._likelihood_of_one - (count - 1) * price

    @cached_property
    def _expressed(self) -> Array:
        return sample_rows(len(self._points), _MOST_EXPRESSED, self._seed)

    @cached_property
    def _graph(self) -> Graph:
        method = SelfExpression(_GAMMA, _L1_RATIO, _MOST_EXPRESSED, self._seed)
        return method.graph(self._tastes[self._expressed], self._workers)
