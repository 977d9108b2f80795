"""Tables and text that describe the clusters: their sizes, their typical members, and a map."""

import numpy as np
import pandas as pd

from fastmc._typing import KINDS, Array, Kind
from fastmc.clustering.choice import Basis, choice_points
from fastmc.clustering.clustered_model import ClusteredModel, Clusters
from fastmc.clustering.latent_space import MIXTURE_WIDTH, logit_axes
from fastmc.clustering.mixture.gaussian_mixture import Mixture
from fastmc.clustering.mixture.model_selection import MAX_FOUND_CLUSTERS
from fastmc.clustering.sampling import sample_rated_rows
from fastmc.data.rows import ReadableRows
from fastmc.errors import InputError
from fastmc.kernels.arrays import aligned_copy
from fastmc.linalg import principal_axes, times
from fastmc.runtime.workers import Workers

_ROWS_FOR_AXES = 20_000  # more rows give a map more exact axes, and take longer
_MAX_LISTED_SIZES = 20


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
        "mean_probability": ratio_or_nan(probability_sums, sizes),
    }
    return pd.DataFrame(columns).rename_axis("cluster")


def typical_members(model: ClusteredModel, kind: Kind, n: int, workers: Workers) -> pd.DataFrame:
    """The `n` members nearest to each centre. Members with many ratings and a high probability come first."""
    clusters = model.clusters[kind]
    population = model.population(kind)
    points = _latent_points(model, kind, workers)
    members = members_by_cluster(clusters.labels)

    def table_of(cluster: int) -> pd.DataFrame:
        rows = members[cluster]
        tiers = _tiers(population.counts[rows], clusters.probabilities[rows])
        distances = _distances_to_centre(model, kind, cluster, points[rows])
        tie_breakers = distances / (1 + distances.max())  # below 1, so they only order the members of a tier
        typical = rows[n_smallest(tiers + tie_breakers, n)]
        columns = {
            "cluster": cluster,
            "rank": 1 + np.arange(len(typical)),
            kind: population.ids.ids[typical],
            "probability": clusters.probabilities[typical],
            "ratings": population.counts[typical],
        }
        return pd.DataFrame(columns)

    return pd.concat(workers.map(table_of, list(members)), ignore_index=True)


def _distances_to_centre(model: ClusteredModel, kind: Kind, cluster: int, points: Array) -> Array:
    """The squared distances of a cluster's points from its centre."""
    rule = model.clusters[kind].rule
    if isinstance(rule, Mixture):
        offsets = points - rule.means[cluster]
        return np.asarray(np.vecdot(offsets @ np.linalg.inv(rule.covariances[cluster]), offsets))
    offsets = (points - points.mean(axis=0)) @ logit_axes(model.population(kind).side, model.partners(kind))
    return np.asarray(np.vecdot(offsets, offsets))


def _tiers(n_ratings: Array, probabilities: Array) -> Array:
    """2 for the half of the members with fewer ratings. Of the rest, 0 for the more probable half, and otherwise 1."""
    probabilities = probabilities.round(2)
    is_well_rated = n_ratings >= np.median(n_ratings)
    is_certain = is_well_rated & (probabilities >= np.median(probabilities[is_well_rated]))
    return np.asarray(2 - is_well_rated - is_certain)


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
    users, items = (_summary_line(model.clusters[kind], kind, model.by) for kind in KINDS)
    if model.opinion_factors is not None:
        users += "; passes were left out of the grouping"
    return f"{users}\n{items}"


def _summary_line(clusters: Clusters, kind: Kind, by: Basis) -> str:
    n_clusters = len(clusters)
    n_members = len(clusters.labels)
    subject = f"{n_members:,} {kind}s" if n_members > 1 else f"{n_members} {kind}"
    if n_clusters == 1 and clusters.n_asked in (None, 1):
        reason = f"no real groups by {by}, so " if clusters.was_searched else ""
        return f"{subject}: {reason}one cluster"

    shape = " on subspaces" if isinstance(clusters.rule, Mixture) and clusters.rule.family == "subspaces" else ""
    n_filled = np.count_nonzero(clusters.sizes)
    sizes = [f"{size:,}" for size in clusters.sizes[:_MAX_LISTED_SIZES]]
    if n_clusters > _MAX_LISTED_SIZES:
        sizes.append("...")
    parts = [
        f"{subject}: {n_filled} cluster{'s' if n_filled > 1 else ''} by {by}{shape}, {_origin(clusters)}",
        f"sizes {', '.join(sizes)}",
        f"mean probability {clusters.probabilities.mean():.2f}",
    ]
    if clusters.was_searched and n_clusters == MAX_FOUND_CLUSTERS:
        parts.append(f"the search stops at {n_clusters} clusters, so there may be more")
    if clusters.are_real is False and n_filled > 1:
        # A search would have found any gaps. With a number that was asked for, some borders may still lie in gaps.
        continuum = f"the {kind}s differ gradually, with no gaps between groups"
        reason = continuum if clusters.was_searched else f"the ratings do not show {n_clusters} groups with gaps"
        parts.append(f"they are segments, not real groups: {reason}")
    return "; ".join(parts)


def _origin(clusters: Clusters) -> str:
    if clusters.n_asked is None:
        return "found from the data"
    if np.count_nonzero(clusters.sizes) == clusters.n_asked:
        return "as asked"
    return f"of the {clusters.n_asked} that were asked for (the ratings fill no more)"


def _id_index(model: ClusteredModel, kind: Kind) -> pd.Index:
    return pd.Index(model.population(kind).ids.ids, name=kind)


def _latent_points(model: ClusteredModel, kind: Kind, workers: Workers) -> Array:
    """Each id's point in the space of the mixture."""
    if model.by == "choice":
        if kind == "user":
            require_history(model)
        return choice_points(model, kind, slice(None), workers)
    side = model.population(kind).side
    return aligned_copy(side.means[:-1, :MIXTURE_WIDTH] * side.free[:MIXTURE_WIDTH])


def members_by_cluster(labels: Array) -> dict[int, Array]:
    """The rows of each cluster that is not empty."""
    narrow_labels = labels.astype(np.min_scalar_type(labels.max()))  # NumPy sorts narrow integers in linear time
    rows_by_cluster = np.split(np.argsort(narrow_labels, kind="stable"), np.cumsum(np.bincount(labels)))
    return {cluster: rows for cluster, rows in enumerate(rows_by_cluster) if len(rows)}


def n_smallest(values: Array, n: int) -> Array:
    """The indices of the `n` smallest values, from the smallest up. Equal values keep their order."""
    threshold = np.partition(values, n)[n] if n < len(values) else np.inf
    candidates = np.flatnonzero(values <= threshold)
    return np.asarray(candidates[np.argsort(values[candidates], kind="stable")[:n]])


def require_history(model: ClusteredModel) -> ReadableRows:
    if model.history is None:
        raise InputError("This needs who rated what, but the model was saved without it (history=False).")
    return model.history


def ratio_or_nan(numerators: Array, denominators: Array) -> Array:
    return np.asarray(numerators / np.where(denominators > 0, denominators, np.nan))
