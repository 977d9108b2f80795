"""A built pick model, and the vectors and edges with which it scores items."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.linalg.sparse_products import add_sparse_product
from fastmc.kernels.ranking.catalogue import PackedCatalogue, pack_catalogue
from fastmc.kernels.ranking.edge_sums import Graph, WeightedHistories
from fastmc.picks.events import Histories
from fastmc.picks.sequences import channel_weights
from fastmc.picks.spectrum import RANK, WIDTH, Spectrum
from fastmc.picks.table import item_dampings
from fastmc.picks.trend import Trend
from fastmc.picks.weights import Weights
from fastmc.runtime.workers import Workers, row_blocks

_LEAST_POPULARITY_WEIGHT = 1e-5  # so that popularity orders the items of which a history says nothing
_LEAST_STRENGTH = 1e-6  # a smaller singular value is rounding noise


@dataclass(frozen=True, eq=False)
class PickModel:
    """Item i scores b_i (Σ_j Σ_c weight_c(j) (filter_c × W_j · W_i + edge_c(j, i)) + p × popularity_i) for a history.

    Here j runs over the history's items, c over the channels, W are the spectrum's vectors and b the items' scales.
    """

    spectrum: Spectrum
    graphs: list[Graph]  # one for each channel
    weights: Weights
    counts: Array  # each item's number of picks
    trend: Trend | None = None
    time_factors: Array | None = None  # for each item, from the trend or else from its lateness
    feature_effects: Mapping[Kind, Array] = field(default_factory=dict)
    vector_users: Array | None = None  # after a fold-in without history: the users that each vector rests on

    @classmethod
    def of_singular_vectors(cls, vectors: Array, strengths: Array, counts: Array) -> "PickModel":
        """A model without edges, from an SVD of the damped table."""
        strengths = np.where((np.arange(WIDTH) < RANK) & (strengths > _LEAST_STRENGTH), strengths, np.float32(0))
        no_edges = Graph(np.zeros(len(counts) + 1, np.int64), np.empty(0, np.uint32), np.empty(0, np.float32))
        return cls(Spectrum(vectors * strengths, strengths**2), [no_edges], Weights.without_edges(), counts)

    @property
    def has_order(self) -> bool:
        return len(self.graphs) > 1

    @cached_property
    def dampings(self) -> Array:
        return item_dampings(self._assumed_counts)

    @cached_property
    def _assumed_counts(self) -> Array:
        """An item without picks counts as an average one, which is what its features describe."""
        return np.where(self.counts > 0, self.counts, self.counts.sum() / max(1, np.count_nonzero(self.counts)))

    @cached_property
    def filters(self) -> Array:
        return self.weights.filters(self.spectrum.eigenvalues)

    @cached_property
    def count_scales(self) -> Array:
        return np.asarray((self._assumed_counts + 1) ** self.weights.count_power / self.dampings, np.float32)

    @cached_property
    def item_scales(self) -> Array:
        return self.count_scales if self.time_factors is None else self.count_scales * self.time_factors

    @cached_property
    def popularities(self) -> Array:
        """The damped counts, as a vector of length 1."""
        return np.asarray(self.counts * self.dampings / self._length_of_counts, np.float32)

    @cached_property
    def popularity_query(self) -> Array:
        """The query vector that scores each item by its share of all picks."""
        vector = np.zeros(WIDTH, np.float32)
        vector[RANK] = self._length_of_counts / max(1, self.counts.sum())
        return vector

    @cached_property
    def _length_of_counts(self) -> float:
        return float(np.linalg.norm(self.counts * self.dampings)) or 1.0

    @cached_property
    def _new_item_gains(self) -> Array:
        """The learned filters count on edges, which an item without picks lacks. These turn them into the fixed one."""
        learned = self.filters.sum(axis=0)
        fixed = Weights.fixed(with_order=False).filters(self.spectrum.eigenvalues)[0]
        return np.asarray(np.divide(fixed, learned, out=np.zeros_like(fixed), where=learned > _LEAST_STRENGTH * fixed))

    def item_vectors(self, rows: Array) -> Array:
        vectors = self.spectrum.vectors.take(rows, axis=0)
        vectors[self.counts[rows] == 0] *= self._new_item_gains
        vectors[:, RANK] = self.popularities[rows]
        vectors *= self.item_scales[rows, None]
        return np.asarray(vectors)

    def catalogue(self, workers: Workers) -> PackedCatalogue:
        n_items = len(self.counts)
        return pack_catalogue(np.arange(n_items), n_items, self.item_vectors, WIDTH, self.item_scales, workers.map)

    def weighted(self, histories: Histories) -> WeightedHistories:
        weights = channel_weights(histories, self.dampings, self.has_order)
        return WeightedHistories.of(
            histories.indptr, np.require(histories.items, requirements="W"), weights, self.graphs
        )

    def channel_sums(self, histories: WeightedHistories, workers: Workers) -> Array:
        """Σ weight × W_j for each channel and query."""
        sums = aligned_zeros(len(histories.weights), len(histories.indptr) - 1, WIDTH)

        def add_up(queries: slice) -> None:
            indptr = histories.part(queries).indptr
            for weights, out in zip(histories.weights, sums, strict=True):
                add_sparse_product(indptr, histories.items, weights, self.spectrum.vectors, out[queries])

        workers.map(add_up, row_blocks(histories.indptr))
        return sums

    def query_vectors(self, channel_sums: Array) -> Array:
        vectors = np.einsum("cqk,ck->qk", channel_sums, self.filters)
        vectors[:, RANK] = max(self.weights.popularity, _LEAST_POPULARITY_WEIGHT)
        return np.ascontiguousarray(vectors)
