"""Looking for one side's mixture, on samples of its rated rows."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.clustering.choice import Basis, choice_evidence, choice_points
from fastmc.clustering.latent_space import MIXTURE_WIDTH, logit_axes
from fastmc.clustering.mixture.covariate_evidence import CovariateEvidence
from fastmc.clustering.mixture.gaussian_mixture import Family, Mixture, parallel_e_step
from fastmc.clustering.mixture.model_selection import Search
from fastmc.clustering.sampling import sample_rated_rows
from fastmc.data.rows import ReadableRows
from fastmc.factors.model import Model
from fastmc.factors.side import opinion_evidence
from fastmc.kernels.arrays import aligned_copy
from fastmc.runtime.workers import Workers

_ROWS_TO_CHOOSE, _ROWS_TO_FIT = 2000, 8000


class ClusterAssignment(NamedTuple):
    family: Family
    n_clusters: int
    labels: Array  # of a finder's `rows`; -1 is none


class MixtureFinder:
    """`cells` are the side's ratings."""

    def __init__(self, model: Model, by: Basis, kind: Kind, cells: ReadableRows, workers: Workers) -> None:
        self._model, self._by, self._kind, self._cells, self._workers = model, by, kind, cells, workers
        self._population, self._partners = model.population(kind), model.partners(kind)
        self.sampled_rows = sample_rated_rows(self._population, _ROWS_TO_FIT, model.seed)
        self._context, self.single_gaussian, self._axes = (
            None,
            Mixture.single(np.zeros(MIXTURE_WIDTH), np.eye(MIXTURE_WIDTH)),
            np.eye(MIXTURE_WIDTH),
        )
        if by == "opinion":
            self._context = CovariateEvidence.of(self._population, self.sampled_rows)
            self.single_gaussian = Mixture.single(self._context.centre, self._context.covariance)
            self._axes = logit_axes(self._population.side, self._partners)

    def real_groups(self, count: int | None) -> ClusterAssignment | None:
        """Those that BIC prefers to one cloud, if any. Only ratings count: the context has steps of its own."""
        found = self._search(sample_rated_rows(self._population, _ROWS_TO_CHOOSE, self._model.seed), None).choose(count)
        if found is None:
            return None
        chances = parallel_e_step(found, self._evidence(self.sampled_rows, None), self._workers).responsibilities
        return ClusterAssignment(found.family, len(found), chances.argmax(axis=1))

    def segments(self, count: int) -> Mixture:
        """The k-means clusters. Without real groups EM has nothing to settle on, and each run drifts its own way."""
        return (
            self.single_gaussian
            if count == 1
            else self._search(self.sampled_rows, self._context).proposal("centres", count)
        )

    def initial_mixture(self, groups: ClusterAssignment) -> Mixture:
        return self._search(self.sampled_rows, self._context).of_labels(*groups)

    def fitted_mixture(self, groups: ClusterAssignment) -> Mixture:
        search = self._search(self.sampled_rows, self._context)
        return search.refined(search.of_labels(*groups)).mixture

    def covariate_evidence_for(self, mixture: Mixture) -> CovariateEvidence | None:
        """The context that goes with `mixture` as the prior. One cluster, or one by choice, is no prior."""
        if self._context is None or len(mixture) == 1:
            return None
        if not self._population.encoding.names:  # who rated what is a smooth guide, and as good as Gaussian
            return self._context
        return self._context.checked(
            mixture, self._evidence(self.sampled_rows, None), self._population.side.take(self.sampled_rows)
        )

    def mixture_describing(self, all_labels: Array) -> Mixture:
        """The mixture that is most like these clusters of all rows, which are numbered without gaps."""
        rows = np.union1d(self.sampled_rows, np.unique(all_labels, return_index=True)[1])
        return self._search(rows, None).best_of_labels(all_labels[rows])

    def _search(self, rows: Array, context: CovariateEvidence | None) -> Search:
        return Search(self._evidence(rows, context), self.single_gaussian, self._axes, self._model.seed, self._workers)

    def _evidence(self, rows: Array, context: CovariateEvidence | None) -> Array:
        model, workers = self._model, self._workers
        if self._by == "choice":
            return choice_evidence(choice_points(model, self._kind, rows, workers), self._cells.counts[rows])
        own, other, cells = self._population.side.take(rows), self._partners.side, self._cells.take(rows)
        parts = workers.map(lambda at: opinion_evidence(own, other, cells, at, model.likelihood), cells.blocks)
        evidence = aligned_copy(np.concatenate(parts))
        if context is not None:
            context.add_to(evidence, own, slice(None))
        return evidence
