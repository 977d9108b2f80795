"""The picture of the rating matrix, with its users and items in order of cluster."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fastmc._typing import Array
from fastmc.errors import InputError
from fastmc.report.drawing import BLACK, ORANGE, WHOLE_PAGE, new_figure, styled

if TYPE_CHECKING:  # so that the other pages do not import the clustering code
    from fastmc.estimators.cdmc import CDMC

LIKE_RATE_COLOURS = LinearSegmentedColormap.from_list(
    "like rates", ["#a8500f", ORANGE, "#f4f1ec", "#6d9fd4", "#17477f"]
)

_MAX_RATINGS = 5_000_000  # a larger sample of users would take longer, and look the same
_RATINGS_PER_TILE = 12  # fewer would give a finer picture, but a noisier one
_STRIPE_COUNT_RANGE = 10, 160
_PRIOR_RATINGS = 2  # added at the overall like rate, so that members with few ratings do not take the ends
_MIN_LABELLED_SHARE = 0.02  # a narrower cluster has no room for its number


class _Stripes(NamedTuple):
    """The rows, or the columns, of the picture. Each stripe holds neighbouring members of one cluster."""

    stripe_of_member: Array
    edges: Array  # from 0 to 1; a stripe's width is its share of the ratings
    cluster_of_stripe: Array

    @property
    def n_stripes(self) -> int:
        return len(self.cluster_of_stripe)


@styled()
def ordered_matrix(groups: "CDMC") -> Figure:
    """Draw the real like rates, with users down and items across, in order of cluster.

    A tile's area stands for its users' and items' number of ratings.

    Parameters
    ----------
    groups : CDMC
        A fitted model that has its history.

    Returns
    -------
    matplotlib.figure.Figure
    """
    model = groups.model_
    if model.history is None:
        raise InputError("The matrix shows who rated what, and this model was saved without its history.")
    users = _sample_users(model.history.counts)
    ratings = model.history.take(users)
    user_of_rating = ratings.row_numbers()
    liked = ratings.codes >= model.scale.first_like

    n_stripes = int(np.clip(np.sqrt(len(liked) / _RATINGS_PER_TILE), *_STRIPE_COUNT_RANGE))
    rows = _cut_stripes(user_of_rating, liked, groups.user_clusters_["cluster"].to_numpy()[users], n_stripes)
    columns = _cut_stripes(ratings.columns, liked, groups.item_clusters_["cluster"].to_numpy(), n_stripes)
    tiles = rows.stripe_of_member[user_of_rating] * columns.n_stripes + columns.stripe_of_member[ratings.columns]
    like_rates = _like_rates(tiles, liked, (rows.n_stripes, columns.n_stripes))

    figure, axes = new_figure(WHOLE_PAGE, 5.2)
    mesh = axes.pcolormesh(
        columns.edges, rows.edges, like_rates, cmap=LIKE_RATE_COLOURS, vmin=0, vmax=1, rasterized=True
    )
    _mark_clusters(columns, axes.xaxis, axes.axvline)
    _mark_clusters(rows, axes.yaxis, axes.axhline)
    axes.set(xlim=(0, 1), ylim=(1, 0), xlabel="Item group", ylabel="User group")
    axes.grid(False)
    colour_bar = figure.colorbar(mesh, label="Share of likes", format=PercentFormatter(1), shrink=0.6, pad=0.02)
    colour_bar.ax.spines[:].set_visible(False)
    return figure


def _sample_users(rating_counts: Array) -> Array:
    """The ascending rows of random users who together have about `_MAX_RATINGS` ratings."""
    shuffled = np.random.default_rng(0).permutation(len(rating_counts))
    n_users = np.cumsum(rating_counts[shuffled]).searchsorted(_MAX_RATINGS) + 1
    return np.sort(shuffled[:n_users])


def _cut_stripes(member_of_rating: Array, liked: Array, cluster_of_member: Array, n_stripes: int) -> _Stripes:
    """Sort the users or items by cluster and like rate, and cut them into about `n_stripes` equal stripes."""
    n_members = len(cluster_of_member)
    n_ratings = len(member_of_rating)
    rating_counts = np.bincount(member_of_rating, minlength=n_members)
    like_counts = np.bincount(member_of_rating, liked, n_members)
    like_rates = (like_counts + _PRIOR_RATINGS * liked.mean()) / (rating_counts + _PRIOR_RATINGS)
    order = np.lexsort((-like_rates, cluster_of_member))
    order = order[rating_counts[order] > 0]
    clusters = cluster_of_member[order]
    member_starts = (np.cumsum(rating_counts[order]) - rating_counts[order]) / n_ratings

    # Each cluster gets a whole number of stripes, so that no thin stripe is left at its end.
    cluster_widths = np.bincount(cluster_of_member, rating_counts) / n_ratings
    cluster_starts = np.cumsum(cluster_widths) - cluster_widths
    stripes_per_cluster = np.maximum(np.rint(cluster_widths * n_stripes), 1)
    position_in_cluster = (member_starts - cluster_starts[clusters]) / cluster_widths[clusters]
    stripe_in_cluster = (position_in_cluster * stripes_per_cluster[clusters] + 1e-9).astype(np.intp)

    starts_stripe = np.append(True, (np.diff(stripe_in_cluster) != 0) | (np.diff(clusters) != 0))
    stripe_of_member = np.zeros(n_members, np.intp)
    stripe_of_member[order] = np.cumsum(starts_stripe) - 1
    return _Stripes(stripe_of_member, np.append(member_starts[starts_stripe], 1), clusters[starts_stripe])


def _like_rates(tile_of_rating: Array, liked: Array, shape: tuple[int, int]) -> Array:
    """A tile without ratings is masked."""
    n_tiles = shape[0] * shape[1]
    rating_counts = np.bincount(tile_of_rating, minlength=n_tiles).reshape(shape)
    like_counts = np.bincount(tile_of_rating, liked, n_tiles).reshape(shape)
    rates: Array = np.ma.masked_where(rating_counts == 0, like_counts / np.maximum(rating_counts, 1))
    return rates


def _mark_clusters(stripes: _Stripes, axis: Any, draw_line: Callable[..., Any]) -> None:
    """Number the clusters along the axis, and draw lines between them."""
    clusters, first_stripes = np.unique(stripes.cluster_of_stripe, return_index=True)
    borders = np.append(stripes.edges[first_stripes], 1)
    widths = np.diff(borders)
    centres = borders[:-1] + widths / 2
    has_room = widths > _MIN_LABELLED_SHARE
    axis.set_ticks(centres[has_room], [str(cluster) for cluster in clusters[has_room]])
    for border in borders[1:-1]:
        draw_line(border, color=BLACK, linewidth=0.9)
