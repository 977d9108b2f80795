"""The map of the users or of the items, coloured by cluster or by the caller's labels."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fastmc._typing import Array, Kind
from fastmc.data.labels import as_labels
from fastmc.errors import check_choice
from fastmc.report.drawing import CATEGORY_COLOURS, HALF_PAGE, LIGHT_GREY, colour_of, new_figure, shortened, styled

if TYPE_CHECKING:  # so that the other pages do not import the clustering code
    from fastmc.estimators.cdmc import CDMC

MAX_POINTS = 5_000  # more would overlap, and only slow the drawing

_MAX_VECTOR_POINTS = 300  # more points make a smaller file as pixels than as shapes
_TOTAL_POINT_AREA = 9000  # in square typographic points, shared among all dots
_POINT_AREA_RANGE = 4, 34
_MAX_NUMBERED_CLUSTERS = 2 * len(CATEGORY_COLOURS)  # more numbers would hide the points
_MAX_LEGEND_ENTRIES = 9
_GRADIENT_QUANTILES = 0.02, 0.98  # so that a few outliers do not take most of the colours


@styled()
def cluster_map(groups: "CDMC", kind: Kind = "user", dimensions: int = 2, *, colour_by: Any = None) -> Figure:
    """Draw a point for each user or item, so that similar ones lie close together.

    Of more than 5,000, a fixed random sample is drawn.

    Parameters
    ----------
    groups : CDMC
        A fitted model.
    kind : {"user", "item"}, default="user"
        Whose map to draw.
    dimensions : {2, 3}, default=2
        The number of axes.
    colour_by : mapping or pandas.Series, optional
        A category or a number for each id. By default, the colours show the clusters.

    Returns
    -------
    matplotlib.figure.Figure
    """
    check_choice("dimensions", dimensions, (2, 3))
    coordinates = groups.coordinates(kind, dimensions)
    labels = None if colour_by is None else as_labels(colour_by, kind, coordinates.index.to_numpy())
    # The sample's random order also keeps one colour from covering the others.
    sample = coordinates.sample(min(len(coordinates), MAX_POINTS), random_state=0)
    points = sample.to_numpy()

    figure, axes = new_figure(HALF_PAGE, 4.3, projection="3d" if dimensions == 3 else None)
    if labels is None:
        _scatter_clusters(axes, points, membership(groups, kind)["cluster"].loc[sample.index].to_numpy())
    else:
        values = labels.of(sample.index.to_numpy())
        title = None if labels.name is None else shortened(labels.name)
        scatter = _scatter_numbers if needs_gradient(values) else _scatter_categories
        scatter(axes, points, values, title)
    _style_axes(axes, dimensions)
    return figure


def membership(groups: "CDMC", kind: Kind) -> pd.DataFrame:
    return groups.user_clusters_ if kind == "user" else groups.item_clusters_


def needs_gradient(values: "pd.Series[Any]") -> bool:
    """Whether the labels are numbers, and too many to give each its own colour."""
    return values.dtype.kind in "iuf" and values.nunique() > len(CATEGORY_COLOURS)


def as_categories(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """The labels as text. A missing label stays missing."""
    may_hold_lists = values.dtype.kind == "O" and not isinstance(values.dtype, pd.StringDtype)
    if may_hold_lists:  # `factorize` cannot hash those
        return values.astype(object).map(_category_name, na_action="ignore")
    codes, distinct_values = pd.factorize(values)
    names = [_category_name(value) for value in distinct_values.astype(object)]
    names_by_code = np.array([*names, None], object)  # a missing label has the code -1
    return pd.Series(names_by_code[codes], values.index)


def _category_name(label: Any) -> str:
    """A list of tags counts as its first tag."""
    if isinstance(label, list | tuple | np.ndarray):
        label = next(iter(label), "")
    return f"{label:.12g}" if isinstance(label, float) else str(label)


def _point_style(points: Array) -> dict[str, Any]:
    n_points, dimensions = points.shape
    style = {
        "s": np.clip(_TOTAL_POINT_AREA / n_points, *_POINT_AREA_RANGE),
        "linewidths": 0,
        "alpha": 0.8,
        "rasterized": n_points > _MAX_VECTOR_POINTS,
    }
    if dimensions == 3:
        style["depthshade"] = False
    return style


def _scatter_clusters(axes: Any, points: Array, clusters: Array) -> None:
    """Also write the number of each large cluster at its centre."""
    axes.scatter(*points.T, c=[colour_of(cluster) for cluster in clusters], **_point_style(points))
    for cluster in pd.Series(clusters).value_counts().index[:_MAX_NUMBERED_CLUSTERS]:
        badge = {"boxstyle": "circle,pad=0.25", "facecolor": "white", "edgecolor": colour_of(cluster), "linewidth": 1.5}
        centre = np.median(points[clusters == cluster], axis=0)
        axes.text(*centre, str(cluster), ha="center", va="center", weight="bold", bbox=badge, zorder=10)


def _scatter_numbers(axes: Any, points: Array, values: "pd.Series[Any]", title: str | None) -> None:
    numbers = values.to_numpy(np.float64, na_value=np.nan)
    is_known = np.isfinite(numbers)
    low, high = np.quantile(numbers[is_known], _GRADIENT_QUANTILES)
    style = _point_style(points)
    axes.scatter(*points[~is_known].T, c=LIGHT_GREY, **style)
    dots = axes.scatter(*points[is_known].T, c=numbers[is_known], vmin=low, vmax=high, cmap="viridis", **style)
    colour_bar = axes.figure.colorbar(dots, location="bottom", label=title, shrink=0.6, aspect=30, pad=0.03)
    colour_bar.outline.set_visible(False)


def _scatter_categories(axes: Any, points: Array, values: "pd.Series[Any]", title: str | None) -> None:
    """The most common categories get a colour each, and the rest are grey."""
    categories = as_categories(values)
    colours = dict(zip(categories.value_counts().index, CATEGORY_COLOURS[:_MAX_LEGEND_ENTRIES], strict=False))
    axes.scatter(*points.T, c=[colours.get(category, LIGHT_GREY) for category in categories], **_point_style(points))

    entries = list(colours.items())
    if not categories.isin(colours).all():
        entries.append(("other or none", LIGHT_GREY))
    markers = [Line2D([], [], marker="o", linestyle="", color=colour) for _, colour in entries]
    names = [shortened(category, 16) for category, _ in entries]
    axes.figure.legend(
        markers, names, title=title, loc="outside lower center", ncols=4, handletextpad=0, columnspacing=0.6
    )


def _style_axes(axes: Any, dimensions: int) -> None:
    axes.tick_params(length=0, label1On=False)  # empty labels would still take room in Matplotlib 3.10's 3D layout
    if dimensions == 3:
        axes.set_box_aspect((1, 1, 0.85), zoom=1.1)
        axes.computed_zorder = False  # otherwise the points hide the clusters' numbers
        for axis in axes.xaxis, axes.yaxis, axes.zaxis:
            axis.set_pane_color("#fafbfc")
    else:
        axes.set_aspect("equal", "datalim")
        axes.spines[:].set_visible(True)
