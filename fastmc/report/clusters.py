"""The page for `cluster`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from fastmc._typing import Kind
from fastmc.data.labels import as_labels, namer
from fastmc.data.ratings import Ratings
from fastmc.report.maps import (
    LIKE_RATES,
    MOST_POINTS,
    categories,
    cluster_map,
    colour_of,
    is_gradient,
    members,
    ordered_matrix,
)
from fastmc.report.page import Page, rendered

if TYPE_CHECKING:  # the other pages need not wait for their libraries
    from fastmc.clustering.clustered_model import ClusteredModel
    from fastmc.estimators.cdmc import CDMC

_MOST_CARDS = 20
_SURE = 0.8  # the probability from which a member belongs clearly to its cluster


@dataclass(frozen=True)
class Section:
    """What the page shows of the users, or of the items."""

    kind: Kind
    count: int  # of clusters with members
    was_asked: bool  # whether the caller set that count
    are_real: bool | None  # whether the data prefers them to one cloud, if that was tested
    n_members: int
    sure: float  # the share of members whose cluster is hardly in doubt
    cards: pd.DataFrame  # a row for each of the largest clusters
    maps: list[Figure]  # in two and in three dimensions; then again, in the caller's colours
    column: Any  # the name of those

    @property
    def is_cut(self) -> bool:
        """Whether there are several clusters, and nothing to show that they are real."""
        return self.count > 1 and not self.are_real

    @classmethod
    def of(cls, groups: "CDMC", kind: Kind, colour_by: Any) -> "Section":
        table, sizes = members(groups, kind), groups.cluster_sizes(kind).query("size > 0")
        cards = sizes.nlargest(_MOST_CARDS, "size").sort_index()
        cards["typical"] = groups.typical_members(kind).groupby("cluster")[kind].agg(list)
        maps, column = [cluster_map(groups, kind, dimensions) for dimensions in (2, 3)], None
        if colour_by is not None:
            labels = as_labels(colour_by, kind, table.index.to_numpy())
            maps += [cluster_map(groups, kind, dimensions, colour_by=labels) for dimensions in (2, 3)]
            column = "your labels" if labels.name is None else labels.name
            cards = cards.join(_make_up(labels.of(table.index.to_numpy()), table["cluster"].to_numpy()))
        clusters = cast("ClusteredModel", groups.model_).clusters[kind]
        sure = float((table["probability"] >= _SURE).mean())
        return cls(
            kind, len(sizes), not clusters.was_searched, clusters.are_real, len(table), sure, cards, maps, column
        )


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
    """The groups that a fitted `CDMC` found.

    `titles` and `names` map items' and users' ids to text. `colour_users` and `colour_items` map them to
    categories or numbers, which colour a second pair of maps and are summed up for each cluster.
    """
    distinctive, rates = groups.distinctive_items(4), groups.like_rates()
    users, items = Section.of(groups, "user", colour_users), Section.of(groups, "item", colour_items)
    gaps = (distinctive["like_rate"] - distinctive["others_like_rate"]).abs()
    evidence = gaps / np.sqrt(1 / distinctive["ratings"] + 1 / distinctive["others_ratings"])
    return rendered(
        "clusters.html",
        groups=groups,
        ratings=ratings,
        source=source,
        title=namer(titles, "item", groups.model_.items.ids.ids),
        name=namer(names, "user", groups.model_.users.ids.ids),
        users=users,
        items=items,
        distinctive=distinctive,
        divide=next(distinctive.loc[evidence.nlargest(1).index].itertuples(), None),
        rates=rates.loc[users.cards.index, items.cards.index],
        matrix=ordered_matrix(groups),
        most_points=MOST_POINTS,
        colour_of=colour_of,
        shade_of=lambda rate: to_hex(LIKE_RATES(float(rate))),
    )


def _make_up(values: "pd.Series[Any]", clusters: Any) -> pd.DataFrame:
    """By cluster, the median of the caller's column, or its commonest values with their shares."""
    if is_gradient(values):
        return values.astype(float).groupby(clusters).median().to_frame("median")
    by_cluster = categories(values).groupby(clusters)
    commonest = {cluster: texts.value_counts()[:3] / len(texts) for cluster, texts in by_cluster}
    return pd.Series({cluster: list(shares.items()) for cluster, shares in commonest.items()}).to_frame("commonest")
