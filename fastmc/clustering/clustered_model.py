"""A fitted model with clusters, and how rows are assigned to them."""

from dataclasses import dataclass, fields, replace

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.clustering.choice import Basis, choice_evidence, choice_points
from fastmc.clustering.latent_space import MIXTURE_WIDTH
from fastmc.clustering.mixture.covariate_evidence import CovariateEvidence
from fastmc.clustering.mixture.gaussian_mixture import Mixture
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.factors.model import Model, Refit
from fastmc.factors.side import Side, opinion_evidence
from fastmc.kernels.factors.newton import LONGEST_STEP
from fastmc.kernels.factors.row_evidence import POINT_ROW
from fastmc.runtime.workers import Workers

KINDS: tuple[Kind, Kind] = "user", "item"

_ROWS_AT_ONCE = 1024  # their evidence stays in cache
_STEPS_TO_SETTLE = 4


@dataclass(frozen=True)
class Clusters:
    """One side's clusters. The arrays have an entry for each id."""

    mixture: Mixture
    context: CovariateEvidence | None  # where the mixture is the prior of the factors; else it only describes the rows
    labels: Array
    probabilities: Array
    was_searched: bool  # the number of clusters was found from the data
    are_real: bool | None  # BIC prefers them to one cloud; None where it was not asked

    def __len__(self) -> int:
        return len(self.mixture)

    @property
    def sizes(self) -> Array:
        return np.bincount(self.labels, minlength=len(self))


@dataclass(eq=False)
class ClusteredModel(Model):
    by: Basis
    clusters: dict[Kind, Clusters]

    @classmethod
    def of(cls, model: Model, by: Basis, clusters: dict[Kind, Clusters]) -> "ClusteredModel":
        return cls(
            **{its.name: getattr(model, its.name) for its in fields(Model) if its.init}, by=by, clusters=clusters
        )

    def assign(
        self, kind: Kind, rows: Array | None, cells: ReadableRows, workers: Workers, keep_labels: bool = False
    ) -> Array:
        """Weigh these rows (None for all), whose ratings are `cells`, and return the moments for an M-step.

        Where the mixture is the prior, this is the half-sweep: the leading columns move to their posterior mean.
        """
        clusters, whole, other = self.clusters[kind], self.population(kind).side, self.partners(kind).side
        side, places = (whole, np.arange(cells.n_rows)) if rows is None else (whole.take(rows), rows)
        points = choice_points(self, kind, places, workers) if self.by == "choice" else None

        def assign_part(at: slice) -> Array:
            if points is None:
                evidence = opinion_evidence(side, other, cells, at, self.likelihood)
            else:
                evidence = choice_evidence(points[at], cells.counts[at])
            if clusters.context is None:
                posterior = clusters.mixture.e_step(evidence)
            else:
                posterior = clusters.context.e_step(clusters.mixture, evidence, side, at)
                _move(side, at, posterior.means - evidence[:, POINT_ROW], cells.counts[at] > 0)
            labels = clusters.labels[places[at]] if keep_labels else posterior.responsibilities.argmax(axis=1)
            clusters.labels[places[at]] = labels
            clusters.probabilities[places[at]] = posterior.responsibilities[np.arange(len(labels)), labels]
            return posterior.moments

        def assign_block(block: slice) -> Array:
            starts = range(block.start, block.stop, _ROWS_AT_ONCE)
            return sum((assign_part(slice(at, min(at + _ROWS_AT_ONCE, block.stop))) for at in starts), np.zeros(()))

        moments = sum(workers.map(assign_block, cells.blocks), np.zeros(()))
        if rows is not None:
            whole.put(rows, side)
        return moments

    def settled(self, refits: list[Refit], workers: Workers) -> "ClusteredModel":
        """After a fold-in: a copy in which the new and the refitted rows have their clusters."""
        model = replace(self, clusters=dict(self.clusters))
        for kind, old in self.clusters.items():
            n_old, n_rows = len(old.labels), len(self.population(kind))
            labels, probabilities = (np.pad(its, (0, n_rows - n_old)) for its in (old.labels, old.probabilities))
            model.clusters[kind] = replace(old, labels=labels, probabilities=probabilities)
            unrated = n_old + np.flatnonzero(self.population(kind).counts[n_old:n_rows] == 0)
            model.assign(kind, unrated, SparseRows.empty(len(unrated), len(self.partners(kind))), workers)
        for kind, (rows, cells) in [*zip(KINDS, refits, strict=False)] * _STEPS_TO_SETTLE:
            model.assign(kind, rows, cells, workers)
        return model


def _move(side: Side, at: slice, steps: Array, is_rated: Array) -> None:
    steps *= side.free[:MIXTURE_WIDTH] & is_rated[:, None]
    lengths = np.sqrt(np.einsum("ij,ij->i", steps, steps))
    side.means[at, :MIXTURE_WIDTH] += steps / np.maximum(1, lengths / LONGEST_STEP)[:, None]
