"""Finds each account's closest partners without comparing all pairs of accounts.

The raters of each item get *seats* in random order, sorted by their level. Neighbours *meet*. Accounts that meet
far more often than their lengths explain are then compared rating by rating.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel

N_PARTNERS = 6  # that are compared with each account; more find looser twins, and each costs a pass over a profile
REACH = 4  # an account meets this many neighbours on each side
COPIED_SHARES = 0.1, 0.3, 0.6, 0.9  # a comparison takes the one that fits best
SAME_ITEMS, SAME_RATINGS, N_SHARED, N_EQUAL, PARTNER = range(5)  # the columns of a comparison
_MAX_LENGTH_RATIO = 8  # a much longer partner costs much time, and shares items with everybody
_MAX_PRODUCT = 1e200  # factors are multiplied, and a logarithm is taken only above this


class Seating(NamedTuple):
    """The ratings by user, and who sits where."""

    indptr: Array
    items: Array
    levels: Array
    seats: Array  # of each rating, counted from its item's first seat
    seated_users: Array  # for each seat; an item's seats are its cells in the ratings by item
    item_indptr: Array
    histograms: Array  # (items, levels)


class TwinScratch(NamedTuple):
    """The memory of one thread. The first two arrays are 0 between calls."""

    meetings: Array  # for each user
    own_levels: Array  # for each item: 1 + the level that the current user gave it
    met: Array  # the users that the current user has met
    strengths: Array  # (N_PARTNERS,)
    sums: Array  # (2, 2, len(COPIED_SHARES)): products, and the logarithms that were taken out of them


def new_scratch(n_users: int, n_items: int) -> TwinScratch:
    return TwinScratch(
        meetings=np.zeros(n_users, np.int32),
        own_levels=np.zeros(n_items, np.uint8),
        met=np.empty(n_users + 1, np.uint32),
        strengths=np.empty(N_PARTNERS),
        sums=np.empty((2, 2, len(COPIED_SHARES))),
    )


@kernel
def assign_seats(indptr: Array, users: Array, levels: Array, seed: int, starts: Array, out: Array) -> None:
    """Fill `out` with each item's `users`, shuffled and then sorted by their `levels`.

    A cell's draw depends only on `seed` plus its position. `starts` is scratch of the shape (2, levels + 1).
    """
    for row in range(len(indptr) - 1):
        for level in range(starts.shape[1]):
            starts[0, level] = starts[1, level] = 0
        for cell in range(indptr[row], indptr[row + 1]):
            starts[0, levels[cell] + 1] += 1
        starts[0, 0] = indptr[row]
        for level in range(1, starts.shape[1]):
            starts[0, level] += starts[0, level - 1]
        for cell in range(indptr[row], indptr[row + 1]):
            level = levels[cell]
            n_seated = starts[1, level]
            seat = starts[0, level] + _random_below(n_seated + 1, cell + seed)
            out[starts[0, level] + n_seated] = out[seat]
            out[seat] = users[cell]
            starts[1, level] += 1


@inlined
def _random_below(limit: int, counter: int) -> int:
    """A hash of the counter, so that the result does not depend on the threads."""
    bits = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64(((bits >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))  # type: ignore[return-value]


@kernel
def compare_with_partners(seating: Seating, users: Array, scratch: TwinScratch, out: Array) -> None:
    """Fill out[row], of the shape (N_PARTNERS, 5), for users[row]. It must be 0, and stays so for absent partners.

    SAME_ITEMS is the log-likelihood ratio that the user copied a share θ of its items from the partner:
    Σ log(1 − θ + θ/q) over the shared items, and log(1 − θ) for each other one. q is the chance that the partner has
    the item anyway. SAME_RATINGS is the same for items with their levels.
    """
    for row in range(len(users)):
        user = users[row]
        n_met = _count_meetings(seating, user, scratch)
        _choose_partners(seating, user, n_met, scratch, out[row])
        for cell in range(seating.indptr[user], seating.indptr[user + 1]):
            scratch.own_levels[seating.items[cell]] = 1 + seating.levels[cell]
        for rank in range(N_PARTNERS):
            if scratch.strengths[rank] > 0:
                _compare(seating, user, scratch, out[row, rank])
        for cell in range(seating.indptr[user], seating.indptr[user + 1]):
            scratch.own_levels[seating.items[cell]] = 0


@inlined
def _count_meetings(seating: Seating, user: int, scratch: TwinScratch) -> int:
    n_met = 0
    for cell in range(seating.indptr[user], seating.indptr[user + 1]):
        item = seating.items[np.uintp(cell)]
        own_seat = seating.item_indptr[item] + seating.seats[np.uintp(cell)]
        first = max(own_seat - REACH, seating.item_indptr[item])
        for seat in range(first, min(own_seat + REACH + 1, seating.item_indptr[item + 1])):
            other = seating.seated_users[np.uintp(seat)]
            scratch.met[np.uintp(n_met)] = other
            n_met += scratch.meetings[other] == 0
            scratch.meetings[other] += 1
    return n_met


@inlined
def _choose_partners(seating: Seating, user: int, n_met: int, scratch: TwinScratch, out: Array) -> None:
    """Keep the partners with the most surprising number of meetings, by its Poisson deviance."""
    length = seating.indptr[user + 1] - seating.indptr[user]
    rate = 2 * REACH * length / len(seating.items)
    strengths = scratch.strengths
    for rank in range(N_PARTNERS):
        strengths[rank] = 0
    for position in range(n_met):
        other = scratch.met[np.uintp(position)]
        n_meetings = scratch.meetings[other]
        scratch.meetings[other] = 0
        if other == user or (n_meetings == 1 and strengths[-1] > 0):
            continue
        other_length = seating.indptr[other + 1] - seating.indptr[other]
        expected = rate * other_length
        if other_length > _MAX_LENGTH_RATIO * length or n_meetings <= expected:
            continue
        strength = n_meetings * math.log(np.float32(n_meetings / expected)) - n_meetings + expected
        rank = N_PARTNERS
        while rank and strengths[rank - 1] < strength:
            rank -= 1
            if rank + 1 < N_PARTNERS:
                strengths[rank + 1] = strengths[rank]
                out[rank + 1, PARTNER] = out[rank, PARTNER]
        if rank < N_PARTNERS:
            strengths[rank] = strength
            out[rank, PARTNER] = other


@inlined
def _compare(seating: Seating, user: int, scratch: TwinScratch, out: Array) -> None:
    partner = int(out[PARTNER])
    # A partner with few ratings is taken to be as likely as the average account to have an item. In a roll call,
    # it is no sign of copying that two late arrivals vote on the same bills.
    partner_length = seating.indptr[partner + 1] - seating.indptr[partner]
    activity = max(partner_length / len(seating.items), 1 / (len(seating.indptr) - 1))
    sums = scratch.sums
    for column in range(2):
        for k in range(len(COPIED_SHARES)):
            sums[column, 0, k] = 1
            sums[column, 1, k] = 0
    for cell in range(seating.indptr[partner], seating.indptr[partner + 1]):
        item = seating.items[np.uintp(cell)]
        if scratch.own_levels[item]:
            count = seating.item_indptr[item + 1] - seating.item_indptr[item]
            chance = min(1.0, activity * count)
            out[N_SHARED] += 1
            _multiply(sums, SAME_ITEMS, 1 / chance)
            level = seating.levels[np.uintp(cell)]
            if scratch.own_levels[item] == 1 + level:
                out[N_EQUAL] += 1
                _multiply(sums, SAME_RATINGS, count / (chance * seating.histograms[item, level]))

    length = seating.indptr[user + 1] - seating.indptr[user]
    for column in range(2):
        n_unshared = length - out[N_SHARED + column]
        for k in range(len(COPIED_SHARES)):
            log_ratio = sums[column, 1, k] + math.log(sums[column, 0, k]) + n_unshared * math.log(1 - COPIED_SHARES[k])
            out[column] = max(out[column], log_ratio)


@inlined
def _multiply(sums: Array, column: int, inverse_chance: float) -> None:
    for k in range(len(COPIED_SHARES)):
        sums[column, 0, k] *= 1 + COPIED_SHARES[k] * (inverse_chance - 1)
    if sums[column, 0, -1] > _MAX_PRODUCT:  # the largest share has the largest product
        for k in range(len(COPIED_SHARES)):
            sums[column, 1, k] += math.log(sums[column, 0, k])
            sums[column, 0, k] = 1
