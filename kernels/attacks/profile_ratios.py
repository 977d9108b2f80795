"""Likelihood ratios that compare each user's ratings with the leave-one-out probabilities of a model."""

import math
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel

N_RATIOS = 4
ITEM_STYLE, GLOBAL_STYLE, PUSH, NUKE = range(N_RATIOS)  # the columns of the result

NOISE_SHARE = 0.02  # the share of honest ratings that follow no model; it bounds what one rating can prove
PSEUDO_COUNT = 5  # the global shares count as this many ratings, beside an item's or a user's own


class ItemStatistics(NamedTuple):
    """What anybody can see of the items, an attacker too."""

    counts: Array  # (items,): the number of ratings
    histograms: Array  # (items, levels)
    level_shares: Array  # (levels,): of all ratings
    bins: Array  # (items,): the popularity bin
    bin_shares: Array  # (bins,): of all ratings
    bin_counts: Array  # (bins,): the number of ratings


def profile_ratios(indptr: Array, items: Array, levels: Array, p_level: Array, statistics: ItemStatistics) -> Array:
    """A row of likelihood ratios for each user. `p_level` starts at the cell `indptr[0]`.

    With p_j for the model's probability of the user's rating j, the columns are:

    ITEM_STYLE, GLOBAL_STYLE
        Σ log(q_j / p_j), where q is the item's histogram without j, or the histogram of all ratings.
    PUSH, NUKE
        The mean over j of (1 + o_j) / 2p_j, where only the highest, or the lowest, level counts. o_j says how much
        likelier j's item is as a uniform pick than as a pick of this user.
    """
    out = np.zeros((len(indptr) - 1, N_RATIOS))
    user_bin_counts = np.zeros(len(statistics.bin_counts), np.int64)
    _add_ratios(indptr, items, levels, p_level, statistics, user_bin_counts, out)
    return out


@kernel
def _add_ratios(
    indptr: Array,
    items: Array,
    levels: Array,
    p_level: Array,
    statistics: ItemStatistics,
    user_bin_counts: Array,
    out: Array,
) -> None:
    top_level = len(statistics.level_shares) - 1
    p_noise = NOISE_SHARE / (top_level + 1)
    for row in range(len(out)):
        start = indptr[row]
        stop = indptr[row + 1]
        length = stop - start
        _count_bins(items, start, stop, statistics.bins, user_bin_counts)
        for cell in range(start, stop):
            item = items[np.uintp(cell)]
            level = levels[np.uintp(cell)]
            p = (1 - NOISE_SHARE) * p_level[np.uintp(cell - indptr[0])] + p_noise

            global_share = statistics.level_shares[level]
            item_share = _share_among_others(statistics.histograms[item, level], statistics.counts[item], global_share)
            out[row, ITEM_STYLE] += math.log(np.float32(((1 - NOISE_SHARE) * item_share + p_noise) / p))
            out[row, GLOBAL_STYLE] += math.log(np.float32(((1 - NOISE_SHARE) * global_share + p_noise) / p))

            p_pick = _pick_probability(item, length, user_bin_counts, statistics)
            target_ratio = (1 + 1 / (len(statistics.counts) * p_pick)) / (2 * p * length)
            out[row, PUSH] += (level == top_level) * target_ratio
            out[row, NUKE] += (level == 0) * target_ratio


@inlined
def _count_bins(items: Array, start: int, stop: int, bins: Array, out: Array) -> None:
    for item_bin in range(len(out)):
        out[item_bin] = 0
    for cell in range(start, stop):
        out[bins[items[np.uintp(cell)]]] += 1


@inlined
def _pick_probability(item: int, length: int, user_bin_counts: Array, statistics: ItemStatistics) -> float:
    """The probability that this user picks this item: first its popularity bin, and then the item within the bin."""
    item_bin = statistics.bins[item]
    p_bin = _share_among_others(user_bin_counts[item_bin], length, statistics.bin_shares[item_bin])
    p_item: float = statistics.counts[item] / statistics.bin_counts[item_bin]
    return p_bin * p_item


@inlined
def _share_among_others(n_alike: int, n_ratings: int, global_share: float) -> float:
    """The smoothed share `n_alike / n_ratings`, without the rating that is being judged."""
    return (n_alike - 1 + PSEUDO_COUNT * global_share) / (n_ratings - 1 + PSEUDO_COUNT)
