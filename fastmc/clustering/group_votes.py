"""How each cluster of users has voted: on what the clusters agree, what divides them, and what sets each apart."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from fastmc._typing import Array
from fastmc.clustering.clustered_model import ClusteredModel
from fastmc.clustering.summaries import members_by_cluster, n_smallest, ratio_or_nan, require_history
from fastmc.factors.passes import pass_level
from fastmc.kernels.clustering.like_counts import count_likes
from fastmc.runtime.workers import Workers, spans

# A cluster's like rate of an item is shrunk to the overall rate, as if by this many further ratings. A higher number
# favours items with many ratings over items with a large gap.
_SHRINKAGE = 10
_MIN_GAP = 1e-9  # a smaller gap between like rates is rounding error
_RISK = 0.1  # that a cluster's true support lies below its bound; a lower risk favours items with many votes
_USERS_PER_READ = 1 << 14  # limits the ratings that are read from a store at once
_NO_PASS = -1  # no rating has this level


class _Votes(NamedTuple):
    """The numbers of ratings, of likes and of passes that some users gave to each item."""

    ratings: Array
    likes: Array
    passes: Array

    @property
    def dislikes(self) -> Array:
        return np.asarray(self.ratings - self.likes - self.passes)

    def take(self, items: Array | slice) -> "_Votes":
        return _Votes(*(counts[items] for counts in self))

    def minus(self, other: "_Votes") -> "_Votes":
        return _Votes(*(own - others for own, others in zip(self, other, strict=True)))

    def support_bounds(self) -> tuple[Array, Array]:
        """Cautious bounds on the share of likes among the likes and dislikes: quantiles of its Beta posterior."""
        # Most items share their counts with many others, and a quantile is slow.
        pairs, places = np.unique(self.likes + 1j * self.dislikes, return_inverse=True)
        low, high = (betaincinv(pairs.real + 1, pairs.imag + 1, level)[places] for level in (_RISK, 1 - _RISK))
        return low, high


def vote_shares(model: ClusteredModel, workers: Workers, items: Array | slice = slice(None)) -> pd.DataFrame:
    """For each item, a row with each cluster's shares of agreement, disagreement and passes, and its votes."""
    columns = {"item": model.items.ids.ids[items]}
    for cluster, all_votes in _votes_by_cluster(model, workers):
        votes = all_votes.take(items)
        for answer, counts in ("agree", votes.likes), ("disagree", votes.dislikes), ("pass", votes.passes):
            columns[f"{answer}_{cluster}"] = ratio_or_nan(counts, votes.ratings)
        columns[f"votes_{cluster}"] = votes.ratings
    return pd.DataFrame(columns)


def consensus_items(model: ClusteredModel, n: int, workers: Workers) -> pd.DataFrame:
    """The `n` items on which even the least convinced cluster surely has a majority for the same answer."""
    lows, highs = _extreme_bounds(model, workers)
    least_agreement = lows.lowest
    least_disagreement = 1 - highs.highest
    support = np.maximum(least_agreement, least_disagreement)
    top = _best(support - 0.5, n)
    answers = pd.Series(np.where(least_agreement[top] > 0.5, "agree", "disagree"), dtype="str")
    return _ranked_table(model, top, {"consensus": answers, "support": support[top]}, workers)


def divisive_items(model: ClusteredModel, n: int, workers: Workers) -> pd.DataFrame:
    """The `n` items with the widest sure gap between two clusters. Those of a single cluster split it most evenly."""
    lows, highs = _extreme_bounds(model, workers)
    if np.count_nonzero(model.clusters["user"].sizes) > 1:
        division = lows.highest - highs.lowest
    else:
        votes = _count_votes(model, np.arange(len(model.users)), workers)
        is_contested = (votes.likes > 0) & (votes.dislikes > 0)
        division = 2 * np.minimum(lows.lowest, 1 - highs.highest) * is_contested
    top = _best(division, n)
    return _ranked_table(model, top, {"division": division[top]}, workers)


class _Extremes(NamedTuple):
    lowest: Array
    highest: Array

    def including(self, values: Array) -> "_Extremes":
        return _Extremes(np.minimum(self.lowest, values), np.maximum(self.highest, values))


def _extreme_bounds(model: ClusteredModel, workers: Workers) -> tuple[_Extremes, _Extremes]:
    """For each item, the extremes over the clusters: of the lower bounds on its support, and of the upper ones."""
    lows = highs = _Extremes(np.ones(len(model.items)), np.zeros(len(model.items)))
    for _, votes in _votes_by_cluster(model, workers):
        low, high = votes.support_bounds()
        lows = lows.including(low)
        highs = highs.including(high)
    return lows, highs


