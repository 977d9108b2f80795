"""What the clusters are: their typical members, and how each kind of user rates each kind of item."""

import numpy as np
import pandas as pd

from fastmc._typing import Array, Kind
from fastmc.clustering.choice import Basis, choice_points
from fastmc.clustering.clustered_model import KINDS, ClusteredModel, Clusters
from fastmc.clustering.latent_space import MIXTURE_WIDTH, logit_axes
from fastmc.clustering.mixture.model_selection import MAX_FOUND_CLUSTERS
from fastmc.clustering.sampling import sample_rated_rows
from fastmc.data.rows import ReadableRows
from fastmc.errors import InputError
from fastmc.kernels.arrays import aligned_copy
from fastmc.kernels.attacks.row_sums import count_likes
from fastmc.linalg import principal_axes, times
from fastmc.runtime.workers import Workers, spans

_SHRINKAGE = 10  # ratings at an item's overall rate, added to a cluster's, so that a few cannot top a list
_ROWS_FOR_A_MAP = 20_000
_LISTED_SIZES = 20
_USERS_AT_ONCE = 1 << 14


def membership(model: ClusteredModel, kind: Kind) -> pd.DataFrame:
    clusters, index = model.clusters[kind], pd.Index(model.population(kind).ids.ids, name=kind)
    return pd.DataFrame({"cluster": clusters.labels, "probability": clusters.probabilities}, index, copy=True)


def cluster_sizes(model: ClusteredModel, kind: Kind) -> pd.DataFrame:
    clusters = model.clusters[kind]
    members = clusters.sizes
    ratings, sureness = (
        np.bincount(clusters.labels, weights, len(clusters))
        for weights in (model.population(kind).counts[:-1], clusters.probabilities)
    )
    columns = {"size": members, "share": members / members.sum(), "ratings": ratings.astype(np.int64)}
    return pd.DataFrame(columns | {"mean_probability": _ratio(sureness, members)}).rename_axis("cluster")


def typical_members(model: ClusteredModel, kind: Kind, n: int, workers: Workers) -> pd.DataFrame:
    """Those nearest the cluster's centre, among the surer half of its more rated half."""
    clusters, population, points = model.clusters[kind], model.population(kind), _points(model, kind, workers)

    def typical(cluster: int) -> pd.DataFrame:
        rows = members[cluster]
        counts, probabilities = population.counts[rows], clusters.probabilities[rows].round(2)
        is_known = counts >= np.median(counts)
        is_sure = is_known & (probabilities >= np.median(probabilities[is_known]))
        offsets = points[rows] - clusters.mixture.means[cluster]
        distances = np.einsum("ij,ij->i", offsets @ np.linalg.inv(clusters.mixture.covariances[cluster]), offsets)
        tiers = 2 - is_known - is_sure
        best = rows[_least(tiers + distances / (1 + distances.max()), n)]
        columns = {"cluster": cluster, "rank": 1 + np.arange(len(best)), kind: population.ids.ids[best]}
        return pd.DataFrame(columns | {"probability": clusters.probabilities[best], "ratings": population.counts[best]})

    members = _members(clusters.labels)
    return pd.concat(workers.map(typical, list(members)), ignore_index=True)


def distinctive_items(model: ClusteredModel, n: int, workers: Workers) -> pd.DataFrame:
    members, totals = _members(model.clusters["user"].labels), _tally(model, np.arange(len(model.users)), workers)

    def distinctive(cluster: int) -> list[pd.DataFrame]:
        tally = _tally(model, members[cluster], workers)
        items = np.flatnonzero(tally[:, 0])
        (ratings, likes), (other_ratings, other_likes) = tally[items].T, (totals[items] - tally[items]).T
        overall = (likes + other_likes) / (ratings + other_ratings)
        leads = (likes - overall * ratings) * (1 / (ratings + _SHRINKAGE) + 1 / (other_ratings + _SHRINKAGE))

        def listed(likes_it: str, gaps: Array) -> pd.DataFrame:
            best = _least(-gaps, min(n, int(np.count_nonzero(gaps > 1e-9))))
            columns = {
                "cluster": cluster,
                "likes_it": pd.Series([likes_it] * len(best), dtype="str"),
                "rank": 1 + np.arange(len(best)),
                "item": model.items.ids.ids[items[best]],
                "like_rate": likes[best] / ratings[best],
                "others_like_rate": other_likes[best] / other_ratings[best],
                "ratings": ratings[best],
                "others_ratings": other_ratings[best],
            }
            return pd.DataFrame(columns)

        return [listed("more", leads), listed("less", -leads)]

    parts = [part for pair in workers.map(distinctive, list(members)) for part in pair]
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)


