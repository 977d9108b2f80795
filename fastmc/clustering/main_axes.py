"""The main axes along which the users differ, and the items at each end."""

import numpy as np
import pandas as pd

from fastmc.clustering.opinion_space import OpinionSpace, panel_likes
from fastmc.clustering.sampling import sample_rated_rows
from fastmc.clustering.summaries import n_smallest
from fastmc.factors.model import Model

_SAMPLE_SIZE = 8000  # more users give more exact axes, and take longer
_MAX_AXES = 3
_MIN_SHARE = 0.1  # of the variance; a weaker axis is seldom more than noise
_END_SHARE = 0.25  # of the users, who stand for one end
_MIN_GAP = 0.1  # between the two ends' like rates; an item with a smaller one says nothing about the axis

_COLUMNS = {
    "axis": "int64",
    "share": "float64",
    "is_generosity": "bool",
    "end": "str",
    "rank": "int64",
    "item": "int64",
    "like_rate": "float64",
    "other_end_like_rate": "float64",
}


def main_axes(model: Model, n: int) -> pd.DataFrame:
    """For each end of each axis, the `n` items that its users like most, compared with those of the other end."""
    users = sample_rated_rows(model.users, _SAMPLE_SIZE, seed=0)
    space = OpinionSpace.of(model, "user", users)
    likes = panel_likes(model, "user", users, space.panel).p_like
    shares = space.variances / (space.variances.sum() or 1)
    n_at_end = max(1, round(_END_SHARE * len(users)))
    rows = []
    for axis in np.flatnonzero(shares[:_MAX_AXES] >= _MIN_SHARE):
        order = np.argsort(space.points[:, axis], kind="stable")
        low = likes[order[:n_at_end]].mean(axis=0)
        high = likes[order[-n_at_end:]].mean(axis=0)
        for end, own, other in ("high", high, low), ("low", low, high):
            gaps = (own - other) * np.sqrt(model.items.counts[space.panel])  # well-known items come first
            marked = np.flatnonzero(own - other >= _MIN_GAP)
            facts = axis + 1, shares[axis], space.is_generosity[axis], end
            for rank, place in enumerate(marked[n_smallest(-gaps[marked], n)], 1):
                rows.append((*facts, rank, space.panel[place], own[place], other[place]))
    table = pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
    return table.assign(item=model.items.ids.ids[table["item"]])
