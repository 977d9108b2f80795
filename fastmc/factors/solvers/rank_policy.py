"""How many factors the default solver works with, and which of them it revives.

A gain is the log-loss that a factor saves, in nats for each rating.
"""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows

DEFAULT_RANK = 14  # with the two biases, it fills a whole vector
_HIGHEST_AUTOMATIC_RANK = 62
_HIGHEST_FIRST_RANK = 30  # sweeps cost in proportion to the rank, and most tables switch off some of these already

_STRONG_GAIN = 2.5e-3
_GAIN_WHEN_OFF = 2e-4

# A factor is revived if it saves about what fitting noise would, and much less than the best factor.
_GAIN_BY_CHANCE = 0.015  # for each id
_SHARE_OF_BEST_GAIN = 0.75


class RankPolicy(NamedTuple):
    """A fit starts with few factors, and doubles their number while even the weakest is useful."""

    asked: int | None  # by the caller; columns that the fit does not reach are added at its end, switched off

    def first_rank(self, older_rank: int | None = None) -> int:
        """`older_rank` is the number of factors that a warm start has in use."""
        if self.asked is None:
            return older_rank or DEFAULT_RANK
        return min(self.asked, max(_HIGHEST_FIRST_RANK, older_rank or 0))

    def may_grow(self, rank: int, has_settled: bool) -> bool:
        if self.asked is None:  # early gains overstate the factors
            return has_settled and rank < _HIGHEST_AUTOMATIC_RANK
        return rank < self.asked

    def next_rank(self, gains: Array, has_settled: bool) -> int:
        """For a fit that may grow. It is the present rank if the factors suffice."""
        rank = len(gains)
        least_gain = _GAIN_WHEN_OFF if self.asked is not None and has_settled else _STRONG_GAIN
        if gains.min() <= least_gain:
            return rank
        doubled = 2 ** (rank + 2).bit_length() - 2
        return min(max(doubled, DEFAULT_RANK), self.asked or _HIGHEST_AUTOMATIC_RANK)


def spare_factors(gains: Array, by_user: ReadableRows) -> Array:
    """The numbers of the factors that are worth a new start."""
    by_chance = _GAIN_BY_CHANCE * (by_user.n_rows + by_user.n_columns) / by_user.n_cells
    limit = min(np.clip(by_chance, _GAIN_WHEN_OFF, _STRONG_GAIN), _SHARE_OF_BEST_GAIN * gains.max(initial=0))
    return np.flatnonzero(gains <= limit)
