"""Ranks all accounts by how much they resemble the known fakes, and not the known genuine accounts.

It is a kernel ridge regression on labels of ±1. One kernel compares what two accounts liked and disliked. The other
compares their habits, and those of the accounts that rate the same items.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.sparse

from fastmc._typing import Array
from fastmc.attacks.blockwise import small_blocks
from fastmc.attacks.context import SignalContext
from fastmc.attacks.habits import habits_of, profile_sums
from fastmc.attacks.known_accounts import KnownAccounts
from fastmc.attacks.rating_statistics import row_sums
from fastmc.kernels.arrays import aligned_zeros, padded_width
from fastmc.linalg import sum_partners

_MAX_EXAMPLES = 1000  # of each label; the time grows with their cube
_N_AVERAGINGS = 4  # over co-raters; more reach further, and blur small groups
_RIDGE = 0.15  # a higher one trusts the labels less
_PRIOR_WEIGHT = 0.15  # of the ranking without labels, which remains where the labels say nothing
_FEATURE_WEIGHT = 0.5  # of the habits' kernel, beside that of the likes
_MIN_RETURNED_SHARE = 0.3  # where this share of the ratings is returned, the users are rating each other
_N_TESTED_PAIRS = 2000


def resemblance(context: SignalContext, log_odds: Array, known: KnownAccounts) -> Array:
    """For each user: about 1 for one like the known fakes, and about −1 for one like the known genuine accounts."""
    fake, genuine = (rows[:: len(rows) // _MAX_EXAMPLES + 1] for rows in (known.fake, known.genuine))
    examples = np.concatenate([fake, genuine])
    # Both labels weigh the same in total, however many examples each has.
    counts = np.repeat([len(fake), len(genuine)], [len(fake), len(genuine)])
    labels = np.repeat([1.0, -1.0], [len(fake), len(genuine)])

    prior = _PRIOR_WEIGHT * _centred_ranks(log_odds)
    features = _features(context, log_odds)
    likes = _LikeVectors(context, examples)
    gram = likes.gram() + features[examples].astype(np.float64) @ features[examples].T
    gram[np.diag_indices_from(gram)] += _RIDGE * counts / counts.min()
    weights = scipy.linalg.solve(gram, labels - prior[examples], assume_a="pos")
    feature_weights = (weights @ features[examples]).astype(np.float32)
    return np.asarray(prior + likes.products(weights) + np.einsum("ij,j->i", features, feature_weights))


class _LikeVectors:
    """Each account as a unit vector over the pairs of an item and a like or dislike. Rare pairs weigh more."""

    def __init__(self, context: SignalContext, examples: Array) -> None:
        self._context = context
        ratings = context.ratings
        counts = np.array([row_sums(ratings.by_item, mask, context.workers) for mask in self._masks()])
        self._weights = np.log((len(ratings.users) + 1) / np.maximum(counts, 1))
        self._norms = np.sqrt(self._sums(self._weights**2))

        rows = ratings.by_user.take(examples)
        pairs = context.is_like[rows.codes] * rows.n_columns + rows.columns.astype(np.int64)
        entries = self._weights.take(pairs) / self._norms[examples].repeat(rows.counts)
        self._examples = scipy.sparse.csr_array((entries, pairs, rows.indptr), (len(examples), 2 * rows.n_columns))

    def gram(self) -> Array:
        return np.asarray((self._examples @ self._examples.T).toarray())

    def products(self, example_weights: Array) -> Array:
        """Each account's product with this combination of the examples."""
        combination = (self._examples.T @ example_weights).reshape(self._weights.shape)
        return np.asarray(self._sums(combination * self._weights) / self._norms)

    def _masks(self) -> tuple[Array, Array]:
        return ~self._context.is_like, self._context.is_like

    def _sums(self, pair_values: Array) -> Array:
        context = self._context
        sides = zip(self._masks(), pair_values, strict=True)
        return np.asarray(sum(row_sums(context.ratings.by_user, mask, context.workers, row) for mask, row in sides))


