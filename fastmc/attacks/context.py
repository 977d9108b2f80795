"""What every signal is given to work with."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from fastmc._typing import Array
from fastmc.attacks.blockwise import in_column_order
from fastmc.attacks.calibration import SizeGroups
from fastmc.attacks.item_choice import COHERENT_Z, ItemChoice, measure_choice
from fastmc.attacks.partners import Partners, find_partners
from fastmc.attacks.rating_statistics import item_statistics
from fastmc.attacks.timeline import Timeline
from fastmc.data.ratings import Ratings
from fastmc.data.rows import SparseRows
from fastmc.factors.model import Model
from fastmc.kernels.attacks.leave_one_out import leave_one_out_probabilities
from fastmc.kernels.attacks.profile_ratios import GLOBAL_STYLE, ITEM_STYLE, N_RATIOS, ItemStatistics, profile_ratios
from fastmc.kernels.factors.evidence import RatingBlock, RowParameters
from fastmc.runtime.workers import Workers

_MIN_GROUP = 200  # accounts that are compared with each other; with fewer, an attack would set its own standard
_FREE_CHOICE_SHARE = 0.85  # of the ratings come from coherent profiles; a long poll reaches 0.65 by its timing alone
# The prior of each way in which a forger rates fillers: as the item's raters do, as all raters do, or as well as the
# model could. The last share bounds how far good taste can clear a user.
_STYLE_PRIORS = np.array([0.475, 0.475, 0.05])
# Each leave-one-out probability has seen the user's other ratings, so their product counts every pair twice.
_TASTE_WEIGHT = 0.5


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
    predictions: Array  # for each cell by item: the leave-one-out probability of its level, in steps of 1/255
    seed: int
    workers: Workers

    @classmethod
    def of(cls, ratings: Ratings, model: Model, seed: int, workers: Workers) -> "SignalContext":
        """`model` is a GS1MC model of these ratings."""
        levels = model.scale.levels(ratings.values)
        items = item_statistics(ratings.by_item, levels, workers)
        model_ratios, predictions = _compare_with_model(ratings, levels, model, items, workers)
        return cls(
            ratings=ratings,
            levels=levels,
            is_like=model.scale.liked(ratings.values),
            is_dislike=ratings.values < model.scale.like_at,
            items=items,
            model_ratios=model_ratios,
            predictions=predictions,
            seed=seed,
            workers=workers,
        )

    @cached_property
    def positions(self) -> Array:
        """Where each of `ratings.values` lies between the lowest rating, 0, and the highest, 1."""
        values = self.ratings.values.astype(np.float64)
        lowest, highest = values[self.ratings.value_counts > 0][[0, -1]]
        return np.asarray(np.clip((values - lowest) / (highest - lowest), 0, 1), np.float32)

    @cached_property
    def user_groups(self) -> SizeGroups:
        return SizeGroups(self.ratings.by_user.counts, _MIN_GROUP)

    @cached_property
    def timeline(self) -> Timeline | None:
        """None if the ratings have no times."""
        times = self.ratings.cells.time_column
        return None if times is None else Timeline.of(times, len(self.ratings))

    @cached_property
    def choice(self) -> ItemChoice:
        return measure_choice(self.ratings, self.items, self.seed, self.workers)

    @cached_property
    def is_free_choice(self) -> bool:
        """Whether people choose what they rate. In a poll they do not, so only presence tells a bloc from a camp."""
        is_coherent = self.choice.coherence > COHERENT_Z
        return bool(np.average(is_coherent, weights=self.ratings.by_user.counts) > _FREE_CHOICE_SHARE)

    @cached_property
    def partners(self) -> Partners:
        return find_partners(self.ratings, self.levels, self.items.histograms, self.seed, self.workers)

    @cached_property
    def taste_log_ratios(self) -> Array:
        """For each user: a forger's ways of rating, against the leave-one-out predictions of GS1MC."""
        ratios = self.model_ratios
        styles = np.column_stack([ratios[:, ITEM_STYLE], ratios[:, GLOBAL_STYLE], np.zeros(len(ratios), np.float32)])
        return np.asarray(logsumexp(_TASTE_WEIGHT * styles, axis=1, b=_STYLE_PRIORS))


def _compare_with_model(
    ratings: Ratings, levels: Array, model: Model, statistics: ItemStatistics, workers: Workers
) -> tuple[Array, Array]:
    users = model.users.side
    items = RowParameters(model.items.side.factors, model.items.side.shifts)
    ratios = np.empty((len(ratings.users), N_RATIOS), np.float32)

    def compare(block: slice, part: SparseRows) -> Array:
        columns, cell_levels = part.recoded(levels).kernel_cells()
        cells = RatingBlock(part.indptr, columns, cell_levels, model.likelihood.table, model.scale.first_like, True)
        user_parameters = RowParameters(users.factors[block], users.shifts[block])
        p_level = leave_one_out_probabilities(cells, user_parameters, items, statistics.counts)
        ratios[block] = profile_ratios(part.indptr, columns, cell_levels, p_level, statistics)
        return 255 * p_level

    predictions = in_column_order(compare, np.uint8, ratings.by_user, ratings.by_item, workers)
    return ratios, predictions
