"""Tables and text that describe the clusters: their sizes, their typical members, and what they like."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fastmc._typing import KINDS, Array, Kind
from fastmc.clustering.choice import Basis, choice_points
from fastmc.clustering.clustered_model import ClusteredModel, Clusters
from fastmc.clustering.latent_space import MIXTURE_WIDTH, logit_axes
from fastmc.clustering.mixture.model_selection import MAX_FOUND_CLUSTERS
from fastmc.clustering.sampling import sample_rated_rows
from fastmc.data.rows import ReadableRows
from fastmc.errors import InputError
from fastmc.kernels.arrays import aligned_copy
from fastmc.kernels.clustering.like_counts import count_likes
from fastmc.linalg import principal_axes, times
from fastmc.runtime.workers import Workers, spans

# A cluster's like rate of an item is shrunk to the overall rate, as if by this many further ratings. A higher number
# favours items with many ratings over items with a large gap.
_SHRINKAGE = 10
_MIN_GAP = 1e-9  # a smaller gap between like rates is rounding error
_ROWS_FOR_AXES = 20_000  # more rows give a map more exact axes, and take longer
_MAX_LISTED_SIZES = 20
_USERS_PER_READ = 1 << 14  # limits the ratings that are read from a store at once


def membership(model: ClusteredModel, kind: Kind) -> pd.DataFrame:
    """Each id's cluster, and its probability."""
    clusters = model.clusters[kind]
    columns = {"cluster": clusters.labels, "probability": clusters.probabilities}
    return pd.DataFrame(columns, _id_index(model, kind), copy=True)


def cluster_sizes(model: ClusteredModel, kind: Kind) -> pd.DataFrame:
    """Each cluster's size, its share of all members, its ratings, and its members' mean probability."""
    clusters = model.clusters[kind]
    sizes = clusters.sizes
    n_ratings = np.bincount(clusters.labels, model.population(kind).counts[:-1], len(clusters))
    probability_sums = np.bincount(clusters.labels, clusters.probabilities, len(clusters))
    columns = {
        "size": sizes,
        "share": sizes / sizes.sum(),
        "ratings": n_ratings.astype(np.int64),
        "mean_probability": _ratio_or_nan(probability_sums, sizes),
    }
    return pd.DataFrame(columns).rename_axis("cluster")


def typical_members(model: ClusteredModel, kind: Kind, n: int, workers: Workers) -> pd.DataFrame:
    """The `n` members nearest to each centre. Members with many ratings and a high probability come first."""
    clusters = model.clusters[kind]
    population = model.population(kind)
    points = _latent_points(model, kind, workers)
    members = _members_by_cluster(clusters.labels)

    def table_of(cluster: int) -> pd.DataFrame:
        rows = members[cluster]
        tiers = _tiers(population.counts[rows], clusters.probabilities[rows])
        offsets = points[rows] - clusters.mixture.means[cluster]
        distances = np.einsum("ij,ij->i", offsets @ np.linalg.inv(clusters.mixture.covariances[cluster]), offsets)
        tie_breakers = distances / (1 + distances.max())  # below 1, so they only order the members of a tier
        typical = rows[_n_smallest(tiers + tie_breakers, n)]
        columns = {
            "cluster": cluster,
            "rank": 1 + np.arange(len(typical)),
            kind: population.ids.ids[typical],
            "probability": clusters.probabilities[typical],
            "ratings": population.counts[typical],
        }
        return pd.DataFrame(columns)

    return pd.concat(workers.map(table_of, list(members)), ignore_index=True)


def _tiers(n_ratings: Array, probabilities: Array) -> Array:
    """2 for the half of the members with fewer ratings. Of the rest, 0 for the more probable half, and otherwise 1."""
    probabilities = probabilities.round(2)
    is_well_rated = n_ratings >= np.median(n_ratings)
    is_certain = is_well_rated & (probabilities >= np.median(probabilities[is_well_rated]))
    return np.asarray(2 - is_well_rated - is_certain)


class _LikeCounts(NamedTuple):
    """The numbers of ratings and of likes that some users gave to each item."""

    ratings: Array
    likes: Array

    def take(self, items: Array) -> "_LikeCounts":
        return _LikeCounts(self.ratings[items], self.likes[items])


def distinctive_items(model: ClusteredModel, n: int, workers: Workers) -> pd.DataFrame:
    """For each cluster of users, the `n` items that it likes most, and least, compared with all other users."""
    members = _members_by_cluster(model.clusters["user"].labels)
    totals = _like_counts(model, np.arange(len(model.users)), workers)

    def tables_of(cluster: int) -> list[pd.DataFrame]:
        counts = _like_counts(model, members[cluster], workers)
        items = np.flatnonzero(counts.ratings)
        own = counts.take(items)
        others = _LikeCounts(totals.ratings[items] - own.ratings, totals.likes[items] - own.likes)
        gaps = _shrunk_gaps(own, others)
        tables = []
        for direction, signed_gaps in ("more", gaps), ("less", -gaps):
            top = _n_smallest(-signed_gaps, min(n, int(np.count_nonzero(signed_gaps > _MIN_GAP))))
            item_ids = model.items.ids.ids[items[top]]
            tables.append(_comparison_table(cluster, direction, item_ids, own.take(top), others.take(top)))
        return tables

    tables = [table for pair in workers.map(tables_of, list(members)) for table in pair]
    filled = [table for table in tables if len(table)]
    return pd.concat(filled or tables[:1], ignore_index=True)  # an empty result still has its columns


def _shrunk_gaps(own: _LikeCounts, others: _LikeCounts) -> Array:
    """The cluster's like rates minus those of the other users, with both shrunk to the overall rates."""
    overall_rates = (own.likes + others.likes) / (own.ratings + others.ratings)
    excess_likes = own.likes - overall_rates * own.ratings
    return np.asarray(excess_likes * (1 / (own.ratings + _SHRINKAGE) + 1 / (others.ratings + _SHRINKAGE)))


