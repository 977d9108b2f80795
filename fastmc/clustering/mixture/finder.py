"""Finds the mixture for the users, or for the items, of a fitted model. It works on samples of their rows."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.clustering.choice import Basis, choice_evidence, choice_points
from fastmc.clustering.latent_space import MIXTURE_WIDTH, logit_axes
from fastmc.clustering.mixture.covariate_evidence import CovariateEvidence
from fastmc.clustering.mixture.gaussian_mixture import Family, Mixture, parallel_e_step
from fastmc.clustering.mixture.model_selection import MixtureSelector
from fastmc.clustering.sampling import sample_rated_rows
from fastmc.data.rows import ReadableRows
from fastmc.factors.half_sweep import opinion_evidence
from fastmc.factors.model import Model
from fastmc.kernels.arrays import aligned_copy
from fastmc.runtime.workers import Workers

# Larger samples reveal smaller groups, and take longer. Selection fits many mixtures, so its sample is the smaller.
_ROWS_FOR_SELECTION = 2000
_ROWS_FOR_FITTING = 8000


class ClusterAssignment(NamedTuple):
    """The clusters of a finder's `sampled_rows`."""

    family: Family
    n_clusters: int
    labels: Array  # -1 for a row without a cluster


class ProposedGroups(NamedTuple):
    """Clusters that BIC prefers to a single Gaussian, and the shape of their mixture in the space of logits."""

    assignment: ClusterAssignment
    share_between: float  # of the variance, between the centres; the noise of few ratings does not lower it
    spread_ratio: float  # the variance of the widest cluster over that of the narrowest


class MixtureFinder:
    """Builds mixtures for one side of a model. `cells` holds the ratings of that side's rows."""

    def __init__(self, model: Model, by: Basis, kind: Kind, cells: ReadableRows, workers: Workers) -> None:
        self._model = model
        self._by = by
        self._kind = kind
        self._cells = cells
        self._workers = workers
        self._population = model.population(kind)
        self.sampled_rows = sample_rated_rows(self._population, _ROWS_FOR_FITTING, model.seed)
        self._covariates: CovariateEvidence | None = None
        if by == "opinion":
            self._covariates = CovariateEvidence.from_population(self._population, self.sampled_rows)
            self._axes = logit_axes(self._population.side, model.partners(kind))
            self.single_gaussian = Mixture.single(self._covariates.centre, self._covariates.covariance)
        else:
            self._axes = np.eye(MIXTURE_WIDTH)
            self.single_gaussian = Mixture.single(np.zeros(MIXTURE_WIDTH), np.eye(MIXTURE_WIDTH))

    def proposed_groups(self, n_clusters: int | None) -> ProposedGroups | None:
        """The clusters that BIC prefers to a single Gaussian, or None. Their number is free unless it is given.

        Only the ratings count here. Covariates such as groups take a few distinct values, which look like clusters.
        """
        rows = sample_rated_rows(self._population, _ROWS_FOR_SELECTION, self._model.seed)
        mixture = self._selector(self._evidence(rows)).select(n_clusters)
        if mixture is None:
            return None
        posterior = parallel_e_step(mixture, self._evidence(self.sampled_rows), self._workers)
        assignment = ClusterAssignment(mixture.family, len(mixture), posterior.responsibilities.argmax(axis=1))
        offsets = (mixture.means - mixture.weights @ mixture.means) @ self._axes
        between = mixture.weights @ np.vecdot(offsets, offsets)
        spreads = np.trace(self._axes.T @ mixture.covariances @ self._axes, axis1=1, axis2=2)
        return ProposedGroups(
            assignment, between / (between + mixture.weights @ spreads), spreads.max() / spreads.min()
        )

    def segments(self, n_clusters: int) -> Mixture:
        """The mixture of the k-means clusters. EM is not used, because without real groups each run drifts away."""
        if n_clusters == 1:
            return self.single_gaussian
        return self._selector_with_covariates().propose("centres", n_clusters)

    def initial_mixture(self, assignment: ClusterAssignment) -> Mixture:
        """The mixture that describes these clusters as they are."""
        return self._selector_with_covariates().from_labels(*assignment)

    def fitted_mixture(self, assignment: ClusterAssignment) -> Mixture:
        """The mixture that EM reaches from these clusters."""
        selector = self._selector_with_covariates()
        return selector.run_em(selector.from_labels(*assignment)).mixture

    def mixture_describing(self, labels: Array) -> Mixture:
        """The mixture that best reproduces these labels. They cover all rows, and their numbers have no gaps."""
        _, first_members = np.unique(labels, return_index=True)
        rows = np.union1d(self.sampled_rows, first_members)  # so that no cluster is missing from the sample
        return self._selector(self._evidence(rows)).best_family_for(labels[rows])

    def covariate_evidence_for(self, mixture: Mixture) -> CovariateEvidence | None:
        """The covariates' evidence to use when `mixture` is the prior.

        It is None where the mixture will not be the prior: for clusters by choice, and for a single cluster.
        """
        if self._covariates is None or len(mixture) == 1:
            return None
        if not self._population.encoding.names:  # who rated what is nearly Gaussian, so it needs no outliers
            return self._covariates
        side = self._population.side.take(self.sampled_rows)
        return self._covariates.fit_outlier_probability(mixture, self._evidence(self.sampled_rows), side)

    def _selector(self, evidence: Array) -> MixtureSelector:
        return MixtureSelector(evidence, self.single_gaussian, self._axes, self._model.seed, self._workers)

    def _selector_with_covariates(self) -> MixtureSelector:
        evidence = self._evidence(self.sampled_rows)
        if self._covariates is not None:
            self._covariates.add_to(evidence, self._population.side.take(self.sampled_rows), slice(None))
        return self._selector(evidence)

    def _evidence(self, rows: Array) -> Array:
        """The evidence of these rows' ratings, without their covariates."""
        if self._by == "choice":
            points = choice_points(self._model, self._kind, rows, self._workers)
            return choice_evidence(points, self._cells.counts[rows])
        own = self._population.side.take(rows)
        other = self._model.partners(self._kind).side
        cells = self._cells.take(rows)

        def evidence_of(block: slice) -> Array:
            return opinion_evidence(own, other, cells, block, self._model.likelihood)

        return aligned_copy(np.concatenate(self._workers.map(evidence_of, cells.blocks)))
