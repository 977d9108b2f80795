"""Which items simulated attackers rate. An attacker rates one *target*, and hides it among *fillers*."""

from dataclasses import dataclass

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.simulation.filler_recipes import RECIPES, AttackPlan, Fillers
from fastmc.attacks.simulation.forged_values import ItemMoments, forged_codes
from fastmc.data.array_ops import offsets, pair_keys
from fastmc.data.ratings import Ratings
from fastmc.data.rows import SparseRows
from fastmc.errors import InputError
from fastmc.kernels.attacks.weighted_draws import draw_distinct, fenwick_tree
from fastmc.runtime.workers import Workers

CLASSIC_KINDS = "random", "average", "bandwagon"  # those of the UMA paper
SINGLE_RATING_KINDS = "hired", "one_review"
_POPULAR_SHARE = 0.1  # the classic kinds take their fillers from this most popular share of the items
_NOT_DRAWN = -1


@dataclass(frozen=True)
class Forgery:
    """The attackers. Each array has one entry for each, and `profiles` has one row."""

    kinds: Array
    is_push: Array
    users: Array  # a hired user's own row; the rows of the fakes come after those of the real users
    imitated_users: Array  # the real user whose profile length, items or times the attacker takes
    profiles: SparseRows  # each row starts with the target

    @property
    def targets(self) -> Array:
        return np.asarray(self.profiles.columns[self.profiles.indptr[:-1]])


