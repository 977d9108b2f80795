"""Looking for one side's mixture, on samples of its rated rows."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.clustering.choice import choice_evidence, choice_points
from fastmc.clustering.clustered_model import Basis
from fastmc.clustering.mixture.context import Context, taste_axes
from fastmc.clustering.mixture.gaussian_mixture import Family, Mixture, weigh_all
from fastmc.clustering.mixture.model_selection import Search
from fastmc.clustering.sampling import rated_sample
from fastmc.data.rows import SparseRows
from fastmc.factors.model import Model
from fastmc.factors.side import opinion_evidence
from fastmc.kernels.arrays import aligned_copy
from fastmc.kernels.simd.vector import LANES
from fastmc.runtime.workers import Workers

_ROWS_TO_CHOOSE, _ROWS_TO_FIT = 2000, 8000


class Groups(NamedTuple):
    family: Family
    n_clusters: int
    labels: Array  # of a finder's `rows`; -1 is none


class Finder:
    """`cells` are the side's ratings."""

    def __init__(self, model: Model, by: Basis, kind: Kind, cells: SparseRows, workers: Workers) -> None:
        self._model, self._by, self._kind, self._cells, self._workers = model, by, kind, cells, workers
        self._population, self._partners = model.population(kind), model.partners(kind)
        self.rows = rated_sample(self._population, _ROWS_TO_FIT, model.seed)
        self._context, self.whole, self._axes = None, Mixture.single(np.zeros(LANES), np.eye(LANES)), np.eye(LANES)
        if by == "opinion":
            self._context = Context.of(self._population, self.rows)
            self.whole = Mixture.single(self._context.centre, self._context.covariance)
            self._axes = taste_axes(self._population.side, self._partners)

    def real_groups(self, count: int | None) -> Groups | None:
        """Those that BIC prefers to one cloud, if any. Only ratings count: the context has steps of its own."""
        found = self._search(rated_sample(self._population, _ROWS_TO_CHOOSE, self._model.seed), None).choose(count)
        if found is None:
            return None
        chances = weigh_all(found, self._evidence(self.rows, None), self._workers).chances
        return Groups(found.family, len(found), chances.argmax(axis=1))

    def slices(self, count: int) -> Mixture:
        """The k-means clusters. Without real groups EM has nothing to settle on, and each run drifts its own way."""
        return self.whole if count == 1 else self._search(self.rows, self._context).proposal("centres", count)

    def suggested(self, groups: Groups) -> Mixture:
        return self._search(self.rows, self._context).of_labels(*groups)

    def refined(self, groups: Groups) -> Mixture:
        search = self._search(self.rows, self._context)
        return search.refined(search.of_labels(*groups)).mixture

    def context_under(self, mixture: Mixture) -> Context | None:
        """The context that goes with `mixture` as the prior. One cluster, or one by choice, is no prior."""
        if self._context is None or len(mixture) == 1:
            return None
        if not self._population.encoding.names:  # who rated what is a smooth guide, and as good as Gaussian
            return self._context
        return self._context.checked(mixture, self._evidence(self.rows, None), self._population.side.take(self.rows))

    def describing(self, all_labels: Array) -> Mixture:
        """The mixture that is most like these clusters of all rows, which are numbered without gaps."""
        rows = np.union1d(self.rows, np.unique(all_labels, return_index=True)[1])
        return self._search(rows, None).best_of_labels(all_labels[rows])

    def _search(self, rows: Array, context: Context | None) -> Search:
        return Search(self._evidence(rows, context), self.whole, self._axes, self._model.seed, self._workers)

    def _evidence(self, rows: Array, context: Context | None) -> Array:
        model, workers = self._model, self._workers
        if self._by == "choice":
            return choice_evidence(choice_points(model, self._kind, rows, workers), self._cells.counts[rows])
        own, other, cells = self._population.side.take(rows), self._partners.side, self._cells.take(rows)
        parts = workers.map(lambda at: opinion_evidence(own, other, cells, at, model.level_table), cells.blocks)
        evidence = aligned_copy(np.concatenate(parts))
        if context is not None:
            context.add_to(evidence, own, slice(None))
        return evidence
