"""What a user's ratings say, beside what GS1MC expects of them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from fastmc._typing import Array
from fastmc.factors.model import Model
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.attacks import leave_one_out
from fastmc.kernels.attacks.leave_one_out import EDIT, ITEM_RATIO, NUKE, OVERALL_RATIO, PUSH, SLIPS, Catalogue
from fastmc.kernels.factors.evidence import RatingBlock, RowParameters
from fastmc.kernels.simd.vector import LANES
from fastmc.runtime.workers import Workers

# How a forger rates fillers: like the item's raters, like raters at large, or as convincingly as the model would.
_FILLER_STYLES = np.array([0.475, 0.475, 0.05])
_TRUST = 0.5  # each left-out chance has seen the user's other ratings, so their product counts every pair twice


@dataclass(frozen=True)
class Surprise:
    """Log-likelihood ratios for each user, against being genuine."""

    taste: Array  # the ratings show no taste of the user's own
    targets: Array  # (2, users): one rating is a push; one is a nuke
    edit: Array  # the user is real, and one rating was turned round

    @classmethod
    def of(cls, model: Model, catalogue: Catalogue, workers: Workers) -> "Surprise":
        rows, users, items = model.history, model.users.side, model.items.side
        assert rows is not None
        sums = np.zeros((rows.n_rows, EDIT + 1))

        def weigh(block: slice) -> None:
            cells = RatingBlock(
                rows.bounds(block), rows.columns, rows.codes, model.likelihood.table, model.scale.first_like, True
            )
            beliefs = (
                RowParameters(users.factors[block], users.shifts[block]),
                RowParameters(items.factors, items.shifts),
            )
            chances = aligned_zeros(2, cells.indptr[-1] - cells.indptr[0] + LANES)
            scratch = aligned_zeros(4, LANES), np.zeros(LANES, np.int32)
            leave_one_out.left_out_chances(cells, *beliefs, catalogue.counts, chances, *scratch)
            leave_one_out.weigh_profiles(cells, chances, catalogue, np.zeros(LANES, np.int64), sums[block])

        workers.map(weigh, rows.blocks)
        styles = _TRUST * np.column_stack([sums[:, ITEM_RATIO], sums[:, OVERALL_RATIO], np.zeros(len(sums))])
        taste = np.asarray(logsumexp(styles, axis=1, b=_FILLER_STYLES))
        return cls(taste, np.log(sums[:, [PUSH, NUKE]].T + SLIPS), np.log(sums[:, EDIT] + SLIPS))
