"""What simulated attackers rate, and how."""

from dataclasses import dataclass

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.tallies import row_sums
from fastmc.data.array_ops import offsets
from fastmc.data.ratings import Ratings
from fastmc.data.rows import SparseRows
from fastmc.errors import InputError
from fastmc.kernels.attacks.weighted_draws import draw_distinct, plant_tree
from fastmc.runtime.workers import Workers

STRATEGIES = "random", "average", "bandwagon"
_POPULAR_SHARE = 0.1  # of the items, for the fillers of a plain profile
_BANDWAGON_SHARE = 0.2  # of a profile's fillers: the most popular get the highest rating
_LONGEST_BANDWAGON = 5


@dataclass(frozen=True)
class Forgery:
    """One entry, and one row of `cells`, for each attacker. A row starts with the target."""

    kinds: Array
    pushes: Array
    users: Array  # a hired user's row; a fake's is past the real ones
    models: Array  # the real user whose length, items or hours the attacker borrows
    cells: SparseRows

    @property
    def targets(self) -> Array:
        return np.asarray(self.cells.columns[self.cells.indptr[:-1]])


class Forger:
    """Makes attackers from what an outsider could learn of the ratings."""

    def __init__(self, ratings: Ratings, centre: float, random: np.random.Generator, workers: Workers) -> None:
        self._ratings, self._random, self._workers = ratings, random, workers
        self._values, self._counts = ratings.values.astype(np.float64), ratings.by_item.counts
        self._centre = centre
        centred = self._values - self._centre
        first, second = (row_sums(ratings.by_item, centred**k, workers) / self._counts for k in (1, 2))
        self._means, self._spreads = first + self._centre, np.sqrt(np.maximum(second - first**2, 0))

    def forge(self, kinds: Array, direction: str, per_target: int, filler_ratio: float) -> Forgery:
        """Attackers of these kinds."""
        real, random, count = self._ratings.by_user, self._random, len(kinds)
        kinds, crews = random.permutation(kinds), np.arange(count) // per_target
        pushes = crews % 2 == 0 if direction == "both" else np.full(count, direction == "push")
        plain, hired = np.isin(kinds, STRATEGIES), kinds == "hired"
        targets = self._targets(pushes[::per_target], plain[::per_target], distinct=per_target > 1)[crews]
        models = random.integers(real.n_rows, size=count)
        self._hire(hired, pushes, models, targets if per_target == 1 else None)
        users = np.where(hired, models, real.n_rows + np.cumsum(~hired) - 1)

        n_fillers = count_fillers(filler_ratio, real.n_columns)
        lengths = np.select([hired, plain], [1, n_fillers + 1], real.counts[models])
        indptr = offsets(lengths)
        columns = np.full(indptr[-1], -1)
        columns[indptr[:-1]] = targets
        popular = np.zeros(real.n_columns, np.int64)
        popular[np.argsort(-self._counts, kind="stable")[: max(int(_POPULAR_SHARE * len(popular)), n_fillers + 1)]] = 1
        for chosen, weights in (plain, popular), (kinds == "camouflaged", self._counts):
            cells = chosen.repeat(lengths)
            columns[cells] = self._drawn(lengths[chosen], columns[cells], weights)
        copied = kinds == "copied"
        columns[copied.repeat(lengths)] = self._copies(models[copied], targets[copied])

        strategies = np.where(kinds == "camouflaged", random.choice(STRATEGIES, count), kinds)
        codes = self._filler_codes(strategies, indptr, columns)
        codes[indptr[:-1]] = np.where(pushes, len(self._values) - 1, 0)
        return Forgery(kinds, pushes, users, models, SparseRows(indptr, columns.astype(np.uint32), codes, len(popular)))

    def _drawn(self, lengths: Array, columns: Array, weights: Array) -> Array:
        """`columns`, with a draw by weight for each −1."""
        rows = SparseRows(offsets(lengths), columns, self._random.random(len(columns)), len(weights))

        def draw(blocks: list[slice]) -> None:
            plant_tree(weights, tree := np.zeros(1 << len(weights).bit_length(), np.int64))
            for block in blocks:
                if not self._workers.is_cancelled:
                    draw_distinct(rows.bounds(block), rows.codes, weights, tree, columns)

        n_trees = min(self._workers.count, len(rows.blocks))  # one a thread: with many items, planting takes longest
        self._workers.map(draw, [rows.blocks[first::n_trees] for first in range(n_trees)])
        return columns

    def _targets(self, pushes: Array, plain: Array, distinct: bool) -> Array:
        """An item for each crew, from the side of the centre that it works against, or else of the median."""
        targets = np.empty(len(pushes), np.int64)
        for push, sign in (True, -1), (False, 1):
            open_to_it = sign * (self._means - self._centre) > 0
            if not open_to_it.any():
                open_to_it = sign * (self._means - np.median(self._means)) >= 0
            for evenly, weights in (True, open_to_it.astype(np.int64)), (False, open_to_it * self._counts):
                crews = np.flatnonzero((pushes == push) & (plain == evenly))
                rounds = np.bincount(np.arange(len(crews)) // (open_to_it.sum() if distinct else 1))
                targets[crews] = self._drawn(rounds, np.full(len(crews), -1), weights)
        return targets

    def _hire(self, hired: Array, pushes: Array, models: Array, targets: Array | None) -> None:
        """Put distinct real users in `models`. Given `targets`, each turns one of their own ratings round."""
        real, free = self._ratings.by_user, np.ones(len(self._ratings.users), bool)
        for push, sign in (True, -1), (False, 1):
            if not len(places := np.flatnonzero(hired & (pushes == push))):
                continue
            open_cells = (
                real if targets is None else real.select((sign * (self._values - self._centre) > 0)[real.codes])
            )
            candidates = np.flatnonzero(free & (open_cells.counts > 0))
            if len(candidates) < len(places):
                raise InputError(
                    f"The attack needs {len(places):,} users to hire, and only {len(candidates):,} have a rating to "
                    "turn round. Lower spam_ratio, or the weight of hired users."
                )
            models[places] = users = self._random.choice(candidates, len(places), replace=False)
            free[users] = False
            if targets is not None:
                cells = open_cells.indptr[users] + self._random.integers(open_cells.counts[users])
                targets[places] = open_cells.columns[cells]

    def _copies(self, models: Array, targets: Array) -> Array:
        """The items of real users. The target comes first, in place of itself or of a random one."""
        rows = self._ratings.by_user.take(models)
        columns, starts = rows.columns.astype(np.int64), rows.indptr[:-1]
        dropped = starts + self._random.integers(rows.counts)
        already = np.flatnonzero(columns == targets.repeat(rows.counts))
        dropped[rows.row_numbers()[already]] = already
        columns[dropped] = columns[starts]
        columns[starts] = targets
        return columns

    def _filler_codes(self, strategies: Array, indptr: Array, columns: Array) -> Array:
        """Normal draws around the mean of all ratings, or of the item's, rounded to the scale."""
        values, weights, lengths = self._values, self._ratings.value_counts, np.diff(indptr)
        mean = np.average(values, weights=weights)
        spread = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        by_item = np.isin(strategies, ("average", "copied")).repeat(lengths)
        draws = self._random.normal(
            np.where(by_item, self._means[columns], mean), np.where(by_item, self._spreads[columns], spread)
        )
        codes = np.searchsorted(values[:-1] / 2 + values[1:] / 2, draws).astype(self._ratings.by_user.codes.dtype)

        codes[self._bandwagon_cells(np.flatnonzero(strategies == "bandwagon"), indptr, columns)] = len(values) - 1
        return codes

    def _bandwagon_cells(self, attackers: Array, indptr: Array, columns: Array) -> Array:
        """The most popular of these attackers' fillers."""
        n_fillers = np.diff(indptr)[attackers] - 1
        places = np.arange(n_fillers.sum()) - offsets(n_fillers)[:-1].repeat(n_fillers)
        cells = (indptr[attackers] + 1).repeat(n_fillers) + places
        by_popularity = np.argsort((attackers << 32).repeat(n_fillers) - self._counts[columns[cells]], kind="stable")
        n_selected = np.minimum(np.ceil(_BANDWAGON_SHARE * n_fillers), _LONGEST_BANDWAGON)
        return np.asarray(cells[by_popularity[places < n_selected.repeat(n_fillers)]])


def count_fillers(filler_ratio: float, n_items: int) -> int:
    """The items that a random, average or bandwagon profile rates beside its target."""
    return min(max(1, round(filler_ratio * n_items)), n_items - 1)