def _ranked_table(model: ClusteredModel, items: Array, facts: Mapping[str, Any], workers: Workers) -> pd.DataFrame:
    shares = vote_shares(model, workers, items)
    leading = pd.DataFrame({"rank": 1 + np.arange(len(items)), "item": shares.pop("item"), **facts})
    return pd.concat([leading, shares], axis=1)


def _best(values: Array, n: int) -> Array:
    """The places of the `n` highest values that are above 0."""
    return n_smallest(-values, min(n, int(np.count_nonzero(values > _MIN_GAP))))


def distinctive_items(model: ClusteredModel, n: int, workers: Workers) -> pd.DataFrame:
    """For each cluster of users, the `n` items that it likes most, and least, compared with all other users."""
    members = members_by_cluster(model.clusters["user"].labels)
    totals = _count_votes(model, np.arange(len(model.users)), workers)

    def tables_of(cluster: int) -> list[pd.DataFrame]:
        counts = _count_votes(model, members[cluster], workers)
        items = np.flatnonzero(counts.ratings)
        own = counts.take(items)
        others = totals.take(items).minus(own)
        gaps = _shrunk_gaps(own, others)
        tables = []
        for direction, signed_gaps in ("more", gaps), ("less", -gaps):
            top = _best(signed_gaps, n)
            item_ids = model.items.ids.ids[items[top]]
            tables.append(_comparison_table(cluster, direction, item_ids, own.take(top), others.take(top)))
        return tables

    tables = [table for pair in workers.map(tables_of, list(members)) for table in pair]
    filled = [table for table in tables if len(table)]
    return pd.concat(filled or tables[:1], ignore_index=True)  # an empty result still has its columns


def _shrunk_gaps(own: _Votes, others: _Votes) -> Array:
    """The cluster's like rates minus those of the other users, with both shrunk to the overall rates."""
    overall_rates = (own.likes + others.likes) / (own.ratings + others.ratings)
    excess_likes = own.likes - overall_rates * own.ratings
    return np.asarray(excess_likes * (1 / (own.ratings + _SHRINKAGE) + 1 / (others.ratings + _SHRINKAGE)))


def _comparison_table(cluster: int, direction: str, item_ids: Array, own: _Votes, others: _Votes) -> pd.DataFrame:
    columns = {
        "cluster": cluster,
        "likes_it": pd.Series([direction] * len(item_ids), dtype="str"),
        "rank": 1 + np.arange(len(item_ids)),
        "item": item_ids,
        "like_rate": own.likes / own.ratings,
        "others_like_rate": others.likes / others.ratings,
        "ratings": own.ratings,
        "others_ratings": others.ratings,
    }
    return pd.DataFrame(columns)


def like_rates(model: ClusteredModel, workers: Workers) -> pd.DataFrame:
    """The share of likes from each cluster of users to each cluster of items. It is NaN where there is no rating."""
    user_clusters = model.clusters["user"]
    item_clusters = model.clusters["item"]
    members = members_by_cluster(user_clusters.labels)

    def rates_of(cluster: int) -> Array:
        counts = _count_votes(model, members[cluster], workers)
        items = np.flatnonzero(counts.ratings)
        n_ratings = np.bincount(item_clusters.labels[items], counts.ratings[items], len(item_clusters))
        n_likes = np.bincount(item_clusters.labels[items], counts.likes[items], len(item_clusters))
        return ratio_or_nan(n_likes, n_ratings)

    rates = np.full((len(user_clusters), len(item_clusters)), np.nan)
    rates[list(members)] = workers.map(rates_of, list(members))
    return pd.DataFrame(rates).rename_axis(index="user_cluster", columns="item_cluster")


def _votes_by_cluster(model: ClusteredModel, workers: Workers) -> Iterator[tuple[int, _Votes]]:
    """One cluster at a time, so that many clusters of a large catalogue take little memory."""
    for cluster, users in members_by_cluster(model.clusters["user"].labels).items():
        yield cluster, _count_votes(model, users, workers)


def _count_votes(model: ClusteredModel, users: Array, workers: Workers) -> _Votes:
    history = require_history(model)
    levels = model.scale.first_like, pass_level(model.conventions) or _NO_PASS
    counts = np.zeros((history.n_columns, len(_Votes._fields)), np.int64)
    for span in spans(len(users), _USERS_PER_READ):
        if workers.is_cancelled:
            break
        cells, rows = history.holding(users[span])
        count_likes(cells.indptr, cells.columns, cells.codes, rows, *levels, counts)
    return _Votes(*counts.T)