def _comparison_table(
    cluster: int, direction: str, item_ids: Array, own: _LikeCounts, others: _LikeCounts
) -> pd.DataFrame:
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
    members = _members_by_cluster(user_clusters.labels)

    def rates_of(cluster: int) -> Array:
        counts = _like_counts(model, members[cluster], workers)
        items = np.flatnonzero(counts.ratings)
        n_ratings = np.bincount(item_clusters.labels[items], counts.ratings[items], len(item_clusters))
        n_likes = np.bincount(item_clusters.labels[items], counts.likes[items], len(item_clusters))
        return _ratio_or_nan(n_likes, n_ratings)

    rates = np.full((len(user_clusters), len(item_clusters)), np.nan)
    rates[list(members)] = workers.map(rates_of, list(members))
    return pd.DataFrame(rates).rename_axis(index="user_cluster", columns="item_cluster")


def coordinates(model: ClusteredModel, kind: Kind, dimensions: int, workers: Workers) -> pd.DataFrame:
    """Each id's position on the leading principal axes of the space in which the clusters lie."""
    population = model.population(kind)
    points = _latent_points(model, kind, workers)
    axes = logit_axes(population.side, model.partners(kind)) if model.by == "opinion" else np.eye(MIXTURE_WIDTH)
    sample = points[sample_rated_rows(population, _ROWS_FOR_AXES, seed=0)].astype(np.float64)
    _, rotation = principal_axes(np.cov(sample @ axes, rowvar=False, bias=True))
    axes = axes @ rotation
    centre = sample.mean(axis=0) @ axes
    positions = times(points, axes, workers)[:, :dimensions] - centre[:dimensions]
    return pd.DataFrame(positions, _id_index(model, kind), ["x", "y", "z"][:dimensions])


def summary(model: ClusteredModel) -> str:
    """One line about the users' clusters, and one about the items'."""
    return "\n".join(_summary_line(model.clusters[kind], kind, model.by) for kind in KINDS)


def _summary_line(clusters: Clusters, kind: Kind, by: Basis) -> str:
    n_clusters = len(clusters)
    n_members = len(clusters.labels)
    subject = f"{n_members:,} {kind}s" if n_members > 1 else f"{n_members} {kind}"
    if n_clusters == 1:
        reason = f"no real groups by {by}, so " if clusters.was_searched else ""
        return f"{subject}: {reason}one cluster"

    shape = " on subspaces" if clusters.mixture.family == "subspaces" else ""
    origin = "found from the data" if clusters.was_searched else "as asked"
    sizes = [f"{size:,}" for size in clusters.sizes[:_MAX_LISTED_SIZES]]
    if n_clusters > _MAX_LISTED_SIZES:
        sizes.append("...")
    parts = [
        f"{subject}: {n_clusters} clusters by {by}{shape}, {origin}",
        f"sizes {', '.join(sizes)}",
        f"mean probability {clusters.probabilities.mean():.2f}",
    ]
    if clusters.was_searched and n_clusters == MAX_FOUND_CLUSTERS:
        parts.append(f"the search stops at {n_clusters} clusters, so there may be more")
    if clusters.are_real is False:
        parts.append(f"they are segments, not real groups: the {kind}s differ gradually, with no gaps between groups")
    return "; ".join(parts)


def _id_index(model: ClusteredModel, kind: Kind) -> pd.Index:
    return pd.Index(model.population(kind).ids.ids, name=kind)


def _latent_points(model: ClusteredModel, kind: Kind, workers: Workers) -> Array:
    """Each id's point in the space of the mixture."""
    if model.by == "choice":
        if kind == "user":
            _require_history(model)
        return choice_points(model, kind, slice(None), workers)
    side = model.population(kind).side
    return aligned_copy(side.means[:-1, :MIXTURE_WIDTH] * side.free[:MIXTURE_WIDTH])


def _members_by_cluster(labels: Array) -> dict[int, Array]:
    """The rows of each cluster that is not empty."""
    narrow_labels = labels.astype(np.min_scalar_type(labels.max()))  # NumPy sorts narrow integers in linear time
    rows_by_cluster = np.split(np.argsort(narrow_labels, kind="stable"), np.cumsum(np.bincount(labels)))
    return {cluster: rows for cluster, rows in enumerate(rows_by_cluster) if len(rows)}


def _n_smallest(values: Array, n: int) -> Array:
    """The indices of the `n` smallest values, from the smallest up. Equal values keep their order."""
    threshold = np.partition(values, n)[n] if n < len(values) else np.inf
    candidates = np.flatnonzero(values <= threshold)
    return np.asarray(candidates[np.argsort(values[candidates], kind="stable")[:n]])


def _like_counts(model: ClusteredModel, users: Array, workers: Workers) -> _LikeCounts:
    history = _require_history(model)
    counts = np.zeros((history.n_columns, 2), np.int64)
    for span in spans(len(users), _USERS_PER_READ):
        if workers.is_cancelled:
            break
        cells, rows = history.holding(users[span])
        count_likes(cells.indptr, cells.columns, cells.codes, rows, model.scale.first_like, counts)
    return _LikeCounts(ratings=counts[:, 0], likes=counts[:, 1])


def _require_history(model: ClusteredModel) -> ReadableRows:
    if model.history is None:
        raise InputError("This needs who rated what, but the model was saved without it (history=False).")
    return model.history


def _ratio_or_nan(numerators: Array, denominators: Array) -> Array:
    return np.asarray(numerators / np.where(denominators > 0, denominators, np.nan))