def _features(context: SignalContext, log_odds: Array) -> Array:
    """Centred ranks: of each fact about an account, and of its mean among the account's co-raters."""
    ratings = context.ratings
    own = np.column_stack([_centred_ranks(values) for values in (log_odds, *_facts(context))])
    n_facts = own.shape[1]
    means = aligned_zeros(len(own), padded_width(n_facts))
    means[:, :n_facts] = own
    item_scales = (1 / ratings.by_item.counts).astype(np.float32)
    user_scales = (1 / ratings.by_user.counts).astype(np.float32)
    for _ in range(_N_AVERAGINGS):
        item_means = sum_partners(ratings.by_item, means, context.workers, item_scales)
        sum_partners(ratings.by_user, item_means, context.workers, user_scales, out=means)
    for column in range(n_facts):
        means[:, column] = _centred_ranks(means[:, column])
    features = np.hstack([own, means[:, :n_facts]])
    features *= np.sqrt(_FEATURE_WEIGHT * 3 / features.shape[1])  # a centred rank has a variance of 1/3
    return features


def _facts(context: SignalContext) -> Iterator[Array]:
    by_user = context.ratings.by_user
    yield by_user.counts
    yield row_sums(by_user, context.is_like, context.workers) / by_user.counts
    yield row_sums(by_user, context.positions == 1, context.workers) / by_user.counts
    for habit in habits_of(context):
        yield profile_sums(context, habit) / by_user.counts
    yield context.choice.coherence
    yield context.taste_log_ratios
    yield context.partners.same_ratings / by_user.counts
    yield from _first_and_last_times(context)
    yield from _ratings_received(context)


def _ratings_received(context: SignalContext) -> Iterator[Array]:
    """The mean rating that each user received, if users rate each other, as traders do.

    Ids can be equal by accident, so the test is whether many ratings are returned, and far more than by chance.
    """
    ratings = context.ratings
    by_user = ratings.by_user
    as_item = ratings.items.rows_of(ratings.users.ids)
    as_user = ratings.users.rows_of(ratings.items.ids)
    cells = np.arange(0, len(ratings), len(ratings) // _N_TESTED_PAIRS + 1)
    raters = as_item[by_user.indptr.searchsorted(cells, "right") - 1]
    rated = as_user[by_user.cells(cells)[0]]

    def share_rated(users: Array, items: Array) -> float:
        exist = (users >= 0) & (items >= 0)
        return np.count_nonzero(by_user.find(users[exist], items[exist]) >= 0) / len(cells)

    by_chance = share_rated(rated, np.roll(raters, len(cells) // 2))
    if share_rated(rated, raters) - by_chance > _MIN_RETURNED_SHARE:
        means = row_sums(ratings.by_item, context.positions, context.workers) / ratings.by_item.counts
        yield np.where(as_item >= 0, means[as_item], np.nan)


def _first_and_last_times(context: SignalContext) -> Iterator[Array]:
    times = context.ratings.cells.time_column
    timeline = context.timeline
    if times is None or timeline is None:
        return
    by_user = context.ratings.by_user

    def of_block(block: slice) -> Array:
        bounds = by_user.bounds(block)
        repaired = timeline.repaired(times[bounds[0] : bounds[-1]])
        return np.array([extreme.reduceat(repaired, bounds[:-1] - bounds[0]) for extreme in (np.fmin, np.fmax)])

    yield from np.hstack(context.workers.map(of_block, small_blocks(by_user.counts)))


def _centred_ranks(values: Array) -> Array:
    """From −1 to 1. An empty value gets 0."""
    is_known = ~np.isnan(values)
    ranks = np.zeros(len(values), np.float32)
    ranks[is_known] = (2 * pd.Series(values[is_known]).rank().to_numpy() - 1) / max(is_known.sum(), 1) - 1
    return ranks
