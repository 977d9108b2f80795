"""Finds the target of each fabricated profile by EM, a block of profiles at a time.

A fake either follows the target of another fake, or picks its own. EM learns how often fakes follow, and how often
they push.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.blockwise import small_blocks

_N_ITERATIONS = 20  # each takes one pass over the candidates

# An extreme rating that may be its owner's target.
CANDIDATE = np.dtype(
    [
        ("target", np.int64),  # a position in `Targets`
        ("odds", np.float64),  # without the target's prior
        ("probability", np.float64),
        ("previous", np.float64),  # the probability one iteration earlier
        ("sensitivity", np.float64),  # how it changes with the probability of another candidate with the same target
    ]
)


@dataclass(frozen=True)
class Targets:
    """A target is an item with a direction. Each array has one entry for each, in ascending order of both."""

    items: Array
    is_push: Array
    n_candidates: Array
    p_rating: Array  # that a filler gets this extreme
    need: Array  # how much the item needs the help
    own_prior: Array  # for a fake that follows nobody

    def numbers_of(self, items: Array, is_push: Array) -> Array:
        return np.asarray(self._keys.searchsorted(2 * items + is_push))

    @cached_property
    def _keys(self) -> Array:
        return np.asarray(2 * self.items + self.is_push)


class TargetCandidates(NamedTuple):
    """Records of the type CANDIDATE, by owner. Each owner has at least one."""

    indptr: Array
    records: Array

    def of(self, owners: slice) -> Array:
        return self.records[self.indptr[owners.start] : self.indptr[owners.stop]]


class _Priors(NamedTuple):
    """What an iteration knows of each target."""

    attractions: Array  # what each other fake with this target adds to the prior
    own: Array
    probability_sums: Array  # over its candidates
    sensitivity_sums: Array


def fit_targets(candidates: TargetCandidates, targets: Targets, n_fakes: int) -> Array:
    """Learn the candidates' probabilities. Returns the record of each owner's likeliest one."""
    counts = np.diff(candidates.indptr)
    blocks = [(candidates.of(owners), counts[owners]) for owners in small_blocks(counts)]
    probability_sums = sensitivity_sums = np.zeros(len(targets.items))
    follow_share = push_share = 0.5
    for _ in range(_N_ITERATIONS):
        usual_need = np.average(targets.need, weights=probability_sums + 1e-12 * targets.n_candidates)
        own = (1 - follow_share) * targets.own_prior * np.where(targets.is_push, push_share, 1 - push_share)
        priors = _Priors(follow_share / n_fakes * targets.need / usual_need, own, probability_sums, sensitivity_sums)

        probability_sums, sensitivity_sums = np.zeros((2, len(targets.items)))
        n_followers = 0.0
        for records, block_counts in blocks:
            n_followers += _e_step(records, block_counts, priors)
            np.add.at(probability_sums, records["target"], records["probability"])
            np.add.at(sensitivity_sums, records["target"], records["sensitivity"])
        follow_share = (n_followers + 0.5) / (probability_sums.sum() + 1)
        push_share = (probability_sums[targets.is_push].sum() + 0.5) / (probability_sums.sum() + 1)
    return np.concatenate([_likeliest(records, block_counts) for records, block_counts in blocks])


def _e_step(records: Array, counts: Array, priors: _Priors) -> float:
    """Update the candidates of some owners. Returns the expected number of those who follow another fake."""
    attraction, own_prior, probability_sums, sensitivity_sums = (array.take(records["target"]) for array in priors)
    # A candidate has raised the others with its target. That feedback is removed, or two fillers on the same item
    # would raise each other without end.
    feedback = (sensitivity_sums - records["sensitivity"]) * records["previous"]
    follow_prior = attraction * np.maximum(probability_sums - records["probability"] - feedback, 0)
    prior = follow_prior + own_prior

    probabilities = records["odds"] * prior
    owner_sums = np.add.reduceat(probabilities, counts.cumsum() - counts)
    probabilities /= 1 + owner_sums.repeat(counts)  # the 1: the user is genuine after all
    records["previous"] = records["probability"]
    records["probability"] = probabilities
    records["sensitivity"] = attraction * probabilities * (1 - probabilities) / prior
    return float((probabilities * follow_prior / prior).sum())


def _likeliest(records: Array, counts: Array) -> Array:
    """Of an owner's equally likely candidates, the first."""
    owners = np.arange(len(counts)).repeat(counts)
    order = np.lexsort((-records["probability"], owners))
    return np.asarray(records[order[counts.cumsum() - counts]])
