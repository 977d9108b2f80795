"""Rings: accounts that never dissent, and that meet again and again on items on which nobody dissents.

An item that all its raters love is honest if they are critical elsewhere, and so is an account that loves
everything if others criticise the same items. Belief propagation finds the closed circles where neither holds.
Small ones arise among honest fans too, so each circle is then tried as a whole.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import betaln, expit, logit, xlog1py, xlogy

from fastmc._typing import Array
from fastmc.attacks.findings import Suspects
from fastmc.attacks.tallies import row_sums
from fastmc.data.array_ops import recoded
from fastmc.data.ratings import Ratings
from fastmc.data.rows import ReadableRows
from fastmc.kernels.attacks.crowds import relay_beliefs
from fastmc.runtime.workers import Workers

# Rates of dissent: in a ring, and among the keenest honest fans. Where few dissent at all, both shrink.
_RING_DISSENT, _FAN_DISSENT, _USUAL_DISSENT = 0.01, 0.05, 0.15
# The search's prior for a node, and the share of a member's ratings that stay in the ring.
_SEARCH_PRIOR, _INSIDE = 0.2, 0.8
_STRAY = _SEARCH_PRIOR * (1 - _INSIDE) / (1 - _SEARCH_PRIOR)
_STEPS = 4
_LEAST_IN_STEP = 3  # members on one item
_ALONE = 0.4  # the highest chance of an account that is mostly not in step: it ranks high, and is not flagged
_PRIOR_USERS, _PRIOR_CIRCLES = 1000, 100  # honest ones, added so that a ring is rare in a small table too
_LARGEST_LOG = 200.0


@dataclass(frozen=True)
class Rings:
    """The rings of one direction."""

    chances: Array  # that each user is in one
    sizes: Array  # of each user's circle
    suspects: Suspects
    n_found: int

    @classmethod
    def of(cls, ratings: Ratings, agrees: Array, push: bool, workers: Workers) -> "Rings":
        """`agrees` marks the values that serve a ring's purpose. Every other is dissent."""
        sides, n_users = (ratings.by_user, ratings.by_item), len(ratings.users)
        dissents = [row_sums(rows, ~agrees, workers) for rows in sides]
        shrink = min(1, (dissents[0].sum() + 0.5) / len(ratings) / _USUAL_DISSENT)
        ring_rate, fan_rate = shrink * _RING_DISSENT, shrink * _FAN_DISSENT
        own = [_unanimity(its, rows.counts, ring_rate) for its, rows in zip(dissents, sides, strict=True)]
        users, items = _propagated(sides, own, workers)

        members = np.flatnonzero(users > 0.5)
        rows = ratings.by_user.take(members)
        rows = rows.select(recoded(rows.columns, items > 0.5) & agrees[rows.codes])
        ends = members[rows.row_numbers()], rows.columns.astype(np.int64)
        graph = scipy.sparse.coo_array(
            (np.ones(rows.n_cells, bool), (ends[0], n_users + ends[1])), (n_users + len(items),) * 2
        )
        n_circles, circles = connected_components(graph, directed=False)

        # A rating counts where it closes a loop: where the same accounts meet on the same items once more.
        loops = np.bincount(circles[ends[0]], minlength=n_circles) - np.bincount(circles) + 1
        n_ratings = np.bincount(circles, np.concatenate([rows.counts for rows in sides]))
        rates = np.bincount(circles, np.concatenate(dissents)) / n_ratings
        evidence = loops * (_log_chance(rates, 1, ring_rate) - _log_chance(rates, 1, fan_rate))
        # Once some circles are beyond doubt, the others are likelier to be rings too.
        n_found = int((evidence > np.log(n_users + _PRIOR_USERS)).sum())
        prior = max(1 / (n_users + _PRIOR_USERS), n_found / (np.count_nonzero(loops) + _PRIOR_CIRCLES))
        chances = users * expit(evidence + logit(prior))[circles[:n_users]]
        # Items that few others rated show nobody acting together.
        in_step = np.bincount(ends[0], np.bincount(ends[1])[ends[1]] >= _LEAST_IN_STEP, n_users)
        chances *= np.where(2 * in_step > ratings.by_user.counts, 1, _ALONE)
        suspects = Suspects(*ends, rows.codes, np.full(rows.n_cells, push), chances[ends[0]] * items[ends[1]])
        return cls(chances, np.bincount(circles[:n_users])[circles[:n_users]], suspects, n_found)


def _unanimity(dissents: Array, counts: Array, ring_rate: float) -> Array:
    """Log-likelihood ratios: dissent at a ring's rate, against at a rate of one's own, from a fitted Beta."""
    mean, strengths = (dissents.sum() + 0.5) / (counts.sum() + 1), 2.0 ** np.arange(8)[:, None]
    places, pairs = pd.factorize(counts << 32 | dissents.astype(np.int64))  # few are distinct, and betaln is slow
    counts, dissents = np.divmod(pairs, 1 << 32)
    a, b = strengths * mean, strengths * (1 - mean)
    honest = betaln(dissents + a, counts - dissents + b) - betaln(a, b)
    best = np.argmax(honest @ np.bincount(places))
    return np.asarray((_log_chance(dissents, counts, ring_rate) - honest[best])[places])


def _log_chance(dissents: Array, counts: Array | int, rate: float) -> Array:
    return np.asarray(xlogy(dissents, rate) + xlog1py(counts - dissents, -rate))


def _propagated(sides: tuple[ReadableRows, ReadableRows], own: list[Array], workers: Workers) -> list[Array]:
    """The chance of each user, and each item, of being in a closed circle. The items speak first."""
    ratios, logs = [np.ones((rows.n_rows, _STEPS + 1)) for rows in sides], list(own)

    def relayed(side: int, step: int) -> Array:
        rows, out = sides[side], np.empty(sides[side].n_rows)

        def relay(at: slice) -> None:
            relay_beliefs(
                rows.bounds(at), rows.columns, ratios[side][at], ratios[1 - side], step, _INSIDE, _STRAY, out[at]
            )

        workers.map(relay, rows.blocks)
        return out

    for step in range(_STEPS + 1):
        side = 1 - step % 2
        if step:
            logs[side] = own[side] + relayed(side, step)
        ratios[side][:, step] = np.exp(np.clip(logs[side], -_LARGEST_LOG, _LARGEST_LOG))
    return [expit(its + logit(_SEARCH_PRIOR)) for its in logs]
