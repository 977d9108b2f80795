"""Counts and sums for each user or item."""

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows
from fastmc.kernels.attacks.leave_one_out import Catalogue
from fastmc.kernels.attacks.row_sums import count_levels, weighted_sums
from fastmc.kernels.simd.vector import LANES
from fastmc.runtime.workers import Workers

N_BINS = LANES - 1  # of popularity. With one more number an item, they fill a vector.


def row_sums(rows: ReadableRows, worth: Array, workers: Workers, weights: Array | None = None) -> Array:
    """For each row: the sum of its cells' `worth`, by code, each times its column's weight."""
    out, worth = np.empty(rows.n_rows), worth.astype(np.float64)
    weights = np.ones(rows.n_columns) if weights is None else weights.astype(np.float64)
    workers.map(
        lambda at: weighted_sums(rows.bounds(at), rows.columns, rows.codes, worth, weights, out[at]), rows.blocks
    )
    return out


def catalogue_of(by_item: ReadableRows, levels: Array, workers: Workers) -> Catalogue:
    """The items' histograms, and bins of popularity that hold about equally many ratings."""
    counts, histograms = by_item.counts, np.zeros((by_item.n_rows, int(levels.max()) + 1), np.int32)
    workers.map(lambda at: count_levels(by_item.bounds(at), by_item.codes, levels, histograms[at]), by_item.blocks)
    ascending = np.sort(counts)
    edges = ascending[np.cumsum(ascending).searchsorted(np.arange(1, N_BINS) * by_item.n_cells / N_BINS)]
    bins = np.unique(edges).searchsorted(counts).astype(np.uint8)
    in_bins, n_ratings = np.bincount(bins, counts, N_BINS), by_item.n_cells
    return Catalogue(counts, histograms, histograms.sum(axis=0) / n_ratings, bins, in_bins / n_ratings, in_bins)
