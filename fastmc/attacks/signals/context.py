"""What every signal is given to work with."""

from dataclasses import dataclass

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.rating_statistics import item_statistics
from fastmc.data.ratings import Ratings
from fastmc.factors.model import Model
from fastmc.kernels.attacks.leave_one_out import leave_one_out_probabilities
from fastmc.kernels.attacks.profile_ratios import ItemStatistics, profile_ratios
from fastmc.kernels.factors.evidence import RatingBlock, RowParameters
from fastmc.runtime.workers import Workers


@dataclass(frozen=True)
class SignalContext:
    """The ratings, and the statistics that several signals need. It does not keep the model, to save memory."""

    ratings: Ratings
    # These three have one entry for each of `ratings.values`. A neutral rating is neither a like nor a dislike.
    levels: Array
    is_like: Array
    is_dislike: Array
    items: ItemStatistics
    model_ratios: Array  # a row for each user, with the columns that `profile_ratios` describes
    seed: int
    workers: Workers

    @classmethod
    def of(cls, ratings: Ratings, model: Model, seed: int, workers: Workers) -> "SignalContext":
        """`model` is a GS1MC model of these ratings."""
        levels = model.scale.levels(ratings.values)
        items = item_statistics(ratings.by_item, levels, workers)
        return cls(
            ratings=ratings,
            levels=levels,
            is_like=model.scale.liked(ratings.values),
            is_dislike=ratings.values < model.scale.like_at,
            items=items,
            model_ratios=_model_ratios(model, items, workers),
            seed=seed,
            workers=workers,
        )


def _model_ratios(model: Model, statistics: ItemStatistics, workers: Workers) -> Array:
    rows = model.history
    assert rows is not None
    users = model.users.side
    items = model.items.side

    def ratios_of_block(block: slice) -> Array:
        indptr = rows.bounds(block)
        rating_block = RatingBlock(
            indptr, rows.columns, rows.codes, model.likelihood.table, model.scale.first_like, True
        )
        user_parameters = RowParameters(users.factors[block], users.shifts[block])
        item_parameters = RowParameters(items.factors, items.shifts)
        p_level, p_like = leave_one_out_probabilities(rating_block, user_parameters, item_parameters, statistics.counts)
        return profile_ratios(indptr, rows.columns, rows.codes, p_level, p_like, statistics)

    return np.concatenate(workers.map(ratios_of_block, rows.blocks))
