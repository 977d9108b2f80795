"""Simple statistics of the ratings, which the detector, UMA and the simulation share."""

from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.ratings import Ratings
from fastmc.data.rows import ReadableRows
from fastmc.data.scale import Scale
from fastmc.kernels.arrays import read_only
from fastmc.kernels.attacks.profile_ratios import ItemStatistics
from fastmc.kernels.attacks.row_sums import count_levels, weighted_sums
from fastmc.runtime.workers import Workers

N_POPULARITY_BINS = 15  # more bins remove the effect of popularity better, but each has fewer items


def row_sums(rows: ReadableRows, values: Array, workers: Workers, column_weights: Array | None = None) -> Array:
    """For each row: the sum of `values[code] * column_weights[column]` over its cells."""
    values = values.astype(np.float64)
    weights = np.ones(rows.n_columns) if column_weights is None else column_weights.astype(np.float64)
    sums = np.empty(rows.n_rows)

    def sum_block(block: slice) -> None:
        part = rows.part(block)
        weighted_sums(part.indptr, *part.kernel_cells(), values, weights, sums[block])

    workers.map(sum_block, rows.blocks)
    return sums


def item_statistics(by_item: ReadableRows, levels: Array, workers: Workers) -> ItemStatistics:
    """The items' histograms and popularity bins. `levels` holds the level of each distinct rating value."""
    histograms = np.zeros((by_item.n_rows, int(levels.max()) + 1), np.int32)

    def count_block(block: slice) -> None:
        part = by_item.part(block)
        count_levels(part.indptr, read_only(part.codes), levels, histograms[block])

    workers.map(count_block, by_item.blocks)
    bins = _popularity_bins(by_item.counts)
    bin_counts = np.bincount(bins, by_item.counts, N_POPULARITY_BINS)
    return ItemStatistics(
        counts=by_item.counts,
        histograms=histograms,
        level_shares=histograms.sum(axis=0) / by_item.n_cells,
        bins=bins,
        bin_shares=bin_counts / by_item.n_cells,
        bin_counts=bin_counts,
    )


def _popularity_bins(counts: Array) -> Array:
    """The bin of each item. The bins hold about equally many ratings."""
    ascending = np.sort(counts)
    ratings_below_edges = np.arange(1, N_POPULARITY_BINS) * counts.sum() / N_POPULARITY_BINS
    edges = ascending[np.cumsum(ascending).searchsorted(ratings_below_edges)]
    return np.asarray(np.unique(edges).searchsorted(counts), np.uint8)


def centre_and_range(ratings: Ratings, like_at: Any, bounds: Any) -> tuple[float, float]:
    """The point between the dislikes and the likes, and the length of the scale."""
    values = ratings.values
    scale = Scale.of_ratings(ratings, like_at, bounds)
    scale = scale.for_training(values, ratings.value_counts, graded=False)
    highest_dislike = values[~scale.liked(values)][-1]
    centre = scale.like_at if scale.strictly_above else (scale.like_at + highest_dislike) / 2
    return float(centre), scale.high - scale.low
