"""The page of `cluster`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from fastmc._typing import Array, Kind
from fastmc.data.labels import as_labels, namer
from fastmc.data.ratings import Ratings
from fastmc.factors.passes import pass_level
from fastmc.report.drawing import colour_of
from fastmc.report.maps import MAX_POINTS, as_categories, cluster_map, membership, needs_gradient
from fastmc.report.matrix_plot import LIKE_RATE_COLOURS, ordered_matrix
from fastmc.report.page import Page, render_page

if TYPE_CHECKING:  # so that the other pages do not import the clustering code
    from fastmc.clustering.clustered_model import ClusteredModel
    from fastmc.estimators.cdmc import CDMC

_MAX_CARDS = 20  # each card describes one cluster
_ITEMS_ON_CARD = 4  # liked more than by the others, and as many liked less
_CATEGORIES_ON_CARD = 3
_LISTED_ITEMS = 6  # that divide the groups, and as many that unite them
_CLEAR_PROBABILITY = 0.8  # from this probability on, the page says that a member belongs clearly to its cluster


@dataclass(frozen=True)
class _PageSection:
    """What the page shows of the users, or of the items."""

    kind: Kind
    n_members: int
    n_clusters: int  # those with members
    n_asked: int | None  # None if the number of clusters was found from the data
    are_real: bool | None  # whether there are gaps between the clusters; None if that was not tested
    clear_share: float  # the share of members that belong clearly to their cluster
    cards: pd.DataFrame  # a row for each of the largest clusters
    maps: list[Figure]  # in two and in three dimensions
    label_maps: list[Figure]  # the same, coloured by the caller's labels; empty without labels
    label_name: Any

    @property
    def is_unproven(self) -> bool:
        """Whether there are several clusters, but no evidence that they are real."""
        return self.n_clusters > 1 and not self.are_real


def cluster_page(
    groups: "CDMC",
    ratings: Ratings | None = None,
    *,
    titles: Any = None,
    names: Any = None,
    colour_users: Any = None,
    colour_items: Any = None,
    source: str | None = None,
) -> Page:
    """Make a page that shows the groups of users and of items.

    Parameters
    ----------
    groups : CDMC
        A fitted model that has its history.
    ratings : Ratings, optional
        The ratings. The page then ends with their summary.
    titles : mapping or pandas.Series, optional
        The title of each item, by id.
    names : mapping or pandas.Series, optional
        The name of each user, by id.
    colour_users, colour_items : mapping or pandas.Series, optional
        A category or a number for each id. They colour a second pair of maps, and are summarised for each cluster.
    source : str or path-like, optional
        A name for the data. Of a path, the page shows only the last part.

    Returns
    -------
    Page
        The page, not yet saved.
    """
    distinctive_items = groups.distinctive_items(_ITEMS_ON_CARD)
    users = _make_section(groups, "user", colour_users)
    items = _make_section(groups, "item", colour_items)
    return render_page(
        "clusters.html",
        groups=groups,
        ratings=ratings,
        source=source,
        title=namer(titles, "item", groups.model_.items.ids.ids),
        name=namer(names, "user", groups.model_.users.ids.ids),
        users=users,
        items=items,
        distinctive_items=distinctive_items,
        divisive_items=groups.divisive_items(_LISTED_ITEMS),
        consensus_items=groups.consensus_items(_LISTED_ITEMS),
        has_passes=pass_level(groups.model_.conventions) is not None,
        axes=groups.main_axes() if groups.by == "opinion" and not users.are_real else None,
        disagreement=_clearest_disagreement(distinctive_items),
        like_rates=groups.like_rates().loc[users.cards.index, items.cards.index],
        matrix_figure=ordered_matrix(groups),
        max_points=MAX_POINTS,
        colour_of=colour_of,
        like_rate_colour=lambda rate: to_hex(LIKE_RATE_COLOURS(float(rate))),
    )


def _make_section(groups: "CDMC", kind: Kind, colour_by: Any) -> _PageSection:
    members = membership(groups, kind)
    sizes = groups.cluster_sizes(kind).query("size > 0")
    cards = sizes.nlargest(_MAX_CARDS, "size").sort_index()
    cards["typical"] = groups.typical_members(kind).groupby("cluster")[kind].agg(list)

    label_maps = []
    label_name = None
    if colour_by is not None:
        ids = members.index.to_numpy()
        labels = as_labels(colour_by, kind, ids)
        label_maps = [cluster_map(groups, kind, dimensions, colour_by=labels) for dimensions in (2, 3)]
        label_name = "your labels" if labels.name is None else labels.name
        cards = cards.join(_summarise_labels(labels.of(ids), members["cluster"].to_numpy()))

    clusters = cast("ClusteredModel", groups.model_).clusters[kind]
    return _PageSection(
        kind=kind,
        n_members=len(members),
        n_clusters=len(sizes),
        n_asked=clusters.n_asked,
        are_real=clusters.are_real,
        clear_share=float((members["probability"] >= _CLEAR_PROBABILITY).mean()),
        cards=cards,
        maps=[cluster_map(groups, kind, dimensions) for dimensions in (2, 3)],
        label_maps=label_maps,
        label_name=label_name,
    )


def _summarise_labels(values: "pd.Series[Any]", clusters: Array) -> pd.DataFrame:
    """For each cluster, the median of numbers, or the most common categories with their shares."""
    if needs_gradient(values):
        return values.astype(float).groupby(clusters).median().to_frame("median")
    most_common = {}
    for cluster, categories in as_categories(values).groupby(clusters):
        shares = categories.value_counts().head(_CATEGORIES_ON_CARD) / len(categories)
        most_common[cluster] = list(shares.items())
    return pd.Series(most_common).to_frame("most_common")


def _clearest_disagreement(items: pd.DataFrame) -> Any:
    """The row of `distinctive_items` whose gap in like rates is largest for its standard error, or None."""
    gaps = (items["like_rate"] - items["others_like_rate"]).abs()
    significance = gaps / np.sqrt(1 / items["ratings"] + 1 / items["others_ratings"])
    clearest = items.loc[significance.nlargest(1).index]
    return next(clearest.itertuples(), None)
