"""A fitted model with clusters, and how rows are assigned to them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from fastmc._typing import KINDS, Array, Kind
from fastmc.clustering.choice import Basis, choice_evidence, choice_points, kept_evidence
from fastmc.clustering.mixture.covariate_evidence import CovariateEvidence
from fastmc.clustering.mixture.gaussian_mixture import Mixture, MixturePosterior
from fastmc.clustering.mixture.mixture_prior import MixturePrior
from fastmc.clustering.opinion_fit import OpinionFactors
from fastmc.clustering.segments import Segments
from fastmc.data.rows import SparseRows
from fastmc.factors.half_sweep import for_small_blocks
from fastmc.factors.model import Model, RatedRows
from fastmc.factors.passes import likes_and_dislikes
from fastmc.runtime.workers import Workers

MAX_CLUSTERS = 200

_FOLD_IN_SWEEPS = 4


@dataclass(frozen=True)
class Clusters:
    """One side's clusters. The arrays have an entry for each id."""

    rule: Mixture | Segments  # gives a row its cluster
    context: CovariateEvidence | None  # None where the rule is not the factors' prior, and only describes the rows
    labels: Array
    probabilities: Array
    n_asked: int | None  # None if the number of clusters was found from the data
    are_real: bool | None  # there are gaps between them; None where that was not tested

    def __len__(self) -> int:
        return len(self.rule)

    @property
    def was_searched(self) -> bool:
        return self.n_asked is None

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
    opinion_factors: OpinionFactors | None = None  # if the ratings have passes, the clusters lie among these

    @classmethod
    def of(cls, model: Model, by: Basis, clusters: dict[Kind, Clusters]) -> "ClusteredModel":
        parameters = {field.name: getattr(model, field.name) for field in fields(Model)}
        return cls(**parameters, by=by, clusters=clusters)

    @property
    def opinions(self) -> "ClusteredModel":
        """The model among whose factors the clusters lie. It shares them with this one."""
        if self.opinion_factors is None:
            return self
        return self.opinion_factors.in_place_of(replace(self, opinion_factors=None))

    def without_passes(self, rated: Mapping[Kind, RatedRows]) -> dict[Kind, RatedRows]:
        """These rows, with their ratings as the `opinion_factors` take them."""
        return {
            kind: RatedRows(rows, likes_and_dislikes(ratings, self.conventions))
            for kind, (rows, ratings) in rated.items()
        }

    def assign(self, kind: Kind, assigned: RatedRows, workers: Workers, keep_labels: bool = False) -> None:
        """Set the labels and probabilities of these rows. If the mixture is their prior, their factors move too."""
        rule = self.clusters[kind].rule
        if isinstance(rule, Segments):
            self._assign_segments(kind, rule, assigned, workers)
        else:
            self._assign_components(kind, rule, assigned, workers, keep_labels)

    def _assign_segments(self, kind: Kind, segments: Segments, assigned: RatedRows, workers: Workers) -> None:
        clusters = self.clusters[kind]

        def place(block: slice) -> None:
            rows = assigned.rows[block]
            clusters.labels[rows], clusters.probabilities[rows] = segments.place(self, kind, rows)

        for_small_blocks(place, assigned.ratings, workers)

    def _assign_components(
        self, kind: Kind, mixture: Mixture, assigned: RatedRows, workers: Workers, keep_labels: bool
    ) -> None:
        clusters = self.clusters[kind]
        rows, ratings = assigned
        side = self.population(kind).side
        is_whole_side = len(rows) == len(clusters.labels)
        half_sweep = self.half_sweep(side if is_whole_side else side.take(rows), ratings, workers)
        mean_count = self.population(kind).counts[:-1].mean()

        def record(block: slice, posterior: MixturePosterior) -> None:
            labels = clusters.labels[rows[block]] if keep_labels else posterior.responsibilities.argmax(axis=1)
            clusters.labels[rows[block]] = labels
            counts = ratings.counts[block]
            if self.by == "choice":
                probabilities = mixture.tempered(posterior.responsibilities, kept_evidence(counts, mean_count))
            else:
                probabilities = mixture.calibrated(posterior.responsibilities, counts)
            clusters.probabilities[rows[block]] = probabilities[np.arange(len(labels)), labels]

        def describe(block: slice) -> None:
            if self.by == "choice":
                evidence = choice_evidence(choice_points(self, kind, rows[block], workers), ratings.counts[block])
            else:
                evidence = half_sweep.evidence(block)
            record(block, mixture.e_step(evidence))

        if clusters.context is None:
            for_small_blocks(describe, ratings, workers)
        else:
            MixturePrior(mixture, clusters.context, record).update_rows(half_sweep)
            if not is_whole_side:
                side.put(rows, half_sweep.side)

    def finish_fold_in(self, refitted: Mapping[Kind, RatedRows], workers: Workers) -> None:
        """Give the new and the refitted rows their clusters."""
        older = self.clusters
        self.clusters = {kind: older[kind].grown(len(self.population(kind))) for kind in KINDS}
        if self.opinion_factors is not None:
            refitted = self.without_passes({kind: rated for kind, rated in refitted.items() if len(rated.rows)})
            self.opinion_factors = self.opinion_factors.folded_in(self, refitted, workers)
        opinions = self.opinions
        for kind in KINDS:
            n_older = len(older[kind].labels)
            unrated = n_older + np.flatnonzero(opinions.population(kind).counts[n_older:-1] == 0)
            no_ratings = SparseRows.empty(len(unrated), len(self.partners(kind)))
            opinions.assign(kind, RatedRows(unrated, no_ratings), workers)
        for _ in range(_FOLD_IN_SWEEPS):
            for kind, rows in refitted.items():
                opinions.assign(kind, rows, workers)
