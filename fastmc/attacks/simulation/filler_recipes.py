"""The fillers of the attackers that work as a group, or that copy real ratings. Each kind is one function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.simulation.forged_values import ItemMoments, nearest_codes
from fastmc.data.ratings import Ratings

N_SHARED_ITEMS = 10  # that all the members of a ring or of a segment attack rate, beside their target
_MAX_SEGMENT_RATERS = 50  # of the target; they are enough to show which items go with it
_KEPT_SHARE = 0.8  # of a real profile, in a sampled one
_CHANGED_SHARE = 0.2  # of a sampled profile's ratings move up or down
_STEP_SHARE = 0.25  # of the scale: how far they move, which is one star of five


class Fillers(NamedTuple):
    """Each array has one entry for each rating. Of two ratings of the same pair, the first one counts."""

    attackers: Array
    items: Array
    codes: Array

    @classmethod
    def concatenate(cls, *parts: "Fillers") -> "Fillers":
        return cls(*(np.concatenate(column).astype(np.int64) for column in zip(*parts, strict=True)))


@dataclass(frozen=True)
class AttackPlan:
    """What is decided before the fillers. Each array has one entry for each attacker."""

    ratings: Ratings
    item_moments: ItemMoments
    group_size: int  # this many attackers in a row share a target
    targets: Array
    is_push: Array
    imitated_users: Array
    random: np.random.Generator
    draw_items: Callable[[Array, Array], Array]  # (lengths, weights): distinct items for each row
    eligible_targets: Callable[[bool], Array]  # a mask of the items that are worth a push, or a nuke

    def leaders(self, attackers: Array) -> Array:
        """The first attacker in the group of each."""
        return np.asarray(attackers - attackers % self.group_size)

    def extreme_codes(self, is_highest: Array) -> Array:
        return np.where(is_highest, len(self.ratings.values) - 1, 0)

    def drawn_fillers(self, attackers: Array, weights: Array) -> tuple[Array, Array]:
        """The attacker and the item of as many fillers as each imitated user has ratings."""
        lengths = self.ratings.by_user.counts[self.imitated_users[attackers]]
        return attackers.repeat(lengths), self.draw_items(lengths, weights)

    def real_profiles(self, attackers: Array, users: Array) -> Fillers:
        rows = self.ratings.by_user.take(users)
        return Fillers(attackers.repeat(rows.counts), rows.columns, rows.codes)

    def shared_fillers(self, attackers: Array, items_of: Callable[[int], Array]) -> Fillers:
        """Each group gives the extreme of its attack to the items that `items_of` picks for its leader."""
        leaders = self.leaders(attackers).tolist()
        items = {leader: items_of(leader) for leader in dict.fromkeys(leaders)}
        owners = attackers.repeat([len(items[leader]) for leader in leaders])
        shared_items = np.concatenate([items[leader] for leader in leaders])
        return Fillers(owners, shared_items, self.extreme_codes(self.is_push[owners]))


def _love_hate(plan: AttackPlan, attackers: Array) -> Fillers:
    owners, items = plan.drawn_fillers(attackers, np.ones(len(plan.ratings.items), np.int64))
    return Fillers(owners, items, plan.extreme_codes(~plan.is_push[owners]))


def _segment(plan: AttackPlan, attackers: Array) -> Fillers:
    def similar_items(leader: int) -> Array:
        target = plan.targets[leader]
        raters = plan.ratings.by_item.take(np.array([target])).columns[:_MAX_SEGMENT_RATERS]
        items, n_shared = np.unique(plan.ratings.by_user.take(raters).columns, return_counts=True)
        cosines = n_shared / np.sqrt(plan.ratings.by_item.counts[items])
        ranked = items[np.argsort(-cosines, kind="stable")]
        return np.asarray(ranked[ranked != target][:N_SHARED_ITEMS])

    return Fillers.concatenate(plan.shared_fillers(attackers, similar_items), _love_hate(plan, attackers))


def _clone(plan: AttackPlan, attackers: Array) -> Fillers:
    return plan.real_profiles(attackers, plan.imitated_users[plan.leaders(attackers)])


def _sampled(plan: AttackPlan, attackers: Array) -> Fillers:
    copies = plan.real_profiles(attackers, plan.imitated_users[attackers])
    is_kept = plan.random.random(len(copies.items)) < _KEPT_SHARE
    owners, items, codes = (column[is_kept] for column in copies)
    values = plan.ratings.values.astype(np.float64)
    step = max(_STEP_SHARE * (values[-1] - values[0]), np.diff(values).min())
    moves = plan.random.choice([-step, step], len(codes)) * (plan.random.random(len(codes)) < _CHANGED_SHARE)
    return Fillers(owners, items, nearest_codes(values, values[codes] + moves))


def _ring(plan: AttackPlan, attackers: Array) -> Fillers:
    eligible = {push: np.flatnonzero(plan.eligible_targets(push)) for push in (True, False)}

    def further_targets(leader: int) -> Array:
        items = eligible[bool(plan.is_push[leader])]
        return plan.random.choice(items, min(N_SHARED_ITEMS, len(items)), replace=False)

    return plan.shared_fillers(attackers, further_targets)


def _camouflaged_ring(plan: AttackPlan, attackers: Array) -> Fillers:
    owners, items = plan.drawn_fillers(attackers, plan.ratings.by_item.counts)
    draws = plan.random.normal(plan.item_moments.means[items], plan.item_moments.deviations[items])
    camouflage = Fillers(owners, items, nearest_codes(plan.ratings.values, draws))
    return Fillers.concatenate(_ring(plan, attackers), camouflage)


RECIPES: dict[str, Callable[[AttackPlan, Array], Fillers]] = {
    "love_hate": _love_hate,
    "segment": _segment,
    "clone": _clone,
    "sampled": _sampled,
    "ring": _ring,
    "camouflaged_ring": _camouflaged_ring,
}
