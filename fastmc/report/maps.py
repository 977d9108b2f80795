"""Pictures of clusters: a map of the users or items, and the matrix in their order."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from fastmc._typing import Array, Kind
from fastmc.data.labels import as_labels
from fastmc.errors import InputError, check_choice
from fastmc.report.drawing import HALF_PAGE, INK, ORANGE, PALE, WHOLE_PAGE, canvas, shortened, styled

if TYPE_CHECKING:  # the other pages need not wait for its libraries
    from fastmc.estimators.cdmc import CDMC

COLOURS = (
    *("#2563a8", "#e08a1e", "#2a9d6f", "#c23b32", "#8a5fbf", "#3cb4cf"),
    *("#d667ab", "#8c6239", "#a3b324", "#17405f", "#f2a79b", "#5c6b5e"),
)
LIKE_RATES = LinearSegmentedColormap.from_list("like rates", ["#a8500f", ORANGE, "#f4f1ec", "#6d9fd4", "#17477f"])

MOST_POINTS = 5_000
_MOST_STRIPES = 160
_MOST_RATINGS = 5_000_000  # that the matrix looks at
_RATINGS_A_TILE = 12


def members(groups: "CDMC", kind: Kind) -> pd.DataFrame:
    return groups.user_clusters_ if kind == "user" else groups.item_clusters_


def colour_of(cluster: int) -> str:
    return COLOURS[cluster % len(COLOURS)]


@styled()
def cluster_map(groups: "CDMC", kind: Kind = "user", dimensions: int = 2, *, colour_by: Any = None) -> Figure:
    """A point for each user, or item; those alike lie close. Of more than 5,000, a fixed sample is drawn.

    `colour_by` is a mapping or a Series by id, of categories or numbers. By default, colours show the clusters.
    """
    check_choice("dimensions", dimensions, (2, 3))
    places = groups.coordinates(kind, dimensions)
    labels = None if colour_by is None else as_labels(colour_by, kind, places.index.to_numpy())
    # The random order also keeps any one colour from covering the rest.
    places = places.sample(min(len(places), MOST_POINTS), random_state=0)
    figure, axes = canvas(HALF_PAGE, 4.3, projection="3d" if dimensions == 3 else None)
    points, clusters = places.to_numpy(), members(groups, kind)["cluster"].loc[places.index].to_numpy()
    look = {"s": np.clip(9000 / len(points), 4, 34), "linewidths": 0, "alpha": 0.8, "rasterized": len(points) > 300}
    look |= {"depthshade": False} if dimensions == 3 else {}
    if labels is None:
        axes.scatter(*points.T, c=[colour_of(cluster) for cluster in clusters], **look)
        _number_clusters(axes, points, clusters)
    else:
        _scatter_by(axes, points, labels.of(places.index.to_numpy()), labels.name, look)

    axes.tick_params(length=0, label1On=False)  # empty labels would still take room in Matplotlib 3.10's 3D layout
    if dimensions == 3:
        axes.set_box_aspect((1, 1, 0.85), zoom=1.1)
        axes.computed_zorder = False  # or the points hide the numbers
        for axis in axes.xaxis, axes.yaxis, axes.zaxis:
            axis.set_pane_color("#fafbfc")
    else:
        axes.set_aspect("equal", "datalim")
        axes.spines[:].set_visible(True)
    return figure


def _number_clusters(axes: Any, points: Array, clusters: Array) -> None:
    for cluster in pd.Series(clusters).value_counts().index[: 2 * len(COLOURS)]:
        badge = {"boxstyle": "circle,pad=0.25", "facecolor": "white", "edgecolor": colour_of(cluster), "linewidth": 1.5}
        centre = np.median(points[clusters == cluster], axis=0)
        axes.text(*centre, str(cluster), ha="center", va="center", weight="bold", bbox=badge, zorder=10)


def _scatter_by(axes: Any, points: Array, values: "pd.Series[Any]", name: Any, look: dict[str, Any]) -> None:
    """Many distinct numbers get a gradient. Otherwise the commonest categories get a colour each."""
    title = None if name is None else shortened(name)
    if is_gradient(values):
        numbers = values.to_numpy(np.float64, na_value=np.nan)
        known = np.isfinite(numbers)
        low, high = np.quantile(numbers[known], (0.02, 0.98))
        axes.scatter(*points[~known].T, c=PALE, **look)
        drawn = axes.scatter(*points[known].T, c=numbers[known], vmin=low, vmax=high, cmap="viridis", **look)
        bar = axes.figure.colorbar(drawn, location="bottom", label=title, shrink=0.6, aspect=30, pad=0.03)
        bar.outline.set_visible(False)
        return
    texts = categories(values)
    colours = dict(zip(texts.value_counts().index, COLOURS[:9], strict=False))
    axes.scatter(*points.T, c=[colours.get(text, PALE) for text in texts], **look)
    entries = [*colours.items(), *[("other or none", PALE)] * int(not texts.isin(colours).all())]
    keys = [Line2D([], [], marker="o", linestyle="", color=colour) for _, colour in entries]
    names = [shortened(text, 16) for text, _ in entries]
    axes.figure.legend(
        keys, names, title=title, loc="outside lower center", ncols=4, handletextpad=0, columnspacing=0.6
    )


def is_gradient(values: "pd.Series[Any]") -> bool:
    return values.dtype.kind in "iuf" and values.nunique() > len(COLOURS)


def categories(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """Labels as text. A list of tags counts as its first."""

    def text(value: Any) -> str:
        value = next(iter(value), "") if isinstance(value, list | tuple | np.ndarray) else value
        return f"{value:.12g}" if isinstance(value, float) else str(value)

    if values.dtype.kind == "O" and not isinstance(values.dtype, pd.StringDtype):  # lists cannot be hashed
        return values.astype(object).map(text, na_action="ignore")
    places, distinct = pd.factorize(values)
    return pd.Series(np.array([*map(text, distinct.astype(object)), None], object)[places], values.index)


class Stripes(NamedTuple):
    """Users, or items, in order of cluster and like rate, cut into stripes of about as many ratings each."""

    of_member: Array
    edges: Array  # from 0 to 1
    clusters: Array  # of each stripe

    @classmethod
    def of(cls, owners: Array, liked: Array, clusters: Array, count: int) -> "Stripes":
        """`owners` has the member of each rating."""
        sizes, likes = (np.bincount(owners, weights, len(clusters)) for weights in (None, liked))
        order = np.lexsort((-(likes + 2 * liked.mean()) / (sizes + 2), clusters))
        order = order[sizes[order] > 0]
        starts = (np.cumsum(sizes[order]) - sizes[order]) / len(owners)
        # Each cluster is cut evenly, so that no thin stripe is left at its end.
        shares = np.bincount(clusters, sizes) / len(owners)
        within = (starts - (np.cumsum(shares) - shares)[clusters[order]]) / shares[clusters[order]]
        steps = (within * np.maximum(np.rint(shares * count), 1)[clusters[order]] + 1e-9).astype(np.intp)
        is_first = np.append(True, (np.diff(steps) != 0) | (np.diff(clusters[order]) != 0))
        of_member = np.zeros(len(clusters), np.intp)
        of_member[order] = np.cumsum(is_first) - 1
        return cls(of_member, np.append(starts[is_first], 1), clusters[order][is_first])

    def mark(self, axis: Any, draw_line: Any) -> None:
        numbers, firsts = np.unique(self.clusters, return_index=True)
        borders = np.append(self.edges[firsts], 1)
        has_room = np.diff(borders) > 0.02
        axis.set_ticks((borders[:-1] + np.diff(borders) / 2)[has_room], list(map(str, numbers[has_room])))
        for border in borders[1:-1]:
            draw_line(border, color=INK, linewidth=0.9)


@styled()
def ordered_matrix(groups: "CDMC") -> Figure:
    """The real like rates, with users down and items across, in order of cluster. Area stands for ratings."""
    model = groups.model_
    if (history := model.history) is None:
        raise InputError("The matrix shows who rated what, and this model was saved without its history.")
    sample = np.random.default_rng(0).permutation(history.n_rows)
    sample = np.sort(sample[: np.cumsum(history.counts[sample]).searchsorted(_MOST_RATINGS) + 1])
    history = history.take(sample)
    liked, rows = history.codes >= model.scale.first_like, history.row_numbers()
    count = int(np.clip(np.sqrt(len(liked) / _RATINGS_A_TILE), 10, _MOST_STRIPES))
    down = Stripes.of(rows, liked, groups.user_clusters_["cluster"].to_numpy()[sample], count)
    across = Stripes.of(history.columns, liked, groups.item_clusters_["cluster"].to_numpy(), count)
    shape = len(down.clusters), len(across.clusters)
    tiles = down.of_member[rows] * shape[1] + across.of_member[history.columns]
    sizes, likes = (np.bincount(tiles, weights, shape[0] * shape[1]).reshape(shape) for weights in (None, liked))

    figure, axes = canvas(WHOLE_PAGE, 5.2)
    rates = np.ma.masked_where(sizes == 0, likes / np.maximum(sizes, 1))
    mesh = axes.pcolormesh(across.edges, down.edges, rates, cmap=LIKE_RATES, vmin=0, vmax=1, rasterized=True)
    across.mark(axes.xaxis, axes.axvline)
    down.mark(axes.yaxis, axes.axhline)
    axes.set(xlim=(0, 1), ylim=(1, 0), xlabel="Item group", ylabel="User group")
    axes.grid(False)
    bar = figure.colorbar(mesh, label="Share of likes", format=PercentFormatter(1), shrink=0.6, pad=0.02)
    bar.ax.spines[:].set_visible(False)
    return figure