def like_rates(model: ClusteredModel, workers: Workers) -> pd.DataFrame:
    users, items = model.clusters["user"], model.clusters["item"]
    members, rates = _members(users.labels), np.full((len(users), len(items)), np.nan)

    def fill(cluster: int) -> None:
        tally = _tally(model, members[cluster], workers)
        rated = np.flatnonzero(tally[:, 0])
        ratings, likes = (np.bincount(items.labels[rated], its, len(items)) for its in tally[rated].T)
        rates[cluster] = _ratio(likes, ratings)

    workers.map(fill, list(members))
    return pd.DataFrame(rates).rename_axis(index="user_cluster", columns="item_cluster")


def coordinates(model: ClusteredModel, kind: Kind, dimensions: int, workers: Workers) -> pd.DataFrame:
    population, points = model.population(kind), _points(model, kind, workers)
    axes = logit_axes(population.side, model.partners(kind)) if model.by == "opinion" else np.eye(MIXTURE_WIDTH)
    some = points[sample_rated_rows(population, _ROWS_FOR_A_MAP, 0)].astype(np.float64)
    axes = axes @ principal_axes(np.cov(some @ axes, rowvar=False, bias=True))[1]
    places = times(points, axes, workers)[:, :dimensions] - (some.mean(axis=0) @ axes)[:dimensions]
    return pd.DataFrame(places, pd.Index(population.ids.ids, name=kind), list("xyz"[:dimensions]))


def summary(model: ClusteredModel) -> str:
    return "\n".join(_finding(model.clusters[kind], kind, model.by) for kind in KINDS)


def _finding(clusters: Clusters, kind: Kind, by: Basis) -> str:
    count, start = len(clusters), f"{len(clusters.labels):,} {kind}{'s' * (len(clusters.labels) > 1)}"
    if count == 1:
        return f"{start}: {f'no real groups by {by}, so ' * clusters.was_searched}one cluster"
    shape = " on subspaces" * (clusters.mixture.family == "subspaces")
    listed = ", ".join(f"{size:,}" for size in clusters.sizes[:_LISTED_SIZES]) + ", ..." * (count > _LISTED_SIZES)
    parts = [
        f"{start}: {count} clusters by {by}{shape}, {'found from the data' if clusters.was_searched else 'as asked'}",
        f"sizes {listed}",
        f"mean probability {clusters.probabilities.mean():.2f}",
    ]
    if clusters.was_searched and count == MAX_FOUND_CLUSTERS:
        parts.append("the search stops at so many, and there may be more")
    if clusters.are_real is False:
        parts.append(f"they are slices of one cloud, for the data shows no {count} real groups")
    return "; ".join(parts)


def _points(model: ClusteredModel, kind: Kind, workers: Workers) -> Array:
    """Each id's place in the mixture's columns."""
    if model.by == "choice":
        if kind == "user":
            _history(model)
        return choice_points(model, kind, slice(None), workers)
    side = model.population(kind).side
    return aligned_copy(side.means[:-1, :MIXTURE_WIDTH] * side.free[:MIXTURE_WIDTH])


def _members(labels: Array) -> dict[int, Array]:
    """The rows of each cluster that has any."""
    order = np.argsort(labels.astype(np.min_scalar_type(labels.max())), kind="stable")  # a radix sort, when narrow
    return {cluster: rows for cluster, rows in enumerate(np.split(order, np.cumsum(np.bincount(labels)))) if len(rows)}


def _least(values: Array, n: int) -> Array:
    """The places of the `n` least values, in their order. Of equal ones, the first comes first."""
    places = np.flatnonzero(values <= np.partition(values, n)[n]) if n < len(values) else np.arange(len(values))
    return np.asarray(places[np.argsort(values[places], kind="stable")[:n]])


def _tally(model: ClusteredModel, users: Array, workers: Workers) -> Array:
    """Each item's ratings and likes among these users, in the shape (items, 2)."""
    history = _history(model)
    tally = np.zeros((history.n_columns, 2), np.int64)
    for at in spans(len(users), _USERS_AT_ONCE):
        if not workers.is_cancelled:
            cells, rows = history.holding(users[at])
            count_likes(cells.indptr, cells.columns, cells.codes, rows, model.scale.first_like, tally)
    return tally


def _history(model: ClusteredModel) -> ReadableRows:
    if model.history is None:
        raise InputError("This needs who rated what, and the model was saved without it (history=False).")
    return model.history


def _ratio(part: Array, whole: Array) -> Array:
    return np.asarray(part / np.where(whole > 0, whole, np.nan))
