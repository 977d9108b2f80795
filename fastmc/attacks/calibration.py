"""Measures a value against those of the accounts, or the items, of about the same size."""

import itertools

import numpy as np

from fastmc._typing import Array

_MAX_SAMPLE = 20_000  # of one group; more would not improve its quantiles
_OUTLIER_SURPRISE = 8.0  # values beyond this are left out of the fit, so that a large attack cannot raise the bar
_CHANCE_SCALE = 1.5  # up to this scale, a tail is exponential
_MAX_PARETO_SHAPE = 0.1  # of a wider tail; a higher one spares more honest camps, and more attacks among them


class SizeGroups:
    """Groups by octave of size. Small groups are merged, until each has `min_count` members or only one is left."""

    def __init__(self, sizes: Array, min_count: int) -> None:
        _, octaves = np.frexp(sizes)
        order = np.argsort(octaves.astype(np.uint8), kind="stable")
        cuts = [0]
        for stop in np.cumsum(np.bincount(octaves)):
            if min(stop - cuts[-1], len(sizes) - stop) >= min_count:
                cuts.append(stop)
        groups = [order[start:stop] for start, stop in itertools.pairwise([*cuts, len(sizes)])]
        self._samples = [group[:: len(group) // _MAX_SAMPLE + 1].copy() for group in groups]
        self._log_sizes = np.log(np.arange(1, sizes.max() + 1))
        self._centres = [np.log(sizes[sample]).mean() for sample in self._samples]
        self._size_rows = sizes.astype(np.int32) - 1

    def centre_and_spread(self, values: Array) -> tuple[Array, Array]:
        """The median and the interquartile range at each member's size. The range is never 0."""
        low, median, high = np.transpose([np.quantile(values[rows], (0.25, 0.5, 0.75)) for rows in self._samples])
        floors = [values[rows].std() / 4 + 1e-6 for rows in self._samples]  # for values that are mostly equal
        return self._at_each_size(median), self._at_each_size(np.maximum(high - low, floors))

    def surprise(self, log_ratios: Array, usual: Array | None = None) -> Array:
        """−ln p for each value, where p is the share of members of its size that would exceed it.

        `usual` holds the values that define the distribution, if not `log_ratios` itself; a NaN is left out.
        """
        usual = log_ratios if usual is None else usual
        tails = np.transpose([_exponential_tail(usual[rows]) for rows in self._samples])
        starts, scales = map(self._at_each_size, tails)
        exponential = np.maximum(log_ratios - starts, 0) / scales
        # Chance alone gives a scale near 1. Far above it, real differences are at work, and their tail is heavier.
        shapes = np.maximum(_MAX_PARETO_SHAPE * (1 - _CHANCE_SCALE / scales), 1e-4)
        return np.asarray(np.log1p(shapes * exponential) / shapes)

    def _at_each_size(self, group_values: Array) -> Array:
        by_size = np.interp(self._log_sizes, self._centres, group_values).astype(np.float32)
        return np.asarray(by_size[self._size_rows])


def _exponential_tail(values: Array) -> tuple[float, float]:
    """The start and the scale of the distribution's tail. A first fit to the bulk finds the outliers."""
    values = values[~np.isnan(values)]
    if not len(values):
        return 0, 1
    start, scale = _tail_through(values, 0.5, 0.2)
    return _tail_through(values[values <= start + _OUTLIER_SURPRISE * scale], 0.25, 0.05)


def _tail_through(values: Array, inner_share: float, outer_share: float) -> tuple[float, float]:
    """The exponential tail through the two points that these shares of the values exceed."""
    inner, outer = np.quantile(values, (1 - inner_share, 1 - outer_share))
    scale = max((outer - inner) / np.log(inner_share / outer_share), 1)
    return max(outer + scale * np.log(outer_share), 0), scale