class Forger:
    """Makes attackers from what an outsider could learn about the ratings."""

    def __init__(self, ratings: Ratings, centre: float, random: np.random.Generator, workers: Workers) -> None:
        self._ratings = ratings
        self._centre = centre
        self._random = random
        self._workers = workers
        self._popularity = ratings.by_item.counts
        self._item_moments = ItemMoments.of(ratings, centre, workers)

    def forge(self, kinds: Array, direction: str, per_target: int, filler_ratio: float) -> Forgery:
        """Make one attacker for each entry of `kinds`."""
        n_users = len(self._ratings.users)
        n_attackers = len(kinds)
        kinds = self._random.permutation(kinds)
        is_hired = kinds == "hired"
        groups = np.arange(n_attackers) // per_target  # a group shares a target
        is_push = groups % 2 == 0 if direction == "both" else np.full(n_attackers, direction == "push")

        # The first attacker of each group decides how its target is drawn.
        is_classic_group = np.isin(kinds[::per_target], CLASSIC_KINDS)
        targets = self._draw_targets(is_push[::per_target], is_classic_group, distinct=per_target > 1)[groups]
        imitated_users = self._random.integers(n_users, size=n_attackers)
        self._hire(is_hired, is_push, imitated_users, targets if per_target == 1 else None)
        users = np.where(is_hired, imitated_users, n_users + np.cumsum(~is_hired) - 1)

        indptr, items = self._choose_items(kinds, targets, imitated_users, filler_ratio)
        styles = np.where(kinds == "camouflaged", self._random.choice(CLASSIC_KINDS, n_attackers), kinds)
        codes = forged_codes(self._ratings, self._item_moments, styles, is_push, indptr, items, self._random)
        profiles = SparseRows(indptr, items.astype(np.uint32), codes, len(self._ratings.items))
        plan = AttackPlan(
            ratings=self._ratings,
            item_moments=self._item_moments,
            group_size=per_target,
            targets=targets,
            is_push=is_push,
            imitated_users=imitated_users,
            random=self._random,
            draw_items=self._draw_rows,
            eligible_targets=self._eligible_targets,
        )
        return Forgery(kinds, is_push, users, imitated_users, _with_recipes(profiles, kinds, plan))

    def _draw_targets(self, is_push: Array, is_classic: Array, distinct: bool) -> Array:
        """An item for each group. The classic kinds draw it uniformly, and the others by popularity."""
        targets = np.empty(len(is_push), np.int64)
        for push in True, False:
            is_eligible = self._eligible_targets(push)
            for classic in True, False:
                groups = np.flatnonzero((is_push == push) & (is_classic == classic))
                weights = is_eligible.astype(np.int64) if classic else is_eligible * self._popularity
                # Draws are distinct within a round. A distinct target repeats only when all have been used.
                round_size = is_eligible.sum() if distinct else 1
                round_sizes = np.bincount(np.arange(len(groups)) // round_size)
                targets[groups] = self._draw_rows(round_sizes, weights)
        return targets

    def _eligible_targets(self, push: bool) -> Array:
        """A mask of the items whose mean opposes the attack. If there are none, the median replaces the centre."""
        means = self._item_moments.means
        is_eligible = self._opposes(means, push)
        if is_eligible.any():
            return is_eligible
        return np.asarray(means <= np.median(means) if push else means >= np.median(means))

    def _opposes(self, values: Array, push: bool) -> Array:
        """A mask of the values below the centre for a push, or above it for a nuke."""
        return values < self._centre if push else values > self._centre

    def _hire(self, is_hired: Array, is_push: Array, imitated_users: Array, targets: Array | None) -> None:
        """Write a distinct real user into `imitated_users` for each hired attacker.

        If `targets` is given, each hired user reverses one of their own ratings, whose item is written there.
        """
        is_free = np.ones(len(self._ratings.users), bool)
        for push in True, False:
            attackers = np.flatnonzero(is_hired & (is_push == push))
            if not len(attackers):
                continue
            usable = self._ratings.by_user
            if targets is not None:
                is_reversible = self._opposes(self._ratings.values.astype(np.float64), push)
                usable = usable.select(is_reversible[usable.codes])
            candidates = np.flatnonzero(is_free & (usable.counts > 0))
            if len(candidates) < len(attackers):
                raise InputError(
                    f"The attack needs {len(attackers):,} users to hire, and only {len(candidates):,} have a rating "
                    "to reverse. Lower spam_ratio, or the weight of hired users."
                )
            users = self._random.choice(candidates, len(attackers), replace=False)
            imitated_users[attackers] = users
            is_free[users] = False
            if targets is not None:
                cells = usable.indptr[users] + self._random.integers(usable.counts[users])
                targets[attackers] = usable.columns[cells]

    def _choose_items(
        self, kinds: Array, targets: Array, imitated_users: Array, filler_ratio: float
    ) -> tuple[Array, Array]:
        """The `indptr` and the items of the profiles. A kind that has a recipe gets only its target here."""
        n_items = len(self._ratings.items)
        classic_length = 1 + count_fillers(filler_ratio, n_items)
        is_classic = np.isin(kinds, CLASSIC_KINDS)
        real_lengths = self._ratings.by_user.counts[imitated_users]
        lengths = np.select(
            [np.isin(kinds, [*SINGLE_RATING_KINDS, *RECIPES]), is_classic], [1, classic_length], real_lengths
        )
        indptr = offsets(lengths)
        items = np.full(indptr[-1], _NOT_DRAWN)
        items[indptr[:-1]] = targets

        def draw_fillers(attacker_mask: Array, weights: Array) -> None:
            cells = attacker_mask.repeat(lengths)
            items[cells] = self._draw_items(lengths[attacker_mask], items[cells], weights)

        n_popular = max(int(_POPULAR_SHARE * n_items), classic_length)
        is_popular = np.zeros(n_items, np.int64)
        is_popular[np.argsort(-self._popularity, kind="stable")[:n_popular]] = 1
        draw_fillers(is_classic, is_popular)
        draw_fillers(kinds == "camouflaged", self._popularity)
        is_copy = kinds == "copied"
        items[is_copy.repeat(lengths)] = self._copy_items(imitated_users[is_copy], targets[is_copy])
        return indptr, items

    def _draw_rows(self, lengths: Array, weights: Array) -> Array:
        """Rows of these lengths, each of distinct items that are drawn by weight."""
        return self._draw_items(lengths, np.full(lengths.sum(), _NOT_DRAWN), weights)

    def _draw_items(self, lengths: Array, items: Array, weights: Array) -> Array:
        """Fill in the entries of `items` that are not drawn yet, by weight, without repeats within a row."""
        uniforms = self._random.random(len(items))
        rows = SparseRows(offsets(lengths), items, uniforms, len(weights))

        def draw(blocks: list[slice]) -> None:
            tree = fenwick_tree(weights)
            for block in blocks:
                if not self._workers.is_cancelled:
                    draw_distinct(rows.bounds(block), uniforms, weights, tree, items)

        # Each thread builds just one tree, because with many items that takes longer than the draws.
        n_trees = min(self._workers.count, len(rows.blocks))
        self._workers.map(draw, [rows.blocks[first::n_trees] for first in range(n_trees)])
        return items

    def _copy_items(self, users: Array, targets: Array) -> Array:
        """The items of these real users, with the target first. If a user lacks it, it replaces a random item."""
        rows = self._ratings.by_user.take(users)
        items = rows.columns.astype(np.int64)
        first_cells = rows.indptr[:-1]
        replaced_cells = first_cells + self._random.integers(rows.counts)
        target_cells = np.flatnonzero(items == targets.repeat(rows.counts))
        replaced_cells[rows.row_numbers()[target_cells]] = target_cells
        items[replaced_cells] = items[first_cells]
        items[first_cells] = targets
        return items


def _with_recipes(profiles: SparseRows, kinds: Array, plan: AttackPlan) -> SparseRows:
    """The profiles with the fillers of the kinds that have a recipe. Each row still starts with its target."""
    parts = [recipe(plan, np.flatnonzero(kinds == kind)) for kind, recipe in RECIPES.items() if kind in kinds]
    if not parts:
        return profiles
    cells = Fillers.concatenate(Fillers(profiles.row_numbers(), profiles.columns, profiles.codes), *parts)
    _, kept = np.unique(pair_keys(cells.attackers, cells.items), return_index=True)
    kept = kept[np.lexsort((kept, cells.attackers[kept]))]
    indptr = offsets(np.bincount(cells.attackers[kept]))
    codes = cells.codes[kept].astype(profiles.codes.dtype)
    return SparseRows(indptr, cells.items[kept].astype(np.uint32), codes, profiles.n_columns)


def count_fillers(filler_ratio: float, n_items: int) -> int:
    """The number of items that a classic profile rates beside its target."""
    return min(max(1, round(filler_ratio * n_items)), n_items - 1)
