"""A fitted model with clusters, and how rows are assigned to them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from fastmc._typing import KINDS, Array, Kind
from fastmc.clustering.choice import Basis, choice_evidence, choice_points
from fastmc.clustering.mixture.covariate_evidence import CovariateEvidence
from fastmc.clustering.mixture.gaussian_mixture import Mixture, MixturePosterior
from fastmc.clustering.mixture.mixture_prior import MixturePrior
from fastmc.data.rows import SparseRows
from fastmc.factors.half_sweep import for_small_blocks
from fastmc.factors.model import Model, RatedRows
from fastmc.runtime.workers import Workers

_FOLD_IN_SWEEPS = 4


@dataclass(frozen=True)
class Clusters:
    """One side's clusters. The arrays have an entry for each id."""

    mixture: Mixture
    context: CovariateEvidence | None  # None where the mixture is not the factors' prior, and only describes the rows
    labels: Array
    probabilities: Array
    was_searched: bool  # the number of clusters was found from the data
    are_real: bool | None  # BIC prefers them to a single Gaussian; None where that was not tested

    def __len__(self) -> int:
        return len(self.mixture)

    @property
    def sizes(self) -> Array:
        return np.bincount(self.labels, minlength=len(self))

    def grown(self, n_rows: int) -> "Clusters":
        """A copy with room for new rows at the end."""
        padding = 0, n_rows - len(self.labels)
        return replace(self, labels=np.pad(self.labels, padding), probabilities=np.pad(self.probabilities, padding))


@dataclass(eq=False)
class ClusteredModel(Model):
    by: Basis
    clusters: dict[Kind, Clusters]

    @classmethod
    def of(cls, model: Model, by: Basis, clusters: dict[Kind, Clusters]) -> "ClusteredModel":
        parameters = {field.name: getattr(model, field.name) for field in fields(Model)}
        return cls(**parameters, by=by, clusters=clusters)

    def assign(self, kind: Kind, assigned: RatedRows, workers: Workers, keep_labels: bool = False) -> None:
        """Set the labels and probabilities of these rows. If the mixture is their prior, their factors move too."""
        clusters = self.clusters[kind]
        rows, ratings = assigned
        side = self.population(kind).side
        is_whole_side = len(rows) == len(clusters.labels)
        half_sweep = self.half_sweep(side if is_whole_side else side.take(rows), ratings, workers)

        def record(block: slice, posterior: MixturePosterior) -> None:
            labels = clusters.labels[rows[block]] if keep_labels else posterior.responsibilities.argmax(axis=1)
            clusters.labels[rows[block]] = labels
            clusters.probabilities[rows[block]] = posterior.responsibilities[np.arange(len(labels)), labels]

        def describe(block: slice) -> None:
            if self.by == "choice":
                evidence = choice_evidence(choice_points(self, kind, rows[block], workers), ratings.counts[block])
            else:
                evidence = half_sweep.evidence(block)
            record(block, clusters.mixture.e_step(evidence))

        if clusters.context is None:
            for_small_blocks(describe, ratings, workers)
        else:
            MixturePrior(clusters.mixture, clusters.context, record).update_rows(half_sweep)
            if not is_whole_side:
                side.put(rows, half_sweep.side)

    def finish_fold_in(self, refitted: Mapping[Kind, RatedRows], workers: Workers) -> None:
        """Give the new and the refitted rows their clusters."""
        older = self.clusters
        self.clusters = {kind: older[kind].grown(len(self.population(kind))) for kind in KINDS}
        for kind in KINDS:
            n_older = len(older[kind].labels)
            unrated = n_older + np.flatnonzero(self.population(kind).counts[n_older:-1] == 0)
            self.assign(kind, RatedRows(unrated, SparseRows.empty(len(unrated), len(self.partners(kind)))), workers)
        for _ in range(_FOLD_IN_SWEEPS):
            for kind, rows in refitted.items():
                self.assign(kind, rows, workers)
